# For a Slurm that was installed from SchedMD's own spec file. `make rpm SLURM_SRC=DIR` runs it.
#
# --define 'slurm_src DIR'       the exact source of that Slurm, with the site's patches
# --define '_prefix DIR'         as it was given for Slurm's packages, if it was
# --define 'slurm_version V-R'   the version and release of its packages, if they are not installed
# --define 'slurm_plugins DIR'   its plugin folder, if that is not where its spec file puts it

%{!?slurm_src: %{error:define slurm_src as the exact source of the installed Slurm}}
%{!?slurm_version: %global slurm_version %(rpm -q --queryformat '%%{VERSION}-%%{RELEASE}' slurm)}
%{!?slurm_plugins: %global slurm_plugins %{_libdir}/slurm}
%{!?_unitdir: %global _unitdir /usr/lib/systemd/system}
# The shims reach Slurm's own plugins through their rpath, and provide nothing to other packages.
%global __brp_check_rpaths %{nil}
%global __provides_exclude_from ^%{_libdir}/stagger/.*$
%global __requires_exclude ^(sched_backfill|select_cons_tres)\\.so.*$
%global own_release 1%{?dist}
%global debug_package %{nil}

Name:           stagger
Version:        0.1.0
Release:        %{own_release}
Summary:        Network-aware scheduling of ML training on Slurm
License:        MIT OR Apache-2.0
Source0:        %{name}-%{version}.tar.gz
BuildRequires:  cargo gcc make python3
# It holds the plugins that the shims are linked against.
BuildRequires:  slurm = %{slurm_version}

%description
The stagger command, the launcher and libstagger. It needs no Slurm.

%package slurm-plugin
Summary:        stagger's plugins for slurmctld %{slurm_version}
# So that the build for a later Slurm is an upgrade.
Release:        %{own_release}.slurm%(echo %{slurm_version} | tr - .)
License:        GPL-2.0-or-later
Requires:       %{name}%{?_isa} = %{version}-%{own_release}
Requires:       slurm%{?_isa} = %{slurm_version}
Requires:       slurm-slurmctld%{?_isa} = %{slurm_version}
Recommends:     curl

%description slurm-plugin
They do nothing until PluginDir in slurm.conf names their folder.

%prep
%autosetup

%build
# A distribution's LDFLAGS bind symbols at once, and Slurm's must resolve lazily.
make SLURM_SRC=%{slurm_src} SLURM_PLUGINS=%{slurm_plugins} LDFLAGS=

%install
make install DESTDIR=%{buildroot} PREFIX=%{_prefix} LIBDIR=%{_libdir} SLURM_SRC=%{slurm_src} \
    UNITS=%{buildroot}%{_unitdir}
# As licences, they are installed even where documents are not.
cp %{buildroot}%{_datadir}/doc/stagger*/LICENSES/* LICENSES/

# rpm leaves a folder that holds a file which is not its own.
%post
for folder in slurm backfill; do
    echo "Slurm's commands die if a folder in PluginDir is missing." > %{_libdir}/stagger/$folder/KEEP
done

%files
%license LICENSES/MIT.txt LICENSES/Apache-2.0.txt build/THIRD-PARTY.txt
%{_bindir}/stagger
%{_libdir}/libstagger.so
%dir %{_libdir}/stagger
%{_libdir}/stagger/libnccl-profiler-stagger.so
%dir %{_libdir}/stagger/slurm
%dir %{_libdir}/stagger/backfill
%{_includedir}/stagger.h
%{_prefix}/share/man/man1/stagger*
%{_datadir}/bash-completion/completions/stagger
%{_datadir}/zsh/site-functions/_stagger
%{_datadir}/fish/vendor_completions.d/stagger.fish
%{_datadir}/doc/stagger

%files slurm-plugin
%license LICENSES/GPL-2.0.txt
%{_datadir}/doc/stagger-slurm-plugin
%{_libdir}/stagger/*/*.so
%{_unitdir}/stagger-collect.service
%{_unitdir}/stagger-collect.timer

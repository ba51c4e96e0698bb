# git archive --prefix=stagger-0.1.0/ -o ~/rpmbuild/SOURCES/stagger-0.1.0.tar.gz HEAD
# rpmbuild -bb --define 'slurm_src /path/to/the/source/of/the/installed/slurm' packaging/stagger.spec

%{!?slurm_src: %{error:define slurm_src as the exact source of the installed Slurm}}
%{!?slurm_version: %global slurm_version %(rpm -q --queryformat '%%{VERSION}-%%{RELEASE}' slurm-slurmctld)}
# The shims reach Slurm's own plugins through their rpath, and provide nothing to other packages.
%global __brp_check_rpaths %{nil}
%global __provides_exclude_from ^%{_libdir}/stagger/.*$
%global __requires_exclude ^(sched_backfill|select_cons_tres)\\.so.*$
%global debug_package %{nil}

Name:           stagger
Version:        0.1.0
Release:        1%{?dist}
Summary:        Network-aware scheduling of ML training on Slurm
License:        MIT OR Apache-2.0
Source0:        %{name}-%{version}.tar.gz
BuildRequires:  cargo gcc make python3 slurm-slurmctld

%description
The stagger command, the launcher and libstagger. It needs no Slurm.

%package slurm-plugin
Summary:        stagger's plugins for slurmctld %{slurm_version}
License:        GPL-2.0-or-later
Requires:       %{name} = %{version}-%{release}
Requires:       slurm-slurmctld = %{slurm_version}
Recommends:     curl

%description slurm-plugin
They do nothing until PluginDir in slurm.conf names their folder.

%prep
%autosetup

%build
# A distribution's LDFLAGS bind symbols at once, and Slurm's must resolve lazily.
make SLURM_SRC=%{slurm_src} LDFLAGS=

%install
make install DESTDIR=%{buildroot} PREFIX=%{_prefix} LIBDIR=%{_libdir} SLURM_SRC=%{slurm_src}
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
%{_mandir}/man1/stagger*
%{_datadir}/bash-completion/completions/stagger
%{_datadir}/zsh/site-functions/_stagger
%{_datadir}/fish/vendor_completions.d/stagger.fish
%{_datadir}/doc/stagger

%files slurm-plugin
%license LICENSES/GPL-2.0.txt
%{_datadir}/doc/stagger-slurm-plugin
%{_libdir}/stagger/*/*.so
%{_prefix}/lib/systemd/system/stagger-collect.service
%{_prefix}/lib/systemd/system/stagger-collect.timer

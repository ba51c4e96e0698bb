# make               the command, the core, the shims, the NCCL plugin and the wheel, in build/
# make demo          the same jobs under stock Slurm and under stagger, in a lab on this machine
# make check         the lint, and every test that needs no cluster
# make test          every test
# make lab-test      the lab's tests; TESTS may name some. With SLURM_SRC=DIR, this, bench and soak build
#                    a private Slurm from that source, and run on it
# make gpu-test      the gates on one GPU, with real NCCL; PYTHON may be set
# make bench         every figure of docs/benchmarks.md; ONLY="solver traces" picks some
# make paper         CASSINI's experiments; `make soak` is 100,000 jobs through a real slurmctld
# make fuzz          the C API under libFuzzer for 30 minutes; TARGET and FUZZ_SECONDS may be set
# make picture       the picture in the README
# make install       into DESTDIR and PREFIX; `make deb` and `make rpm` make packages in build/
# make compose       a cluster in Docker, until `make compose-down`

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
# The exact source of the installed Slurm; by default, Debian's is fetched.
SLURM_SRC ?= $(CURDIR)/build/slurm-src
SLURM_PLUGINS ?= $(patsubst %/,%,$(dir $(firstword $(wildcard $(addsuffix /sched_backfill.so, \
	/usr/lib/*/slurm-wlm /usr/lib64/slurm /usr/lib/*/slurm /usr/local/lib/slurm)))))
CARGO ?= cargo
PYTHON ?= python3
TARGET ?= c_api
FUZZ_SECONDS ?= 1800
# The licences' texts are the system's own: Debian's, or else those that came with Rust and Slurm.
APACHE_TEXT ?= $(firstword $(wildcard /usr/share/common-licenses/Apache-2.0 /usr/share/licenses/*/LICENSE-APACHE))
GPL_TEXT ?= $(firstword $(wildcard /usr/share/common-licenses/GPL-2 $(SLURM_SRC)/COPYING))

BUILT := $(or $(CARGO_TARGET_DIR),target)
NCCL := libnccl-profiler-stagger.so
INTO := $(CURDIR)/build
PRIVATE = $(CURDIR)/build/slurm/$(notdir $(abspath $(SLURM_SRC)))
FOR_PRIVATE = SLURM_PLUGINS=$(PRIVATE)/lib/slurm INTO=$(PRIVATE)/stagger
# The lab runs the system's Slurm, or one that is built from the source that is named.
LAB = $(if $(filter $(CURDIR)/build/slurm-src,$(SLURM_SRC)),,LAB_SLURM=$(PRIVATE))
PLUGINS_FOR_LAB = $(if $(LAB),private-slurm,shims)
TARBALL = stagger-$(shell sed -n 's/^Version: *//p' packaging/stagger.spec)
VENV := build/venv/bin
# Some tests run make or cargo, which cannot reach this make's jobs from there.
PYTEST := MAKEFLAGS= $(VENV)/pytest
# Cluster tests mostly wait, so $1 clusters run side by side. On few cores that can upset a test's
# timing, so those that fail get one more run, one at a time.
CACHE = build/pytest/$@$(if $(LAB),-$(notdir $(PRIVATE)))
CROWDED = $(PYTEST) -o cache_dir=$(CACHE) --cache-clear --numprocesses=$1 --dist=loadfile $2 || \
	$(PYTEST) -o cache_dir=$(CACHE) --last-failed $2
SHARE = $(DESTDIR)$(PREFIX)/share
UNITS = $(DESTDIR)$(PREFIX)/lib/systemd/system
LICENCE = $(if $($1),install -D -m 644 $($1) $(SHARE)/doc/$2,@echo "$2 is left out: set $1 to a copy of it." >&2)
# make sees no $(MAKE) through a variable, so the + tells it to share its jobs.
AGAIN = +@$(MAKE) --no-print-directory
AFRESH = MAKEFLAGS= $(MAKE) --no-print-directory
SHIMS = $(AGAIN) -C slurm-plugin SLURM_SRC=$(abspath $(SLURM_SRC)) SLURM_PLUGINS=$(SLURM_PLUGINS) \
	CORE=$(INTO)/lib OUT=$(INTO)/lib

# Building

all: core wheel
	$(AGAIN) shims

core:
	$(CARGO) build --release --locked
	install -D -C $(BUILT)/release/stagger build/bin/stagger
	install -D -C $(BUILT)/release/libstagger.so build/lib/libstagger.so
	install -D -C $(BUILT)/release/libnccl_profiler_stagger.so build/lib/stagger/$(NCCL)
	build/bin/stagger manual build/manual
	CARGO=$(CARGO) scripts/notices > build/THIRD-PARTY.new
	mv build/THIRD-PARTY.new build/THIRD-PARTY.txt

# The Python gate, so that `import stagger` works anywhere.
wheel:
	$(PYTHON) packaging/make_wheel.py build/wheel

# The command with no need of any library, to be mounted into containers.
static: core
	$(CARGO) rustc --release --locked --package stagger --bin stagger -- -C target-feature=+crt-static -C strip=symbols
	install -D -C $(BUILT)/release/stagger build/bin/stagger-static

shims: slurm-source
	@test -n "$(SLURM_PLUGINS)" || { echo "Set SLURM_PLUGINS to Slurm's plugin folder." >&2; exit 1; }
	$(SHIMS)

# Compiles the shims against SLURM_SRC, with no such Slurm installed.
check-shims: slurm-source
	$(SHIMS) OUT=$(CURDIR)/build/check syntax

slurm-source:
	@test "$(SLURM_SRC)" != $(CURDIR)/build/slurm-src || scripts/slurm-source $(SLURM_SRC)

deps:
	@scripts/install-deps build

header:
	STAGGER_WRITE_HEADER=1 $(CARGO) test --all-features --test c_api header

picture: core
	build/bin/stagger simulate --seeds 10 --svg docs/example.svg

clean:
	rm -rf build $(BUILT)

# Installing. It builds only what is missing, so that root needs no Rust.

build/bin/stagger:
	$(AGAIN) core

build/THIRD-PARTY.txt: | build/bin/stagger
	@test -e $@ || $(MAKE) --no-print-directory core

build/lib/stagger/slurm/sched_stagger.so: | build/bin/stagger
	$(AGAIN) shims

install: install-command install-plugin

install-command: build/bin/stagger build/THIRD-PARTY.txt
	install -D -t $(DESTDIR)$(PREFIX)/bin build/bin/stagger
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) build/lib/libstagger.so
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/stagger build/lib/stagger/$(NCCL)
	install -d $(DESTDIR)$(LIBDIR)/stagger/slurm $(DESTDIR)$(LIBDIR)/stagger/backfill
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include include/stagger.h
	install -D -m 644 -t $(SHARE)/man/man1 build/manual/*.1
	install -D -m 644 build/manual/stagger.bash $(SHARE)/bash-completion/completions/stagger
	install -D -m 644 -t $(SHARE)/zsh/site-functions build/manual/_stagger
	install -D -m 644 -t $(SHARE)/fish/vendor_completions.d build/manual/stagger.fish
	install -D -m 644 -t $(SHARE)/doc/stagger README.md CONTRIBUTING.md LICENSE.md build/THIRD-PARTY.txt
	install -D -m 644 -t $(SHARE)/doc/stagger/LICENSES LICENSES/MIT.txt
	$(call LICENCE,APACHE_TEXT,stagger/LICENSES/Apache-2.0.txt)
	install -D -m 644 -t $(SHARE)/doc/stagger/docs docs/*
	install -D -m 644 -t $(SHARE)/doc/stagger/conf conf/*

install-plugin: build/lib/stagger/slurm/sched_stagger.so
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/stagger/slurm build/lib/stagger/slurm/*.so
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/stagger/backfill build/lib/stagger/backfill/*.so
	install -D -m 644 -t $(UNITS) conf/stagger-collect.service conf/stagger-collect.timer
	sed -i 's|^ExecStart=/usr/|ExecStart=$(PREFIX)/|' $(UNITS)/stagger-collect.service
	$(call LICENCE,GPL_TEXT,stagger-slurm-plugin/LICENSES/GPL-2.0.txt)

# The plugin folders stay: Slurm's own commands die on a PluginDir that does not exist.
uninstall:
	rm -f $(DESTDIR)$(PREFIX)/bin/stagger $(DESTDIR)$(PREFIX)/include/stagger.h
	rm -f $(DESTDIR)$(LIBDIR)/libstagger.so $(DESTDIR)$(LIBDIR)/stagger/$(NCCL) $(DESTDIR)$(LIBDIR)/stagger/*/*.so
	rm -f $(SHARE)/man/man1/stagger.1 $(SHARE)/man/man1/stagger-*.1 $(SHARE)/zsh/site-functions/_stagger
	rm -f $(SHARE)/bash-completion/completions/stagger $(SHARE)/fish/vendor_completions.d/stagger.fish
	rm -f $(UNITS)/stagger-collect.service $(UNITS)/stagger-collect.timer
	rm -rf $(SHARE)/doc/stagger $(SHARE)/doc/stagger-slurm-plugin

deb: all
	packaging/deb build/deb

# It packs what is committed. RPMFLAGS may have the options that the spec file lists.
rpm:
	mkdir -p build/rpm/SOURCES
	git archive --prefix=$(TARBALL)/ --output=build/rpm/SOURCES/$(TARBALL).tar.gz HEAD
	MAKEFLAGS= rpmbuild -bb --define '_topdir $(CURDIR)/build/rpm' --define 'slurm_src $(abspath $(SLURM_SRC))' \
		$(RPMFLAGS) packaging/stagger.spec

# Trying and testing

demo:
	@scripts/install-deps demo
	$(AGAIN) all
	/usr/bin/python3 tests/cluster/demo.py

bench:
	@scripts/install-deps test && scripts/install-deps torch
	$(AGAIN) core wheel nccl-host $(PLUGINS_FOR_LAB)
	$(CARGO) bench --locked --bench targets -- $(ONLY)
	$(LAB) /usr/bin/python3 tests/cluster/bench.py $(ONLY)

# It builds nothing, so that it needs no Rust and no network.
gpu-test:
	$(PYTHON) tests/gpu/check.py

# The stand-in for NCCL.
nccl-host:
	$(CARGO) build --locked --all-features --examples
	install -D -C $(BUILT)/debug/examples/host build/bin/nccl-host

paper:
	$(AGAIN) bench ONLY=paper

soak:
	@scripts/install-deps demo
	$(AGAIN) core $(PLUGINS_FOR_LAB)
	$(LAB) /usr/bin/python3 tests/cluster/soak.py

# Left to lengthen its inputs by itself, libFuzzer tries only histories of a few events.
fuzz:
	@scripts/install-deps fuzz
	@$(CARGO) fuzz --version > /dev/null 2>&1 || $(CARGO) install --locked cargo-fuzz
	$(CARGO) fuzz run --sanitizer none $(TARGET) -- -max_total_time=$(FUZZ_SECONDS) -rss_limit_mb=512 \
		-max_len=600 -len_control=0

lint:
	@scripts/install-deps test
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --all-targets --all-features -- -D warnings
	shellcheck .ci/run conf/*.sbatch scripts/* packaging/deb tests/cluster/compose/start
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy

check: lint quick-test

quick-test:
	@scripts/install-deps test
	$(CARGO) test --locked --all-features -- $(if $(STAGGER_CORPUS),--include-ignored)
	$(if $(NCCL_SRC),$(CARGO) test --locked --package stagger-nccl --test layout,@echo "Skipped: the layouts against NCCL's headers, which needs NCCL_SRC.")
	STAGGER_COMMAND=$(BUILT)/debug/stagger $(PYTEST) tests/manual

# The downloads go on beside the builds.
test:
	@scripts/install-deps test && scripts/install-deps compose
	$(AGAIN) --jobs=2 --output-sync built-and-quick downloads
	$(AGAIN) --jobs=2 --output-sync --keep-going --assume-old=for-tests lab-test compose-test

# One after the other, each with all cores.
built-and-quick:
	$(AFRESH) quick-test for-tests

downloads:
	@scripts/install-deps torch
	/usr/bin/python3 tests/cluster/docker_cluster.py fetch

ifeq ($(LAB),)
lab-test: for-tests
	@scripts/install-deps torch
	$(AGAIN) shims faulty-shims last-release
	$(call CROWDED,3,$(or $(TESTS),tests/cluster tests/packages))
else
lab-test: for-tests private-slurm
	@scripts/install-deps torch
	install -D -C build/faulty/libstagger.so $(PRIVATE)/stagger/faulty/libstagger.so
	$(AGAIN) faulty-shims $(FOR_PRIVATE)
	export $(LAB); $(call CROWDED,4,$(or $(TESTS),tests/cluster))
endif

last-release: slurm-source
	MAKEFLAGS= CARGO=$(CARGO) scripts/last-release build/last-release SLURM_SRC=$(abspath $(SLURM_SRC)) \
		SLURM_PLUGINS=$(SLURM_PLUGINS)

# Slurm from SLURM_SRC, and the plugins for it. The system's Slurm, and build/lib, stay as they are.
private-slurm:
	@scripts/install-deps slurm
	scripts/private-slurm $(SLURM_SRC) $(PRIVATE)
	install -D -C build/lib/libstagger.so $(PRIVATE)/stagger/lib/libstagger.so
	$(AGAIN) shims $(FOR_PRIVATE)

compose-test: for-tests
	@scripts/install-deps compose
	/usr/bin/python3 tests/cluster/docker_cluster.py build
	$(call CROWDED,2,--compose)

compose: core
	@scripts/install-deps compose
	/usr/bin/python3 tests/cluster/docker_cluster.py up

compose-down:
	/usr/bin/python3 tests/cluster/docker_cluster.py down

# Adds a core that panics on request.
for-tests:
	@scripts/install-deps test
	$(AGAIN) static wheel
	$(CARGO) test --locked --all-features --no-run --quiet
	install -D -C $(BUILT)/debug/deps/libstagger.so build/faulty/libstagger.so
	install -D -C $(BUILT)/debug/examples/host build/bin/nccl-host

# Shims that expect other layouts of Slurm's records, and another version.
faulty-shims: slurm-source
	$(SHIMS) OUT=$(INTO)/faulty/layout CPPFLAGS='-Dlast_sched_eval=padding[8],last_sched_eval'
	$(SHIMS) OUT=$(INTO)/faulty/gres CPPFLAGS='-Ddef_cpus_per_gres=padding[8],def_cpus_per_gres'
	$(SHIMS) OUT=$(INTO)/faulty/version SLURM_MICRO=99
	for fault in layout gres version; do install -C build/lib/libstagger.so $(INTO)/faulty/$$fault/; done

.PHONY: all core wheel gpu-test nccl-host static shims check-shims slurm-source deps header clean install install-command \
	install-plugin uninstall deb rpm demo bench paper soak lint check quick-test test lab-test compose-test compose \
	compose-down for-tests built-and-quick downloads faulty-shims private-slurm last-release fuzz picture

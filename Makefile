# make          the command, the core and the shims, in build/
# make demo     the same jobs under stock Slurm and under stagger, in a lab on this machine
# make test     every test

# The exact source of the installed Slurm; by default, Debian's is fetched.
SLURM_SRC ?= $(CURDIR)/build/slurm-src
SLURM_PLUGINS ?= $(patsubst %/,%,$(dir $(firstword $(wildcard $(addsuffix /sched_backfill.so, \
	/usr/lib/*/slurm-wlm /usr/lib64/slurm /usr/lib/*/slurm /usr/local/lib/slurm)))))
CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
VENV := build/venv/bin
SHIMS = $(MAKE) --no-print-directory -C slurm-plugin SLURM_SRC=$(abspath $(SLURM_SRC)) \
	SLURM_PLUGINS=$(SLURM_PLUGINS) CORE=$(CURDIR)/build/lib OUT=$(CURDIR)/build/lib

all: shims

core:
	$(CARGO) build --release --locked
	install -D -C $(TARGET)/release/stagger build/bin/stagger
	install -D -C $(TARGET)/release/libstagger.so build/lib/libstagger.so

shims: core slurm-source
	@test -n "$(SLURM_PLUGINS)" || { echo "Set SLURM_PLUGINS to Slurm's plugin folder." >&2; exit 1; }
	$(SHIMS)

# Compiles the shims against SLURM_SRC, with no such Slurm installed.
check-shims: slurm-source
	$(SHIMS) OUT=$(CURDIR)/build/check syntax

# For the tests: shims that expect another layout of Slurm's records, and another version.
faulty-shims: slurm-source
	$(SHIMS) OUT=$(CURDIR)/build/faulty/layout CPPFLAGS='-Dlast_sched_eval=padding[8],last_sched_eval'
	$(SHIMS) OUT=$(CURDIR)/build/faulty/version SLURM_MICRO=99
	ln -sf ../../lib/libstagger.so build/faulty/layout/
	ln -sf ../../lib/libstagger.so build/faulty/version/

slurm-source:
	@test "$(SLURM_SRC)" != $(CURDIR)/build/slurm-src || scripts/slurm-source $(SLURM_SRC)

deps:
	@scripts/install-deps build

header:
	STAGGER_WRITE_HEADER=1 $(CARGO) test --all-features --test c_api header

demo:
	@scripts/install-deps demo
	@$(MAKE) --no-print-directory all
	/usr/bin/python3 tests/cluster/demo.py

lint:
	@scripts/install-deps test
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets --all-features -- -D warnings
	shellcheck .ci/run scripts/*
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy

test:
	@scripts/install-deps test
	@$(MAKE) --no-print-directory all faulty-shims
	$(CARGO) test --locked --all-features -- $(if $(STAGGER_CORPUS),--include-ignored)
	install -D $(TARGET)/debug/deps/libstagger.so build/faulty/libstagger.so
	$(VENV)/pytest

clean:
	rm -rf build $(TARGET)

.PHONY: all core shims check-shims faulty-shims slurm-source deps header demo lint test clean

# Builds the shims into $(OUT), laid out as they are installed. The top Makefile sets the variables.
#
#   SLURM_SRC       the exact source of the slurmctld that will load them
#   SLURM_PLUGINS   that Slurm's own plugin folder
#   CORE            the folder with libstagger.so

# Without configure, which changes no struct that the shims read.
meta = $(shell awk '$$1 == "$(1):" { print $$2 + 0 }' $(SLURM_SRC)/META)
SLURM_MICRO ?= $(call meta,Micro)
SLURM_VERSION = $(call meta,Major) $(call meta,Minor) $(SLURM_MICRO)

CFLAGS ?= -O2 -g
SHIM_FLAGS = -std=gnu11 -fPIC -pthread -Wall -Wextra -Werror -I../include \
	-isystem $(OUT)/include -isystem $(SLURM_SRC) $(CPPFLAGS) $(CFLAGS)
# Slurm's symbols resolve lazily.
LINK = @echo "  CC $(@:$(OUT)/%=%)"; $(CC) $(SHIM_FLAGS) -shared $(LDFLAGS) -o $@ $(filter %.c,$^) \
	-Wl,--version-script=exports.map,-z,lazy,--no-as-needed -ldl
# The core leaves destructors with Slurm's threads, so this shim is never unloaded.
LINK_SCHED = $(LINK) -L$(CORE) -lstagger -Wl,-z,nodelete,-rpath,'$$ORIGIN/../..'

COMMON = $(wildcard *.h) ../include/stagger.h exports.map Makefile $(OUT)/include/config.h
SCHED = $(filter-out select.c site_factor.c,$(sort $(wildcard *.c)))

all: $(addprefix $(OUT)/stagger/,slurm/sched_stagger.so slurm/select_cons_tres.so \
	backfill/sched_backfill.so backfill/select_cons_tres.so \
	slurm/site_factor_stagger.so backfill/site_factor_stagger.so)

# For a release of which there is only the source.
syntax: $(COMMON)
	$(CC) $(SHIM_FLAGS) -fsyntax-only -DSHIM_TYPE='""' $(SCHED) select.c site_factor.c

$(OUT)/stagger/slurm/sched_stagger.so: $(SCHED) $(COMMON)
	$(LINK_SCHED) -DSHIM_TYPE='"sched/stagger"'

$(OUT)/stagger/backfill/sched_backfill.so: $(SCHED) $(COMMON)
	$(LINK_SCHED) -DSHIM_TYPE='"sched/backfill"'

# The rpath must never reach the shim's own folder, or it would find itself in place of the stock plugin.
$(OUT)/stagger/%/select_cons_tres.so: select.c $(COMMON)
	$(LINK) -L$(SLURM_PLUGINS) -l:select_cons_tres.so -Wl,-rpath,$(SLURM_PLUGINS)

$(OUT)/stagger/%/site_factor_stagger.so: site_factor.c find.c $(COMMON)
	$(LINK)

# It changes with any of Slurm's headers, so that a site's patch has the shims built again.
$(OUT)/include/config.h: $(SLURM_SRC)/META FORCE
	@mkdir -p $(@D)/slurm $(OUT)/stagger/slurm $(OUT)/stagger/backfill
	@printf '/* %s */\n#define _GNU_SOURCE 1\n#define NDEBUG 1\n' '$(SLURM_SRC)' > $@.new
	@echo "/* $$(cat $(SLURM_SRC)/slurm/*.h $(SLURM_SRC)/src/*/*.h | cksum) */" >> $@.new
	@printf '#define BUILT_FOR "%d.%02d.%d"\n' $(SLURM_VERSION) >> $@.new
	@printf '#define STOCK_PLUGINS "%s"\n' '$(SLURM_PLUGINS)' >> $@.new
	@sed "s/^#undef SLURM_VERSION_NUMBER/#define SLURM_VERSION_NUMBER $$(printf '0x%02x%02x%02x' $(SLURM_VERSION))/" \
		$(SLURM_SRC)/slurm/slurm_version.h.in > $(@D)/slurm/slurm_version.h
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

.PHONY: all syntax FORCE

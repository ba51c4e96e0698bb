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
# Slurm's symbols resolve lazily. The rpath must never reach a shim's own folder, or it would find
# itself in place of the stock plugin.
LINK = @echo "  CC $(@:$(OUT)/%=%)"; $(CC) $(SHIM_FLAGS) -shared $(LDFLAGS) -o $@ $(filter %.c,$^) \
	-Wl,--version-script=exports.map,-z,lazy,-z,nodelete,--no-as-needed \
	-L$(SLURM_PLUGINS) -Wl,-rpath,$(SLURM_PLUGINS)
LINK_SCHED = $(LINK) -l:sched_backfill.so -L$(CORE) -lstagger -Wl,-rpath,'$$ORIGIN/../..' -ldl

COMMON = $(wildcard *.h) ../include/stagger.h exports.map Makefile $(OUT)/include/config.h
SCHED = sched.c find.c gpus.c guard.c jobs.c placement.c sync.c worker.c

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

$(OUT)/stagger/%/select_cons_tres.so: select.c $(COMMON)
	$(LINK) -l:select_cons_tres.so -ldl

$(OUT)/stagger/%/site_factor_stagger.so: site_factor.c find.c $(COMMON)
	$(LINK) -ldl

$(OUT)/include/config.h: $(SLURM_SRC)/META FORCE
	@mkdir -p $(@D)/slurm $(OUT)/stagger/slurm $(OUT)/stagger/backfill
	@printf '/* %s */\n#define _GNU_SOURCE 1\n#define NDEBUG 1\n' '$(SLURM_SRC)' > $@.new
	@printf '#define BUILT_FOR "%d.%02d.%d"\n' $(SLURM_VERSION) >> $@.new
	@sed "s/^#undef SLURM_VERSION_NUMBER/#define SLURM_VERSION_NUMBER $$(printf '0x%02x%02x%02x' $(SLURM_VERSION))/" \
		$(SLURM_SRC)/slurm/slurm_version.h.in > $(@D)/slurm/slurm_version.h
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

.PHONY: all syntax FORCE

/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * Slurm's own backfill, loaded and unloaded as Slurm itself would. It cannot start twice: its fini
 * sets a static flag that only unloading clears. So it is not linked to the sched shim, which stays.
 */

#include "shim.h"

#include <dlfcn.h>

#define STOCK_BACKFILL STOCK_PLUGINS "/sched_backfill.so"

static void *plugin;
static void (*stock_fini)(void);
static int (*stock_reconfig)(void);

/* Returns why backfill does not run, or NULL. */
static const char *load(void)
{
	const uint32_t *version;
	int (*stock_init)(void);

	if (!(plugin = dlopen(STOCK_BACKFILL, RTLD_LAZY)))
		return dlerror();
	version = dlsym(plugin, "plugin_version");
	stock_init = dlsym(plugin, "init");
	stock_fini = dlsym(plugin, "fini");
	stock_reconfig = dlsym(plugin, "sched_p_reconfig");
	if (!version || !stock_init || !stock_fini || !stock_reconfig || dlsym(plugin, "stagger_abi_version"))
		return STOCK_BACKFILL " is another plugin";
	/* Slurm may have been upgraded under a controller that still runs. */
	if (*version != SLURM_VERSION_NUMBER)
		return STOCK_BACKFILL " is not for Slurm " BUILT_FOR;
	return stock_init() == SLURM_SUCCESS ? NULL : "its init failed";
}

static void unload(void)
{
	if (plugin)
		dlclose(plugin);
	plugin = NULL;
}

bool backfill_start(void)
{
	const char *problem = load();

	if (problem) {
		error("stagger: cannot start Slurm's own backfill: %s", problem);
		unload();
	}
	return !problem;
}

int backfill_reconfigure(void)
{
	return plugin ? stock_reconfig() : SLURM_SUCCESS;
}

void backfill_stop(void)
{
	if (plugin)
		stock_fini();
	unload();
}

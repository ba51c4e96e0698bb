/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * The on switch: stock backfill, with the core started beside it. It is built twice, as
 * sched/stagger and as an overlay of sched/backfill.
 */

#include "shim.h"

const char plugin_name[] = "Backfill scheduler with stagger";
const char plugin_type[] = SHIM_TYPE;
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

static const struct hooks hooks = { place_job, forecast_job, job_began, job_ended, prioritise_job };
static attach_fn *attach;
static bool running;

/* Returns why stagger cannot run, or NULL. */
static const char *start(void)
{
	const char *problem;

	if (stagger_abi_version() < STAGGER_ABI_VERSION)
		return "libstagger.so is older than the plugin";
	if (xstrcmp(slurm_conf.select_type, "select/cons_tres"))
		return "SelectType is not select/cons_tres";
	if (!(attach = find_in_select_shim(ATTACH_SYMBOL)))
		return "Slurm did not load stagger's select_cons_tres.so: its folder must come first in PluginDir";
	if ((problem = worker_start()))
		return problem;
	attach(&hooks);
	running = true;
	return NULL;
}

/* Slurm holds its locks here and in sched_p_reconfig, so the worker does the loading. */
int init(void)
{
	const char *problem;

	/* On an error, Slurm goes on to the next folder of PluginDir. */
	if (!backfill_start())
		return SLURM_ERROR;
	if ((problem = start()))
		error("stagger: %s; Slurm schedules alone", problem);
	return SLURM_SUCCESS;
}

/*
 * Slurm holds no lock here, so the worker can be joined. The process outlives this when a backup
 * controller gives way or a reconfigure fails, and then calls init again.
 */
void fini(void)
{
	backfill_stop();
	if (running) {
		attach(NULL);
		worker_stop();
	}
	running = false;
}

int sched_p_reconfig(void)
{
	worker_reload();
	return backfill_reconfigure();
}

/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * The on switch: stock backfill, with the core started beside it. It is built twice, as
 * sched/stagger and as an overlay of sched/backfill.
 */

#include "shim.h"

#include <dlfcn.h>
#include <pthread.h>

const char plugin_name[] = "Backfill scheduler with stagger";
const char plugin_type[] = SHIM_TYPE;
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

StaggerCore *core;

static const struct hooks hooks = { place_job, job_began, job_ended };
static attach_fn *attach;

static void (*stock_fini)(void);
static int (*stock_reconfig)(void);

static pthread_rwlock_t priority_lock = PTHREAD_RWLOCK_INITIALIZER;
static bool running;

static void set_running(bool value)
{
	pthread_rwlock_wrlock(&priority_lock);
	running = value;
	pthread_rwlock_unlock(&priority_lock);
}

/* Multifactor's thread calls it, and may outlive the core. */
void stagger_sched_prioritise_v1(job_record_t *job)
{
	pthread_rwlock_rdlock(&priority_lock);
	if (running && job_is_sound(job) && IS_JOB_PENDING(job)) {
		StaggerJob view = view_of(job);
		uint32_t addition = 0;

		stagger_job_priority(core, &view, &addition);
		job->site_factor = NICE_OFFSET + addition;
	}
	pthread_rwlock_unlock(&priority_lock);
}

/* Returns why stagger cannot run, or NULL. */
static const char *start(void)
{
	if (stagger_abi_version() < STAGGER_ABI_VERSION)
		return "libstagger.so is older than the plugin";
	if (xstrcmp(slurm_conf.select_type, "select/cons_tres"))
		return "SelectType is not select/cons_tres";
	if (!(attach = find_in_plugin("select_cons_tres.so", ATTACH_SYMBOL)))
		return "Slurm did not load stagger's select_cons_tres.so: its folder must come first in PluginDir";
	if (stagger_core_new(&core) != STAGGER_RESULT_OK || !worker_start()) {
		stagger_core_free(core);
		core = NULL;
		return "the core did not start";
	}
	attach(&hooks);
	set_running(true);
	return NULL;
}

/* Slurm holds its locks here and in sched_p_reconfig, so the worker does the loading. */
int init(void)
{
	int (*stock_init)(void) = dlsym(RTLD_NEXT, "init");
	const char *problem;
	int rc;

	stock_fini = dlsym(RTLD_NEXT, "fini");
	stock_reconfig = dlsym(RTLD_NEXT, "sched_p_reconfig");
	if (!stock_init || !stock_fini || !stock_reconfig) {
		error("stagger: cannot find Slurm's own sched_backfill.so");
		return SLURM_ERROR;
	}
	if ((rc = stock_init()) == SLURM_SUCCESS && (problem = start()))
		error("stagger: %s; Slurm schedules alone", problem);
	return rc;
}

/* A backup controller's process outlives this, and may call init again. */
void fini(void)
{
	if (core) {
		set_running(false);
		attach(NULL);
		worker_stop();
		stagger_core_free(core);
		core = NULL;
	}
	if (stock_fini)
		stock_fini();
}

int sched_p_reconfig(void)
{
	worker_reload();
	return stock_reconfig();
}

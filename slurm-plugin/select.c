/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * An overlay of select/cons_tres, under the same name. It is linked against the stock plugin, so
 * whatever is not defined here is stock's; and until the sched shim attaches, so is all the rest.
 */

#include "hooks.h"

#include <dlfcn.h>
#include <pthread.h>

const char plugin_name[] = "Trackable RESources (TRES) Selection plugin, with stagger's overlay";
const char plugin_type[] = "select/cons_tres";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

#define JOB_TEST_PARAMETERS                                                                            \
	job_record_t *job, bitstr_t *nodes, uint32_t min_nodes, uint32_t max_nodes, uint32_t req_nodes, \
		uint16_t mode, list_t *preemptable, list_t **preempted, JOB_TEST_TAIL_PARAMETERS

static int (*stock_job_test)(JOB_TEST_PARAMETERS);
static int (*stock_job_begin)(job_record_t *);
static int (*stock_job_fini)(job_record_t *);

static pthread_rwlock_t hooks_lock = PTHREAD_RWLOCK_INITIALIZER;
static const struct hooks *hooks;

int init(void)
{
	int (*stock_init)(void) = dlsym(RTLD_NEXT, "init");

	stock_job_test = dlsym(RTLD_NEXT, "select_p_job_test");
	stock_job_begin = dlsym(RTLD_NEXT, "select_p_job_begin");
	stock_job_fini = dlsym(RTLD_NEXT, "select_p_job_fini");
	/* On an error, Slurm goes on to the next folder of PluginDir. */
	if (!stock_init || !stock_job_test || !stock_job_begin || !stock_job_fini)
		return SLURM_ERROR;
	return stock_init();
}

void stagger_select_attach_v3(const struct hooks *new_hooks)
{
	pthread_rwlock_wrlock(&hooks_lock);
	hooks = new_hooks;
	pthread_rwlock_unlock(&hooks_lock);
}

void stagger_select_prioritise_v3(job_record_t *job)
{
	pthread_rwlock_rdlock(&hooks_lock);
	if (hooks)
		hooks->prioritise(job);
	pthread_rwlock_unlock(&hooks_lock);
}

static int ask_stock(const struct job_test *test)
{
	return stock_job_test(test->job, test->nodes, test->min_nodes, test->max_nodes, test->req_nodes,
			      test->mode, test->preemptable, test->preempted, JOB_TEST_TAIL(test->));
}

int select_p_job_test(JOB_TEST_PARAMETERS)
{
	const struct job_test test = { job,  nodes,	  min_nodes, max_nodes,	     req_nodes,
				       mode, preemptable, preempted, JOB_TEST_TAIL() };
	int rc;

	if (mode != SELECT_MODE_RUN_NOW && mode != SELECT_MODE_WILL_RUN)
		return ask_stock(&test);
	pthread_rwlock_rdlock(&hooks_lock);
	/* Backfill's forecasts keep stock's nodes: when it starts a job, it offers every permitted one. */
	if (hooks)
		rc = (mode == SELECT_MODE_RUN_NOW ? hooks->job_test : hooks->forecast)(&test, ask_stock);
	else
		rc = ask_stock(&test);
	pthread_rwlock_unlock(&hooks_lock);
	return rc;
}

int select_p_job_begin(job_record_t *job)
{
	int rc = stock_job_begin(job);

	pthread_rwlock_rdlock(&hooks_lock);
	if (hooks && rc == SLURM_SUCCESS)
		hooks->job_begin(job);
	pthread_rwlock_unlock(&hooks_lock);
	return rc;
}

int select_p_job_fini(job_record_t *job)
{
	pthread_rwlock_rdlock(&hooks_lock);
	if (hooks)
		hooks->job_fini(job);
	pthread_rwlock_unlock(&hooks_lock);
	return stock_job_fini(job);
}

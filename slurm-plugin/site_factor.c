/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The priority shim. It hands each job to the sched shim, and without that it does nothing. */

#include "hooks.h"

const char plugin_name[] = "stagger's addition to multifactor priority";
const char plugin_type[] = "site_factor/stagger";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

/* Before 24.11 this shim starts after the sched shim, and from then on before it. */
static prioritise_fn *find_sched_shim(void)
{
	static prioritise_fn *_Atomic found;

	if (!found)
		found = find_in_plugin(xstrcmp(slurm_conf.schedtype, "sched/stagger") ? "sched_backfill.so" :
											"sched_stagger.so",
				       PRIORITISE_SYMBOL);
	return found;
}

int init(void)
{
	return SLURM_SUCCESS;
}

void fini(void)
{
}

void site_factor_p_reconfig(void)
{
}

void site_factor_p_set(job_record_t *job)
{
	prioritise_fn *prioritise = find_sched_shim();

	if (prioritise)
		prioritise(job);
}

static int update(void *job, void *prioritise)
{
	((prioritise_fn *)prioritise)(job);
	return 0;
}

void site_factor_p_update(void)
{
	prioritise_fn *prioritise = find_sched_shim();

	if (prioritise && job_list)
		list_for_each(job_list, update, prioritise);
}

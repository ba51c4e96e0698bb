/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The priority shim. It hands each job to the sched shim, and without that it does nothing. */

#include "hooks.h"

const char plugin_name[] = "stagger's addition to multifactor priority";
const char plugin_type[] = "site_factor/stagger";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

static prioritise_fn *prioritise;

int init(void)
{
	if (!(prioritise = find_in_select_shim(PRIORITISE_SYMBOL)))
		error("stagger: Slurm did not load stagger's select_cons_tres.so, so site factors are left alone");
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
	if (prioritise)
		prioritise(job);
}

static int update(void *job, void *unused)
{
	(void)unused;
	prioritise(job);
	return 0;
}

void site_factor_p_update(void)
{
	if (prioritise && job_list)
		list_for_each(job_list, update, NULL);
}

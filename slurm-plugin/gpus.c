/* SPDX-License-Identifier: GPL-2.0-or-later */

/* GPUs, as Slurm's generic resources have them. */

#include "shim.h"

struct gpus {
	uint64_t total, used;
	bool bound;
};

static int add_wanted(void *item, void *sum)
{
	gres_state_t *gres = item;
	struct gpus *gpus = sum;
	gres_job_state_t *wanted;

	if (!gres_is_sound(gres, sizeof(*wanted)) || xstrcmp(gres->gres_name, "gpu"))
		return 0;
	wanted = gres->gres_data;
	gpus->total += wanted->gres_per_job;
	gpus->bound |= wanted->gres_per_node || wanted->gres_per_socket || wanted->gres_per_task;
	return 0;
}

/* The N of --gpus=N, if nothing else says how they spread over nodes; else 0. */
uint32_t loose_gpus(job_record_t *job)
{
	struct gpus gpus = { 0 };

	if (job->gres_list_req && job->details->min_nodes <= 1 && !JOB_FILLS_NODES(job))
		list_for_each(job->gres_list_req, add_wanted, &gpus);
	return gpus.bound || gpus.total > UINT16_MAX ? 0 : gpus.total;
}

static int add_present(void *item, void *sum)
{
	gres_state_t *gres = item;
	struct gpus *gpus = sum;
	gres_node_state_t *present;

	if (!gres_is_sound(gres, sizeof(*present)) || xstrcmp(gres->gres_name, "gpu"))
		return 0;
	present = gres->gres_data;
	gpus->total += present->gres_cnt_avail;
	gpus->used += present->gres_cnt_alloc;
	return 0;
}

void count_gpus(node_record_t *node, StaggerNode *shown)
{
	struct gpus gpus = { 0 };

	if (node->gres_list)
		list_for_each(node->gres_list, add_present, &gpus);
	if (gpus.total <= UINT16_MAX && gpus.used <= gpus.total) {
		shown->gpus = gpus.total;
		shown->free_gpus = gpus.total - gpus.used;
	}
}

/* SPDX-License-Identifier: GPL-2.0-or-later */

/* GPUs, as Slurm's generic resources have them. */

#include "shim.h"

struct gpus {
	uint64_t total, used, of_task;
	bool bound, by_node;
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
	gpus->of_task += wanted->gres_per_task;
	gpus->by_node |= wanted->gres_per_node != 0;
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

/* What a job asks for on each node. GPUs that it counts in all or by task are put in that form. */
const char *shape_of(job_record_t *job)
{
	static const char *const shapes[] = {
		"gpu:1", "gpu:2",  "gpu:3",  "gpu:4",  "gpu:5",  "gpu:6",  "gpu:7",  "gpu:8",
		"gpu:9", "gpu:10", "gpu:11", "gpu:12", "gpu:13", "gpu:14", "gpu:15", "gpu:16",
	};
	job_details_t *details = job->details;
	struct gpus gpus = { 0 };
	uint64_t each = 0;

	if (job->gres_list_req)
		list_for_each(job->gres_list_req, add_wanted, &gpus);
	if (gpus.of_task && details->ntasks_per_node && details->ntasks_per_node != NO_VAL16)
		each = gpus.of_task * details->ntasks_per_node;
	else if (details->min_nodes > 1)
		each = (gpus.total + details->min_nodes - 1) / details->min_nodes;
	if (gpus.by_node || !each || each > sizeof(shapes) / sizeof(*shapes))
		return job->tres_per_node;
	return shapes[each - 1];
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

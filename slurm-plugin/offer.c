/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The nodes that the core is shown. It takes nodes of one weight to be equal, so here they are made so. */

#include "shim.h"

bool listing_make(struct listing *listing, bitstr_t *offered)
{
	size_t room = bit_set_count(offered) + 1;

	listing->nodes = try_xcalloc(room, sizeof(*listing->nodes));
	listing->indices = try_xcalloc(room, sizeof(*listing->indices));
	return listing->nodes && listing->indices;
}

void listing_free(struct listing *listing)
{
	xfree(listing->nodes);
	xfree(listing->indices);
}

void listing_add(struct listing *listing, node_record_t *node, StaggerNode shown, bool swappable)
{
	shown.name = node->name;
	shown.weight = weight_of(node) << 1 | swappable;
	listing->nodes[listing->count] = shown;
	listing->indices[listing->count++] = node->index;
}

/* Only if all idle nodes are vacant and of one kind is it plain, without asking, what stock would give. */
bool list_if_all_equal(struct listing *listing, bitstr_t *offered)
{
	struct last_config last = { 0 };
	uint64_t first = 0;

	listing->count = 0;
	for (int i = 0; i < node_record_count; i++) {
		node_record_t *node = node_record_table_ptr[i];
		uint64_t kind;

		if (!node || !bit_test(offered, i) || !bit_test(idle_node_bitmap, i))
			continue;
		kind = kind_of(node, &last);
		if (!listing->count)
			first = kind;
		if (kind != first || !is_vacant(node))
			return false;
		listing_add(listing, node, (StaggerNode){ .idle = true }, true);
	}
	return true;
}

/* Where jobs may share cores, stock would accept a busy node even if that suspends or slows its job. */
static bool shares_cores(job_record_t *job)
{
	return (slurm_conf.preempt_mode & PREEMPT_MODE_GANG) || !job->part_ptr || job->part_ptr->max_share > 1;
}

void list_around_choice(struct listing *listing, bitstr_t *offered, bitstr_t *chosen, job_record_t *job)
{
	struct last_config last = { 0 };
	uint64_t kind = kind_to_swap(chosen);
	bool by_gpus = loose_gpus(job), takes_busy = by_gpus && !shares_cores(job);

	listing->count = 0;
	for (int i = 0; i < node_record_count; i++) {
		node_record_t *node = node_record_table_ptr[i];
		StaggerNode shown;

		if (!node || !bit_test(offered, i))
			continue;
		shown = (StaggerNode){ .idle = is_vacant(node), .chosen = bit_test(chosen, i) };
		if (by_gpus)
			count_gpus(node, &shown);
		if (shown.chosen)
			listing_add(listing, node, shown, kind_of(node, &last) == kind);
		else if ((shown.idle || (takes_busy && shown.free_gpus && !node->sus_job_cnt)) &&
			 kind_of(node, &last) == kind)
			listing_add(listing, node, shown, true);
	}
}

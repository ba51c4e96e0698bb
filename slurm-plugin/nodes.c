/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Which nodes may stand in for which, with no change to what any job gets or is billed. */

#include "shim.h"

/* Slurm also calls a node idle when its jobs are suspended. A new job would keep them so. */
bool is_vacant(node_record_t *node)
{
	return bit_test(idle_node_bitmap, node->index) && !node->sus_job_cnt;
}

/* It also tells nodes apart that must first boot. The lowest byte is stock's scratch, for free GPUs. */
uint64_t weight_of(node_record_t *node)
{
	return node->sched_weight >> 8;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

/* A sum, since the order of resources and of their types means nothing. */
static int add_resource(void *item, void *sum)
{
	gres_state_t *gres = item;
	gres_node_state_t *present;
	uint64_t name;

	if (!gres_is_sound(gres, sizeof(*present)))
		return 0;
	present = gres->gres_data;
	if (!present->gres_cnt_avail)
		return 0;
	name = mix(1, gres->plugin_id);
	*(uint64_t *)sum += mix(name, present->gres_cnt_avail);
	for (int i = 0; i < present->type_cnt; i++)
		*(uint64_t *)sum += mix(mix(name, present->type_id[i]), present->type_cnt_avail[i]);
	return 0;
}

/* A hash of all that Slurm allocates on a node. Features are left out: they often name its rack. */
uint64_t kind_of(node_record_t *node, struct last_config *last)
{
	const uint64_t sizes[] = { node->cpus,	      node->cpus_efctv,	    node->boards,
				   node->tot_sockets, node->cores,	    node->threads,
				   node->real_memory, node->mem_spec_limit, CORES_KEPT_FOR_A_GPU(node) };
	uint64_t kind;

	if (!last->config || last->config != node->config_ptr) {
		*last = (struct last_config){ .config = node->config_ptr, .resources = 1 };
		if (node->gres_list)
			list_for_each(node->gres_list, add_resource, &last->resources);
	}
	kind = last->resources;
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		kind = mix(kind, sizes[i]);
	return kind;
}

/*
 * The core swaps only the heaviest of the vacant nodes that stock chose. This is the kind that most
 * of those have or, if there is no majority, one that some have.
 */
uint64_t kind_to_swap(bitstr_t *chosen)
{
	struct last_config last = { 0 };
	uint64_t top = 0, leader = 0;
	int lead = 0;

	for (int i = 0; i < node_record_count; i++) {
		node_record_t *node = node_record_table_ptr[i];
		uint64_t rank, kind;

		if (!node || !bit_test(chosen, i))
			continue;
		rank = is_vacant(node) ? weight_of(node) + 1 : 0;
		if (rank < top)
			continue;
		kind = kind_of(node, &last);
		if (rank > top || !lead) {
			top = rank;
			leader = kind;
			lead = 0;
		}
		lead += kind == leader ? 1 : -1;
	}
	return leader;
}

/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The order in which Slurm numbers the tasks of a job's steps. From 26.05 it follows the topology. */

#include "shim.h"

struct seat {
	uint32_t rank;
	int node;
};

static int by_rank(const void *left, const void *right)
{
	const struct seat *a = left, *b = right;

	return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank) : a->node - b->node;
}

static bool is_in_order(const uint32_t *ranks, uint32_t count)
{
	for (uint32_t i = 1; i < count; i++)
		if (ranks[i] < ranks[i - 1])
			return false;
	return true;
}

/* A node that has yet to boot is taken to run this release. */
static bool has_old_slurmd(job_record_t *job, const struct seat *seats, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		node_record_t *node = node_record_table_ptr[seats[i].node];

		if (!IS_NODE_POWERED_DOWN(node) && !IS_NODE_POWERING_UP(node) && LOSES_TASK_RANKS(job, node->protocol_version))
			return true;
	}
	return LOSES_TASK_RANKS(job, job->start_protocol_ver);
}

static char *hostlist_of(const struct seat *seats, uint32_t count)
{
	__auto_type hosts = hostlist_create(NULL);
	char *list;

	for (uint32_t i = 0; i < count; i++)
		hostlist_push_host(hosts, node_record_table_ptr[seats[i].node]->name);
	list = hostlist_ranged_string_xmalloc(hosts);
	hostlist_destroy(hosts);
	return list;
}

char *task_order_of(job_record_t *job)
{
	job_resources_t *held = job->job_resrcs;
	const uint32_t *ranks = held && resources_are_sound(held) ? TASK_RANKS(held) : NULL;
	struct seat *seats;
	uint32_t count = 0;
	char *order;

	if (!ranks || !held->node_bitmap || is_in_order(ranks, held->nhosts) || !nodes_are_sound() ||
	    !(seats = try_xcalloc(held->nhosts, sizeof(*seats))))
		return NULL;
	for (int i = 0; i < MIN(node_record_count, bit_size(held->node_bitmap)) && count < held->nhosts; i++) {
		if (bit_test(held->node_bitmap, i) && node_record_table_ptr[i]) {
			seats[count] = (struct seat){ ranks[count], i };
			count++;
		}
	}
	qsort(seats, count, sizeof(*seats), by_rank);
	order = has_old_slurmd(job, seats, count) ? NULL : hostlist_of(seats, count);
	xfree(seats);
	return order;
}

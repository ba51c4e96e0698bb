/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * Slurm's records change size even between patch releases, and a site's own patches leave the
 * version as it is. Slurm's allocator knows the true size of each, which catches most of that.
 */

#include "shim.h"

#include <stdatomic.h>

static atomic_bool failed;

static bool holds(bool matches)
{
	if (!matches)
		failed = true;
	return matches;
}

bool layout_failed(void)
{
	return failed;
}

/* The size comes first: with a wrong one, no field may be read, least of all a pointer. */
bool job_is_sound(job_record_t *job)
{
	return !failed && holds(xsize(job) == sizeof(*job) && job->magic == JOB_MAGIC) &&
	       find_job_record(job->job_id) == job && job->details &&
	       holds(xsize(job->details) == sizeof(*job->details) && job->details->magic == DETAILS_MAGIC) &&
	       (!job->part_ptr || holds(xsize(job->part_ptr) == sizeof(*job->part_ptr)));
}

/* The first speaks for all. */
bool nodes_are_sound(void)
{
	for (int i = 0; i < node_record_count; i++) {
		node_record_t *node = node_record_table_ptr[i];

		if (node)
			return holds(xsize(node) == sizeof(*node) && node->magic == NODE_MAGIC);
	}
	return true;
}

bool reservation_is_sound(slurmctld_resv_t *reservation)
{
	return !failed && holds(xsize(reservation) == sizeof(*reservation));
}

bool gres_is_sound(gres_state_t *gres, size_t data_size)
{
	return holds(xsize(gres) == sizeof(*gres)) && gres->gres_data && holds(xsize(gres->gres_data) == data_size);
}

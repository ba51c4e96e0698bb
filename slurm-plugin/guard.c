/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * Slurm's records change size even between patch releases, and a site's own patches leave the
 * version as it is. Slurm's allocator knows the true size of each, which catches most of that.
 */

#include "shim.h"

#include <stdatomic.h>

/* The size comes first: with a wrong one, no field may be read, least of all a pointer. */
#define FITS(record, type) layout_holds(#type, xsize(record) == sizeof(type))

static _Atomic(const char *) failed;

bool layout_holds(const char *record, bool matches)
{
	if (!matches && !failed)
		failed = record;
	return matches;
}

const char *layout_failed(void)
{
	return failed;
}

static bool job_fits(job_record_t *job)
{
	return FITS(job, job_record_t) && layout_holds("job_record_t", job->magic == JOB_MAGIC);
}

static bool details_fit(job_details_t *details)
{
	return details && FITS(details, job_details_t) && layout_holds("job_details_t", details->magic == DETAILS_MAGIC);
}

bool job_is_sound(job_record_t *job)
{
	return !failed && job_fits(job) && find_job_record(job->job_id) == job && details_fit(job->details) &&
	       (!job->part_ptr || partition_is_sound(job->part_ptr));
}

bool partition_is_sound(part_record_t *partition)
{
	return FITS(partition, part_record_t);
}

bool resources_are_sound(job_resources_t *resources)
{
	return FITS(resources, job_resources_t);
}

/* The first speaks for all. */
bool nodes_are_sound(void)
{
	for (int i = 0; i < node_record_count; i++) {
		node_record_t *node = node_record_table_ptr[i];

		if (node)
			return FITS(node, node_record_t) && layout_holds("node_record_t", node->magic == NODE_MAGIC);
	}
	return true;
}

bool reservation_is_sound(slurmctld_resv_t *reservation)
{
	return !failed && FITS(reservation, slurmctld_resv_t);
}

bool gres_is_sound(gres_state_t *gres, size_t data_size)
{
	return FITS(gres, gres_state_t) && gres->gres_data &&
	       layout_holds("a generic resource's state", xsize(gres->gres_data) == data_size);
}

/* Slurm makes these for us, so that they are checked before the first job brings one. */
static void check_specimens(void)
{
	/* Slurm reads as much of it as its own record has. */
	void *blank = xcalloc(16, sizeof(gres_job_state_t)), *wanted = gres_job_state_dup(blank);
	job_resources_t *resources = create_job_resources();
	job_record_t *job = CREATE_JOB();

	FITS(wanted, gres_job_state_t);
	resources_are_sound(resources);
	if (job && job_fits(job))
		details_fit(job->details);
	DELETE_JOB(job);
	free_job_resources(&resources);
	xfree(wanted);
	xfree(blank);
}

static int check_job(void *job, void *unused)
{
	(void)unused;
	job_is_sound(job);
	return -1;
}

static int check_partition(void *partition, void *unused)
{
	(void)unused;
	partition_is_sound(partition);
	return -1;
}

static int check_reservation(void *reservation, void *unused)
{
	(void)unused;
	reservation_is_sound(reservation);
	return -1;
}

static int check_resource(void *gres, void *found)
{
	*(bool *)found |= gres_is_sound(gres, sizeof(gres_node_state_t));
	return 0;
}

static void check_nodes(void)
{
	bool found = false;

	if (!nodes_are_sound())
		return;
	for (int i = 0; i < node_record_count && !found && !failed; i++)
		if (node_record_table_ptr[i] && node_record_table_ptr[i]->gres_list)
			list_for_each(node_record_table_ptr[i]->gres_list, check_resource, &found);
}

void check_layouts(void)
{
	slurmctld_lock_t locks = { .conf = READ_LOCK, .job = READ_LOCK, .node = READ_LOCK, .part = READ_LOCK };

	if (!worker_lock(locks))
		return;
	check_specimens();
	check_nodes();
	if (job_list)
		list_for_each_ro(job_list, check_job, NULL);
	if (part_list)
		list_for_each_ro(part_list, check_partition, NULL);
	if (resv_list)
		list_for_each(resv_list, check_reservation, NULL);
	worker_unlock(locks);
}

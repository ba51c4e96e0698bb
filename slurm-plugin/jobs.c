/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Shows Slurm's jobs to the core, and writes its variables and tokens into them. */

#include "shim.h"

#include <time.h>

#define VARIABLE_PREFIX "STAGGER_"

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/*
 * It leaves last_job_update alone, or each renewed lease would end backfill's pass. Slurm saves every
 * job regardless, and only a client that asks for changes since a time, like `squeue -i`, lags.
 */
static void set_system_comment(void *context, const char *text)
{
	job_record_t *job = context;

	xfree(job->system_comment);
	job->system_comment = *text ? xstrdup(text) : NULL;
}

static void set_variable(void *job, const char *name, const char *value)
{
	char *prefix = xstrdup_printf("%s=", name);

	drop_variables(job, prefix);
	add_variable(job, name, value);
	xfree(prefix);
}

/* In minutes, or INFINITE. */
static uint32_t time_limit(job_record_t *job)
{
	if (job->time_limit != NO_VAL)
		return job->time_limit;
	return job->part_ptr ? job->part_ptr->max_time : INFINITE;
}

StaggerJob view_of(job_record_t *job)
{
	job_details_t *details = job->details;
	time_t since = details->begin_time ? details->begin_time : details->submit_time;
	time_t waited = time(NULL) - since;

	return (StaggerJob){
		.id = job->job_id,
		.user = job->user_id,
		.partition = job->part_ptr ? job->part_ptr->name : job->partition,
		.account = job->account,
		.name = job->name,
		.comment = job->comment,
		.extra = JOB_EXTRA(job),
		.system_comment = job->system_comment,
		.nodes = job->nodes,
		.shape = shape_of(job),
		.min_nodes = details->min_nodes,
		.gpus = loose_gpus(job),
		.limit_s = time_limit(job) < UINT32_MAX / 60 ? 60 * time_limit(job) : 0,
		.waited_s = waited > 0 ? waited : 0,
		.pinned = details->req_node_bitmap || details->contiguous || JOB_ARRANGES_SEGMENTS(job) ||
			  JOB_FILLS_SWITCHES(job) || (job->bit_flags & SPREAD_JOB),
		.suspended = IS_JOB_SUSPENDED(job),
		.context = job,
		.set_system_comment = set_system_comment,
		.set_variable = set_variable,
	};
}

void job_began(job_record_t *job)
{
	StaggerJob view;
	char *order;

	if (!job_is_sound(job) || !job->job_resrcs || !resources_are_sound(job->job_resrcs))
		return;
	restore_site_factor(job);
	/* Its last run may have ended while stagger was off. */
	drop_variables(job, VARIABLE_PREFIX);
	view = view_of(job);
	/* Slurm copies this to job->nodes once the select plugin has returned. */
	view.nodes = job->job_resrcs->nodes;
	order = task_order_of(job);
	stagger_job_start_in_order(core, &view, now_ms(), JOB_SEGMENT(job), order);
	xfree(order);
}

/* Only a script gets its variables as late as its launch. salloc and srun have had theirs. */
void job_reordered(job_record_t *job)
{
	StaggerJob view;
	char *order;

	if (!job->batch_flag || !IS_JOB_CONFIGURING(job))
		return;
	view = view_of(job);
	order = task_order_of(job);
	stagger_job_reorder(core, &view, now_ms(), JOB_SEGMENT(job), order);
	xfree(order);
}

void job_ended(job_record_t *job)
{
	StaggerJob view;

	if (!job_is_sound(job))
		return;
	view = view_of(job);
	stagger_job_end(core, &view);
	/* If it is requeued, it may start again while stagger is off. */
	drop_variables(job, VARIABLE_PREFIX);
}

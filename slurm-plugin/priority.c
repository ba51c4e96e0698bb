/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Sets a waiting job's site factor, and gives it back once the core has nothing to say. */

#include "shim.h"

/*
 * "OURS,THEIRS": the factor that was set here, and the one that it replaced. It is kept in the job,
 * since the reconfigure that pauses stagger may also start a new process.
 */
#define RECORD "STAGGER_SITE_FACTOR"

void restore_site_factor(job_record_t *job)
{
	const char *record = find_variable(job, RECORD);
	char *rest;

	if (!record)
		return;
	/* A factor that an operator has set since then stands. */
	if (strtoul(record, &rest, 10) == job->site_factor && *rest == ',')
		job->site_factor = strtoul(rest + 1, NULL, 10);
	drop_variables(job, RECORD "=");
}

void prioritise_job(job_record_t *job)
{
	char record[sizeof("4294967295,4294967295")];
	uint32_t addition;
	StaggerJob view;

	if (!job_is_sound(job) || !IS_JOB_PENDING(job))
		return;
	restore_site_factor(job);
	view = view_of(job);
	if (stagger_job_priority(core, &view, &addition) != STAGGER_RESULT_OK)
		return;
	snprintf(record, sizeof(record), "%" PRIu32 ",%" PRIu32, NICE_OFFSET + addition, job->site_factor);
	add_variable(job, RECORD, record);
	job->site_factor = NICE_OFFSET + addition;
}

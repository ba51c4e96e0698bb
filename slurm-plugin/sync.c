/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Shows the core every running job. */

#include "shim.h"

static int sync_job(void *item, void *now)
{
	job_record_t *job = item;

	if (job_is_sound(job) && (IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job))) {
		StaggerJob view = view_of(job);

		stagger_sync_job(core, &view, *(uint64_t *)now);
	}
	return 0;
}

void sync_jobs(void)
{
	slurmctld_lock_t locks = { .job = WRITE_LOCK };
	uint64_t now;

	lock_slurmctld(locks);
	now = now_ms();
	if (job_list && stagger_sync_begin(core) == STAGGER_RESULT_OK) {
		list_for_each(job_list, sync_job, &now);
		stagger_sync_end(core, now);
	}
	unlock_slurmctld(locks);
}

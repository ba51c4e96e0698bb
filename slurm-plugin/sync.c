/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * Shows the core every running job, a few milliseconds' worth at a time. Jobs come and go while
 * the lock is let go, so the walk goes by their ids.
 */

#include "shim.h"

struct ids {
	uint32_t *ids;
	size_t count, room;
};

static bool holds_nodes(job_record_t *job)
{
	return IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job);
}

/* One sound record vouches for the layout of all, which keeps a long queue cheap to pass over. */
static int note_id(void *item, void *list)
{
	job_record_t *job = item;
	struct ids *running = list;

	if ((running->count || job_is_sound(job)) && holds_nodes(job) && running->count < running->room)
		running->ids[running->count++] = job->job_id;
	return 0;
}

/* False if Slurm is stopping, there is no job table yet, or there is no memory for the ids. */
static bool list_running(struct ids *running)
{
	slurmctld_lock_t locks = { .job = READ_LOCK };

	if (!worker_lock(locks))
		return false;
	if (job_list) {
		running->room = list_count(job_list);
		running->ids = try_xcalloc(running->room + 1, sizeof(*running->ids));
	}
	/*
	 * The core counts a job that starts from here on as seen. The plain walk would wait, with the
	 * lock held, for Slurm to finish saving its jobs.
	 */
	if (running->ids && stagger_sync_begin(core) == STAGGER_RESULT_OK)
		list_for_each_ro(job_list, note_id, running);
	else
		xfree(running->ids);
	worker_unlock(locks);
	return running->ids;
}

/* Returns where the next slice starts. */
static size_t sync_slice(const struct ids *running, size_t next, bool rewired)
{
	slurmctld_lock_t locks = { .conf = READ_LOCK, .job = WRITE_LOCK, .node = rewired ? READ_LOCK : NO_LOCK };
	uint64_t now;

	if (!worker_lock(locks))
		return running->count;
	now = now_ms();
	while (next < running->count) {
		job_record_t *job = find_job_record(running->ids[next++]);

		if (job && job_is_sound(job) && holds_nodes(job)) {
			StaggerJob view;

			if (rewired)
				job_reordered(job);
			view = view_of(job);
			stagger_sync_run(core, &view, run_of(job, &view), now);
			if (stagger_sync_yield(core) == STAGGER_RESULT_OK)
				break;
		}
	}
	if (next == running->count)
		stagger_sync_end(core, now);
	worker_unlock(locks);
	return next;
}

void sync_jobs(bool rewired)
{
	struct ids running = { 0 };
	size_t next = 0;

	if (!list_running(&running))
		return;
	while ((next = sync_slice(&running, next, rewired)) < running.count)
		worker_breathe();
	xfree(running.ids);
}

/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * A job that waits for better nodes. To the main scheduler its nodes are busy, so it keeps its place
 * and no later job of its partition passes it. To backfill it starts at its bound, so nodes are kept
 * for it from then on, and jobs that end sooner may use them.
 */

#include "shim.h"

/* Of the jobs that backfill has put off, the pending one of highest priority. Slurm's job lock guards it. */
static uint32_t put_off_id;

static job_record_t *first_put_off(void)
{
	job_record_t *job = put_off_id ? find_job_record(put_off_id) : NULL;

	return job && IS_JOB_PENDING(job) ? job : NULL;
}

/* Such a job has a gap that may close, and would then wait far past its bound. */
static bool is_backfilled(job_record_t *job)
{
	job_record_t *first = first_put_off();

	return (job->bit_flags & BACKFILL_SCHED) && first && first != job && first->priority >= job->priority;
}

/* Only batch jobs wait, since Slurm does not record the --immediate of salloc and srun. */
static bool could_wait(job_record_t *job)
{
	return job->batch_flag && !is_tied(job) && !job->resv_name && !job->details->preempt_start_time;
}

/* At some sites Slurm keeps no nodes for a young job or one of low priority, and others would take them. */
static bool has_nodes_kept(job_record_t *job)
{
	uint32_t least = acct_policy_get_prio_thresh(job, false);
	time_t age = time(NULL) - job->details->begin_time;

	return job->priority >= (least ? least : setting(slurm_conf.sched_params, "bf_min_prio_reserve=", 0)) &&
	       age >= setting(slurm_conf.sched_params, "bf_min_age_reserve=", 0) &&
	       !(job->qos_ptr && (job->qos_ptr->flags & QOS_FLAG_NO_RESERVE));
}

bool may_wait(const struct job_test *test, const StaggerJob *view)
{
	job_record_t *job = test->job;
	StaggerResult answer;
	uint64_t until_ms;
	bitstr_t *later;
	bool keeps_nodes;

	if (!could_wait(job))
		return false;
	answer = stagger_job_wait_bound(core, view, now_ms(), &until_ms);
	if (answer != STAGGER_RESULT_WAIT && (answer != STAGGER_RESULT_OK || is_backfilled(job)))
		return false;
	if (!has_nodes_kept(job))
		return false;
	/* A later start must not run into a reservation, as for maintenance. */
	later = unreserved_nodes(job, until_ms / 1000 + 60);
	keeps_nodes = later && bit_super_set(test->nodes, later);
	FREE_NULL_BITMAP(later);
	return keeps_nodes;
}

int forecast_job(const struct job_test *test, stock_test_fn *stock)
{
	job_record_t *job = test->job, *first;
	int rc = stock(test);
	uint64_t until_ms;

	if (!job_is_sound(job) || !(job->bit_flags & BACKFILL_TEST) || rc != SLURM_SUCCESS)
		return rc;
	if (job->system_comment && could_wait(job)) {
		StaggerJob view = view_of(job);

		if (stagger_job_wait_bound(core, &view, now_ms(), &until_ms) == STAGGER_RESULT_WAIT)
			job->start_time = MAX(job->start_time, (time_t)(until_ms / 1000));
	}
	first = first_put_off();
	if (job->start_time > time(NULL) && (!first || job->priority > first->priority))
		put_off_id = job->job_id;
	return rc;
}

/* Backfill makes no pass unless a job has changed. */
void wake_schedulers(void)
{
	last_job_update = time(NULL);
	queue_job_scheduler();
}

void end_waits(void)
{
	slurmctld_lock_t locks = { .job = WRITE_LOCK };

	if (stagger_wait_over(core, now_ms()) == STAGGER_RESULT_OK && worker_lock(locks)) {
		wake_schedulers();
		worker_unlock(locks);
	}
}

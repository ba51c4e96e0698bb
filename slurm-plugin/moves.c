/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Shows the core the jobs that it may move or is moving, one at a time, and does what it asks. */

#include "shim.h"

/* In one round of the worker. */
#define MAX_STEPS 32

static const slurmctld_lock_t locks = {
	.conf = READ_LOCK, .job = WRITE_LOCK, .node = WRITE_LOCK, .part = READ_LOCK, .fed = READ_LOCK
};

struct step {
	uint32_t id;
	/* NULL if Slurm has forgotten it. */
	job_record_t *job;
	struct listing havens;
	const char *refusal;
	bool signalled;
};

static bool hold(void *context, const size_t *picks, size_t count, uint64_t until_ms)
{
	struct step *step = context;
	bitstr_t *nodes;
	bool made;

	if (would_lose_its_share(step->job)) {
		step->refusal = "a job that waits for a limit could take its place";
		return false;
	}
	nodes = bit_alloc(node_record_count);
	for (size_t i = 0; i < count; i++)
		bit_set(nodes, step->havens.indices[picks[i]]);
	made = hold_make(step->job, nodes, until_ms / 1000, &step->refusal);
	FREE_NULL_BITMAP(nodes);
	return made;
}

/* It is still to be warned of its time limit. */
static void send_signal(void *context)
{
	struct step *step = context;
	job_record_t *job = step->job;

	step->signalled = true;
	if (job->warn_flags & WARN_SENT)
		return;
	send_job_warn_signal(job, true);
	job->warn_flags &= ~WARN_SENT;
}

/*
 * Slurm's delay lets the old nodes purge the job's credential and sockets, so the core lifts it only
 * for other nodes. A start that the owner has put off further stands. Credentials count whole seconds.
 */
static void claim(void *context, bool at_once)
{
	job_record_t *job = ((struct step *)context)->job;
	time_t now = time(NULL), *begin = &job->details->begin_time;

	hold_claim(job);
	if (at_once && job->resv_name && hold_is_whole(job->job_id) && *begin <= now + requeue_delay_s())
		*begin = MIN(*begin, now + 1);
}

static void release(void *context)
{
	struct step *step = context;

	hold_release(step->id, step->job);
	wake_schedulers();
}

static uint32_t whereabouts_of(job_record_t *job)
{
	if (IS_JOB_PENDING(job))
		return IS_JOB_COMPLETING(job) ? STAGGER_JOB_LEAVING : STAGGER_JOB_QUEUED;
	return IS_JOB_RUNNING(job) ? STAGGER_JOB_RUNNING : STAGGER_JOB_GONE;
}

static void show(struct step *step)
{
	job_record_t *job = step->job;
	bool was_held = hold_exists(step->id);
	StaggerJob view = job ? view_of(job) : (StaggerJob){ .id = step->id };
	StaggerMove move = { .held = hold_is_whole(step->id), .context = step, .hold = hold,
			     .signal = send_signal, .claim = claim, .release = release };

	if (job) {
		move.whereabouts = whereabouts_of(job);
		move.run = run_of(job, &view);
		move.restarts = job->restart_cnt;
		if (IS_JOB_RUNNING(job) && !move.run.obstacle && !was_held)
			list_havens(&step->havens, job);
		/* The main scheduler might not look at it again for a minute. */
		if (IS_JOB_PENDING(job) && job->resv_name && job->priority && job->details->begin_time <= time(NULL))
			queue_job_scheduler();
	}
	move.nodes = step->havens.nodes;
	move.node_count = step->havens.count;
	if (!layout_failed())
		stagger_move_step(core, &view, &move, now_ms());
	/* Its itinerary may have changed. */
	if (hold_exists(step->id) != was_held || step->signalled)
		schedule_job_save();
	listing_free(&step->havens);
}

/* A refusal is logged once for each job in a row. */
static void take_step(uint32_t id)
{
	static uint32_t last_refused;
	struct step step = { .id = id };

	if (!worker_lock(locks))
		return;
	step.job = find_job_record(id);
	if (!step.job || job_is_sound(step.job))
		show(&step);
	worker_unlock(locks);
	if (step.refusal && id != last_refused) {
		log_var(LOG_LEVEL_INFO, "stagger: job %" PRIu32 " is not moved: %s", id, step.refusal);
		last_refused = id;
	}
}

void resume_moves(void)
{
	struct holders holders = { 0 };

	if (!worker_lock(locks))
		return;
	list_holders(&holders);
	worker_unlock(locks);
	for (size_t i = 0; i < holders.count; i++)
		take_step(holders.ids[i]);
}

void move_jobs(void)
{
	uint32_t id;

	for (int i = 0; i < MAX_STEPS && stagger_move_next(core, now_ms(), &id) == STAGGER_RESULT_OK; i++) {
		take_step(id);
		worker_breathe();
	}
}

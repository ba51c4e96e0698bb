/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The thread that does all that may not happen under Slurm's locks: files, planning and the log. */

#include "shim.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* The pause between rounds, and about the longest that a round plans before it publishes. */
#define TICK_MS 100
#define STOP_S 5
/* Long enough for the threads that wait for a lock to wake and take it. */
#define BREATH_MS 2

StaggerCore *core;

static pthread_t thread;
static char *conf_path, *state_folder;
static atomic_bool stopping, reloading, held_at_shutdown;
static bool stuck;

static void log_line(void *context, bool is_error, const char *line)
{
	(void)context;
	if (is_error)
		error("stagger: %s", line);
	else
		log_var(LOG_LEVEL_INFO, "stagger: %s", line);
}

/* Slurm skips its last save of the state if it finds a lock held. So none is taken once it is stopping. */
bool worker_lock(slurmctld_lock_t locks)
{
	if (stopping || slurmctld_config.shutdown_time)
		return false;
	lock_slurmctld(locks);
	return true;
}

/* If it began to stop meanwhile, it may have found this one, and the save is made up for. */
void worker_unlock(slurmctld_lock_t locks)
{
	unlock_slurmctld(locks);
	if (slurmctld_config.shutdown_time)
		held_at_shutdown = true;
}

void worker_breathe(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = BREATH_MS * 1000000L }, NULL);
}

/* At start-up Slurm calls init and then reconfig, under one hold of this lock. That is one load. */
static bool must_load(void)
{
	slurmctld_lock_t locks = { .conf = READ_LOCK };

	if (!reloading || !worker_lock(locks))
		return false;
	reloading = false;
	worker_unlock(locks);
	return true;
}

static void clean_up(void)
{
	stagger_core_free(core);
	core = NULL;
	stagger_log_drain(log_line, NULL);
	xfree(conf_path);
	xfree(state_folder);
}

static void *work(void *unused)
{
	const struct timespec tick = { .tv_nsec = TICK_MS * 1000000L };

	while (!stopping && !layout_failed()) {
		uint64_t started = now_ms();
		bool loads = must_load(), rewired;

		if (loads) {
			stagger_core_load(core, conf_path, state_folder, SLURM_VERSION_NUMBER, now_ms());
			check_layouts();
		}
		while (now_ms() - started < TICK_MS && stagger_core_work(core) == STAGGER_RESULT_OK)
			continue;
		rewired = show_topology();
		if (layout_failed())
			break;
		if (stagger_sync_due(core, now_ms()) == STAGGER_RESULT_OK)
			sync_jobs(rewired);
		if (loads)
			resume_moves();
		move_jobs();
		end_waits();
		stagger_core_tend(core, now_ms());
		stagger_log_drain(log_line, NULL);
		nanosleep(&tick, NULL);
	}
	if (layout_failed()) {
		stagger_log_drain(log_line, NULL);
		error("stagger: in this slurmctld, %s is not laid out as in the source that the plugin was built "
		      "from; rebuild it from the exact source; Slurm schedules alone",
		      layout_failed());
		stagger_core_mismatch(core);
		stagger_log_drain(log_line, NULL);
	}
	while (!stopping)
		nanosleep(&tick, NULL);
	clean_up();
	return unused;
}

static bool join_within(int seconds)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += seconds;
	return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

const char *worker_start(void)
{
	if (stuck && (stuck = !join_within(0)))
		return "the last worker still waits for a file";
	if (stagger_core_new(&core) != STAGGER_RESULT_OK)
		return "the core did not start";
	conf_path = xstrdup(slurm_conf.slurm_conf);
	state_folder = xstrdup(slurm_conf.state_save_location);
	stopping = false;
	reloading = true;
	if (pthread_create(&thread, NULL, work, NULL) == 0)
		return NULL;
	clean_up();
	return "its thread did not start";
}

/* It must not wait: the caller holds the locks that the worker may be waiting for. */
void worker_reload(void)
{
	reloading = true;
}

/* No hook may be running. A file system that hangs must not hang Slurm's shutdown or reconfigure. */
void worker_stop(void)
{
	stopping = true;
	if ((stuck = !join_within(STOP_S)))
		error("stagger: the worker has not stopped in %d s, as when a file system hangs; it is left behind",
		      STOP_S);
	if (atomic_exchange(&held_at_shutdown, false))
		save_all_state();
}

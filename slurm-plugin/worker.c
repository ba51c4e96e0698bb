/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The thread that does all that may not happen under Slurm's locks: files, planning and the log. */

#include "shim.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* The pause between rounds, and about the longest that a round plans before it publishes. */
#define TICK_MS 100

static pthread_t thread;
static char *conf_path, *state_folder;
static atomic_bool stopping, reloading;

static void log_line(void *context, bool is_error, const char *line)
{
	(void)context;
	if (is_error)
		error("stagger: %s", line);
	else
		log_var(LOG_LEVEL_INFO, "stagger: %s", line);
}

void drain_log(void)
{
	stagger_log_drain(log_line, NULL);
}

/* At start-up Slurm calls init and then reconfig, under one hold of this lock. That is one load. */
static bool must_load(void)
{
	slurmctld_lock_t locks = { .conf = READ_LOCK };

	if (!reloading)
		return false;
	lock_slurmctld(locks);
	reloading = false;
	unlock_slurmctld(locks);
	return true;
}

static void *work(void *unused)
{
	const struct timespec tick = { .tv_nsec = TICK_MS * 1000000L };

	while (!stopping && !layout_failed()) {
		uint64_t started = now_ms();

		if (must_load())
			stagger_core_load(core, conf_path, state_folder, SLURM_VERSION_NUMBER, now_ms());
		while (now_ms() - started < TICK_MS && stagger_core_work(core) == STAGGER_RESULT_OK)
			continue;
		if (stagger_sync_due(core, now_ms()) == STAGGER_RESULT_OK)
			sync_jobs();
		stagger_core_tend(core, now_ms());
		drain_log();
		nanosleep(&tick, NULL);
	}
	if (layout_failed())
		error("stagger: this slurmctld's records are not laid out as in the source that the plugin "
		      "was built from; rebuild it from the exact source; Slurm schedules alone");
	return unused;
}

bool worker_start(void)
{
	conf_path = xstrdup(slurm_conf.slurm_conf);
	state_folder = xstrdup(slurm_conf.state_save_location);
	stopping = false;
	reloading = true;
	if (pthread_create(&thread, NULL, work, NULL) == 0)
		return true;
	xfree(conf_path);
	xfree(state_folder);
	return false;
}

/* It must not wait: the caller holds the locks that the worker may be waiting for. */
void worker_reload(void)
{
	reloading = true;
}

void worker_stop(void)
{
	stopping = true;
	pthread_join(thread, NULL);
	xfree(conf_path);
	xfree(state_folder);
}

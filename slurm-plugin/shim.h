/* SPDX-License-Identifier: GPL-2.0-or-later */

/* What the files of the sched shim share. */

#ifndef STAGGER_SHIM_H
#define STAGGER_SHIM_H

#include "hooks.h"
#include "stagger.h"

/* Set before the hooks are attached and the worker starts, and freed after both have stopped. */
extern StaggerCore *core;

/* guard.c: whether a record is laid out as this build expects. After one that is not, none is. */
bool job_is_sound(job_record_t *job);
bool nodes_are_sound(void);
bool reservation_is_sound(slurmctld_resv_t *reservation);
bool gres_is_sound(gres_state_t *gres, size_t data_size);
bool partition_is_sound(part_record_t *partition);
bool resources_are_sound(job_resources_t *resources);
bool layout_holds(const char *record, bool matches);
/* The first record that was not, or NULL. */
const char *layout_failed(void);

/* placement.c */
int place_job(const struct job_test *test, stock_test_fn *stock);

/* offer.c: the nodes of an offer, and Slurm's index of each. */
struct listing {
	StaggerNode *nodes;
	int *indices;
	size_t count;
};

bool listing_make(struct listing *listing, bitstr_t *offered);
void listing_free(struct listing *listing);
void listing_add(struct listing *listing, node_record_t *node, StaggerNode shown, bool swappable);
bool list_if_all_equal(struct listing *listing, bitstr_t *offered);
void list_around_choice(struct listing *listing, bitstr_t *offered, bitstr_t *chosen, job_record_t *job);

/* nodes.c. Nodes that share a line of slurm.conf have the same generic resources, so a walk reads them once. */
struct last_config {
	const config_record_t *config;
	uint64_t resources;
};

bool is_vacant(node_record_t *node);
uint64_t weight_of(node_record_t *node);
uint64_t kind_of(node_record_t *node, struct last_config *last);
uint64_t kind_to_swap(bitstr_t *chosen);

/* gpus.c */
uint32_t loose_gpus(job_record_t *job);
const char *shape_of(job_record_t *job);
void count_gpus(node_record_t *node, StaggerNode *shown);

/* jobs.c */
StaggerJob view_of(job_record_t *job);
void job_began(job_record_t *job);
void job_reordered(job_record_t *job);
void job_ended(job_record_t *job);
uint64_t now_ms(void);

/* tasks.c: a hostlist for the caller to free, or NULL if the tasks follow the list of nodes. */
char *task_order_of(job_record_t *job);

/* priority.c */
void prioritise_job(job_record_t *job);
void restore_site_factor(job_record_t *job);

/* variables.c */
void add_variable(job_record_t *job, const char *name, const char *value);
const char *find_variable(job_record_t *job, const char *name);
void drop_variables(job_record_t *job, const char *prefix);

/* waits.c */
bool may_wait(const struct job_test *test, const StaggerJob *view);
int forecast_job(const struct job_test *test, stock_test_fn *stock);
void wake_schedulers(void);

/* havens.c */
bool is_tied(job_record_t *job);
uint32_t setting(const char *settings, const char *key, uint32_t usual);
uint32_t requeue_delay_s(void);
StaggerRun run_of(job_record_t *job, const StaggerJob *view);
bitstr_t *unreserved_nodes(job_record_t *job, time_t start);
bool would_lose_its_share(job_record_t *job);
void list_havens(struct listing *listing, job_record_t *job);

/* holds.c: the jobs for which nodes are held. Any more holds end by themselves. */
#define MAX_HOLDERS 256

struct holders {
	uint32_t ids[MAX_HOLDERS];
	size_t count;
};

bool is_in_other_reservation(job_record_t *job);
bool hold_exists(uint32_t id);
bool hold_is_whole(uint32_t id);
bool hold_make(job_record_t *job, bitstr_t *nodes, time_t until, const char **refusal);
void hold_claim(job_record_t *job);
void hold_release(uint32_t id, job_record_t *job);
void list_holders(struct holders *holders);

/* These take Slurm's locks, under which all of the above run. */
void check_layouts(void);
/* Returns whether the topology has changed, which the sync that follows must be told. */
bool show_topology(void);
void sync_jobs(bool rewired);
void end_waits(void);
void resume_moves(void);
void move_jobs(void);

/* worker.c: it owns the core. The start returns why it failed, or NULL. */
const char *worker_start(void);
void worker_reload(void);
void worker_stop(void);
bool worker_lock(slurmctld_lock_t locks);
void worker_unlock(slurmctld_lock_t locks);
void worker_breathe(void);

/* backfill.c */
bool backfill_start(void);
int backfill_reconfigure(void);
void backfill_stop(void);

#endif

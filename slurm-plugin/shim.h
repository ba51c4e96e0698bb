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
bool node_is_sound(node_record_t *node);
bool gres_is_sound(gres_state_t *gres, size_t data_size);
bool layout_failed(void);

/* placement.c */
int place_job(const struct job_test *test, stock_test_fn *stock);

/* gpus.c */
uint32_t loose_gpus(job_record_t *job);
void count_gpus(node_record_t *node, StaggerNode *shown);

/* jobs.c */
StaggerJob view_of(job_record_t *job);
void job_began(job_record_t *job);
void job_ended(job_record_t *job);
uint64_t now_ms(void);

/* sync.c: it takes Slurm's locks, under which all of the above run. */
void sync_jobs(void);

/* worker.c */
bool worker_start(void);
void worker_reload(void);
void worker_stop(void);

#endif

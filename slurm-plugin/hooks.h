/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * How the shims reach each other: through the select shim, which Slurm loads first and unloads last.
 * Up to 24.11 Slurm's client commands load it too, so it uses neither the core nor any symbol of
 * slurmctld.
 */

#ifndef STAGGER_HOOKS_H
#define STAGGER_HOOKS_H

#include "compat.h"

/* For `stagger doctor`, which must tell a shim's version without loading it. */
static const char built_for[] __attribute__((used)) = "stagger-built-for:" BUILT_FOR;

/* The arguments of select_p_job_test. */
struct job_test {
	job_record_t *job;
	bitstr_t *nodes;
	uint32_t min_nodes;
	uint32_t max_nodes;
	uint32_t req_nodes;
	uint16_t mode;
	list_t *preemptable;
	list_t **preempted;
	JOB_TEST_TAIL_FIELDS;
};

typedef int stock_test_fn(const struct job_test *test);

struct hooks {
	int (*job_test)(const struct job_test *test, stock_test_fn *stock);
	int (*forecast)(const struct job_test *test, stock_test_fn *stock);
	void (*job_begin)(job_record_t *job);
	void (*job_fini)(job_record_t *job);
	void (*prioritise)(job_record_t *job);
};

/* NULL detaches, and returns once no hook is running. A change to this file needs a new name. */
typedef void attach_fn(const struct hooks *hooks);
attach_fn stagger_select_attach_v3;
#define ATTACH_SYMBOL "stagger_select_attach_v3"

/* For the priority shim. It runs that hook, if the sched shim is attached. */
typedef void prioritise_fn(job_record_t *job);
prioritise_fn stagger_select_prioritise_v3;
#define PRIORITISE_SYMBOL "stagger_select_prioritise_v3"

/* find.c: a symbol of the select shim, or NULL if Slurm has not loaded that. */
void *find_in_select_shim(const char *symbol);

#endif

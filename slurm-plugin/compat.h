/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Slurm's headers, and all that differs between the releases 22.05 to 26.05. */

#ifndef STAGGER_COMPAT_H
#define STAGGER_COMPAT_H

#include "config.h"

#include "slurm/slurm.h"
#include "src/common/bitstring.h"
#include "src/common/list.h"
#include "src/common/log.h"
#include "src/common/node_conf.h"
#include "src/common/read_config.h"
#include "src/common/xmalloc.h"
#include "src/common/xstring.h"
#include "src/slurmctld/locks.h"
#include "src/slurmctld/slurmctld.h"

#include "src/slurmctld/acct_policy.h"
#include "src/slurmctld/reservation.h"
#include "src/slurmctld/state_save.h"

#define SLURM_RELEASE (SLURM_VERSION_NUMBER & 0xffff00)

/* Since 25.11. */
#ifndef EXPEDITED_REQUEUE
#define EXPEDITED_REQUEUE 0
#endif

#if SLURM_RELEASE == SLURM_VERSION_NUM(22, 5, 0)

#include "src/common/gres.h"
#include "src/common/select.h"

typedef struct job_details job_details_t;
typedef struct xlist list_t;

/* What select_p_job_test takes after the preemption lists. The shims only hand it on. */
#define JOB_TEST_TAIL_PARAMETERS bitstr_t *excluded_cores
#define JOB_TEST_TAIL_FIELDS bitstr_t *excluded_cores
#define JOB_TEST_TAIL(prefix) prefix excluded_cores

/* Not a flag yet: --exclusive=mcs has the same bit. */
#define JOB_FILLS_NODES(job) ((job)->details->whole_node == WHOLE_NODE_REQUIRED)
#define JOB_FILLS_SWITCHES(job) false
#define JOB_SEGMENT(job) 0
#define JOB_EXTRA(job) NULL
#define CORES_KEPT_FOR_A_GPU(node) 0

#include "src/common/slurm_accounting_storage.h"

#define TELL_ACCOUNTING(job) jobacct_storage_job_start_direct(acct_db_conn, job)

/* Slurm's own test leaves out the later reasons, such as those for GPUs. */
static inline bool waits_for_a_limit(job_record_t *job)
{
	const char *reason = job_reason_string(job->state_reason);

	return !acct_policy_job_runnable_state(job) || !xstrncmp(reason, "Assoc", 5) || !xstrncmp(reason, "QOS", 3) ||
	       !xstrncmp(reason, "Max", 3);
}

static inline int create_reservation(resv_desc_msg_t *request)
{
	return create_resv(request);
}

static inline int test_reservations(job_record_t *job, time_t *start, bitstr_t **nodes)
{
	bitstr_t *cores = NULL;
	bool overlaps;
	int rc = job_test_resv(job, start, false, nodes, &cores, &overlaps, false);

	FREE_NULL_BITMAP(cores);
	return rc;
}

#elif SLURM_RELEASE == SLURM_VERSION_NUM(24, 11, 0) || SLURM_RELEASE == SLURM_VERSION_NUM(25, 5, 0) || \
	SLURM_RELEASE == SLURM_VERSION_NUM(25, 11, 0) || SLURM_RELEASE == SLURM_VERSION_NUM(26, 5, 0)

#include "src/interfaces/gres.h"
#include "src/interfaces/select.h"

#define JOB_TEST_TAIL_PARAMETERS resv_exc_t *reserved, will_run_data_t *will_run
#define JOB_TEST_TAIL_FIELDS \
	resv_exc_t *reserved;    \
	will_run_data_t *will_run
#define JOB_TEST_TAIL(prefix) prefix reserved, prefix will_run

#define JOB_FILLS_NODES(job) ((job)->details->whole_node & WHOLE_NODE_REQUIRED)
#define JOB_FILLS_SWITCHES(job) IS_JOB_WHOLE_TOPO(job)
#define JOB_SEGMENT(job) ((job)->details->segment_size)
#define JOB_EXTRA(job) ((job)->extra)
#define CORES_KEPT_FOR_A_GPU(node) ((node)->res_cores_per_gpu)

#include "src/common/job_state_reason.h"
#include "src/interfaces/accounting_storage.h"

#define TELL_ACCOUNTING(job) jobacct_storage_g_job_start(acct_db_conn, job)

static inline bool waits_for_a_limit(job_record_t *job)
{
	return job_state_reason_check(job->state_reason, JSR_QOS_ASSOC);
}

static inline int create_reservation(resv_desc_msg_t *request)
{
	char *message = NULL;
	int rc = create_resv(request, &message);

	xfree(message);
	return rc;
}

static inline int test_reservations(job_record_t *job, time_t *start, bitstr_t **nodes)
{
	resv_exc_t parts = { 0 };
	bool overlaps;
	int rc = job_test_resv(job, start, false, nodes, &parts, &overlaps, false);

	reservation_delete_resv_exc_parts(&parts);
	return rc;
}

#else
/* The compiler cannot check a plugin's signatures against the table that calls them. */
#error "stagger supports Slurm 22.05, 24.11, 25.05, 25.11 and 26.05; see docs/slurm-versions.md"
#endif

#ifdef SPREAD_SEGMENTS
#define JOB_ARRANGES_SEGMENTS(job) ((job)->bit_flags & (SPREAD_SEGMENTS | CONSOLIDATE_SEGMENTS))
#else
#define JOB_ARRANGES_SEGMENTS(job) false
#endif

#endif

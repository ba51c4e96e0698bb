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
#define IS(year, month) (SLURM_RELEASE == SLURM_VERSION_NUM(year, month, 0))
#define SINCE(year, month) (SLURM_RELEASE >= SLURM_VERSION_NUM(year, month, 0))

/* The compiler cannot check a plugin's signatures against the table that calls them. */
#if !(IS(22, 5) || IS(23, 2) || IS(23, 11) || IS(24, 5) || IS(24, 11) || IS(25, 5) || IS(25, 11) || IS(26, 5))
#error "stagger supports the Slurm releases from 22.05 to 26.05; see docs/slurm-versions.md"
#endif

#if SINCE(23, 2)
#include "src/interfaces/accounting_storage.h"
#include "src/interfaces/gres.h"
#include "src/interfaces/select.h"

#define JOB_EXTRA(job) ((job)->extra)

static inline int create_reservation(resv_desc_msg_t *request)
{
	char *message = NULL;
	int rc = create_resv(request, &message);

	xfree(message);
	return rc;
}
#else
#include "src/common/gres.h"
#include "src/common/select.h"
#include "src/common/slurm_accounting_storage.h"

typedef struct job_details job_details_t;
typedef struct xlist list_t;

#define JOB_EXTRA(job) NULL
#define create_reservation create_resv
#endif

/* What select_p_job_test takes after the preemption lists. The shims only hand it on. */
#if SINCE(24, 11)
#define JOB_TEST_TAIL_PARAMETERS resv_exc_t *reserved, will_run_data_t *will_run
#define JOB_TEST_TAIL_FIELDS \
	resv_exc_t *reserved;    \
	will_run_data_t *will_run
#define JOB_TEST_TAIL(prefix) prefix reserved, prefix will_run
#else
#if SINCE(23, 11)
#define JOB_TEST_TAIL_PARAMETERS resv_exc_t *reserved
#else
#define JOB_TEST_TAIL_PARAMETERS bitstr_t *reserved
#endif
#define JOB_TEST_TAIL_FIELDS JOB_TEST_TAIL_PARAMETERS
#define JOB_TEST_TAIL(prefix) prefix reserved
#endif

static inline int test_reservations(job_record_t *job, time_t *start, bitstr_t **nodes)
{
	bool overlaps;
#if SINCE(23, 11)
	resv_exc_t parts = { 0 };
	int rc = job_test_resv(job, start, false, nodes, &parts, &overlaps, false);

	reservation_delete_resv_exc_parts(&parts);
#else
	bitstr_t *cores = NULL;
	int rc = job_test_resv(job, start, false, nodes, &cores, &overlaps, false);

	FREE_NULL_BITMAP(cores);
#endif
	return rc;
}

#if SINCE(24, 5)
#include "src/common/job_state_reason.h"

#define JOB_FILLS_NODES(job) ((job)->details->whole_node & WHOLE_NODE_REQUIRED)
#define JOB_FILLS_SWITCHES(job) IS_JOB_WHOLE_TOPO(job)
#define JOB_SEGMENT(job) ((job)->details->segment_size)
#define CORES_KEPT_FOR_A_GPU(node) ((node)->res_cores_per_gpu)
/* A record that is in none of Slurm's tables. */
#define CREATE_JOB() job_record_create()
#define DELETE_JOB(job) job_record_delete(job)

static inline bool waits_for_a_limit(job_record_t *job)
{
	return job_state_reason_check(job->state_reason, JSR_QOS_ASSOC);
}
#else
/* Not a flag yet: --exclusive=mcs has the same bit. */
#define JOB_FILLS_NODES(job) ((job)->details->whole_node == WHOLE_NODE_REQUIRED)
#define JOB_FILLS_SWITCHES(job) false
#define JOB_SEGMENT(job) 0
#define CORES_KEPT_FOR_A_GPU(node) 0
#define CREATE_JOB() NULL
#define DELETE_JOB(job) (void)(job)

/* Slurm's own test leaves out the later reasons, such as those for GPUs. */
static inline bool waits_for_a_limit(job_record_t *job)
{
	const char *reason = job_reason_string(job->state_reason);

	return !acct_policy_job_runnable_state(job) || !xstrncmp(reason, "Assoc", 5) || !xstrncmp(reason, "QOS", 3) ||
	       !xstrncmp(reason, "Max", 3);
}
#endif

#if SINCE(24, 11)
#define TELL_ACCOUNTING(job) jobacct_storage_g_job_start(acct_db_conn, job)
#else
#define TELL_ACCOUNTING(job) jobacct_storage_job_start_direct(acct_db_conn, job)
#endif

/* Whether nodes and partitions can change their places in the topology while Slurm runs. */
#define TOPOLOGY_IS_LIVE SINCE(25, 5)
#if TOPOLOGY_IS_LIVE
#include "src/interfaces/topology.h"
#endif

#if SINCE(25, 11)
#define pack_topology topology_g_topoinfo_pack
#define free_topology topology_g_topoinfo_free
#else
#define pack_topology topology_g_topology_pack
#define free_topology topology_g_topology_free
#endif

/* For each of a job's nodes, where its tasks come in a step that is laid out in blocks. */
#if SINCE(26, 5)
#define TASK_RANKS(resources) ((resources)->node_ranks)
/* A job that manages its own steps gets its ranks only if all of its parts know of them. */
#define LOSES_TASK_RANKS(job, protocol) (((job)->bit_flags & STEPMGR_ENABLED) && (protocol) < SLURM_26_05_PROTOCOL_VERSION)
#else
#define LOSES_TASK_RANKS(job, protocol) ((void)(job), false)
#define TASK_RANKS(resources) NULL
#endif

/* Since 25.11. */
#ifndef EXPEDITED_REQUEUE
#define EXPEDITED_REQUEUE 0
#endif

#ifdef SPREAD_SEGMENTS
#define JOB_ARRANGES_SEGMENTS(job) ((job)->bit_flags & (SPREAD_SEGMENTS | CONSOLIDATE_SEGMENTS))
#else
#define JOB_ARRANGES_SEGMENTS(job) false
#endif

#endif

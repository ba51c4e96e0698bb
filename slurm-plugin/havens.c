/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Whether Slurm would let a running job start again, and on which nodes. */

#include "shim.h"

#include <signal.h>

/* Slurm's default for AuthInfo=cred_expire. */
#define CREDENTIAL_S 120
/* A moved job has its whole time limit anew. That must fit before any reservation even if it starts this late. */
#define RESTART_BY_S 1800

/* It asks for particular nodes, or for something that may be gone at a later start. */
bool is_tied(job_record_t *job)
{
	return job->het_job_id || job->deadline || job->req_switch || job->part_ptr_list || job->licenses ||
	       job->burst_buffer || job->fed_details || (job->bit_flags & CRON_JOB) || JOB_SEGMENT(job) ||
	       !job->part_ptr || is_in_other_reservation(job);
}

uint32_t setting(const char *settings, const char *key, uint32_t usual)
{
	const char *found = xstrcasestr(settings, key);

	return found ? strtoul(found + strlen(key), NULL, 10) : usual;
}

uint32_t requeue_delay_s(void)
{
	return setting(slurm_conf.sched_params, "requeue_delay=", setting(slurm_conf.authinfo, "cred_expire=", CREDENTIAL_S)) + 1;
}

/* A requeue of the array's own id takes all of its tasks, and with a throttle another task would take the turn. */
static bool is_tied_to_its_array(job_record_t *job)
{
	job_record_t *array = job->array_task_id != NO_VAL ? find_job_record(job->array_job_id) : NULL;

	return array && (array == job || (array->array_recs && array->array_recs->max_run_tasks));
}

/* A requeue would leave it held, or start it again on other nodes than those that are held for it. */
static bool would_stray(job_record_t *job)
{
	return !job->priority || (job->bit_flags & EXPEDITED_REQUEUE) || is_tied_to_its_array(job) ||
	       (IS_JOB_RUNNING(job) && job->details->max_nodes > job->node_cnt);
}

static uint32_t obstacle_of(job_record_t *job, const StaggerJob *view)
{
	if (!job->batch_flag || !job->details->requeue)
		return STAGGER_OBSTACLE_NO_REQUEUE;
	if (!job->warn_signal || job->warn_signal == SIGKILL || job->warn_signal == SIGSTOP)
		return STAGGER_OBSTACLE_NO_SIGNAL;
	return view->pinned || is_tied(job) || would_stray(job) ? STAGGER_OBSTACLE_TIED : STAGGER_OBSTACLE_NONE;
}

StaggerRun run_of(job_record_t *job, const StaggerJob *view)
{
	time_t ran = IS_JOB_RUNNING(job) ? time(NULL) - job->start_time - job->tot_sus_time : 0;

	return (StaggerRun){
		.ran_s = ran > 0 ? ran : 0,
		.obstacle = obstacle_of(job, view),
		.requeue_delay_s = requeue_delay_s(),
	};
}

/* The nodes that no reservation takes from the job, if it starts then. NULL if there are none. */
bitstr_t *unreserved_nodes(job_record_t *job, time_t start)
{
	bitstr_t *nodes = NULL;

	if (test_reservations(job, &start, &nodes) != SLURM_SUCCESS)
		FREE_NULL_BITMAP(nodes);
	return nodes;
}

static int waits_for_its_share(void *item, void *moving)
{
	job_record_t *other = item, *job = moving;

	return IS_JOB_PENDING(other) && waits_for_a_limit(other) &&
	       (other->user_id == job->user_id || other->qos_id == job->qos_id || !xstrcmp(other->account, job->account));
}

/* A job that a limit keeps pending would start as soon as this one has left, and keep it out. */
bool would_lose_its_share(job_record_t *job)
{
	return (accounting_enforce & ACCOUNTING_ENFORCE_LIMITS) && list_find_first(job_list, waits_for_its_share, job);
}

/* Stock cannot check nodes for a job that runs, so they must be just like those that it has. */
static bool is_like(node_record_t *node, node_record_t *own, job_record_t *job, uint64_t kind, struct last_config *last)
{
	job_details_t *details = job->details;

	return node->weight == own->weight && kind_of(node, last) == kind && node->tmp_disk >= details->pn_min_tmp_disk &&
	       (!(details->features || details->prefer) || !xstrcmp(node->features_act, own->features_act));
}

static bool is_free_for(node_record_t *node, job_record_t *job)
{
	if (!bit_test(avail_node_bitmap, node->index) || node->comp_job_cnt || node->sus_job_cnt ||
	    (node->node_state & NODE_STATE_RES) || IS_NODE_POWERED_DOWN(node) || IS_NODE_POWERING_UP(node))
		return false;
	return bit_test(job->node_bitmap, node->index) ? node->run_job_cnt == 1 : is_vacant(node);
}

/* It lists none if the job's own nodes differ from each other. */
static void list_equals(struct listing *listing, job_record_t *job, bitstr_t *usable)
{
	node_record_t *own = node_record_table_ptr[bit_ffs(job->node_bitmap)];
	struct last_config last = { 0 };
	uint64_t kind;

	/* A node may be deleted while its job is suspended. */
	if (!own)
		return;
	kind = kind_of(own, &last);
	for (int i = 0; i < node_record_count; i++) {
		node_record_t *node = node_record_table_ptr[i];
		bool fits = node && bit_test(usable, i) && is_free_for(node, job);

		if (node && (fits || bit_test(job->node_bitmap, i)) && !is_like(node, own, job, kind, &last)) {
			if (bit_test(job->node_bitmap, i)) {
				listing->count = 0;
				return;
			}
		} else if (fits) {
			listing_add(listing, node, (StaggerNode){ .idle = true }, true);
		}
	}
}

/* It has begun, Slurm is not about to end it, and its partition starts jobs. */
static bool is_settled(job_record_t *job)
{
	return job->node_bitmap && bit_ffs(job->node_bitmap) >= 0 && !IS_JOB_CONFIGURING(job) && !job->preempt_time &&
	       !(job->warn_flags & WARN_SENT) && (job->part_ptr->state_up & PARTITION_SCHED) && job->part_ptr->node_bitmap;
}

void list_havens(struct listing *listing, job_record_t *job)
{
	bitstr_t *usable;

	if (!is_settled(job) || !nodes_are_sound() || !(usable = unreserved_nodes(job, time(NULL) + RESTART_BY_S)))
		return;
	bit_and(usable, job->part_ptr->node_bitmap);
	if (job->details->exc_node_bitmap)
		bit_and_not(usable, job->details->exc_node_bitmap);
	if (listing_make(listing, usable))
		list_equals(listing, job, usable);
	FREE_NULL_BITMAP(usable);
}

/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * Offers a job's nodes to the core, and has stock cons_tres validate its proposals.
 *
 * Each call of stock rebuilds the job's resources, so the last call must be the one whose answer
 * is returned. Otherwise the job would be listed on some nodes and allocated on others.
 */

#include "shim.h"

/* What stock changes in a job and reads at its next call. It may even hold a job that it cannot lay out. */
struct marks {
	uint64_t memory;
	uint32_t priority, reason;
	bool best_switch;
};

struct attempt {
	const struct job_test *test;
	stock_test_fn *stock;
	/* The input, to be put back before each call. */
	bitstr_t *offered;
	struct marks marks;
	StaggerJob view;
	struct listing listing;
	/* The size of stock's choice, once it has made one. */
	size_t stock_nodes;
	uint32_t stock_cpus;
	bool probed, may_wait, waits;
};

static struct marks marks_of(job_record_t *job)
{
	return (struct marks){ job->details->pn_min_memory, job->priority, job->state_reason, job->best_switch };
}

static void put_back(job_record_t *job, struct marks marks)
{
	job->details->pn_min_memory = marks.memory;
	job->priority = marks.priority;
	job->state_reason = marks.reason;
	job->best_switch = marks.best_switch;
}

static int ask_stock_about_all(struct attempt *attempt)
{
	bit_copybits(attempt->test->nodes, attempt->offered);
	put_back(attempt->test->job, attempt->marks);
	attempt->probed = false;
	return attempt->stock(attempt->test);
}

static bool probe(void *context, const size_t *picks, size_t count)
{
	struct attempt *attempt = context;
	struct job_test test = *attempt->test;

	test.preemptable = NULL;
	test.preempted = NULL;
	bit_clear_all(test.nodes);
	for (size_t i = 0; i < count; i++)
		bit_set(test.nodes, attempt->listing.indices[picks[i]]);
	put_back(test.job, attempt->marks);
	attempt->probed = true;
	if (attempt->stock(&test) != SLURM_SUCCESS || (size_t)bit_set_count(test.nodes) != count)
		return false;
	/* Equal nodes in another order, or with some cores reserved, can still give other CPUs. */
	return count != attempt->stock_nodes || test.job->total_cpus == attempt->stock_cpus;
}

/* Returns whether the job now stands on `wanted` nodes of the core's choice. */
static bool offer(struct attempt *attempt, size_t wanted)
{
	StaggerOffer offer = {
		.nodes = attempt->listing.nodes,
		.node_count = attempt->listing.count,
		.wanted = wanted,
		.max_nodes = attempt->test->max_nodes,
		.max_leaves = attempt->test->job->req_switch,
		.context = attempt,
		.accept = probe,
	};
	StaggerResult answer;

	if (layout_failed()) {
		stagger_job_left_to_stock(core, &attempt->view, STAGGER_CAUSE_OTHER);
		return false;
	}
	if (attempt->may_wait)
		answer = stagger_job_offer_or_wait(core, &attempt->view, &offer, now_ms());
	else
		answer = stagger_job_offer_in_segments(core, &attempt->view, &offer, JOB_SEGMENT(attempt->test->job));
	attempt->waits = answer == STAGGER_RESULT_WAIT;
	return answer == STAGGER_RESULT_OK;
}

/* A job that fills a fixed number of equal nodes needs stock neither to pack it nor to size it. */
static bool place_at_once(struct attempt *attempt)
{
	const struct job_test *test = attempt->test;

	return !attempt->may_wait && JOB_FILLS_NODES(test->job) && !test->job->req_switch && !JOB_SEGMENT(test->job) &&
	       test->min_nodes == test->max_nodes &&
	       (uint32_t)bit_overlap(test->nodes, idle_node_bitmap) >= test->min_nodes &&
	       stagger_job_steered(core, &attempt->view, false) == STAGGER_RESULT_OK &&
	       list_if_all_equal(&attempt->listing, attempt->offered) && offer(attempt, test->min_nodes);
}

/* It leaves the job as stock does when it finds too few nodes. */
static int keep_waiting(struct attempt *attempt)
{
	job_record_t *job = attempt->test->job;

	free_job_resources(&job->job_resrcs);
	put_back(job, attempt->marks);
	bit_copybits(attempt->test->nodes, attempt->offered);
	/* Its bound is to outlast a crash. */
	schedule_job_save();
	return ESLURM_NODES_BUSY;
}

static int improve_on_stock(struct attempt *attempt)
{
	const struct job_test *test = attempt->test;
	int rc = ask_stock_about_all(attempt);

	if (rc != SLURM_SUCCESS)
		return rc;
	/* A job that must wait for others to be preempted gets nodes, but no resources yet. */
	if (!test->job->job_resrcs || (test->preempted && *test->preempted && list_count(*test->preempted))) {
		stagger_job_left_to_stock(core, &attempt->view, STAGGER_CAUSE_PREEMPTS);
		return rc;
	}
	attempt->stock_nodes = bit_set_count(test->nodes);
	attempt->stock_cpus = test->job->total_cpus;
	list_around_choice(&attempt->listing, attempt->offered, test->nodes, test->job);
	if (offer(attempt, attempt->stock_nodes))
		return rc;
	if (attempt->waits)
		return keep_waiting(attempt);
	return attempt->probed ? ask_stock_about_all(attempt) : rc;
}

int place_job(const struct job_test *test, stock_test_fn *stock)
{
	job_record_t *job = test->job;
	struct attempt attempt = { .test = test, .stock = stock };
	int rc;

	if (!job_is_sound(job))
		return stock(test);
	attempt.view = view_of(job);
	if (stagger_job_steered(core, &attempt.view, true) != STAGGER_RESULT_OK)
		return stock(test);

	if (bit_size(test->nodes) >= node_record_count && nodes_are_sound() &&
	    listing_make(&attempt.listing, test->nodes)) {
		attempt.offered = bit_copy(test->nodes);
		attempt.marks = marks_of(job);
		attempt.may_wait = may_wait(test, &attempt.view);
		rc = place_at_once(&attempt) ? SLURM_SUCCESS : improve_on_stock(&attempt);
		FREE_NULL_BITMAP(attempt.offered);
	} else {
		stagger_job_left_to_stock(core, &attempt.view, STAGGER_CAUSE_OTHER);
		rc = stock(test);
	}
	listing_free(&attempt.listing);
	return rc;
}

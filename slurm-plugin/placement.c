/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * Offers a job's nodes to the core, and has stock cons_tres validate its proposals.
 *
 * Each call of stock rebuilds the job's resources, so the last call must be the one whose answer
 * is returned. Otherwise the job would be listed on some nodes and allocated on others.
 */

#include "shim.h"

struct attempt {
	const struct job_test *test;
	stock_test_fn *stock;
	/* The input, and what stock changes in the job, to be put back before each call. */
	bitstr_t *offered;
	uint64_t memory;
	/* Slurm's index of each node in the offer. */
	int *indices;
	bool probed;
};

static int ask_stock_about_all(struct attempt *attempt)
{
	bit_copybits(attempt->test->nodes, attempt->offered);
	attempt->test->job->details->pn_min_memory = attempt->memory;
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
		bit_set(test.nodes, attempt->indices[picks[i]]);
	test.job->details->pn_min_memory = attempt->memory;
	attempt->probed = true;
	return attempt->stock(&test) == SLURM_SUCCESS && (size_t)bit_set_count(test.nodes) == count;
}

/* `chosen` is stock's choice, or NULL. Returns whether the job now stands on the core's. */
static bool offer(struct attempt *attempt, bitstr_t *chosen)
{
	job_record_t *job = attempt->test->job;
	size_t room = bit_set_count(attempt->offered);
	StaggerNode *nodes = try_xcalloc(room + 1, sizeof(*nodes));
	StaggerOffer offer = {
		.comment = job->comment,
		.nodes = nodes,
		.wanted = chosen ? (size_t)bit_set_count(chosen) : attempt->test->min_nodes,
		.max_leaves = job->req_switch,
		.context = attempt,
		.accept = probe,
	};
	bool steered = false;

	attempt->indices = try_xcalloc(room + 1, sizeof(*attempt->indices));
	if (!nodes || !attempt->indices)
		goto done;
	for (int i = 0; i < node_record_count; i++) {
		node_record_t *node = node_record_table_ptr[i];
		bool idle, is_chosen;

		if (!node || !bit_test(attempt->offered, i))
			continue;
		idle = bit_test(idle_node_bitmap, i);
		is_chosen = chosen && bit_test(chosen, i);
		if (!idle && !is_chosen)
			continue;
		if (offer.node_count == 0 && !node_is_sound(node))
			goto done;
		attempt->indices[offer.node_count] = i;
		nodes[offer.node_count++] = (StaggerNode){ node->name, node->sched_weight, idle, is_chosen };
	}
	steered = stagger_job_offer(core, &offer) == STAGGER_RESULT_OK;
done:
	xfree(nodes);
	xfree(attempt->indices);
	return steered;
}

/* Whether the job has left the choice of its nodes to Slurm. */
static bool is_free_to_move(job_record_t *job)
{
	return !job->details->req_node_bitmap && !job->details->contiguous && !JOB_HAS_SEGMENTS(job) &&
	       !(job->bit_flags & SPREAD_JOB);
}

/* A job that fills a fixed number of nodes needs stock neither to pack it nor to size it. */
static bool fits_fast_path(const struct job_test *test)
{
	return (test->job->details->whole_node & WHOLE_NODE_REQUIRED) && !test->job->req_switch &&
	       test->min_nodes == test->max_nodes &&
	       (uint32_t)bit_overlap(test->nodes, idle_node_bitmap) >= test->min_nodes &&
	       stagger_job_steered(core, test->job->comment, false) == STAGGER_RESULT_OK;
}

int place_job(const struct job_test *test, stock_test_fn *stock)
{
	job_record_t *job = test->job;
	struct attempt attempt = { .test = test, .stock = stock };
	int rc = SLURM_SUCCESS;

	if (!job_is_sound(job) || !job->comment || !is_free_to_move(job) ||
	    bit_size(test->nodes) < node_record_count ||
	    stagger_job_steered(core, job->comment, true) != STAGGER_RESULT_OK)
		return stock(test);

	attempt.offered = bit_copy(test->nodes);
	attempt.memory = job->details->pn_min_memory;
	if (!fits_fast_path(test) || !offer(&attempt, NULL)) {
		bool preempts;

		rc = ask_stock_about_all(&attempt);
		preempts = test->preempted && *test->preempted && list_count(*test->preempted);
		if (rc == SLURM_SUCCESS && !preempts && !offer(&attempt, test->nodes) && attempt.probed)
			rc = ask_stock_about_all(&attempt);
	}
	FREE_NULL_BITMAP(attempt.offered);
	return rc;
}

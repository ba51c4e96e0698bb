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
	StaggerJob view;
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
		.nodes = nodes,
		.wanted = chosen ? (size_t)bit_set_count(chosen) : attempt->test->min_nodes,
		.max_nodes = attempt->test->max_nodes,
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
		StaggerNode *shown = &nodes[offer.node_count];

		if (!node || !bit_test(attempt->offered, i))
			continue;
		if (offer.node_count == 0 && !node_is_sound(node))
			goto done;
		/* The weight's lowest byte is stock's own scratch, for a node's free GPUs. */
		*shown = (StaggerNode){ .name = node->name,
					.weight = node->sched_weight >> 8,
					.idle = bit_test(idle_node_bitmap, i),
					.chosen = chosen && bit_test(chosen, i) };
		if (attempt->view.gpus)
			count_gpus(node, shown);
		if (shown->idle || shown->chosen || shown->free_gpus)
			attempt->indices[offer.node_count++] = i;
	}
	steered = stagger_job_offer(core, &attempt->view, &offer) == STAGGER_RESULT_OK;
done:
	xfree(nodes);
	xfree(attempt->indices);
	return steered;
}

/* A job that fills a fixed number of nodes needs stock neither to pack it nor to size it. */
static bool fits_fast_path(const struct job_test *test, const StaggerJob *view)
{
	return (test->job->details->whole_node & WHOLE_NODE_REQUIRED) && !test->job->req_switch &&
	       test->min_nodes == test->max_nodes &&
	       (uint32_t)bit_overlap(test->nodes, idle_node_bitmap) >= test->min_nodes &&
	       stagger_job_steered(core, view, false) == STAGGER_RESULT_OK;
}

int place_job(const struct job_test *test, stock_test_fn *stock)
{
	job_record_t *job = test->job;
	struct attempt attempt = { .test = test, .stock = stock };
	int rc = SLURM_SUCCESS;

	if (!job_is_sound(job) || bit_size(test->nodes) < node_record_count)
		return stock(test);
	attempt.view = view_of(job);
	if (stagger_job_steered(core, &attempt.view, true) != STAGGER_RESULT_OK)
		return stock(test);

	attempt.offered = bit_copy(test->nodes);
	attempt.memory = job->details->pn_min_memory;
	if (!fits_fast_path(test, &attempt.view) || !offer(&attempt, NULL)) {
		bool preempts;

		rc = ask_stock_about_all(&attempt);
		preempts = test->preempted && *test->preempted && list_count(*test->preempted);
		if (rc == SLURM_SUCCESS && !preempts && !offer(&attempt, test->nodes) && attempt.probed)
			rc = ask_stock_about_all(&attempt);
	}
	FREE_NULL_BITMAP(attempt.offered);
	return rc;
}

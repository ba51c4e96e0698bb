/* Drives the C API as the shims do, and then the gate as a trainer does. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "stagger.h"

#define CHECK(condition)                                                    \
	do {                                                                \
		if (!(condition)) {                                         \
			fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
			exit(1);                                            \
		}                                                           \
	} while (0)

#define SLURM_24_11 0x180b05
#define NOW_MS 1700000000000ULL

struct record {
	char system_comment[2048];
	char variables[2048];
};

static void set_system_comment(void *context, const char *text)
{
	struct record *record = context;

	snprintf(record->system_comment, sizeof(record->system_comment), "%s", text);
}

static void set_variable(void *context, const char *name, const char *value)
{
	struct record *record = context;
	size_t used = strlen(record->variables);

	snprintf(record->variables + used, sizeof(record->variables) - used, "%s=%s;", name, value);
}

static StaggerJob job(uint32_t id, const char *nodes, struct record *record)
{
	return (StaggerJob){ .id = id,
			     .comment = "model:half",
			     .system_comment = record->system_comment,
			     .nodes = nodes,
			     .min_nodes = 2,
			     .context = record,
			     .set_system_comment = set_system_comment,
			     .set_variable = set_variable };
}

static void keep_line(void *context, bool is_error, const char *line)
{
	snprintf(context, 512, "%s: %s", is_error ? "error" : "info", line);
}

static bool accept_first(void *context, const size_t *indices, size_t count)
{
	CHECK(count == 2);
	memcpy(context, indices, count * sizeof(*indices));
	return true;
}

static void sync_jobs(StaggerCore *core, const StaggerJob *jobs, size_t count)
{
	CHECK(stagger_sync_begin(core) == STAGGER_RESULT_OK);
	for (size_t i = 0; i < count; i++) {
		CHECK(stagger_sync_job(core, &jobs[i], NOW_MS) == STAGGER_RESULT_OK);
		CHECK(stagger_sync_yield(core) == STAGGER_RESULT_NOTHING);
	}
	CHECK(stagger_sync_end(core, NOW_MS) == STAGGER_RESULT_OK);
}

static void test_core(const char *slurm_conf, const char *state)
{
	static struct record first = { "another plugin's", "" }, second;
	StaggerJob jobs[] = { job(1, "a1,b1", &first), job(2, "a2,b2", &second) };
	/* Stock would cross the two busy leaves. */
	StaggerNode nodes[] = { { "a3", 1, true, true, 0, 0 }, { "b3", 1, true, true, 0, 0 },
				{ "c1", 1, true, false, 0, 0 }, { "d1", 1, true, false, 0, 0 } };
	size_t picked[2];
	StaggerOffer offer = { nodes, 4, 2, 2, 0, picked, accept_first };
	StaggerJob waiting = { .id = 3, .comment = "model:half", .min_nodes = 2, .limit_s = 60, .waited_s = 60 };
	StaggerJob untagged = { .id = 4 };
	uint32_t addition = 0;
	StaggerCore *core = NULL;
	char line[512] = "";

	CHECK(stagger_abi_version() >= STAGGER_ABI_VERSION);
	CHECK(stagger_core_new(NULL) == STAGGER_RESULT_NULL);
	CHECK(stagger_core_new(&core) == STAGGER_RESULT_OK);
	CHECK(stagger_job_start(core, NULL, NOW_MS) == STAGGER_RESULT_NULL);
	CHECK(stagger_job_start(NULL, &jobs[0], NOW_MS) == STAGGER_RESULT_NULL);
	CHECK(stagger_job_start(core, &jobs[0], NOW_MS) == STAGGER_RESULT_NOTHING);

	CHECK(stagger_core_load(core, "no/such/slurm.conf", state, SLURM_24_11, NOW_MS) == STAGGER_RESULT_BAD_INPUT);
	CHECK(stagger_log_drain(keep_line, line) == STAGGER_RESULT_OK);
	CHECK(strstr(line, "error: no/such/slurm.conf: "));
	CHECK(stagger_core_load(core, slurm_conf, state, SLURM_24_11, NOW_MS) == STAGGER_RESULT_OK);
	CHECK(stagger_sync_due(core, NOW_MS) == STAGGER_RESULT_OK);
	sync_jobs(core, jobs, 0);
	CHECK(stagger_job_steered(core, &waiting, true) == STAGGER_RESULT_OK);
	CHECK(stagger_job_steered(core, &untagged, true) == STAGGER_RESULT_NOTHING);
	CHECK(stagger_job_priority(core, &waiting, &addition) == STAGGER_RESULT_OK && addition == 500);

	CHECK(stagger_job_start(core, &jobs[0], NOW_MS) == STAGGER_RESULT_OK);
	CHECK(strstr(first.variables, "STAGGER_JOB_ID=1;") && strstr(first.variables, "PERIOD_MS=;"));
	CHECK(stagger_job_start(core, &jobs[1], NOW_MS) == STAGGER_RESULT_OK);
	CHECK(strstr(second.variables, "STAGGER_PERIOD_MS=2"));
	while (stagger_core_work(core) == STAGGER_RESULT_OK)
		continue;
	sync_jobs(core, jobs, 2);
	CHECK(strstr(first.system_comment, "another plugin's stagger:v1:{") == first.system_comment);
	CHECK(strstr(first.system_comment, "\"period_ms\":2"));

	CHECK(stagger_job_offer(core, &waiting, &offer) == STAGGER_RESULT_OK);
	CHECK(picked[0] == 2 && picked[1] == 3);
	CHECK(stagger_job_left_to_stock(core, &waiting, STAGGER_CAUSE_PREEMPTS) == STAGGER_RESULT_OK);
	CHECK(stagger_core_tend(core, NOW_MS) == STAGGER_RESULT_OK);

	CHECK(stagger_job_end(core, &jobs[0]) == STAGGER_RESULT_OK);
	CHECK(strcmp(first.system_comment, "another plugin's") == 0);
	stagger_core_free(core);
	stagger_core_free(NULL);
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void count_piece(void *pieces)
{
	++*(int *)pieces;
}

/* Steps of 85 ms in a slot of 100. The gate closes once it has seen that they fit. */
static void test_gate(void)
{
	const struct timespec step = { .tv_nsec = 85000000 };
	StaggerGate *gate = NULL;
	long waited_ms = 0;
	int pieces = 0;

	CHECK(stagger_gate_wait(NULL) == STAGGER_RESULT_NULL);
	CHECK(stagger_gate_new(&gate) == STAGGER_RESULT_OK);
	for (int turn = 0; turn < 200 && waited_ms < 150; turn++) {
		long from_ms = now_ms();

		CHECK(stagger_gate_wait(gate) == STAGGER_RESULT_OK);
		waited_ms += now_ms() - from_ms;
		nanosleep(&step, NULL);
	}
	CHECK(waited_ms >= 150);
	CHECK(stagger_gate_piece(gate, NULL, NULL) == STAGGER_RESULT_NULL);
	CHECK(stagger_gate_piece(gate, count_piece, &pieces) == STAGGER_RESULT_OK && pieces == 1);
	CHECK(stagger_gate_piece(NULL, count_piece, &pieces) == STAGGER_RESULT_NULL && pieces == 2);
	stagger_gate_free(gate);
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	test_core(argv[1], argv[2]);
	test_gate();
	return 0;
}

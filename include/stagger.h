/* SPDX-License-Identifier: MIT OR Apache-2.0 */

/*
 * The C API of libstagger. Generated from src/ffi by `make header`; do not edit.
 *
 * - No function aborts on a bug: it returns STAGGER_RESULT_PANIC. A core then gives
 *   STAGGER_RESULT_NOTHING until it is loaded again.
 * - A NULL where a pointer is needed gives STAGGER_RESULT_NULL. Any other pointer must be valid:
 *   a handle from its _new function, a string that ends in NUL, an array of the stated length.
 * - The library keeps no pointer beyond the call, and a callback must copy what it wants to keep.
 * - Times are Unix milliseconds.
 * - Only stagger_core_load, stagger_core_tend, stagger_core_free and the gate do I/O.
 */

#ifndef STAGGER_H
#define STAGGER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * The version of the API in this header. It rises when something is added; nothing is removed.
 */
#define STAGGER_ABI_VERSION 4

/**
 * For `stagger_job_left_to_stock`: the job preempts others.
 */
#define STAGGER_CAUSE_PREEMPTS 1

/**
 * For `stagger_job_left_to_stock`: any other cause, such as a lack of memory.
 */
#define STAGGER_CAUSE_OTHER 0

/**
 * For `StaggerRun.obstacle`: nothing in Slurm keeps the job from being moved.
 */
#define STAGGER_OBSTACLE_NONE 0

/**
 * It is no batch job, or may not be requeued.
 */
#define STAGGER_OBSTACLE_NO_REQUEUE 1

/**
 * It has no `--signal`.
 */
#define STAGGER_OBSTACLE_NO_SIGNAL 2

/**
 * It asks for something that a requeue could lose, or for particular nodes.
 */
#define STAGGER_OBSTACLE_TIED 3

/**
 * For `StaggerMove.whereabouts`: the job has ended, is suspended or is not known.
 */
#define STAGGER_JOB_GONE 0

#define STAGGER_JOB_RUNNING 1

/**
 * It has been requeued, and is still on its old nodes.
 */
#define STAGGER_JOB_LEAVING 2

#define STAGGER_JOB_QUEUED 3

typedef enum StaggerResult {
  STAGGER_RESULT_OK = 0,
  /**
   * There was nothing to do or to say.
   */
  STAGGER_RESULT_NOTHING = 1,
  /**
   * A pointer was NULL that must not be.
   */
  STAGGER_RESULT_NULL = 2,
  /**
   * A file is missing or wrong. The log says which and why.
   */
  STAGGER_RESULT_BAD_INPUT = 3,
  /**
   * A bug in the library. The log says where.
   */
  STAGGER_RESULT_PANIC = 4,
  /**
   * The job waits for better nodes. Only functions that say so return it.
   */
  STAGGER_RESULT_WAIT = 5,
} StaggerResult;

/**
 * The scheduler's state. Any thread may use it at any time.
 */
typedef struct StaggerCore StaggerCore;

/**
 * The point in a training loop that waits for the job's slot. For one thread at a time.
 */
typedef struct StaggerGate StaggerGate;

/**
 * A job, and how to change it. NULL strings read as empty.
 */
typedef struct StaggerJob {
  uint32_t id;
  uint32_t user;
  const char *partition;
  const char *account;
  const char *name;
  const char *comment;
  const char *extra;
  const char *system_comment;
  /**
   * A hostlist, once it runs.
   */
  const char *nodes;
  /**
   * What it asked for on each node, such as "gres:gpu:8".
   */
  const char *shape;
  uint32_t min_nodes;
  /**
   * The GPUs that it asked for, if it left their nodes open; else 0.
   */
  uint32_t gpus;
  /**
   * Its time limit, or 0.
   */
  uint32_t limit_s;
  uint32_t waited_s;
  /**
   * It has a say in its own nodes, as with --nodelist.
   */
  bool pinned;
  bool suspended;
  /**
   * Passed to the two functions below, which are called after the strings above have been read.
   */
  void *context;
  void (*set_system_comment)(void *context, const char *text);
  void (*set_variable)(void *context, const char *name, const char *value);
} StaggerJob;

typedef struct StaggerNode {
  const char *name;
  /**
   * Lower is used first.
   */
  uint64_t weight;
  bool idle;
  /**
   * Stock's selection took it.
   */
  bool chosen;
  /**
   * These two matter only if the job has `gpus`.
   */
  uint32_t gpus;
  uint32_t free_gpus;
} StaggerNode;

/**
 * The nodes that a job may use: the idle ones, those that stock chose if it was asked, and for a
 * job with `gpus`, those with a GPU free.
 */
typedef struct StaggerOffer {
  const struct StaggerNode *nodes;
  size_t node_count;
  /**
   * How many the job needs, and how many it may have.
   */
  size_t wanted;
  size_t max_nodes;
  /**
   * The job's `--switches`, or 0.
   */
  size_t max_leaves;
  void *context;
  /**
   * Says whether the job can run on exactly these of `nodes`.
   */
  bool (*accept)(void *context, const size_t *indices, size_t count);
} StaggerOffer;

/**
 * Receives one line, which is text and never a format.
 */
typedef void (*StaggerLogFn)(void *context, bool is_error, const char *line);

/**
 * The present run of a job.
 */
typedef struct StaggerRun {
  uint32_t ran_s;
  uint32_t obstacle;
  /**
   * How long Slurm keeps a requeued job from starting.
   */
  uint32_t requeue_delay_s;
} StaggerRun;

/**
 * How a job stands, and the ways to move it. At most one of the functions is called.
 */
typedef struct StaggerMove {
  uint32_t whereabouts;
  struct StaggerRun run;
  /**
   * How often it has been requeued.
   */
  uint32_t restarts;
  /**
   * Nodes are held for it, and are all up.
   */
  bool held;
  /**
   * If it runs and none are held: the idle nodes that could stand in for its own, and those of
   * its own that have no other job. Only their names are read. It may be NULL.
   */
  const struct StaggerNode *nodes;
  size_t node_count;
  void *context;
  /**
   * Keeps other jobs off these of `nodes`, in a way that ends by itself. Returns whether it has.
   */
  bool (*hold)(void *context, const size_t *indices, size_t count, uint64_t until_ms);
  /**
   * Sends the job the signal that it has asked to get before its time limit.
   */
  void (*signal)(void *context);
  /**
   * Gives the held nodes to the queued job, and with `at_once`, lifts the delay of its requeue.
   */
  void (*claim)(void *context, bool at_once);
  /**
   * Ends the hold, if there is one.
   */
  void (*release)(void *context);
} StaggerMove;

/**
 * A switch or a block, as `scontrol show topology` has it.
 */
typedef struct StaggerSwitch {
  /**
   * NULL is the default one.
   */
  const char *topology;
  const char *name;
  /**
   * Hostlists. If there are children, the nodes are not read.
   */
  const char *nodes;
  const char *children;
} StaggerSwitch;

typedef struct StaggerPartition {
  const char *name;
  /**
   * NULL is the default one.
   */
  const char *topology;
} StaggerPartition;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The library's `STAGGER_ABI_VERSION`. It serves any caller whose own is no higher.
 */
uint32_t stagger_abi_version(void);

/**
 * Makes a core. It has nothing to say until it has been loaded and synced.
 *
 * # Safety
 * `core` points to room for a pointer.
 */
enum StaggerResult stagger_core_new(struct StaggerCore **core);

/**
 * Saves what was learned, and leaves metrics that say that stagger is not at work. It does I/O:
 * hold none of Slurm's locks.
 *
 * # Safety
 * `core` is NULL or came from `stagger_core_new`, and no thread uses it again.
 */
void stagger_core_free(struct StaggerCore *core);

/**
 * Reads slurm.conf, the topology and stagger.toml beside it, and what was learned from the folder
 * `stagger` in `state_folder`. They take effect at the next sync; on an error, the last good ones
 * stay. `slurm_version` is Slurm's `SLURM_VERSION_NUMBER`. It does I/O: hold none of Slurm's locks.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_core_load(const struct StaggerCore *core,
                                     const char *slurm_conf,
                                     const char *state_folder,
                                     uint32_t slurm_version,
                                     uint64_t now_ms);

/**
 * The caller has found that it was built from another source than this slurmctld. The core has
 * nothing more to say, and its metrics tell `stagger doctor` why. It does I/O: hold none of
 * Slurm's locks. Since version 4.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_core_mismatch(const struct StaggerCore *core);

/**
 * Plans one group of jobs in full, or returns `NOTHING` if none needs it. It may take tens of
 * milliseconds, without holding other callers up: hold none of Slurm's locks.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_core_work(const struct StaggerCore *core);

/**
 * Writes the journal, the learned profiles and the metrics, and reads the monitoring's files, as
 * each is due. It does I/O: hold none of Slurm's locks.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_core_tend(const struct StaggerCore *core, uint64_t now_ms);

/**
 * `OK` if it is time for a sync: `stagger_sync_begin`, `stagger_sync_job` for every running or
 * suspended job, and `stagger_sync_end`. Jobs may start and end in between, but no two syncs may
 * overlap. The work between two yields is limited, and what is left makes the next sync due.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_sync_due(const struct StaggerCore *core, uint64_t now_ms);

/**
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_sync_begin(const struct StaggerCore *core);

/**
 * Ask it after each job of a sync. `OK` means that a few milliseconds of work are done, and that
 * the caller lets go of Slurm's lock for a moment before it goes on. Since version 2.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_sync_yield(const struct StaggerCore *core);

/**
 * Forgets the jobs that the sync did not mention.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_sync_end(const struct StaggerCore *core, uint64_t now_ms);

/**
 * Makes a gate. Every rank may; only the one that `stagger run` made the leader ever waits.
 *
 * # Safety
 * `gate` points to room for a pointer.
 */
enum StaggerResult stagger_gate_new(struct StaggerGate **gate);

/**
 * Waits for the job's turn. Call it once in each iteration, just before communication starts.
 * With no slot it returns at once.
 *
 * # Safety
 * `gate` came from `stagger_gate_new`.
 */
enum StaggerResult stagger_gate_wait(struct StaggerGate *gate);

/**
 * Calls `send(data)`, which sends one piece of the iteration's traffic and returns when that has
 * gone. If the job yields, it first waits while a neighbour that ranks first is sending.
 * `stagger_gate_wait` must still be called in each iteration. With a NULL gate, `send` is called
 * all the same, since the other ranks wait for it. Since ABI version 2.
 *
 * # Safety
 * `gate` is NULL or came from `stagger_gate_new`. `send` does not use the gate, and it returns:
 * it neither throws nor jumps.
 */
enum StaggerResult stagger_gate_piece(struct StaggerGate *gate,
                                      void (*send)(void *data),
                                      void *data);

/**
 * # Safety
 * `gate` is NULL or came from `stagger_gate_new`, and is not used again.
 */
void stagger_gate_free(struct StaggerGate *gate);

/**
 * Adopts a job that the core does not know, and brings its SystemComment up to date.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_sync_job(const struct StaggerCore *core,
                                    const struct StaggerJob *job,
                                    uint64_t now_ms);

/**
 * `OK` if an offer is worth making for this job: one with stock's choice in it if `stock_asked`,
 * else one without.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_steered(const struct StaggerCore *core,
                                       const struct StaggerJob *job,
                                       bool stock_asked);

/**
 * Proposes node sets to `accept`, the best first. `OK` means that the last one was accepted;
 * anything else, that stock's choice stands.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_offer(const struct StaggerCore *core,
                                     const struct StaggerJob *job,
                                     const struct StaggerOffer *offer);

/**
 * The same for a job with `--segment`, or with 0 for any other. Each proposal takes a multiple of
 * `segment` nodes from each block. The offer must have stock's choice in it. Since version 2.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_offer_in_segments(const struct StaggerCore *core,
                                                 const struct StaggerJob *job,
                                                 const struct StaggerOffer *offer,
                                                 uint32_t segment);

/**
 * Counts a job that is steered, but for which the caller makes no offer. `cause` is one of the
 * `STAGGER_CAUSE_` constants. Since version 2.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_left_to_stock(const struct StaggerCore *core,
                                             const struct StaggerJob *job,
                                             uint32_t cause);

/**
 * A job starts. If it is tagged, it gets its variables and its token.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_start(const struct StaggerCore *core,
                                     const struct StaggerJob *job,
                                     uint64_t now_ms);

/**
 * The same for a job with `--segment`, or with 0 for any other. Its rank order keeps each run of
 * `segment` ranks in one block. Since version 2.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_start_in_segments(const struct StaggerCore *core,
                                                 const struct StaggerJob *job,
                                                 uint64_t now_ms,
                                                 uint32_t segment);

/**
 * A job ends or is requeued, and loses its token.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_end(const struct StaggerCore *core, const struct StaggerJob *job);

/**
 * Sets `addition` to what is to be added to a waiting job's priority. `NOTHING` means that its
 * priority is to be left alone, as in a partition that stagger only observes.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_priority(const struct StaggerCore *core,
                                        const struct StaggerJob *job,
                                        uint32_t *addition);

/**
 * Hands the waiting log lines to `write`, the oldest first.
 *
 * # Safety
 * `write` accepts `context`.
 */
enum StaggerResult stagger_log_drain(StaggerLogFn write, void *context);

/**
 * `stagger_sync_job`, with what waiting and moving need to know. Since version 3.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_sync_run(const struct StaggerCore *core,
                                    const struct StaggerJob *job,
                                    struct StaggerRun run,
                                    uint64_t now_ms);

/**
 * Sets `until_ms` to the bound of a pending job's wait. `WAIT` means that the job is waiting, `OK`
 * that it may begin to, and `NOTHING` that it may not. Since version 3.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_wait_bound(const struct StaggerCore *core,
                                          const struct StaggerJob *job,
                                          uint64_t now_ms,
                                          uint64_t *until_ms);

/**
 * `stagger_job_offer` for a job that may wait. `WAIT` means that it is not to start now: nothing
 * was proposed, and its SystemComment may have been set. Since version 3.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_offer_or_wait(const struct StaggerCore *core,
                                             const struct StaggerJob *job,
                                             const struct StaggerOffer *offer,
                                             uint64_t now_ms);

/**
 * `OK` if a wait has reached its bound since the last call, so that Slurm's schedulers should run.
 * Since version 3.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_wait_over(const struct StaggerCore *core, uint64_t now_ms);

/**
 * Sets `id` to a job for which `stagger_move_step` is due, or returns `NOTHING`. Since version 3.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_move_next(const struct StaggerCore *core, uint64_t now_ms, uint32_t *id);

/**
 * Weighs a job's move, or takes its next step. After a load, also call it for each job for which
 * nodes are held. A job that Slurm has forgotten needs only its id. Since
 * version 3.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_move_step(const struct StaggerCore *core,
                                     const struct StaggerJob *job,
                                     const struct StaggerMove *how,
                                     uint64_t now_ms);

/**
 * `OK` if it is time for `stagger_topology_show`, as it is after every load. Hold none of Slurm's
 * locks.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_topology_due(const struct StaggerCore *core, uint64_t now_ms);

/**
 * Shows every partition, and the switches of the topologies that they use. These overrule the
 * files. `OK` means that something has changed, which takes effect at the next sync. It may take
 * tens of milliseconds: hold none of Slurm's locks.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_topology_show(const struct StaggerCore *core,
                                         const struct StaggerSwitch *switches,
                                         size_t switch_count,
                                         const struct StaggerPartition *partitions,
                                         size_t partition_count,
                                         uint64_t now_ms);

/**
 * As `stagger_job_start_in_segments`. `task_order` is a hostlist of the job's nodes in the order
 * in which Slurm will number a step's tasks, or NULL if that is the order of `nodes`.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_start_in_order(const struct StaggerCore *core,
                                              const struct StaggerJob *job,
                                              uint64_t now_ms,
                                              uint32_t segment,
                                              const char *task_order);

/**
 * For a job whose script has not been launched yet, in the first sync after a change of the
 * topology, and before the sync shows it. If its nodes have found their places or moved since
 * its start, its ranks are ordered anew, and `set_variable` must replace its variables.
 *
 * # Safety
 * See the top of the header.
 */
enum StaggerResult stagger_job_reorder(const struct StaggerCore *core,
                                       const struct StaggerJob *job,
                                       uint64_t now_ms,
                                       uint32_t segment,
                                       const char *task_order);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* STAGGER_H */

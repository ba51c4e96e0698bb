"""The figures of docs/benchmarks.md that need a real Slurm. Arguments pick some of them."""

import sys

import bench_backfill
import bench_joins
import bench_measured
import bench_methods
import bench_nccl
import bench_pacing
import bench_pytorch
import bench_rails
import bench_starts
import bench_trace
import bench_yielding

PARTS = {
    "starts": bench_starts.jobs_started,
    "joins": bench_joins.holds,
    "backfill": bench_backfill.depth,
    "pacing": bench_pacing.five_cases,
    "loops": bench_pacing.beyond_cassini,
    "yielding": bench_yielding.five_cases,
    "neighbours": bench_yielding.bad_neighbours,
    "yield-pytorch": bench_pytorch.yielding,
    "piece": bench_pytorch.piece,
    "hook": bench_pytorch.overheads,
    "pytorch": bench_pytorch.interleaving,
    "trainer": bench_pytorch.trainer,
    "nccl": bench_nccl.interleaving,
    "nccl-periods": bench_nccl.periods,
    "nccl-cost": bench_nccl.cost,
    "unpaced": bench_pytorch.unpaced,
    "ranks": bench_pytorch.rank_order,
    "stages": bench_rails.stage_order,
    "trace": bench_trace.whole_trace,
    "incidents": bench_measured.causes,
    "ledger": bench_measured.whole_trace,
    "idle": bench_measured.idle_neighbour,
    "observing": bench_measured.observing,
    "reports": bench_backfill.reports,
    "zone": bench_methods.zone,
    "ration": bench_methods.ration,
    "paper": bench_pacing.trace,
}

if __name__ == "__main__":
    for name, part in PARTS.items():
        if name in sys.argv[1:] or (len(sys.argv) == 1 and name != "paper"):
            print(f"\n== {name}", flush=True)
            part()

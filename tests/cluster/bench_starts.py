"""How fast a real slurmctld starts jobs."""

import re
import statistics
from datetime import datetime
from itertools import pairwise

from cloud import cloud, restart
from cluster import Form, wait_for
from lab import Lab
from trial import verdict

NODES = 10_240
JOBS = 120
ROUNDS = 3
KINDS = {
    "the fast path": ("--comment=model:bert -N8 --gres=gpu:8 --exclusive", 8),
    "other tagged jobs": ("--comment=model:bert -N8 --gres=gpu:8", 0.9),
    "untagged jobs": ("-N8 --gres=gpu:8 --exclusive", 0.9),
}


def rate(cluster: Lab, form: Form, options: str) -> float:
    restart(cluster, NODES, form)
    cluster.submit(f"--array=1-{JOBS} {options}")
    cluster.run("scontrol update PartitionName=cloud State=UP")

    def starts() -> list[str]:
        stamps = re.findall(r"\[(\S+)\].* (?:Allocate|Started) JobId", cluster.log())
        return stamps if len(stamps) == JOBS else []

    stamps = [datetime.fromisoformat(stamp) for stamp in wait_for("the jobs", starts, 300)]
    gaps = [(after - before).total_seconds() for before, after in pairwise(stamps)]
    # The scheduler rests between its runs, which is no part of a start.
    working = [gap for gap in gaps if gap < 0.5]
    return len(working) / sum(working)


def jobs_started() -> None:
    print(f"jobs a second, of {JOBS} jobs of 8 nodes on {NODES} cloud nodes; median of {ROUNDS}")
    with cloud(NODES) as cluster:
        for name, (options, target) in KINDS.items():
            # The two take turns, since stock's own rate wanders by a fifth.
            rounds = [
                (rate(cluster, "stock", options), rate(cluster, "overlay", options))
                for _ in range(ROUNDS)
            ]
            stock, ours = map(statistics.median, zip(*rounds, strict=True))
            ratio = f"{ours / stock:.2f}x (target {target}x): {verdict(ours / stock >= target)}"
            print(f"{name}: stock {stock:.1f}, stagger {ours:.1f}, {ratio}", flush=True)

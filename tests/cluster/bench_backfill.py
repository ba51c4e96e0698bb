"""How deep backfill reaches into the queue, while stagger renews thousands of leases."""

import re
import statistics
import time

from cloud import cloud, restart
from cluster import wait_for
from lab import Lab
from layout import LINK_MBIT, MODELS
from trial import verdict

PACED = 2000
# Each pair of paced jobs has two leaves of two nodes. One leaf is left free.
LEAF = 2
NODES = 2 * PACED + LEAF
WAITING = 300
# A lease of the default 300 s is renewed after a third of that.
RENEWAL_S = 100
MEASURED_S = RENEWAL_S + 10
# Passes follow each other closely, and may take as long as they need. The rest is Slurm's default.
# A tenth of the default, and the share of it in which all jobs report.
ROUND_S, SPREAD = 30, 0.05
SITE = "SchedulerParameters=bf_interval=3,bf_max_time=600,batch_sched_delay=0\n"


def leases(cluster: Lab) -> dict[int, int]:
    """When the slot of each job that has one lapses."""
    comments = cluster.run("squeue -h -t R,CF -O system_comment:0")
    found = re.findall(r'"job":(\d+).*"until_ms":(\d+)', comments)
    return {int(job): int(until) for job, until in found}


def fill(cluster: Lab, paces: bool) -> None:
    """The paced jobs start over a whole round of renewals, so that theirs are spread evenly."""
    cluster.run("scontrol update PartitionName=cloud State=UP")
    submit = "sbatch --exclusive --output=/dev/null --wrap true"
    began = time.monotonic()
    for second, first in enumerate(range(0, PACED, PACED // RENEWAL_S)):
        time.sleep(max(0, began + second - time.monotonic()) if paces else 0)
        nodes = [4 * (job // 2) + job % 2 + 1 for job in range(first, first + PACED // RENEWAL_S)]
        paced = f"{submit} --comment=model:half -t 600"
        cluster.run("\n".join(f"{paced} -w n{node},n{node + LEAF}" for node in nodes))
    wait_for("every start", lambda: not cluster.run("squeue -h -t PD"), 300)
    wait_for("every slot", lambda: len(leases(cluster)) == (PACED if paces else 0), 300)
    cluster.run(f"for _ in $(seq {WAITING}); do {submit} -t 60 -N8; done")
    # The first passes saw the queue grow.
    passes(cluster, 0)


def passes(cluster: Lab, seconds: float) -> list[tuple[int, float]]:
    """The depth and the seconds of each pass, for at least so long and at least two passes."""

    def last() -> tuple[int, ...]:
        text = cluster.run("sdiag").partition("Backfilling stats")[2]
        names = ("Total cycles", "Last depth cycle", "Last cycle")
        return tuple(int(re.findall(rf"{name}: *(\d+)", text)[0]) for name in names)

    def has_passed() -> bool:
        return last()[0] > count

    found: list[tuple[int, float]] = []
    end, count = time.monotonic() + seconds, last()[0]
    while time.monotonic() < end or len(found) < 2:
        wait_for("a pass", has_passed, 600)
        count, reached, microseconds = last()
        found.append((reached, microseconds / 1e6))
        # Backfill makes no further pass unless something has been updated.
        cluster.run("scontrol update PartitionName=cloud State=UP")
    return found


def summary(name: str, found: list[tuple[int, float]]) -> float:
    depths, seconds = zip(*found, strict=True)
    mean = float(statistics.mean(depths))
    print(
        f"{name}: {mean:.0f} jobs deep ({min(depths)} to {max(depths)}),"
        f" in {len(found)} passes of {statistics.mean(seconds):.1f} s",
        flush=True,
    )
    return mean


def depth() -> None:
    print(f"backfill's reach into {WAITING} waiting jobs, with {PACED} paced jobs on cloud nodes")
    with cloud(NODES, LEAF) as cluster:
        fabric = f"[fabric]\nnode_gbps = {LINK_MBIT / 1000}\noversubscription = {LEAF}\n"
        cluster.write("stagger.toml", fabric + MODELS)
        restart(cluster, NODES, "overlay", site=SITE)
        fill(cluster, paces=True)
        before = leases(cluster)
        ours = summary("stagger", passes(cluster, MEASURED_S))
        after = leases(cluster)
        renewed = sum(after.get(job, 0) > until for job, until in before.items())
        if renewed != PACED:
            raise RuntimeError(f"only {renewed} of {PACED} jobs kept a slot and had it renewed")

        restart(cluster, NODES, "stock", site=SITE)
        fill(cluster, paces=False)
        stock = summary("stock", passes(cluster, MEASURED_S))
        if len(cluster.run("squeue -h -t R,CF -o %A").split()) != PACED:
            raise RuntimeError("stock Slurm was measured with other jobs running")
        reach = f"{ours / stock:.1%} of stock's depth (target 95%): {verdict(ours >= 0.95 * stock)}"
        print(f"all {renewed} leases were renewed meanwhile; {reach}")


def reports() -> None:
    """One job's updates stand for all, since the first in a pass is the one that ends it."""
    print(f"backfill's reach into {WAITING} waiting jobs, while jobs report every {ROUND_S} s")
    with cloud(NODES, LEAF) as cluster:
        for name, busy_s, more in (
            ("no reports", 0, ""),
            ("at the same moments", SPREAD * ROUND_S, ""),
            ("if they came at any moment", ROUND_S, ""),
            ("the same, with bf_continue", ROUND_S, ",bf_continue"),
        ):
            restart(cluster, NODES, "overlay", site=f"{SITE.strip()}{more}\n")
            fill(cluster, paces=False)
            job = cluster.run("squeue -h -t R,CF -o %A").split()[0]
            is_due = f"(($(date +%s%3N) % {1000 * ROUND_S} < {1000 * busy_s:.0f}))"
            update = f"{is_due} && scontrol update JobId={job} Comment=$n; sleep 0.2"
            loop = f"for n in $(seq 3000); do {update}; done"
            updates = cluster.run(f"({loop}) > /dev/null 2>&1 & echo $!")
            summary(name, passes(cluster, 3 * ROUND_S))
            cluster.run(f"kill {updates}")

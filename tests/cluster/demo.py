"""Submits the same tagged jobs under stock Slurm and under stagger, and compares them."""

import signal
import statistics
import sys
from dataclasses import dataclass, field

import trial
from cluster import Form
from lab import Lab, lab
from layout import LINK_MBIT, Layout, even_leaves
from trial import Job, Result

SEEDS = (1, 2, 3)
# The first case is kept off the others' nodes, so the placer takes the cluster to be fuller than it
# is, and would pack jobs too tightly.
SETTINGS = "[placement]\nfragment_charge = 0.45\n[partitions.turns.yielding]\nenabled = true\n"


@dataclass
class Case:
    title: str
    leaves: str
    jobs: list[Job]
    results: dict[str, list[Result]] = field(default_factory=dict)
    drops: dict[str, int] = field(default_factory=dict)

    def count_drops(self, cluster: Lab) -> int:
        qdiscs = cluster.uplink_statistics()
        return sum(qdisc["drops"] for qdisc in qdiscs if qdisc["dev"][-1] in self.leaves)

    def show(self) -> None:
        print(f"\n{self.title}\n")
        print(
            f"  {'':8} {'job':3}  {'nodes':13} {'starts to send':24} {'mean ms':>7} {'p99 ms':>7}"
        )
        for name, results in self.results.items():
            for number in range(len(self.jobs)):
                runs = results[number :: len(self.jobs)]
                slot = runs[-1].slot
                free = "when others let it" if runs[-1].yielded_ms else "at any time"
                shown = trial.opening(slot) if slot else free
                p99_ms = statistics.fmean(run.p99_ms for run in runs)
                print(
                    f"  {name:8} {number + 1:3}  {','.join(runs[-1].nodes):13} {shown:24}"
                    f" {trial.mean_ms(runs):7.1f} {p99_ms:7.1f}"
                )
        stock, ours = (trial.mean_ms(self.results[name]) for name in ("stock", "stagger"))
        print(f"\n  queue drops: stock {self.drops['stock']}, stagger {self.drops['stagger']}")
        print(f"  mean: stock {stock:.1f} ms, stagger {ours:.1f} ms, ratio {stock / ours:.2f}x")


def measure(cluster: Lab, name: str, cases: list[Case]) -> None:
    before = [case.count_drops(cluster) for case in cases]
    for seed in SEEDS:
        print(f"{name}, seed {seed}", flush=True)
        started = [trial.start(cluster, case.jobs, seed) for case in cases]
        for case, ids in zip(cases, started, strict=True):
            case.results.setdefault(name, []).extend(trial.collect(cluster, ids))
    for case, drops in zip(cases, before, strict=True):
        case.drops[name] = case.count_drops(cluster) - drops


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    placement = Case(
        "1. Placement: two jobs of 4 nodes, each sending 45% of the time, on leaves of 3 nodes",
        "abcd",
        [Job("half", "-N4 --exclude=e[1-3],f[1-3],g[1-3],h[1-3]")] * 2,
    )
    shifts = Case(
        "2. Time shifts: three jobs, each sending 30% of the time, that must share the link e-f",
        "ef",
        [Job("third", f"-N2 --nodelist=e{number},f{number}") for number in (1, 2, 3)],
    )
    unlike = Case(
        "3. Yielding: jobs of 200 and 290 ms on the link g-h, which no slots can fit together",
        "gh",
        [Job("half", "-p turns -w g1,h1"), Job("slower", "-p turns -w g2,h2", 69, warmup=10)],
    )
    layout = Layout(even_leaves("abcdefgh", 3), more="PartitionName=turns Nodes=g[1-3],h[1-3]\n")
    print(f"Starting Slurm on 24 nodes and 8 leaves, with {LINK_MBIT} Mbit/s links", flush=True)
    with lab(layout, "stock") as cluster:
        cluster.write("stagger.toml", layout.stagger_toml(more=SETTINGS))
        print("jobs alone", flush=True)
        apart = [Job("third", f"--nodelist={nodes}") for nodes in ("a1,b1", "c1,d1", "e1,f1")]
        alone = trial.start(cluster, apart, SEEDS[0])
        alone_ms = trial.mean_ms(trial.collect(cluster, alone))
        forms: dict[str, Form] = {"stock": "stock", "stagger": "sched"}
        for name, form in forms.items():
            cluster.restart(form)
            measure(cluster, name, [placement, shifts, unlike])

    print(f"\nReal TCP; {len(SEEDS)} seeds of about 20 s: random phases, jitter, stragglers.")
    placement.show()
    shifts.show()
    over = trial.mean_ms(shifts.results["stagger"]) / alone_ms - 1
    print(f"  alone: {alone_ms:.1f} ms, so stagger is {over:.1%} above that")
    unlike.show()


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)

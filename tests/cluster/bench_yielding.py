"""Yielding with real packets: against stock Slurm, jobs alone and the simulator."""

import json
from dataclasses import dataclass
from statistics import fmean

import neighbours
import trial
from lab import Lab, lab
from layout import YIELDING, Layout, even_leaves, model
from trial import Job, Result, verdict

SEEDS = range(1, 6)
# The jobs of a case warm up together and end together.
WARMUP_MS, RUN_MS = 4_000, 30_000


@dataclass(frozen=True)
class Case:
    # The two leaves whose link the jobs share, and each job's period and burst.
    leaves: str
    shapes: list[tuple[int, int]]
    # The share of the slowdown that is to be removed.
    target: float = -1
    jitter: float = 0.03
    # Each job is to be within 2% of alone, with a p99 no worse than stock's.
    as_if_alone: bool = False

    def name(self, period: int) -> str:
        return f"{self.leaves}{period}"

    def models(self) -> str:
        return "".join(model(self.name(p), p, b, self.jitter) for p, b in sorted(set(self.shapes)))

    def nodes(self, number: int, apart: bool = False) -> str:
        """Jobs that are apart each have a leaf to themselves."""
        first, second = tuple(self.leaves)
        if apart:
            return [f"{first}1,{first}2", f"{second}1,{second}2", f"{first}3,{second}3"][number]
        return f"{first}{number + 1},{second}{number + 1}"

    def jobs(self, apart: bool) -> list[Job]:
        return [
            Job(self.name(p), f"-w {self.nodes(at, apart)}", RUN_MS // p, warmup=WARMUP_MS // p)
            for at, (p, _) in enumerate(self.shapes)
        ]


CASES = {
    "three of 200 ms": Case("ab", [(200, 60)] * 3, as_if_alone=True),
    "200 and 290 ms": Case("cd", [(200, 90), (290, 130)], 0.3),
    "200 and 950 ms": Case("ef", [(200, 90), (950, 400)]),
    "three with 20% jitter": Case("gh", [(200, 60)] * 3, 0.55, jitter=0.2),
    "170, 260 and 410 ms": Case("ij", [(170, 50), (260, 80), (410, 120)], 0.2),
}
SETTINGS = YIELDING + "".join(case.models() for case in CASES.values())
# By job, and then by seed.
Runs = list[tuple[Result, ...]]


def in_lab(cluster: Lab, cases: list[Case], apart: bool = False) -> list[Runs]:
    """The cases run side by side."""
    by_seed = []
    for seed in SEEDS:
        started = [trial.start(cluster, case.jobs(apart), seed) for case in cases]
        by_seed.append([trial.collect(cluster, ids) for ids in started])
    return [list(zip(*seeds, strict=True)) for seeds in zip(*by_seed, strict=True)]


def simulated(cluster: Lab, policy: str, case: Case) -> list[float]:
    jobs = "".join(
        f'[[jobs]]\nname = "{at}"\nmodel = "{job.model}"\nnodes = "{case.nodes(at)}"\n'
        f"iterations = {job.iterations}\n"
        for at, job in enumerate(case.jobs(apart=False))
    )
    cluster.write("scenario.toml", cluster.layout.stagger_toml(policy, SETTINGS + jobs))
    command = f"stagger simulate {cluster.folder}/etc/scenario.toml --json --seed"
    runs = [json.loads(cluster.run(f"{command} {seed}"))["jobs"] for seed in range(10)]
    return [fmean(job["mean_ms"] for job in seeds) for seeds in zip(*runs, strict=True)]


def show(cluster: Lab, name: str, case: Case, alone: Runs, stock: Runs, ours: Runs) -> None:
    def slowdowns(runs: Runs) -> list[float]:
        return [trial.mean_ms(a) / trial.mean_ms(b) for a, b in zip(runs, alone, strict=True)]

    def p99_ms(runs: Runs) -> float:
        return fmean(run.p99_ms for job in runs for run in job)

    print(f"{name}; alone {', '.join(f'{trial.mean_ms(job):.1f}' for job in alone)} ms")
    for policy, runs in (("slurm", stock), ("stagger", ours)):
        pairs = zip(simulated(cluster, policy, case), runs, strict=True)
        error = max((model_ms / trial.mean_ms(job) - 1 for model_ms, job in pairs), key=abs)
        print(
            f"  {policy:8} slowdowns {', '.join(f'{each:.3f}' for each in slowdowns(runs))};"
            f" p99 {p99_ms(runs):.0f} ms;"
            f" simulator off by {error:+.1%}: {verdict(abs(error) <= 0.05)}"
        )
    before, after = slowdowns(stock), slowdowns(ours)
    removed = (fmean(before) - fmean(after)) / (fmean(before) - 1)
    loss = max(a / b - 1 for a, b in zip(after, before, strict=True))
    is_near = max(after) <= 1.02 and p99_ms(ours) <= p99_ms(stock)
    met = verdict(removed >= case.target and loss <= 0.03 and (is_near or not case.as_if_alone))
    print(f"  removed {removed:.0%}; the worst served job {loss:+.1%}: {met}", flush=True)


def five_cases() -> None:
    print(f"{len(SEEDS)} seeds of {RUN_MS // 1000} s; slowdowns are against the same seeds alone")
    with lab(Layout(even_leaves("abcdefghij", 3)), "stock") as cluster:
        cluster.write("stagger.toml", cluster.layout.stagger_toml("stagger", SETTINGS))
        # All five at once would keep two cores too busy.
        for names in (list(CASES)[:2], list(CASES)[2:]):
            cases = [CASES[name] for name in names]
            cluster.restart("stock")
            alone, stock = in_lab(cluster, cases, apart=True), in_lab(cluster, cases)
            cluster.restart("sched")
            for each in zip(names, cases, alone, stock, in_lab(cluster, cases), strict=True):
                show(cluster, *each)


def bad_neighbours() -> None:
    print("mean ms of a job of 200 ms, over 2 seeds of 200 iterations; target: at most +3%")
    kinds = list(neighbours.SCRIPTS)
    with neighbours.street() as cluster:
        off, on = (
            [neighbours.beside(cluster, kinds, yielding, 200, seed) for seed in (1, 2)]
            for yielding in (False, True)
        )
    for kind in kinds:
        before, after = (trial.mean_ms(run[kind] for run in runs) for runs in (off, on))
        times = f"off {before:.1f}, on {after:.1f}, {after / before - 1:+.1%}"
        print(f"a neighbour that {kind:21} {times}: {verdict(after <= 1.03 * before)}")

"""A whole trace on real Slurm with real packets, and the same trace in the simulator."""

import json
import random
import statistics
import time
from typing import NamedTuple

import trial
from lab import Lab, lab
from layout import YIELDING, Layout, even_leaves, model
from trial import verdict

SEEDS = (1, 2, 3)
JOBS, LOAD, SIZES = 60, 0.95, (2, 3, 5, 6)
LAYOUT = Layout(even_leaves("abcdef", 4))
# A quarter longer than the bursts of the simulated traces, so that stock's jobs lose over 10%.
BURSTS_MS = {200: 110, 210: 75, 220: 125, 250: 65, 255: 145, 280: 110, 300: 55}
# A stand-in job cannot checkpoint, so none is moved.
SETTINGS = f"{YIELDING}[waiting]\nmax_share = 0.15\n" + "".join(
    model(f"p{period}", period, burst) for period, burst in BURSTS_MS.items()
)
POLICIES = ("slurm", "stagger")


class Job(NamedTuple):
    arrival_s: float
    period_ms: int
    nodes: int
    iterations: int


class Means(NamedTuple):
    slowdown: float
    completion_s: float


def means(runs: list[Means]) -> Means:
    return Means(*map(statistics.fmean, zip(*runs, strict=True)))


def draw_trace(seed: int) -> list[Job]:
    """Each job takes 15 to 35 s alone, and has a time limit of a minute."""
    draw, now_s, jobs = random.Random(seed), 0.0, []
    apart_s = 25 * statistics.fmean(SIZES) / len(LAYOUT.nodes) / LOAD
    for _ in range(JOBS):
        period_ms = draw.choice(list(BURSTS_MS))
        iterations = round(1000 * draw.uniform(15, 35) / period_ms)
        jobs.append(Job(now_s, period_ms, draw.choice(SIZES), iterations))
        now_s += draw.expovariate(1 / apart_s)
    return jobs


def in_lab(
    cluster: Lab, jobs: list[Job], seed: int, limit_minutes: int = 1
) -> tuple[list[float], float]:
    """Each job's mean iteration, and the mean time from a submission to its end."""
    began, ids = time.monotonic(), []
    for number, job in enumerate(jobs):
        time.sleep(max(0, began + job.arrival_s - time.monotonic()))
        name = f"p{job.period_ms}"
        mimic = (
            f"--model {name} --iterations {job.iterations} --warmup 0 --seed {100 * seed + number}"
        )
        options = f"--comment=model:{name} -N{job.nodes} --exclusive -t {limit_minutes}"
        ids.append(cluster.submit(options, f"srun stagger run stagger mimic {mimic} --json"))
    results = trial.collect(cluster, ids)
    listing = f"SLURM_TIME_FORMAT=%s squeue -h -t all -o '%V %e' -j {','.join(map(str, ids))}"
    times = [line.split() for line in cluster.run(listing).splitlines()]
    return [it.mean_ms for it in results], statistics.fmean(int(b) - int(a) for a, b in times)


def alone_ms(cluster: Lab) -> dict[int, float]:
    """Each model's mean iteration, on two nodes of one leaf."""
    halves = [on[at : at + 2] for on in cluster.layout.leaves.values() for at in (0, 2)]
    pairs = [",".join(nodes) for nodes in halves[: len(BURSTS_MS)]]
    jobs = [
        trial.Job(f"p{period}", f"-w {nodes}", iterations=200, warmup=0)
        for period, nodes in zip(BURSTS_MS, pairs, strict=True)
    ]
    results = trial.collect(cluster, trial.start(cluster, jobs, seed=1))
    return {period: it.mean_ms for period, it in zip(BURSTS_MS, results, strict=True)}


def simulated(cluster: Lab, policy: str, jobs: list[Job]) -> Means:
    tables = "".join(
        f'[[jobs]]\nname = "j{number}"\nmodel = "p{job.period_ms}"\ncount = {job.nodes}\n'
        f"arrival_s = {job.arrival_s}\niterations = {job.iterations}\nlimit_s = 60\n"
        for number, job in enumerate(jobs)
    )
    cluster.write("scenario.toml", LAYOUT.stagger_toml(policy, SETTINGS + tables))
    command = f"stagger simulate {cluster.folder}/etc/scenario.toml --json"

    def run(seed: int) -> Means:
        alone, shared = (
            json.loads(cluster.run(f"{command} --seed {seed} --policy {name}"))
            for name in ("dedicated", policy)
        )
        pairs = zip(alone["jobs"], shared["jobs"], strict=True)
        slowdown = statistics.fmean(job["mean_ms"] / same["mean_ms"] for same, job in pairs)
        return Means(slowdown, shared["policies"][0]["completion_s"])

    return means([run(seed) for seed in range(1, 11)])


def whole_trace() -> None:
    real: dict[str, list[Means]] = {policy: [] for policy in POLICIES}
    with lab(Layout(LAYOUT.leaves, more="MinJobAge=3600\n"), "stock") as cluster:
        cluster.write("stagger.toml", LAYOUT.stagger_toml("stagger", SETTINGS))
        alone = alone_ms(cluster)
        print("alone:", ", ".join(f"{ms:.1f}" for ms in alone.values()), "ms", flush=True)
        for seed in SEEDS:
            jobs = draw_trace(seed)
            for policy, runs in real.items():
                cluster.restart("stock" if policy == "slurm" else "sched")
                times_ms, completion_s = in_lab(cluster, jobs, seed)
                ratios = (ms / alone[job.period_ms] for ms, job in zip(times_ms, jobs, strict=True))
                runs.append(Means(statistics.fmean(ratios), completion_s))
                shown = f"slowdown {runs[-1].slowdown:.3f}, completion {completion_s:.1f} s"
                print(f"  seed {seed}, {policy}: {shown}", flush=True)
        for policy, runs in real.items():
            lab_means = means(runs)
            sim = means([simulated(cluster, policy, draw_trace(seed)) for seed in SEEDS])
            error = sim.slowdown / lab_means.slowdown - 1
            print(
                f"{policy}: lab {lab_means.slowdown:.3f} and {lab_means.completion_s:.1f} s,"
                f" simulated {sim.slowdown:.3f} and {sim.completion_s:.1f} s;"
                f" slowdown {error:+.1%} (target 5%): {verdict(abs(error) <= 0.05)}"
            )
    stock, ours = map(means, real.values())
    removed = (stock.slowdown - ours.slowdown) / (stock.slowdown - 1)
    met = stock.slowdown >= 1.1 and removed >= 0.5 and ours.completion_s <= stock.completion_s
    print(f"removed {removed:.0%} (target 50%, of 10% or more, and no later): {verdict(met)}")

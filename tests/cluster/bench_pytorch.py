"""Unmodified PyTorch on CPUs, with gloo, through sbatch and torchrun."""

import itertools
import re
import statistics
import subprocess
import sys
import time
from typing import Any

import leader
import pytorch
from cluster import ROOT
from lab import Lab, lab
from layout import YIELDING, Layout, even_leaves, shuffled_leaves
from trial import verdict

SEEDS = range(1, 6)
FIRST, SECOND = "a1,a2,b1,b2", "a3,a4,b3,b4"
# 5.1 MB of gradients, which four ranks reduce in about 130 ms.
MODEL = "--width=1130"
# A GPT-2 of one layer with 7.1 MB of gradients, which two ranks reduce in about 120 ms. With
# the Trainer's own computing, a step takes about 300 ms.
TRAINER = "--accumulate=1 --width=374 --vocabulary=256 --compute-ms=160"
STEP = """
import time, torch, stagger._steps
steps = stagger._steps.Steps(torch)
started = time.perf_counter()
for _ in range(100_000):
    steps.backward(dict, accumulate_grad=True)
    steps.stepped(steps)
print((time.perf_counter() - started) * 10)
"""
# Bursts of 8 pieces. A sleep in each stands for the sending, and leaves the caches cold.
PIECES = """
times = []
for lap in range(300):
    stagger.gate()
    time.sleep(0.005)
    for _ in range(8):
        {between}
        started = time.perf_counter()
        with stagger.piece():
            begun = time.perf_counter()
            {sending}
            ended = time.perf_counter()
        times.append(begun - started + time.perf_counter() - ended)
times = sorted(times[400:])
print(times[1000] * 1e6, sum(times) / 2000 * 1e6)
"""
# Two jobs, each with a tag that is about right, and its rough period.
UNLIKE = (
    ("--width=400 --compute-ms=140", "half", 200),
    ("--width=480 --compute-ms=215", "slower", 300),
)


def piece() -> None:
    print("a piece that does not wait; target: 20 us")
    pause = "time.sleep(0.001)"
    for name, sending, between in (
        ("empty", "pass", "pass"),
        ("of 1 ms", pause, "pass"),
        ("of 1 ms, each after a pause", pause, pause),
    ):
        code = PIECES.format(sending=sending, between=between)
        median_us, mean_us = map(float, leader.run(code).stdout.split())
        print(f"{name}: median {median_us:.1f} us, mean {mean_us:.1f}: {verdict(median_us < 20)}")


def overheads() -> None:
    job = {"SLURM_JOB_ID": "7", "STAGGER_JOB_ID": "7", "STAGGER_PERIOD_MS": "200", "PATH": "/none"}
    run = [str(ROOT / "build/bin/stagger"), "run"]
    step = subprocess.run(
        [*run, pytorch.BIN / "python", "-c", STEP], env=job, capture_output=True, check=True
    )
    step_us = float(step.stdout)
    print(f"a step that does not wait: {step_us:.1f} us (target 50): {verdict(step_us < 50)}")

    def start_ms(wrapper: list[str]) -> float:
        started = time.perf_counter()
        subprocess.run([*wrapper, sys.executable, "-c", ""], env=job, check=True)
        return (time.perf_counter() - started) * 1000

    added_ms = statistics.median(start_ms(run) - start_ms([]) for _ in range(50))
    print(
        f"stagger run, on Python's start: {added_ms:.1f} ms (target 20): {verdict(added_ms < 20)}"
    )


def mean_ms(
    cluster: Lab, jobs: list[tuple[str, int]], wrapper: str, seed: int, steps: str
) -> float:
    """`jobs` are nodes and compute times. Each is tagged wrongly, and nothing is learned yet."""
    cluster.restart_unlearned("sched" if wrapper else "stock")
    begin, ids = time.time() + 3 * sum(len(nodes.split(",")) for nodes, _ in jobs), []
    for number, (nodes, compute_ms) in enumerate(jobs):
        arguments = f"{MODEL} {steps} --compute-ms={compute_ms} --seed={10 * seed + number}"
        script = pytorch.script(f"{arguments} --begin={begin}", "c10d", wrapper)
        ids.append(cluster.start(f"--exclusive --comment=model:vgg19 -w {nodes}", script))
    return statistics.fmean(pytorch.result(cluster, job)["mean_ms"] for job in ids)


def compare(cluster: Lab, jobs: list[tuple[str, int]], seeds: range, steps: str) -> float:
    ratios = []
    for seed in seeds:
        stock, ours = (
            mean_ms(cluster, jobs, wrapper, seed, steps) for wrapper in ("", "stagger run")
        )
        print(f"  seed {seed}: stock {stock:.1f} ms, stagger {ours:.1f} ms", flush=True)
        ratios.append(stock / ours)
    return statistics.fmean(ratios)


def interleaving() -> None:
    with lab(Layout(even_leaves("ab", 4)), "stock") as cluster:
        # The warm-up holds a job's first two reports, which are a minute apart.
        ratio = compare(cluster, [(FIRST, 180), (SECOND, 190)], SEEDS, "--warmup=230 --steps=100")
    print(f"two jobs of 4 ranks: {ratio:.3f}x (target 1.06x): {verdict(ratio >= 1.06)}")


def unpaced() -> None:
    """Collisions make the second case noisy, so it has more seeds."""
    with lab(Layout(even_leaves("ab", 4)), "stock") as cluster:
        for name, jobs, seeds in (
            ("alone", [(FIRST, 180)], SEEDS[:1]),
            ("beside an unfit one", [(FIRST, 180), (SECOND, 290)], SEEDS),
        ):
            loss = 1 / compare(cluster, jobs, seeds, "--warmup=20 --steps=70") - 1
            print(f"{name}: {loss:+.1%} (target under 1%): {verdict(loss < 0.01)}")


def rank_order() -> None:
    with lab(Layout(shuffled_leaves("ab", 2)), "stock") as cluster:
        ratio = compare(cluster, [("n1,n2,n3,n4", 180)], SEEDS[:1], "--warmup=3 --steps=30")
    print(f"one job on shuffled names: {ratio:.2f}x (target 1.2x): {verdict(ratio >= 1.2)}")


def unlike_pair(cluster: Lab, nodes: list[str], wrapper: str, seed: int) -> list[dict[str, Any]]:
    """Both warm up for 10 s, and then run for 30 s."""
    cluster.restart_unlearned("sched" if wrapper else "stock")
    begin, ids = time.time() + 6, []
    for number, (on, (model, tag, period_ms)) in enumerate(zip(nodes, UNLIKE, strict=True)):
        arguments = f"{model} --layers=8 --bucket-mb=0.5 --backward-share=0.33 --begin={begin}"
        arguments += f" --warmup={10_000 // period_ms} --steps={30_000 // period_ms}"
        script = pytorch.script(f"{arguments} --seed={10 * seed + number}", "srun", wrapper)
        ids.append(cluster.start(f"--exclusive --comment=model:{tag} -w {on}", script))
    return [pytorch.result(cluster, job) for job in ids]


def yielding() -> None:
    apart, across = ["a1,a2", "b1,b2"], ["a1,b1", "a2,b2"]
    ways = {
        "alone": (apart, "", SEEDS[:2]),
        "alone under stagger": (apart, "stagger run", SEEDS[:2]),
        "stock": (across, "", SEEDS),
        "stagger": (across, "stagger run", SEEDS),
    }
    runs: dict[str, list[list[dict[str, Any]]]] = {name: [] for name in ways}
    with lab(Layout(even_leaves("ab", 2)), "stock") as cluster:
        cluster.write("stagger.toml", cluster.layout.stagger_toml(more=YIELDING))
        # Seed by seed, so that a busy spell of the machine falls on all alike.
        for seed, (name, (nodes, wrapper, seeds)) in itertools.product(SEEDS, ways.items()):
            if seed in seeds:
                runs[name].append(unlike_pair(cluster, nodes, wrapper, seed))
                both = " and ".join(f"{job['mean_ms']:.1f}" for job in runs[name][-1])
                print(f"  seed {seed}, {name}: {both} ms", flush=True)
    means = {
        name: [statistics.fmean(run[at]["mean_ms"] for run in each) for at in (0, 1)]
        for name, each in runs.items()
    }
    lost = {}
    for name, times in means.items():
        lost[name] = statistics.fmean(a / b - 1 for a, b in zip(times, means["alone"], strict=True))
        print(f"{name:20} {times[0]:.1f} and {times[1]:.1f} ms, {lost[name]:+.2%}")
    removed = 1 - lost["stagger"] / lost["stock"]
    losses = {tuple(job["loss"] for job in run) for each in runs.values() for run in each}
    print(f"removed {removed:.0%} (target 25%): {verdict(removed >= 0.25)}")
    print(f"alone under 0.5%: {verdict(lost['alone under stagger'] < 0.005)}")
    print(f"the same loss in every run: {verdict(len(losses) == 1)}")


def trainer(seeds: range = SEEDS) -> None:
    """Two Hugging Face Trainer jobs, of which nothing is known, from their first step."""
    ways = {"stock": ("", ""), "slots": ("stagger run", ""), "yielding": ("stagger run", YIELDING)}
    runs: dict[str, list[float]] = {name: [] for name in ways}
    with lab(Layout(even_leaves("ab", 2)), "stock") as cluster:
        for seed, (name, (wrapper, more)) in itertools.product(seeds, ways.items()):
            cluster.write("stagger.toml", cluster.layout.stagger_toml(more=more))
            runs[name].append(trainers_ms(cluster, wrapper, seed))
            print(f"  seed {seed}, {name}: {runs[name][-1]:.1f} ms", flush=True)
    stock = runs.pop("stock")
    for name, ours in runs.items():
        ratio = statistics.fmean(a / b for a, b in zip(stock, ours, strict=True))
        print(f"two Trainer jobs, {name}: {ratio:.3f}x (target 1.08x): {verdict(ratio >= 1.08)}")


def trainers_ms(cluster: Lab, wrapper: str, seed: int) -> float:
    cluster.restart_unlearned("sched" if wrapper else "stock")
    begin, ids = time.time() + 22, []
    for number in (1, 2):
        arguments = f"trainer {TRAINER} --steps=500 --seed={10 * seed + number} --begin={begin}"
        script = pytorch.script(arguments, "srun", wrapper, ROOT / "tests/cluster/frameworks.py")
        ids.append(
            cluster.start(f"--exclusive --comment=model:auto -w a{number},b{number}", script)
        )
    times_ms = [pytorch.result(cluster, job)["mean_ms"] for job in ids]
    # A busy machine shows in the missed slots.
    for job in ids if wrapper else ():
        print("   ", *re.findall(r"stagger: \d+ iterations.*", cluster.output(job)))
    return statistics.fmean(times_ms)

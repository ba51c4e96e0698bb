"""The NCCL plugin, with a stand-in for NCCL. No figure here is from a GPU."""

import json
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

import nccl
import pytorch
from lab import Lab, lab
from layout import YIELDING, Layout, even_leaves
from trial import verdict

SEEDS = range(1, 6)
RUN_MS = 100_000
# The two leaves whose link the jobs share, and each job's computing and megabytes. Alone, the jobs
# take about 200 ms, or 200 and 290 ms, of which they send for 45%.
CASES = {
    "equal periods": ("ab", [(110, 5.4), (110, 5.4)]),
    "unequal periods": ("cd", [(110, 5.4), (160, 7.8)]),
}


def periods() -> None:
    print("the period that is known after 5 steps, and after pauses; target: within 2%")
    with tempfile.TemporaryDirectory() as folder:
        for path, stage in nccl.STAGES:
            options = f"stage={stage} steps=20 compute_ms=400 pause_every=5"
            played = nccl.play(nccl.write(Path(folder), path), options)
            true_ms, laps_ms = median(played["steps_ms"]), played["laps_ms"]
            first, last = (laps_ms[at] / true_ms - 1 for at in (4, 19))
            met = verdict(max(abs(first), abs(last)) <= 0.02)
            print(f"{path.name[:11]} {stage}: {first:+.2%}, {last:+.2%}: {met}")
    if not nccl.AICB:
        print("left out: STAGGER_CORPUS names no folder with aicb's lists")


def cost() -> None:
    print("a call that does not hold, with the stand-in's own part; target: 100 ns")
    with tempfile.TemporaryDirectory() as folder:
        names: list[str | Path] = ["ddp", *nccl.AICB]
        for name in names:
            path = nccl.write(Path(folder), name)
            # With 0.01 MB, every collective is one send, and its own calls are most of the cost.
            small, large = (
                nccl.play(path, f"cost=1 {options}")["call_ns"]
                for options in ("megabytes=0.01 steps=5000", "megabytes=1000 steps=50")
            )
            times = f"{large:.0f} ns, and {small:.0f} ns with the least data"
            print(f"{Path(name).name[:11]}: {times}: {verdict(max(small, large) < 100)}")


def side_by_side(cluster: Lab, wrapper: str, seed: int, apart: bool) -> list[list[float]]:
    """For each case, its jobs' mean steps from their first. Nothing is known of them."""
    cluster.restart_unlearned("sched" if wrapper else "stock")
    begin, ids = time.time() + 3, []
    for leaves, shapes in CASES.values():
        for at, (compute_ms, megabytes) in enumerate(shapes):
            across = ",".join(f"{leaf}{at + 1}" for leaf in leaves)
            nodes = f"{leaves[at]}1,{leaves[at]}2" if apart else across
            steps = int((RUN_MS / 5 if apart else RUN_MS) * 0.55 / compute_ms)
            options = f"steps={steps} compute_ms={compute_ms} megabytes={megabytes} jitter=0.03"
            options += f" seed={10 * seed + at} begin={begin}"
            script = nccl.script(cluster, "ddp", options, wrapper)
            ids.append(
                cluster.start(f"--exclusive -e said-%j --comment=model:auto -w {nodes}", script)
            )
    try:
        means = [fmean(pytorch.result(cluster, job)["steps_ms"]) for job in ids]
    except RuntimeError:
        print(*((cluster.folder / f"jobs/said-{job}").read_text() for job in ids), sep="")
        raise
    print(f"  seed {seed}, {wrapper or 'stock'}: {json.dumps([round(ms, 1) for ms in means])}")
    return [means[:2], means[2:]]


def interleaving(seeds: range = SEEDS) -> None:
    with lab(Layout(even_leaves("abcd", 2)), "stock") as cluster:
        cluster.write("stagger.toml", cluster.layout.stagger_toml(more=YIELDING))
        alone = side_by_side(cluster, "", 0, apart=True)
        runs = [
            [side_by_side(cluster, it, seed, apart=False) for it in ("", "stagger run --nccl=hold")]
            for seed in seeds
        ]
    for at, name in enumerate(CASES):
        stock, ours = (
            fmean(ms / own for run in runs for ms, own in zip(run[way][at], alone[at], strict=True))
            for way in (0, 1)
        )
        ratio, removed = stock / ours, (stock - ours) / (stock - 1)
        met = verdict(removed >= 0.25 if at else ratio >= 1.1)
        print(f"{name}: {stock:.3f} to {ours:.3f}, {ratio:.3f}x, removed {removed:.0%}: {met}")

"""Pacing with real packets: against the simulator, against CASSINI, and over a trace."""

import json
import random
import statistics

import trial
from lab import Lab, lab
from layout import LINK_MBIT, Layout, even_leaves, model
from trial import Job, verdict

SEEDS = range(1, 3)
# Unpaced jobs collide in spells, so the mean of two short runs can be 8% off.
MORE_SEEDS = range(1, 5)
MODELS = "".join(
    model(f"p{period}b{burst}", period, burst)
    for period, burst in ((200, 44), (210, 90), (200, 45), (300, 45))
)
CASES = {
    "2 jobs at 45%": ["half"] * 2,
    "3 jobs at 30%": ["third"] * 3,
    "4 jobs at 22%": ["p200b44"] * 4,
    "200 and 210 ms": ["half", "p210b90"],
    "200 and 300 ms": ["p200b45", "p300b45"],
}
Pinned = list[tuple[str, str]]


def in_lab(cluster: Lab, policy: str, groups: list[Pinned], seeds: range = SEEDS) -> list[float]:
    """The mean iteration of each group of models and nodes. The groups run side by side."""
    cluster.write("stagger.toml", cluster.layout.stagger_toml(policy, MODELS))
    cluster.restart("stock" if policy == "slurm" else "sched")
    results: list[list[trial.Result]] = [[] for _ in groups]
    for seed in seeds:
        jobs = [[Job(name, f"-w {nodes}") for name, nodes in group] for group in groups]
        for found, ids in zip(
            results, [trial.start(cluster, each, seed) for each in jobs], strict=True
        ):
            found += trial.collect(cluster, ids)
    return [trial.mean_ms(found) for found in results]


def simulated(cluster: Lab, policy: str, group: Pinned) -> float:
    jobs = "".join(
        f'[[jobs]]\nname = "{nodes}"\nmodel = "{name}"\nnodes = "{nodes}"\niterations = 500\n'
        for name, nodes in group
    )
    cluster.write("scenario.toml", cluster.layout.stagger_toml(policy, MODELS + jobs))
    command = f"stagger simulate {cluster.folder}/etc/scenario.toml --json --seed"
    runs = [json.loads(cluster.run(f"{command} {seed}"))["jobs"] for seed in range(10)]
    return statistics.fmean(job["mean_ms"] for run in runs for job in run)


def five_cases() -> None:
    print(f"mean ms in the lab ({len(MORE_SEEDS)} seeds) and simulated (10); target: within 8%")
    pairs = [("a", "b"), ("c", "d"), ("e", "f"), ("g", "h"), ("i", "j")]
    groups = []
    leaves: dict[str, list[str]] = {}
    for names, (a, b) in zip(CASES.values(), pairs, strict=True):
        groups.append([(name, f"{a}{n},{b}{n}") for n, name in enumerate(names, 1)])
        leaves |= even_leaves(a + b, len(names))
    with lab(Layout(leaves), "stock") as cluster:
        for policy in ("slurm", "stagger"):
            # All five at once would keep two cores too busy.
            real = in_lab(cluster, policy, groups[:2], MORE_SEEDS)
            real += in_lab(cluster, policy, groups[2:], MORE_SEEDS)
            for name, group, real_ms in zip(CASES, groups, real, strict=True):
                model_ms = simulated(cluster, policy, group)
                error = model_ms / real_ms - 1
                times = f"lab {real_ms:5.1f}, simulated {model_ms:5.1f}, {error:+.1%}"
                print(f"{policy:8} {name:15} {times}: {verdict(abs(error) <= 0.08)}", flush=True)


def beyond_cassini() -> None:
    triangle = [("third", nodes) for nodes in ("a1,b1", "b2,c1", "a2,c2")]
    near = [("half", "d1,e1"), ("p210b90", "d2,e2")]
    with lab(Layout(even_leaves("abcde", 2)), "stock") as cluster:
        times = [
            in_lab(cluster, policy, [triangle, near]) for policy in ("slurm", "cassini", "stagger")
        ]
    for at, name in enumerate(("a triangle", "200 and 210 ms")):
        stock, cassini, ours = (row[at] for row in times)
        shown = f"stock {stock:.1f} ms, cassini {cassini:.1f}, stagger {ours:.1f}"
        print(f"{name}: {shown}: {verdict(ours < min(stock, cassini))}")


def trace() -> None:
    """The paper's 24 nodes at 2:1, with its models at a hundredth of their link rate and size."""
    sizes = {"vgg11": (156, 507), "bert": (184, 450), "wideresnet101": (233, 243)}
    sizes |= {"camembert": (109, 266), "resnet50": (168, 98)}
    scaled = "".join(
        f"[models.{name}]\n"
        f"steps = [{{ compute_ms = {ms}, tensor_mb = {mb * LINK_MBIT / 50_000} }}]\n"
        for name, (ms, mb) in sizes.items()
    )
    print("mean and p99 ms of 12 jobs on 24 nodes, for each seed, and queue drops in all")
    with lab(Layout(even_leaves("abcdefghijkl", 2)), "stock") as cluster:
        for policy in ("slurm", "slurm+order", "cassini", "stagger"):
            cluster.write("stagger.toml", cluster.layout.stagger_toml(policy, scaled))
            cluster.restart("stock" if policy == "slurm" else "sched")
            drops, shown = cluster.drops(), []
            for seed in SEEDS:
                draw = random.Random(seed)
                jobs = [
                    Job(
                        draw.choice(list(sizes)),
                        f"-N{draw.choice([2, 3, 3, 5])}",
                        draw.randint(30, 60),
                    )
                    for _ in range(12)
                ]
                results = trial.collect(cluster, trial.start(cluster, jobs, seed))
                tail_ms = statistics.fmean(result.p99_ms for result in results)
                shown.append(f"{trial.mean_ms(results):.0f} and {tail_ms:.0f}")
            print(f"{policy:12} {', '.join(shown)}; {cluster.drops() - drops} drops", flush=True)

"""Rank order for pipeline stages, with real packets on two rails."""

import stages
import trial
from lab import lab
from trial import verdict


def stage_order() -> None:
    """The baseline is leaf order, which is the best that Slurm's own ranks can do."""
    runs: dict[str, list[trial.Result]] = {"leaf order": [], "stagger": []}
    with lab(stages.LAYOUT) as cluster:
        for seed in (1, 2, 3):
            for name, results in runs.items():
                result, sent = stages.run(cluster, name == "stagger", 30, warmup=5, seed=seed)
                results.append(result)
                order, busiest = ",".join(result.nodes), max(sent.values()) / 1e6
                print(
                    f"  seed {seed}, {name}: {result.mean_ms:.0f} ms as {order};"
                    f" {busiest:.1f} MB an iteration on the busiest uplink",
                    flush=True,
                )
    stock, ours = map(trial.mean_ms, runs.values())
    ratio = f"{stock / ours:.2f}x (target 1.2x): {verdict(stock / ours >= 1.2)}"
    print(f"two stages on two rails: leaf order {stock:.0f} ms, stagger {ours:.0f} ms, {ratio}")

"""A job of two pipeline stages, on two rails and three leaves that hold 2, 4 and 2 of its nodes."""

from collections import Counter

import trial
from lab import Lab
from layout import LINK_MBIT, Layout, even_leaves

LAYOUT = Layout(even_leaves("a", 2) | even_leaves("b", 4) | even_leaves("c", 2), rails=2)
PERIOD_MS = 500
GRADIENTS_MS, GRADIENTS_MBIT = 200, LINK_MBIT
ACTIVATIONS_MS, ACTIVATIONS_MBIT = 40, LINK_MBIT // 10
MODEL = f"""\
[models.stages]
period_ms = {PERIOD_MS}
[[models.stages.bursts]]
start_ms = 130
length_ms = {ACTIVATIONS_MS}
gbps = {ACTIVATIONS_MBIT / 1000}
pattern = "pipeline"
group = 2
stride = 4
[[models.stages.bursts]]
start_ms = {PERIOD_MS - GRADIENTS_MS}
length_ms = {GRADIENTS_MS}
gbps = {GRADIENTS_MBIT / 1000}
group = 4
"""


def run(
    cluster: Lab,
    rank_order: bool,
    iterations: int,
    warmup: int = 0,
    seed: int = 1,
    model: str = MODEL,
    name: str = "stages",
) -> tuple[trial.Result, Counter[str]]:
    """What the job measures, and the bytes on each uplink in one of its iterations."""
    cluster.configure(more=model + ("" if rank_order else "[placement]\nrank_order = false\n"))
    before = cluster.uplink_payloads()
    job = trial.Job(name, "-N8", iterations, warmup=warmup)
    [result] = trial.collect(cluster, trial.start(cluster, [job], seed, lead_s=0))
    sent = cluster.uplink_payloads() - before
    return result, Counter({link: count // (warmup + iterations) for link, count in sent.items()})

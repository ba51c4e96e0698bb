"""Runs stand-in training jobs side by side, and measures them."""

import json
import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from cluster import Cluster


@dataclass(frozen=True)
class Job:
    model: str
    # sbatch options, such as "-N4" or "-N2 -w a1,b1".
    where: str
    iterations: int = 100
    whole_nodes: bool = True
    warmup: int = 15


@dataclass(frozen=True)
class Result:
    nodes: list[str]
    slot: dict[str, Any] | None
    mean_ms: float
    p99_ms: float
    yielded_ms: float


def start(cluster: Cluster, jobs: list[Job], seed: int, lead_s: float = 3) -> list[int]:
    """The jobs begin to iterate together, each at a random phase, `lead_s` from now."""
    wait = f"while [ $(date +%s%3N) -lt {int((time.time() + lead_s) * 1000)} ]; do sleep 0.05; done"
    ids = []
    for number, job in enumerate(jobs):
        options = f"--model {job.model} --iterations {job.iterations} --seed {100 * seed + number}"
        options += f" --warmup {job.warmup}"
        options += "".join(f" --host-suffix={suffix}" for suffix in cluster.layout.suffixes)
        script = f"srun stagger run bash -c '{wait}; exec stagger mimic {options} --json'"
        where = f"{job.where} --exclusive" if job.whole_nodes else job.where
        ids.append(cluster.start(f"--comment=model:{job.model} {where}", script))
    return ids


def collect(cluster: Cluster, ids: list[int]) -> list[Result]:
    lines = [cluster.output(job, seconds=600).splitlines() for job in ids]
    reports = [json.loads(next(line for line in output if line[:1] == "{")) for output in lines]
    return [Result(*(each[field.name] for field in fields(Result))) for each in reports]


def mean_ms(results: Iterable[Result]) -> float:
    return statistics.fmean(result.mean_ms for result in results)


def opening(slot: dict[str, Any]) -> str:
    period_ms = slot["period_ms"]
    return f"{(slot['shift_ms'] + slot['gate_ms']) % period_ms} ms into every {period_ms} ms"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"

"""Runs the stand-in for NCCL in `crates/nccl/examples/host`."""

import gzip
import json
import os
import subprocess
from pathlib import Path
from typing import Any

from cluster import ROOT, Cluster

HOST = ROOT / "build/bin/nccl-host"
JOB = {"SLURM_JOB_ID": "7", "STAGGER_JOB_ID": "7", "STAGGER_MODEL": "auto", "PATH": "/none"}
CORPUS = os.environ.get("STAGGER_CORPUS")
AICB = sorted(Path(CORPUS).glob("aicb/*.csv.gz")) if CORPUS else []
# Each with a stage of its pipeline.
STAGES = [(path, stage) for path in AICB for stage in range(8 if "pp8" in path.name else 1)]

# Rows of a call, its group, the group's size, its bytes and its stage.
Row = tuple[str, str, int, int, str]
COMPUTE: Row = ("all_reduce", "tp_group", 8, 4096, "forward")
LISTS: dict[str, list[Row]] = {
    "ddp": [COMPUTE, *(("all_reduce", "dp", 16, size << 20, "step") for size in [20] + [25] * 7)],
    # Shards of two nodes, and their replicas.
    "hsdp": [
        COMPUTE,
        ("reduce_scatter", "shard", 2, 200 << 20, "step"),
        ("all_gather", "shard", 2, 100 << 20, "step"),
        ("all_reduce", "shard", 2, 4, "step"),
        COMPUTE,
        ("all_reduce", "replica", 2, 100 << 20, "step"),
    ],
}


def write(folder: Path, name: str | Path) -> Path:
    """One of `LISTS` or of `AICB`, as the host reads it."""
    path = folder / f"{Path(name).name}.list"
    if isinstance(name, Path):
        path.write_bytes(gzip.decompress(name.read_bytes()))
    else:
        rows = (f"CommType.{','.join(map(str, row))},,,\n" for row in LISTS[name])
        path.write_text(f"[all]\nCommType.epoch_end\n{''.join(rows)}CommType.epoch_end\n")
    return path


def run(*command: object, **variables: object) -> subprocess.CompletedProcess[str]:
    """`stagger run` as job 7, with no Slurm."""
    words = [str(word) for word in (ROOT / "build/bin/stagger", "run", *command)]
    # Tests that run side by side must not find each other's followers.
    given = JOB | {"SLURM_STEP_ID": str(os.getpid())}
    given |= {name: str(value) for name, value in variables.items()}
    return subprocess.run(words, env=given, capture_output=True, text=True, timeout=300, check=True)


def play(path: Path, options: str, **variables: object) -> dict[str, Any]:
    """What the host prints, and stagger's lines as `said`."""
    done = run(HOST, f"list={path}", *options.split(), **variables)
    return dict(json.loads(done.stdout), said=done.stderr)


def script(cluster: Cluster, name: str, options: str, wrapper: str, srun: str = "") -> str:
    hosts = "hosts=$(scontrol show hostnames | paste -sd,) nodes=$SLURM_NNODES"
    path = write(cluster.folder / "jobs", name)
    return f"srun {srun} {wrapper} {HOST} list={path} {hosts} {options}"

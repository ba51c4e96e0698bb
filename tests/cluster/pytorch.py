"""Runs training scripts as jobs, in the ways that people launch PyTorch."""

import json
from pathlib import Path
from typing import Any, Literal

from cluster import ROOT, Cluster

BIN = ROOT / "build/torch/bin"
SCRIPT = ROOT / "tests/cluster/train.py"
Launch = Literal["c10d", "static", "srun"]
VARIABLES = "export GLOO_SOCKET_IFNAME=eth0 OMP_NUM_THREADS=1 MASTER_PORT=29500 DS_ACCELERATOR=cpu"
# A sitecustomize that notes each gate among a script's own events.
SPY = """
import sys
from stagger import _gate
def wait(*args, original=_gate.wait):
    sys.events.append("gate")
    return original(*args)
_gate.wait = wait
"""


def script(
    arguments: str, launch: Launch = "c10d", wrapper: str = "stagger run", program: Path = SCRIPT
) -> str:
    torchrun = f"{BIN}/torchrun --nnodes=$SLURM_NNODES --nproc_per_node=1"
    command = {
        "c10d": f"{torchrun} --rdzv_backend=c10d --rdzv_endpoint=$MASTER_ADDR:29400",
        "static": f"{torchrun} --master_addr=$MASTER_ADDR --node_rank=$SLURM_NODEID",
        "srun": f"{BIN}/python",
    }[launch]
    return (
        f"{VARIABLES}\n"
        "export MASTER_ADDR=$(scontrol show hostnames | head -n1)\n"
        f"srun --ntasks-per-node=1 bash -c 'exec {wrapper} {command} {program} {arguments}'"
    )


def result(cluster: Cluster, job: int) -> dict[str, Any]:
    lines = cluster.output(job, seconds=600).splitlines()
    return dict(json.loads(next(line for line in lines if line.startswith('{"'))))

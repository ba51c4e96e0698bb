"""An ordinary training script that knows nothing of stagger. A sleep stands in for a GPU."""

import argparse
import contextlib
import json
import os
import random
import socket
import time

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=5)
parser.add_argument("--warmup", type=int, default=0)
parser.add_argument("--width", type=int, default=16)
parser.add_argument("--compute-ms", type=float, default=0)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--begin", type=float, default=0, help="a Unix time to wait for")
parser.add_argument("--style", default="plain")
args = parser.parse_args()

torch.set_num_threads(1)
rank = int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", 0)))
size = int(os.environ.get("WORLD_SIZE", os.environ.get("SLURM_NTASKS", 1)))
store = None if "MASTER_ADDR" in os.environ else dist.HashStore()
dist.init_process_group("gloo", rank=rank, world_size=size, store=store)


def network():
    layers = (
        torch.nn.Linear(args.width, args.width),
        torch.nn.Tanh(),
        torch.nn.Linear(args.width, 1),
    )
    module = torch.nn.Sequential(*layers)
    if args.style == "fsdp":
        from torch.distributed.fsdp import fully_shard

        return fully_shard(module, mesh=dist.init_device_mesh("cpu", (size,)))
    return DistributedDataParallel(module)


torch.manual_seed(0)
models = [network() for _ in range(2 if args.style == "two-models" else 1)]
if args.style == "comm-hook":
    models[0].register_comm_hook(None, allreduce_hook)
groups = [list(model.parameters()) for model in models]
if args.style == "two-optimizers":
    groups = [groups[0][:2], groups[0][2:]]
optimizers = [torch.optim.SGD(group, lr=0.01) for group in groups]
torch.manual_seed(1 + dist.get_rank())
noise = random.Random(args.seed)

dist.barrier()
time.sleep(max(args.begin - time.time(), 0) + noise.random() * args.compute_ms / 500)
ends = [time.monotonic()]
for step in range(args.warmup + args.steps):
    time.sleep(max(noise.gauss(1, 0.03), 0) * args.compute_ms / 1000)
    for number, model in enumerate(models):
        passes = 3 if args.style == "accumulate" else 1
        for left in reversed(range(passes)):
            with model.no_sync() if left else contextlib.nullcontext():
                loss = model(torch.randn(4, args.width)).square().mean()
                if os.environ.get("SHOW_PASSES"):
                    print("backward", left, flush=True)
                loss.backward()
        for optimizer in optimizers if len(models) == 1 else [optimizers[number]]:
            optimizer.step()
            optimizer.zero_grad()
    if args.style == "evaluate" and step % 2:
        with torch.no_grad():
            models[0](torch.randn(4, args.width))
    ends.append(time.monotonic())

hosts = [None] * size
dist.all_gather_object(hosts, socket.gethostname())
if dist.get_rank() == 0:
    mean_ms = (ends[-1] - ends[args.warmup]) * 1000 / args.steps
    print(json.dumps({"nodes": hosts, "loss": loss.item().hex(), "mean_ms": mean_ms}))
dist.barrier()
dist.destroy_process_group()
# A gloo thread that lets go of a tensor while Python shuts down aborts the process.
time.sleep(0.2)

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
from torch.distributed import _functional_collectives as functional
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=5)
parser.add_argument("--warmup", type=int, default=0)
parser.add_argument("--width", type=int, default=16)
parser.add_argument("--layers", type=int, default=1, help="of width x width, before a small one")
parser.add_argument("--bucket-mb", type=float, help="DDP's bucket_cap_mb")
parser.add_argument("--compute-ms", type=float, default=0)
parser.add_argument("--backward-share", type=float, default=0, help="of --compute-ms, from 0 to 1")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--begin", type=float, default=0, help="a Unix time to wait for")
parser.add_argument("--style", default="plain")
args = parser.parse_args()

torch.set_num_threads(1)
rank = int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", 0)))
size = int(os.environ.get("WORLD_SIZE", os.environ.get("SLURM_NTASKS", 1)))
store = None if "MASTER_ADDR" in os.environ else dist.HashStore()
dist.init_process_group("gloo", rank=rank, world_size=size, store=store)


def in_backward(gradient):
    """Runs before each wide layer's gradients are computed."""
    if args.backward_share:
        time.sleep(compute_s * args.backward_share / (args.layers * len(models) * passes))
    if args.style == "sync-norm":
        gradient = gradient.clone()
        dist.all_reduce(gradient)
    if args.style == "functional":
        gradient = functional.all_reduce(gradient, "sum", dist.group.WORLD).wait()
    return gradient


class Activation(torch.nn.Module):
    def forward(self, values):
        if values.requires_grad:
            values.register_hook(in_backward)
        return values.tanh()


def network():
    wide = [torch.nn.Linear(args.width, args.width) for _ in range(args.layers)]
    layers = [part for layer in wide for part in (layer, Activation())]
    module = torch.nn.Sequential(*layers, torch.nn.Linear(args.width, 1))
    if args.style in ("fsdp", "hsdp"):
        from torch.distributed.fsdp import fully_shard

        shape = {"shard": size} if args.style == "fsdp" else {"replicate": size, "shard": 1}
        mesh = dist.init_device_mesh("cpu", tuple(shape.values()), mesh_dim_names=tuple(shape))
        for layer in wide[1:]:
            fully_shard(layer, mesh=mesh)
        return fully_shard(module, mesh=mesh)
    if args.style == "unused":
        module.spare = torch.nn.Parameter(torch.ones(args.width))
    return DistributedDataParallel(
        module,
        bucket_cap_mb=args.bucket_mb,
        gradient_as_bucket_view=args.style == "bucket-view",
        find_unused_parameters=args.style == "unused",
        static_graph=args.style == "static-graph",
    )


def forward(model):
    batch = torch.randn(4, args.width)
    if args.style == "checkpoint":
        return checkpoint(model, batch.requires_grad_(), use_reentrant=True)
    if args.style == "one-loss":
        return sum(each(batch) for each in models)
    return model(batch)


torch.manual_seed(0)
models = [network() for _ in range(2 if args.style in ("two-models", "one-loss") else 1)]
passes = 3 if args.style == "accumulate" else 1
if args.style == "comm-hook":
    models[0].register_comm_hook(None, allreduce_hook)
groups = [list(model.parameters()) for model in models]
if args.style == "two-optimizers":
    groups = [groups[0][:2], groups[0][2:]]
if args.style == "one-loss":
    groups = [groups[0] + groups[1]]
optimizers = [torch.optim.SGD(group, lr=0.01) for group in groups]
torch.manual_seed(1 + dist.get_rank())
noise = random.Random(args.seed)

dist.barrier()
time.sleep(max(args.begin - time.time(), 0) + noise.random() * args.compute_ms / 500)
ends = [time.monotonic()]
# With join(), the ranks run out of data at different times, and rank 0 is neither first nor last.
steps = args.warmup + args.steps - ((rank + 1) % size if args.style == "join" else 0)
with models[0].join() if args.style == "join" else contextlib.nullcontext():
    for step in range(steps):
        compute_s = max(noise.gauss(1, 0.03), 0) * args.compute_ms / 1000
        time.sleep(compute_s * (1 - args.backward_share))
        for number, model in enumerate(models[:1] if args.style == "one-loss" else models):
            for left in reversed(range(passes)):
                with model.no_sync() if left else contextlib.nullcontext():
                    loss = forward(model).square().mean()
                    if os.environ.get("SHOW_PASSES"):
                        print("backward", left, flush=True)
                    loss.backward()
            for optimizer in optimizers if len(models) == 1 else [optimizers[number]]:
                optimizer.step()
                optimizer.zero_grad(set_to_none=args.style != "bucket-view")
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

"""Trains a small transformer on gloo, with the settings that a model's tag has."""

import argparse
import contextlib
import os
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser()
for name in ("steps", "layers", "width", "heads", "vocabulary", "seq"):
    parser.add_argument(f"--{name}", type=int, required=True)
for name in ("pp", "micro", "accum"):
    parser.add_argument(f"--{name}", type=int, default=1)
parser.add_argument("--zero", type=int, choices=(0, 3), default=0)
parser.add_argument("--grad_bytes", type=int, choices=(2, 4), default=4)
args = parser.parse_args()

torch.set_num_threads(1)
rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
dist.init_process_group("gloo", rank=rank, world_size=size)
mesh = dist.init_device_mesh("cpu", (args.pp, size // args.pp), mesh_dim_names=("pp", "dp"))
stage = mesh["pp"].get_local_rank()
is_first, is_last = stage == 0, stage == args.pp - 1
grad_type = {2: torch.bfloat16, 4: torch.float32}[args.grad_bytes]


def own_layers() -> nn.Sequential:
    layers = [
        nn.TransformerEncoderLayer(args.width, args.heads, 4 * args.width, 0, batch_first=True)
        for _ in range(args.layers // args.pp)
    ]
    embedding = [nn.Embedding(args.vocabulary, args.width)] if is_first else []
    head = [nn.Linear(args.width, args.vocabulary, bias=False)] if is_last else []
    return nn.Sequential(*embedding, *layers, *head).to(grad_type)


def data_parallel(module: nn.Sequential) -> nn.Module:
    if args.zero == 3:
        precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=grad_type)
        for part in (*module, module):
            fully_shard(part, mesh=mesh["dp"], mp_policy=precision)
        return module
    # The seed has made the replicas alike, so no weights are sent before the first step.
    return DistributedDataParallel(module, process_group=mesh["dp"].get_group(), init_sync=False)


def loss(logits: Tensor, tokens: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1).float(), tokens.flatten())


def accumulated(model: nn.Module) -> Callable[[Tensor], None]:
    def passes(tokens: Tensor) -> None:
        for number, microbatch in enumerate(tokens.chunk(args.accum), start=1):
            # DDP waits for the last microbatch. FSDP keeps no whole gradients, and so cannot.
            waits = args.zero == 0 and number < args.accum
            with model.no_sync() if waits else contextlib.nullcontext():
                loss(model(microbatch), microbatch).backward()

    return passes


def pipelined(model: nn.Module) -> Callable[[Tensor], None]:
    def example(width: int) -> Tensor:
        return torch.zeros(args.micro, args.seq, width, dtype=grad_type, requires_grad=True)

    # Without examples, PyTorch finds the shapes by a backward pass, in which DDP sends once more.
    takes = torch.zeros(args.micro, args.seq, dtype=torch.long) if is_first else example(args.width)
    gives = example(args.vocabulary if is_last else args.width)
    cpu, group = torch.device("cpu"), mesh["pp"].get_group()
    own = PipelineStage(model, stage, args.pp, cpu, takes, gives, group=group)
    schedule = Schedule1F1B(own, args.accum, loss)

    def passes(tokens: Tensor) -> None:
        schedule.step(*[tokens] if is_first else [], target=tokens if is_last else None)

    return passes


torch.manual_seed(stage)
model = data_parallel(own_layers())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
passes = pipelined(model) if args.pp > 1 else accumulated(model)
torch.manual_seed(mesh["dp"].get_local_rank())
for _ in range(args.steps):
    passes(torch.randint(args.vocabulary, (args.accum * args.micro, args.seq)))
    optimizer.step()
    optimizer.zero_grad()

dist.barrier()
dist.destroy_process_group()
# A gloo thread that lets go of a tensor while Python shuts down aborts the process.
time.sleep(0.2)

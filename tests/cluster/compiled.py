"""Compiles a training step in several ways, and prints what the compiler made of each."""

import json
import sys

import torch
import torch.distributed as dist
from torch._dynamo.utils import counters

dist.init_process_group("gloo", rank=0, world_size=1, store=dist.HashStore())
gates = sys.__dict__.setdefault("events", [])


def train(way):
    model = torch.nn.Linear(16, 16)
    model = torch.nn.parallel.DistributedDataParallel(model) if way == "ddp" else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    finish = optimizer.step

    def step(batch):
        model(batch).square().mean().backward()
        if way == "by-hand":
            dist.all_reduce(model.weight.grad)
        finish()

    if way == "model":
        model = torch.compile(model, backend="aot_eager", fullgraph=True)
    elif way == "optimizer":
        finish = torch.compile(finish, backend="aot_eager")
    else:
        step = torch.compile(step, backend="aot_eager")
    for _ in range(5):
        step(torch.ones(4, 16))


results = {}
for way in ("model", "optimizer", "step", "ddp", "by-hand"):
    torch._dynamo.reset()
    counters.clear()
    gates.clear()
    train(way)
    made = [counters["stats"]["unique_graphs"], counters["graph_break"].total()]
    results[way] = {"made": made, "gates": len(gates)}
print(json.dumps(results))

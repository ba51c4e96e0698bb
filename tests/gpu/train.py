"""One of two ranks of a small job. It knows nothing of stagger. Rank 0 prints one JSON object."""

import json
import os
import sys
import time

kind, device, steps = sys.argv[1], sys.argv[2], int(sys.argv[3])
rank = int(os.environ["RANK"])
COMPUTE_S, WIDTH = 0.08, 1024
# A step of equal buckets would look like several steps.
SHAPES = [(WIDTH, 1152), (1152, 1280), (1280, 1408), (1408, WIDTH)]
GRADIENT_BYTES = 4 * sum(rows * columns for rows, columns in SHAPES)
# For each backward pass, whether the GPU had finished the forward pass when it began.
caught_up = []


def with_jax():
    import jax
    import numpy

    address = f"127.0.0.1:{os.environ['MASTER_PORT']}"
    jax.distributed.initialize(address, 2, rank, local_device_ids=[0])

    def loss_of(weights, values):
        for weight in weights:
            values = jax.numpy.tanh(values @ weight)
        return (values**2).mean()

    def update(weights, batch):
        loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
        gradients = jax.lax.pmean(gradients, "ranks")
        return jax.tree.map(lambda old, change: old - 0.01 * change, weights, gradients), loss

    update = jax.pmap(update, "ranks")
    noise = numpy.random.default_rng(0)
    weights = [noise.normal(0, 0.03, (1, *shape)).astype("f") for shape in SHAPES]
    batch = numpy.random.default_rng(1 + rank).normal(0, 1, (1, 8, WIDTH)).astype("f")

    def step():
        nonlocal weights
        weights, loss = update(weights, batch)
        jax.block_until_ready(weights)
        return float(numpy.asarray(loss.addressable_data(0)).ravel()[0])

    return step, GRADIENT_BYTES


def with_torch():
    import torch
    import torch.distributed as dist

    torch.set_num_threads(1)
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    torch.manual_seed(0)
    layers = [torch.nn.Linear(*shape, bias=False, device=device) for shape in SHAPES]
    model = torch.nn.Sequential(*layers)
    if kind == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=4)
    if kind == "fsdp2":
        from torch.distributed.fsdp import fully_shard

        mesh = dist.init_device_mesh(device, (2,))
        for part in (*layers, model):
            fully_shard(part, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.manual_seed(1 + rank)
    batch = torch.randn(8, WIDTH, device=device)

    def step():
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        if device == "cuda" and kind == "ddp":
            # About 10 ms on the GPU, which the host runs ahead of.
            torch.cuda._sleep(20_000_000)
            done = torch.cuda.Event()
            done.record()
            loss.register_hook(lambda _: caught_up.append(done.query()))
        loss.backward()
        if kind == "graph":
            for layer in layers:
                dist.all_reduce(layer.weight.grad)
        optimizer.step()
        return loss.detach()

    if kind != "graph" or device != "cuda":
        # FSDP2 sends half of the weights twice, and half of the gradients.
        return lambda: step().item(), GRADIENT_BYTES * (1.5 if kind == "fsdp2" else 1)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        step()
        torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        loss = step()
    return lambda: graph.replay() or loss.item(), GRADIENT_BYTES


step, step_bytes = with_jax() if kind == "jax" else with_torch()
steps_ms = []
for _ in range(steps):
    began = time.monotonic()
    time.sleep(COMPUTE_S)
    loss = step()
    steps_ms.append((time.monotonic() - began) * 1000)
if rank == 0:
    result = {"steps_ms": steps_ms, "bytes": steps * step_bytes, "caught_up": caught_up}
    print("\n" + json.dumps(result | {"loss": loss.hex()}), flush=True)
# The other rank may still be receiving. To tear NCCL down beside a live graph can hang.
time.sleep(1)
if kind in ("graph", "jax"):
    os._exit(0)
sys.modules["torch.distributed"].destroy_process_group()

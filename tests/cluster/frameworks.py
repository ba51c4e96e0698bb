"""Ordinary training scripts, one for each framework, that know nothing of stagger.

Each trains a tiny model, and rank 0 prints one JSON object. The arguments name the scripts. Several
run one after another, each in a fork, so that the slow imports are made once.
"""

import argparse
import importlib
import json
import os
import random
import socket
import sys
import tempfile
import time

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("names", nargs="+")
parser.add_argument("--steps", type=int, default=4)
parser.add_argument("--accumulate", type=int, default=3)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--vocabulary", type=int, default=64)
parser.add_argument("--compute-ms", type=float, default=0, help="a sleep that stands for a GPU")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--begin", type=float, default=0, help="a Unix time to wait for")
parser.add_argument("--local_rank", help="DeepSpeed's launcher passes it")
args = parser.parse_args()
noise = random.Random(args.seed)
# When each microbatch began. A test's sitecustomize may add to the events.
starts, events = [], sys.__dict__.setdefault("events", [])


def note_forward(*_):
    if not starts and args.begin:
        assert time.time() < args.begin, "this job was too slow to start"
        time.sleep(max(args.begin - time.time(), 0) + noise.random() * args.compute_ms / 500)
    starts.append(time.monotonic())
    events.append("forward")
    time.sleep(max(noise.gauss(1, 0.03), 0) * args.compute_ms / 1000)


def network():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(args.width, args.width) for _ in range(2)]
    return torch.nn.Sequential(layers[0], torch.nn.Tanh(), layers[1])


def batches():
    generator = torch.Generator().manual_seed(dist.get_rank())
    for number in range(args.steps * args.accumulate):
        note_forward()
        yield torch.randn(4, args.width, generator=generator), (number + 1) % args.accumulate == 0


def trainer():
    import transformers

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 10_000

        def __getitem__(self, at):
            tokens = (torch.arange(4) * 7 + at) % args.vocabulary
            return {"input_ids": tokens, "labels": tokens}

    torch.manual_seed(0)
    sizes = {"vocab_size": args.vocabulary, "n_embd": args.width, "n_positions": 4}
    config = transformers.GPT2Config(**sizes, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config)
    model.register_forward_pre_hook(note_forward)
    with tempfile.TemporaryDirectory() as folder:
        options = transformers.TrainingArguments(
            folder,
            max_steps=args.steps,
            gradient_accumulation_steps=args.accumulate,
            per_device_train_batch_size=1,
            optim="sgd",
            use_cpu=True,
            ddp_backend="gloo",
            ddp_find_unused_parameters=False,
            save_strategy="no",
            disable_tqdm=True,
        )
        return transformers.Trainer(model, options, train_dataset=Data()).train().training_loss


def accelerate():
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=args.accumulate)
    model = network()
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
    for batch, _ in batches():
        with accelerator.accumulate(model):
            loss = model(batch).square().mean()
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
    return loss.item()


def lightning():
    import pytorch_lightning

    class Module(pytorch_lightning.LightningModule):
        def training_step(self, batch):
            note_forward()
            self.loss = self.network(batch).square().mean()
            return self.loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    module = Module()
    module.network = network()
    pytorch_lightning.Trainer(
        accelerator="cpu",
        strategy="ddp",
        devices=1,
        num_nodes=dist.get_world_size(),
        max_steps=args.steps,
        accumulate_grad_batches=args.accumulate,
        barebones=True,
    ).fit(module, torch.utils.data.DataLoader(torch.randn(400, args.width), batch_size=4))
    return module.loss.item()


def zero(stage):
    import deepspeed

    # It would spend a minute compiling an all-reduce for ranks that share a host.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    model = network()
    config = {
        "train_micro_batch_size_per_gpu": 4,
        "gradient_accumulation_steps": args.accumulate,
        "zero_optimization": {"stage": stage},
    }
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    for batch, _ in batches():
        loss = engine(batch).square().mean()
        engine.backward(loss)
        engine.step()
    return loss.item()


def fsdp2():
    from torch.distributed.fsdp import fully_shard

    model, mesh = network(), dist.init_device_mesh("cpu", (dist.get_world_size(),))
    for part in (model[0], model):
        fully_shard(part, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch, is_last in batches():
        model.set_requires_gradient_sync(is_last)
        loss = model(batch).square().mean()
        loss.backward()
        if is_last:
            optimizer.step()
            optimizer.zero_grad()
    return loss.item()


def by_hand(backward=torch.Tensor.backward, has_optimizer=True):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1) if has_optimizer else None
    for batch, is_last in batches():
        loss = model(batch).square().mean()
        dist.all_reduce(loss.detach().clone())
        backward(loss, inputs=list(model.parameters()))
        if is_last:
            for parameter in model.parameters():
                dist.all_reduce(parameter.grad)
                if not optimizer:
                    parameter.data -= 0.1 * parameter.grad
            if optimizer:
                optimizer.step()
            model.zero_grad()
    return loss.item()


def through_grad(loss, inputs):
    for parameter, gradient in zip(inputs, torch.autograd.grad(loss, inputs), strict=True):
        parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient


SCRIPTS = {
    "trainer": trainer,
    "accelerate": accelerate,
    "lightning": lightning,
    "fsdp2": fsdp2,
    "by-hand": by_hand,
    "autograd-grad": lambda: by_hand(through_grad),
    "no-optimizer": lambda: by_hand(has_optimizer=False),
    **{f"zero{stage}": lambda stage=stage: zero(stage) for stage in range(4)},
}


def run(name):
    dist.init_process_group("gloo")
    hosts = [None] * dist.get_world_size()
    dist.all_gather_object(hosts, socket.gethostname())
    loss = SCRIPTS[name]()
    mean_ms = (time.monotonic() - starts[0]) * 1000 / args.steps
    if dist.get_rank() == 0:
        result = {"name": name, "nodes": hosts, "loss": loss.hex(), "mean_ms": mean_ms}
        print("\n" + json.dumps(result | {"events": events[:100]}), flush=True)
    dist.barrier()
    dist.destroy_process_group()
    # A gloo thread that lets go of a tensor while Python shuts down aborts the process.
    time.sleep(0.2)


torch.set_num_threads(1)
for ours, slurms in (("RANK", "PROCID"), ("WORLD_SIZE", "NTASKS"), ("LOCAL_RANK", "LOCALID")):
    os.environ.setdefault(ours, os.environ.get(f"SLURM_{slurms}", ""))
if len(args.names) == 1:
    run(*args.names)
else:
    importlib.import_module("deepspeed")
    for number, name in enumerate(args.names):
        os.environ["MASTER_PORT"] = str(29510 + number)
        if not os.fork():
            run(name)
            os._exit(0)
        if os.wait()[1]:
            sys.exit(f"{name} failed")

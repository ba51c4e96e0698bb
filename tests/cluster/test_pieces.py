"""Yielding in PyTorch, with three gloo ranks on loopback and a mock of the gate in rank 0.

Importing PyTorch is slow, so the same three processes run train.py again and again.
"""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from cluster import ROOT
from pytorch import BIN, SCRIPT

RANKS, STEPS, LAYERS = 3, 6, 4
# A wide layer's weights just fill a bucket.
MODEL = f"--steps={STEPS} --layers={LAYERS} --width=64 --bucket-mb={64 * 64 * 4 / 2**20}"
YIELDING = [
    *("plain", "bucket-view", "accumulate", "unused", "static-graph", "two-models", "one-loss"),
    *("join", "checkpoint", "sync-norm", "functional", "fsdp", "hsdp"),
]
STYLES = [*YIELDING, "comm-hook"]

RANK = """
import contextlib, datetime, gc, hashlib, io, json, os, runpy, sys, threading, time
import stagger
from stagger import _gate

def wants_pieces():
    wants, passes = run.get("wants", "0"), len(seen["pieces"])
    return passes > 0 and wants[(passes - 1) % len(wants)] == "1"

@contextlib.contextmanager
def piece():
    assert alone.acquire(blocking=False)
    seen["pieces"][-1] += 1
    time.sleep(run.get("hold_s", 0.003))
    seen["events"][-1].append("piece")
    try:
        yield
    finally:
        alone.release()

alone = threading.Lock()
_gate.wait = lambda *_: 0.0
stagger.piece = lambda: piece() if wants_pieces() else stagger._at_once
_gate.say = lambda text: seen["said"].append(text)

import torch
import torch.distributed as dist

def start(*_, rank, world_size, **__):
    store = dist.FileStore(f"{folder}/store-{number}", world_size)
    timeout = datetime.timedelta(seconds=30)
    init("gloo", rank=rank, world_size=world_size, store=store, timeout=timeout)

def backward(loss):
    if len(seen["pieces"]) == run.get("die_at") and os.environ["RANK"] == "2":
        os._exit(0)
    seen["pieces"].append(0)
    seen["events"].append([])
    real_backward(loss)

def register_hook(tensor, hook):
    real_register(tensor, lambda _: seen["events"][-1].append("layer"))
    return real_register(tensor, hook)

init, dist.init_process_group = dist.init_process_group, start
real_backward, torch.Tensor.backward = torch.Tensor.backward, backward
real_register, torch.Tensor.register_hook = torch.Tensor.register_hook, register_hook
gc.freeze()
script, folder, runs = sys.argv[1:]
for number, run in enumerate(json.loads(runs)):
    seen = {"pieces": [], "events": [], "said": []}
    stagger._manual = run.get("manual", False)
    sys.argv = [script, *run["arguments"].split()]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            left = runpy.run_path(script)
    except RuntimeError as error:
        print(json.dumps(seen | {"error": str(error)}), flush=True)
        os._exit(0)
    parameters = [each for model in left["models"] for each in model.parameters()]
    values = [getattr(each, "_local_tensor", each).tolist() for each in parameters]
    seen["state"] = [left["loss"].item().hex(), hashlib.sha256(repr(values).encode()).hexdigest()]
    if reducer := getattr(left["model"], "reducer", None):
        seen["buckets"] = len(reducer._get_zeros_like_grad_buckets())
    print(json.dumps(seen), flush=True)
    # The last loss's graph holds the script's hook, and so its globals and its models.
    left["network"].__globals__.clear()
    del left, parameters, reducer
    gc.collect()
"""


def train(folder, runs):
    """For each run, what each rank saw. `pieces` and `events` have an entry per backward pass."""
    plan = [run | {"arguments": f"{MODEL} {run['arguments']}"} for run in runs.values()]
    command = [BIN / "python", "-c", RANK, SCRIPT, folder, json.dumps(plan)]
    shared = {"WORLD_SIZE": str(RANKS), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    # Only rank 0 installs the hook. The others import the package just to share this code.
    shared |= {"PYTHONPATH": str(ROOT / "src/launch/python"), "PYTHONDONTWRITEBYTECODE": "1"}
    with ExitStack() as stack:
        ranks = []
        for rank in range(RANKS):
            hook = {} if rank else {"STAGGER_SLOT_FILE": os.devnull}
            output = stack.enter_context((folder / f"rank-{rank}").open("w"))
            variables = shared | hook | {"RANK": str(rank)}
            ranks.append(
                stack.enter_context(subprocess.Popen(command, env=variables, stdout=output))
            )
            stack.callback(ranks[-1].kill)
        assert [rank.wait(timeout=300) for rank in ranks] == [0] * RANKS
    seen = {name: [] for name in runs}
    for rank in range(RANKS):
        lines = (folder / f"rank-{rank}").read_text().splitlines()
        for name, line in zip(runs, (line for line in lines if line.startswith("{")), strict=False):
            seen[name].append(json.loads(line))
    return seen


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    # The runs without pieces come first, while PyTorch is still untouched.
    runs = {
        (style, mode): {"arguments": f"--style={style}", "wants": wants}
        for mode, wants in {"off": "0", "on": "1", "switched": "01101"}.items()
        for style in STYLES
    }
    slow = "--steps=2 --compute-ms=40 --backward-share=1"
    runs["held"] = {"arguments": slow, "wants": "01", "hold_s": 0.5}
    runs["overtaken"] = runs["held"] | {"arguments": f"{slow} --style=sync-norm"}
    runs["manual"] = {"arguments": "", "wants": "1", "manual": True}
    runs["manual fsdp"] = runs["manual"] | {"arguments": "--style=fsdp"}
    runs["broken"] = {"arguments": "", "wants": "1", "die_at": 3}
    return train(tmp_path_factory.mktemp("pieces"), runs)


@pytest.mark.parametrize("mode", ["on", "switched"])
@pytest.mark.parametrize("style", STYLES)
def test_loss_and_parameters_are_the_same_to_the_bit_on_every_rank(seen, style, mode):
    states = [[rank["state"] for rank in seen[style, each]] for each in (mode, "off")]
    assert len(states[0]) == RANKS
    assert states[0] == states[1]
    assert any(seen[style, mode][0]["pieces"]) == (style in YIELDING)
    assert not any(seen[style, "off"][0]["pieces"])


@pytest.mark.parametrize("style", ["plain", "bucket-view", "unused", "static-graph", "two-models"])
def test_each_bucket_is_a_piece(seen, style):
    leader = seen[style, "on"][0]
    assert leader["pieces"][-2:] == [leader["buckets"]] * 2
    assert leader["buckets"] >= LAYERS
    assert not leader["said"]


def test_pieces_stop_and_start_with_the_gate_s_wish(seen):
    assert seen["plain", "switched"][0]["pieces"] == [0, LAYERS, LAYERS, 0, LAYERS, 0]
    assert seen["accumulate", "on"][0]["pieces"][-3:] == [0, 0, LAYERS]


def test_each_collective_of_a_sharded_layer_is_a_piece(seen):
    # A layer is gathered twice and reduced once. The root stays gathered for the backward pass.
    pieces = 3 * LAYERS - 1
    assert seen["fsdp", "switched"][0]["pieces"] == [0, pieces, pieces, 0, pieces, 0]
    assert seen["hsdp", "on"][0]["pieces"][-1] == LAYERS


def test_the_backward_pass_goes_on_while_a_bucket_is_held(seen):
    assert seen["held"][0]["events"][-1] == ["layer"] * LAYERS + ["piece"] * LAYERS


def test_the_script_s_own_collectives_do_not_wait_for_a_held_bucket(seen):
    assert seen["overtaken"][0]["events"][-1][: LAYERS + 1] == ["layer"] * LAYERS + ["piece"]


def test_it_says_once_why_it_stands_back(seen):
    said = [line for ranks in seen.values() for line in ranks[0]["said"]]
    assert said == [
        "DDP's buckets stop yielding whenever another collective follows them",
        "DDP does not yield with a comm hook",
    ]


@pytest.mark.parametrize("run", ["manual", "manual fsdp"])
def test_a_script_that_calls_the_gate_itself_has_no_pieces(seen, run):
    assert seen[run][0]["pieces"] == [0] * STEPS


def test_the_loss_of_a_rank_is_raised_by_the_same_backward_pass(seen):
    leader = seen["broken"][0]
    assert "gloo" in leader["error"]
    assert len(leader["pieces"]) == 4
    assert leader["pieces"][-1]

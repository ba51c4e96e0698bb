"""The Python hook under `stagger run`, with no Slurm."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from cluster import ROOT
from pytorch import BIN, SCRIPT

JOB = {"SLURM_JOB_ID": "7", "STAGGER_JOB_ID": "7", "GLOO_SOCKET_IFNAME": "lo", "PATH": "/none"}
SLOT = {"STAGGER_PERIOD_MS": "100", "STAGGER_SHIFT_MS": "7", "STAGGER_LATE_MS": "10"}
UNSHARE = [shutil.which("unshare"), *(["--map-root-user"] if os.geteuid() else [])]
# A job takes all that its node sends for its own, and other tests may be sending.
ALONE = [*UNSHARE, "--net"]


def run(*command, inside=(), **variables):
    command = [*inside, ROOT / "build/bin/stagger", "run", *command]
    done = subprocess.run(command, env=JOB | variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def waits(loop, **variables):
    """What gate() returned in each iteration of a loop in which `step` counts from 0."""
    code = f"import stagger, time\nwaits = []\n{loop}\nprint(waits)"
    return json.loads(run(sys.executable, "-c", code, inside=ALONE, **SLOT, **variables).stdout)


@pytest.mark.parametrize(
    "style", ["plain", "two-optimizers", "two-models", "evaluate", "comm-hook", "fsdp"]
)
def test_the_gate_is_passed_once_in_each_iteration(style):
    said = run(BIN / "python", SCRIPT, "--steps=6", f"--style={style}").stderr
    # Two models' first iteration has two gates: only then is it known which optimizer leads.
    count = 7 if style == "two-models" else 6
    assert re.search(rf"{count} iterations, mean [\d.]+ ms, waited 0.0 s, missed 0 slots", said)


def test_with_accumulation_the_gate_is_before_the_pass_that_communicates(tmp_path):
    spy = "from stagger import _gate\n_gate.wait = lambda *_: print('gate', flush=True)"
    (tmp_path / "sitecustomize.py").write_text(spy)
    arguments = [SCRIPT, "--steps=2", "--style=accumulate"]
    lines = run(BIN / "python", *arguments, PYTHONPATH=tmp_path, SHOW_PASSES="1").stdout
    assert lines.splitlines()[:8] == ["backward 2", "backward 1", "backward 0", "gate"] * 2


@pytest.mark.parametrize(
    ("scaler", "finish", "steps", "gates"),
    [
        ("GradScaler", "scaler.step(optimizer); scaler.update()", 10, 10),
        ("ShardedGradScaler", "scaler.step(optimizer); scaler.update()", 10, 10),
        ("GradScaler", "scaler.step(optimizer); scaler.step(other); scaler.update()", 10, 10),
        # The first 64 passes might be one step's.
        ("GradScaler", "pass", 74, 11),
    ],
    ids=["overflows", "sharded", "two-optimizers", "unused-optimizer"],
)
def test_a_step_that_leaves_out_the_optimizer_has_its_gate(scaler, finish, steps, gates):
    code = (
        "import torch, torch.distributed as dist\n"
        "from torch.amp import GradScaler\n"
        "from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler\n"
        "dist.init_process_group('gloo', rank=0, world_size=1, store=dist.HashStore())\n"
        "weight, bias = torch.ones(99, requires_grad=True), torch.ones(1, requires_grad=True)\n"
        "optimizer, other = torch.optim.SGD([weight]), torch.optim.SGD([bias])\n"
        f"scaler = {scaler}('cpu')\n"
        f"for step in range({steps}):\n"
        "    weight.grad = bias.grad = None\n"
        "    scaler.scale((weight.sum() + bias) / (step % 2)).backward()\n"
        "    dist.all_reduce(weight.grad)\n"
        f"    {finish}"
    )
    assert f"stagger: {gates} iterations" in run(BIN / "python", "-c", code).stderr


def test_another_sitecustomize_runs_and_torch_is_not_imported(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("THEIRS = 1")
    code = "import sys, sitecustomize; print(sitecustomize.THEIRS, 'torch' in sys.modules)"
    nested = [ROOT / "build/bin/stagger", "run", BIN / "python", "-c", code]
    assert run(*nested, PYTHONPATH=tmp_path).stdout == "1 False\n"


def test_a_torch_that_cannot_be_hooked_still_imports(tmp_path):
    (tmp_path / "torch.py").write_text("VERSION = 0")
    done = run(sys.executable, "-c", "import torch; print(torch.VERSION)", PYTHONPATH=tmp_path)
    assert done.stdout == "0\n"
    assert "cannot hook torch" in done.stderr


def test_outside_slurm_the_gate_does_nothing():
    done = run(sys.executable, "-c", "import stagger; print(stagger.gate())", SLURM_JOB_ID="")
    assert (done.stdout, done.stderr) == ("0.0\n", "")


def test_the_gate_closes_once_the_period_fits_and_opens_when_it_doubles():
    seen = waits(
        "for step in range(65):\n"
        "    time.sleep(0.085 if step < 35 else 0.17)\n"
        "    waits.append(stagger.gate())"
    )
    assert not any(seen[:8])
    assert any(seen[25:35])
    assert not any(seen[55:])


@pytest.mark.parametrize(
    "slot",
    [{"STAGGER_PERIOD_MS": "104"}, {"STAGGER_PERIOD_MS": "340", "STAGGER_EARLY_MS": "17"}],
    ids=["stagger", "cassini"],
)
def test_a_job_that_is_faster_without_its_slot_runs_free_and_says_so(slot):
    # The loop ends at a long run of free laps that follows a wait.
    code = (
        "import stagger, time\n"
        "free = None\n"
        "for step in range(1000):\n"
        "    time.sleep(0.085)\n"
        "    free = 0 if stagger.gate() else None if free is None else free + 1\n"
        "    if free == 70: break\n"
        "print(free)"
    )
    done = run(sys.executable, "-c", code, inside=ALONE, **SLOT | slot)
    assert done.stdout == "70\n"
    assert done.stderr.count("faster without its slot") == 1


def test_the_first_process_of_a_container_has_no_child_to_wait_for():
    code = (
        "import os, stagger\n"
        "stagger.gate()\n"
        "try: os.waitpid(-1, os.WNOHANG)\n"
        "except ChildProcessError: print(os.getpid(), 'has no children')"
    )
    container = [*UNSHARE, "--pid", "--fork", "--mount-proc"]
    done = run(sys.executable, "-c", code, inside=container)
    assert done.stdout == "1 has no children\n"
    assert "1 iterations" in done.stderr


def test_a_pause_for_a_checkpoint_does_not_end_pacing():
    seen = waits(
        "for step in range(35):\n"
        "    time.sleep(1.5 if step == 25 else 0.085)\n"
        "    waits.append(stagger.gate())"
    )
    assert any(seen[28:])


@pytest.mark.parametrize("jump_s", [-3600, 100])
def test_a_step_of_the_clock_costs_at_most_a_period(jump_s):
    seen = waits(
        "real = time.time\n"
        "for step in range(30):\n"
        f"    time.time = lambda: real() + ({jump_s} if step >= 20 else 0)\n"
        "    time.sleep(0.085)\n"
        "    waits.append(stagger.gate())"
    )
    assert any(seen[20:])
    assert max(seen) <= 0.1001


def test_a_folder_that_others_can_write_to_is_not_used(tmp_path):
    path = run(sys.executable, "-c", "import stagger; print(stagger.__file__)", TMPDIR=tmp_path)
    folder = os.path.dirname(os.path.dirname(path.stdout))
    assert folder.startswith(str(tmp_path))
    os.chmod(folder, 0o777)
    path = run(sys.executable, "-c", "import stagger; print(stagger.__file__)", TMPDIR=tmp_path)
    assert not path.stdout.startswith(str(tmp_path))

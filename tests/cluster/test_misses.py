"""Where the hook cannot see, it does no harm, and one line says what to do. There is no Slurm."""

import json
import subprocess
import sys

import pytest

from cluster import ROOT
from pytorch import BIN, SPY
from test_hook import run

TAGGED = {"STAGGER_MODEL": "half"}
NO_GATE = "this step ended with no gate"
WHOLE_STEP = """
import torch
weight = torch.ones(99)
@torch.compile(fullgraph=True, backend="aot_eager")
def step(weight):
    return weight - torch.func.grad(lambda it: it.square().sum())(weight)
for _ in range(3):
    weight = step(weight)
"""


def test_the_compiler_makes_the_same_graphs_and_each_step_has_its_gate(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SPY)
    command = [BIN / "python", ROOT / "tests/cluster/compiled.py"]
    plain = json.loads(run("--no-hook", *command).stdout)
    hooked = json.loads(run(*command, PYTHONPATH=tmp_path).stdout)
    assert hooked == {way: {"made": plain[way]["made"], "gates": 5} for way in plain}


def test_a_step_that_is_compiled_whole_is_told_what_to_do():
    said = run(BIN / "python", "-c", WHOLE_STEP, **TAGGED).stderr
    assert said.count(NO_GATE) == 1
    assert "--nccl=hold" in said


def test_a_wrapper_that_sets_pythonpath_is_told_and_one_that_extends_it_is_not():
    python = f"{sys.executable} -c 'import stagger; stagger.gate()' || true"
    lost = run("/bin/sh", "-c", f"PYTHONPATH=/mine {python}", **TAGGED).stderr
    assert lost.count(NO_GATE) == 1
    assert "keep PYTHONPATH's old value" in lost
    kept = run("/bin/sh", "-c", f"PYTHONPATH=/mine:$PYTHONPATH {python}", **TAGGED).stderr
    assert NO_GATE not in kept
    assert run("/bin/true").stderr == ""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (wheel,) = (ROOT / "build/wheel").glob("*.whl")
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--target", folder, wheel]
    subprocess.run(pip, check=True)
    return folder


def test_the_wheel_does_nothing_on_a_laptop_and_is_the_gate_in_a_job(installed):
    code = "import stagger\nwith stagger.piece(): print(stagger.gate())"
    # Windows has no fcntl.
    laptop = [sys.executable, "-c", f"import sys; sys.modules['fcntl'] = None\n{code}"]
    done = subprocess.run(laptop, env={"PYTHONPATH": installed}, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("0.0\n", "")
    code = "import stagger; stagger.gate()"
    said = run("--no-hook", sys.executable, "-c", code, PYTHONPATH=installed, **TAGGED).stderr
    assert said.startswith("stagger: 1 iterations")
    assert NO_GATE not in said


def test_a_sitecustomize_beside_the_wheel_still_runs(installed):
    (installed / "sitecustomize.py").write_text("print('theirs')")
    assert run(sys.executable, "-c", "", PYTHONPATH=installed).stdout == "theirs\n"
    (installed / "sitecustomize.py").unlink()

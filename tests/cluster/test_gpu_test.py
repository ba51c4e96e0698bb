"""`make gpu-test` itself, as far as it can run with no GPU."""

import subprocess

import nccl
from cluster import ROOT
from pytorch import BIN

CHECK = [BIN / "python", ROOT / "tests/gpu/check.py"]


def test_with_no_gpu_it_fails_and_says_why():
    variables = {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(CHECK, env=variables, capture_output=True, text=True)
    assert done.returncode == 1
    assert "has no PyTorch with a GPU" in done.stderr


def test_its_checks_run_on_stand_ins(tmp_path):
    done = subprocess.run(
        [*CHECK, "--no-gpu", nccl.write(tmp_path, "ddp")], capture_output=True, text=True
    )
    rows = [
        [cell.strip() for cell in line.split("|")[1:4]] for line in done.stdout.splitlines()[4:-2]
    ]
    assert len(rows) == 8, done.stderr
    # The others compare times, which a busy machine disturbs.
    for check in ("loads", "counts", "yields"):
        assert ["plugin, stand-in", check, "pass"] in rows
    assert ["hook, ddp", "same loss", "pass"] in rows

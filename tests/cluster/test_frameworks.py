"""Unmodified frameworks and their launchers, on nodes whose names do not follow the leaves."""

import json

import pytest

import pytorch
from cluster import ROOT
from lab import lab
from layout import Layout, shuffled_leaves

PROGRAM = ROOT / "tests/cluster/frameworks.py"
JOB = "-N4 --comment=model:half"
PLANNED = ["n1", "n3", "n2", "n4"]
# Steps of three microbatches. ZeRO 2 and 3 reduce in each of them, and all others in the last.
LAST, EACH = ["forward"] * 3 + ["gate"], ["forward", "gate", "forward", "forward"]
STEPS = {
    **dict.fromkeys(["trainer", "accelerate", "lightning", "fsdp2", "zero0", "zero1"], LAST),
    **dict.fromkeys(["by-hand", "autograd-grad", "no-optimizer"], LAST),
    **dict.fromkeys(["zero2", "zero3"], EACH),
}
SUBMITS = """
import socket, submitit, sys
def place():
    return submitit.JobEnvironment().global_rank, socket.gethostname()
executor = submitit.SlurmExecutor("submitit", python=f"stagger run {sys.executable}")
executor.update_parameters(nodes=4, ntasks_per_node=1, comment="model:half")
print(*(host for _, host in sorted(executor.submit(place).results())))
"""


@pytest.fixture(scope="module")
def site():
    with lab(Layout(shuffled_leaves("ab", 2))) as running:
        yield running


@pytest.fixture(scope="module")
def runs(site):
    """By the wrapper, and then by the script."""
    (site.folder / "jobs/spy").mkdir()
    (site.folder / "jobs/spy/sitecustomize.py").write_text(pytorch.SPY)
    results = {}
    for name, wrapper in (("stock", ""), ("stagger", "env PYTHONPATH=spy stagger run")):
        script = pytorch.script(" ".join(STEPS), "srun", wrapper, PROGRAM)
        lines = site.output(site.start(JOB, script), seconds=900).splitlines()
        printed = (json.loads(line) for line in lines if line.startswith('{"name"'))
        results[name] = {result["name"]: result for result in printed}
    return results


@pytest.mark.parametrize("name", STEPS)
def test_each_step_has_one_gate_where_gradients_travel_and_the_loss_is_the_same(runs, name):
    stock, ours = runs["stock"][name], runs["stagger"][name]
    assert ours["events"] == STEPS[name] * 4
    assert (stock["nodes"], ours["nodes"]) == (sorted(PLANNED), PLANNED)
    assert ours["loss"] == stock["loss"]


def test_deepspeeds_own_launcher_follows_the_order(cluster):
    launch = (
        f"{pytorch.BIN}/deepspeed --hostfile=hosts --no_ssh --node_rank=$SLURM_NODEID"
        f" --master_addr=n1 {PROGRAM} by-hand"
    )
    script = (
        f"{pytorch.VARIABLES}\nstagger hostfile --tasks-per-node=1 | sed 's/$/ slots=1/' > hosts\n"
        f"srun --ntasks-per-node=1 stagger run bash -c '{launch}'"
    )
    job = cluster.start(JOB, script)
    assert pytorch.result(cluster, job)["nodes"] == PLANNED
    assert cluster.output(job).count("stagger: 4 iterations") == 1


def test_submitit_follows_the_order(cluster):
    (cluster.folder / "jobs/submits.py").write_text(SUBMITS)
    assert cluster.run(f"{pytorch.BIN}/python submits.py").splitlines()[-1].split() == PLANNED

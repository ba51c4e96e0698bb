"""Unmodified PyTorch on nodes whose names do not follow the leaves."""

import json

import pytest

import pytorch
from cluster import ROOT, wait_for
from lab import lab
from layout import Layout, shuffled_leaves


@pytest.fixture(scope="module")
def site():
    with lab(Layout(shuffled_leaves("ab", 2))) as running:
        yield running


@pytest.fixture(scope="module")
def without_stagger(site):
    return pytorch.result(site, site.start("-N4", pytorch.script("", "srun", wrapper="")))


@pytest.mark.parametrize("launch", ["c10d", "static", "srun"])
def test_ranks_follow_the_leaves_and_the_loss_is_the_same(cluster, without_stagger, launch):
    job = cluster.start("-N4 --comment=model:half", pytorch.script("", launch))
    result = pytorch.result(cluster, job)
    assert without_stagger["nodes"] == ["n1", "n2", "n3", "n4"]
    assert result["nodes"] == ["n1", "n3", "n2", "n4"]
    assert result["loss"] == without_stagger["loss"]


@pytest.mark.parametrize("name", ["torchrun", "srun"])
def test_the_example_scripts_run(cluster, name):
    variables = f"PATH={pytorch.BIN}:$PATH GLOO_SOCKET_IFNAME=eth0 PER_NODE=1"
    sbatch = f"sbatch --parsable --ntasks-per-node=1 {ROOT}/conf/{name}.sbatch {pytorch.SCRIPT}"
    job = int(cluster.run(f"{variables} {sbatch}"))
    assert pytorch.result(cluster, job)["nodes"] == ["n1", "n3", "n2", "n4"]


def test_if_one_node_has_no_hook_none_is_reordered(cluster):
    wrapper = "stagger run $([ $SLURMD_NODENAME != n3 ] || echo --no-hook)"
    job = cluster.start("-N4 --comment=model:half", pytorch.script("", "c10d", wrapper))
    assert pytorch.result(cluster, job)["nodes"] == ["n1", "n2", "n3", "n4"]


def test_wrongly_tagged_jobs_are_measured_replanned_and_remembered(cluster):
    script = pytorch.script("--steps=2000 --width=1300 --compute-ms=170", "srun")
    options = "--exclusive --comment=model:vgg19"
    jobs = [cluster.start(f"{options} -w {nodes}", script) for nodes in ("n1,n2", "n3,n4")]

    def replanned():
        slots = [cluster.slot(job) for job in jobs]
        return all(slot and slot[0] < 500 for slot in slots)

    wait_for("slots for the measured period", replanned, seconds=200)
    assert cluster.field(jobs[0], "Comment").startswith("model:vgg19 stagger:report1:")
    cluster.clear()
    wait_for("the store", lambda: json.loads(cluster.run("stagger profile list --json"))["learned"])
    cluster.restart("sched")
    assert 250 < cluster.token(cluster.start(f"{options} -N2"))["predicted_ms"] < 500
    assert cluster.token(cluster.start(f"{options} -N2 --gres=gpu:1"))["predicted_ms"] > 5000

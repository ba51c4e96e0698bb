"""Jobs with nothing but the NCCL plugin, played by a stand-in for NCCL with real packets."""

import json

import pytest

import nccl
from cluster import ROOT, wait_for
from lab import lab
from layout import YIELDING, Layout, even_leaves

HOLD = "stagger run --nccl=hold"
AUTO = "--exclusive --comment=model:auto"


@pytest.fixture(scope="module")
def site():
    with lab(Layout(even_leaves("ab", 2))) as running:
        yield running


def report(cluster, job):
    text = wait_for("a report", lambda: cluster.field(job, "Comment").partition("report1:")[2], 120)
    return json.loads(text)


def test_two_jobs_are_measured_and_given_slots(cluster):
    script = nccl.script(cluster, "ddp", "steps=900 compute_ms=200 megabytes=10", HOLD)
    jobs = [cluster.start(f"{AUTO} -w a{number},b{number}", script) for number in (1, 2)]
    wait_for("slots", lambda: all(cluster.slot(job) for job in jobs), seconds=200)
    bursts = report(cluster, jobs[0])["profile"]["bursts"]
    assert bursts[0]["among"] == ["ring", None, 1]
    assert sum(it["gbps"] * it["length_ms"] / 8 for it in bursts) == pytest.approx(10, rel=0.15)


def test_two_jobs_of_unequal_periods_yield(cluster):
    cluster.configure(more=YIELDING)
    shapes = {"half": "compute_ms=110 megabytes=5.4", "slower": "compute_ms=160 megabytes=7.8"}
    jobs = [
        cluster.start(
            f"--exclusive --comment=model:{tag} -w a{number},b{number}",
            nccl.script(cluster, "ddp", f"steps={15_000 // period} {shapes[tag]}", HOLD),
        )
        for number, (tag, period) in enumerate([("half", 200), ("slower", 290)], start=1)
    ]
    assert any("yielded" in cluster.output(job) for job in jobs)


def test_the_report_has_the_groups_and_the_bytes_of_every_task_on_the_node(cluster):
    options = "steps=900 compute_ms=400 megabytes=2"
    script = nccl.script(cluster, "hsdp", options, "stagger run", srun="--ntasks-per-node=2")
    job = cluster.start(f"{AUTO} -N4", script)
    measured = report(cluster, job)
    bursts = measured["profile"]["bursts"]
    assert {tuple(burst["among"]) for burst in bursts} == {("ring", 2, 1), ("ring", 2, 2)}
    assert sum(it["gbps"] * it["length_ms"] / 8 for it in bursts) == pytest.approx(4, rel=0.25)
    assert measured["free"]
    path = cluster.folder / f"jobs/slurm-{job}.out"
    wait_for("the advice", lambda: "add --nccl=hold" in path.read_text())


def test_a_container_borrows_the_plugin_through_the_shared_folder(cluster):
    alone = cluster.folder / "jobs/alone"
    cluster.run(f"install -D {ROOT}/build/bin/stagger {alone}/stagger")
    inner = f"env PATH=/none {alone}/stagger run"
    script = nccl.script(cluster, "ddp", "steps=9", inner)
    job = cluster.start(f"{AUTO} -w a1,b1", f"stagger run --share=$PWD {script}")
    (line,) = cluster.output(job).splitlines()[1:]
    assert "in NCCL" in line

"""Jobs yield through a real Slurm, and beside bad neighbours."""

import json

import pytest

import neighbours
import pytorch
import trial
from cluster import wait_for
from layout import YIELDING

ITERATIONS = 100


@pytest.fixture(scope="module")
def site():
    with neighbours.street() as running:
        yield running


@pytest.fixture(scope="module")
def beside(site):
    kinds = list(neighbours.SCRIPTS)
    return neighbours.beside(site, kinds, yielding=True, iterations=ITERATIONS, seed=1)


def peers(cluster, job):
    return [(p["job"], p["node"]) for p in cluster.token(job).get("yielding", {}).get("peers", [])]


@pytest.mark.parametrize("kind", neighbours.SCRIPTS)
def test_a_job_holds_back_little_for_a_neighbour_that(beside, kind):
    result = beside[kind]
    # One that believed a liar would hold back for 90 ms in each iteration.
    assert result.yielded_ms / ITERATIONS < 25
    if kind.startswith("lies"):
        assert result.yielded_ms > 0
    if "firewall" in kind:
        assert result.yielded_ms == 0


def test_doctor_names_the_nodes_behind_a_firewall(cluster):
    def notices():
        report = json.loads(cluster.run("stagger doctor --nodes --json", "ctl", check=False))
        return [each["problem"] for each in report["findings"] if "notices" in each["check"]]

    cluster.configure(more=YIELDING)
    assert [problem.split(":")[0] for problem in notices()] == ["k[1-2]"]


def test_peers_come_and_go_with_the_switch_of_their_partition(cluster):
    wishes = ("model:half -w a1,b1", "model:slower -w a2,b2")
    jobs = [cluster.start(f"--comment={wish}") for wish in wishes]
    wait_for("a plan", lambda: cluster.token(jobs[0])["reason"] in ("periods", "no-gain"))
    assert "yielding" not in cluster.token(jobs[0])

    cluster.configure(more="[partitions.main.yielding]\nenabled = true\n")
    wait_for("peers", lambda: peers(cluster, jobs[0]) == [(jobs[1], "a2")])
    status = json.loads(cluster.run("stagger status --json"))
    assert [job["yields_with"] for job in status["jobs"]] == [[jobs[1]], [jobs[0]]]
    assert f"yields with: {jobs[1]}." in cluster.run(f"stagger explain {jobs[0]}")
    until_ms = cluster.token(jobs[0])["yielding"]["until_ms"]
    wait_for("a renewal", lambda: cluster.token(jobs[0])["yielding"]["until_ms"] > until_ms)

    cluster.configure(more=YIELDING, top="paused = true\n")
    wait_for("the peers to go", lambda: "yielding" not in cluster.token(jobs[0]))


def test_jobs_whose_gates_mark_no_pieces_get_slots(cluster):
    cluster.configure(more=YIELDING)
    jobs = [cluster.start(f"--comment=model:half -w a{at},b{at}") for at in (1, 2)]
    wait_for("peers", lambda: peers(cluster, jobs[0]))
    report = {"job": jobs[0], "profile": None, "free": False, "missed": 0, "no_yield": "no-pieces"}
    comment = f"model:half stagger:report1:{json.dumps(report)}"
    cluster.run(f"scontrol update job={jobs[0]} Comment='{comment}'")
    wait_for("slots", lambda: all(cluster.slot(job) for job in jobs))
    assert "its gate marks no pieces" in cluster.run("stagger status")


def test_stand_in_jobs_hold_back_for_each_other(cluster):
    cluster.configure(more=YIELDING)
    jobs = [trial.Job("half", "-w a1,b1", 45), trial.Job("slower", "-w a2,b2", 30, warmup=10)]
    results = trial.collect(cluster, trial.start(cluster, jobs, seed=1))
    assert all(result.yielded_ms > 0 and not result.slot for result in results)


@pytest.mark.parametrize("style", ["plain", "fsdp"])
def test_unmodified_pytorch_yields_and_its_loss_is_the_same(cluster, style):
    cluster.configure(more=YIELDING)
    arguments = f"--steps=25 --layers=4 --width=300 --bucket-mb=0.3 --compute-ms=50 --style={style}"
    cluster.start("--comment=model:slower -w a2,b2", neighbours.SCRIPTS["lies and is idle"])
    ours = cluster.start("--comment=model:half -w a1,b1", pytorch.script(arguments, "srun"))
    plain = cluster.start("-w c1,d1", pytorch.script(arguments, "srun", wrapper=""))
    assert pytorch.result(cluster, ours)["loss"] == pytorch.result(cluster, plain)["loss"]
    assert ", yielded " in cluster.output(ours)

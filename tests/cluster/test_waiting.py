"""A job that could start waits for nodes that share no link, and never past its bound."""

import json
import time

import pytest

from cluster import wait_for
from full import SHAPE, TAG, WAITING, crash, fill, reaches, saved


def waiting_job(cluster):
    job = cluster.submit(f"{SHAPE} --comment={TAG}")
    return job, wait_for("the wait", lambda: cluster.itinerary(job).get("wait"))


def test_a_job_waits_for_a_leaf_of_its_own_and_only_short_jobs_pass_it(cluster):
    on_c = fill(cluster, WAITING % 900, minutes=10)
    job, wait = waiting_job(cluster)
    assert wait["until_ms"] - wait["since_ms"] == 900_000
    assert "It waits for better nodes, until " in cluster.run(f"stagger explain {job}")
    assert [it["id"] for it in json.loads(cluster.run("stagger status --json"))["itineraries"]] == [
        job
    ]

    long = cluster.submit("-N2 --exclusive -t 60")
    short = cluster.start("-N2 --exclusive -t 5")
    assert [cluster.field(it, "State") for it in (job, long)] == ["PENDING"] * 2
    cluster.cancel(short)
    start = f"SLURM_TIME_FORMAT=%s squeue -h -j {job} -O StartTime:0"
    wait_for("backfill's plan", lambda: cluster.run(start) == str(wait["until_ms"] // 1000))

    cluster.cancel(long)
    cluster.cancel(on_c)
    reaches(cluster, job, "RUNNING")
    assert cluster.nodes(job) == ["c1", "c2", "c3"]
    assert "It waited " in cluster.run(f"stagger explain {job}")
    wait_for("the metric", lambda: cluster.metrics().get("waits_total") == 1)


def test_the_bound_holds_through_a_crash(cluster):
    on_c = fill(cluster, WAITING % 900, minutes=10)
    job, wait = waiting_job(cluster)
    saved(cluster)
    # It would start while the new controller is still reading the running jobs.
    cluster.run(f"scontrol hold {job}")
    saved(cluster)
    crash(cluster)
    wait_for("the core", lambda: cluster.metrics().get("running_jobs") == 3)
    assert cluster.itinerary(job)["wait"] == wait

    # A lower bound counts from when the wait began, too.
    cluster.configure(more=WAITING % 2)
    cluster.run(f"scontrol release {job}")
    reaches(cluster, job, "RUNNING")
    assert cluster.field(on_c, "State") == "RUNNING"


def test_slurm_is_woken_at_the_bound(cluster):
    slow = "SchedulerParameters=batch_sched_delay=0,sched_interval=600,bf_interval=-1\n"
    on_c = fill(cluster, WAITING % 30, minutes=1, site=slow)
    job, wait = waiting_job(cluster)
    cluster.run(f"scontrol update JobId={on_c} TimeLimit=60")
    reaches(cluster, job, "RUNNING")
    assert time.time() < wait["until_ms"] / 1000 + 15
    assert {node[0] for node in cluster.nodes(job)} == {"a", "b"}


def test_some_jobs_never_wait(cluster):
    fill(cluster, WAITING % 900, minutes=10)
    for options in (
        f"--comment='{TAG} stagger:nowait'",
        f"--comment={TAG} --deadline=now+11hours",
        f"--comment={TAG} -t 2",
        "",
    ):
        job = cluster.start(f"{SHAPE} {options}")
        assert not cluster.itinerary(job), options
        cluster.cancel(job)
    assert cluster.allocate(f"{SHAPE} --comment={TAG}")


def test_no_job_waits_if_backfill_would_keep_no_nodes_for_it(cluster):
    fill(
        cluster,
        WAITING % 900,
        10,
        "SchedulerParameters=batch_sched_delay=0,bf_min_age_reserve=600\n",
    )
    assert not cluster.itinerary(cluster.start(f"{SHAPE} --comment={TAG}"))


@pytest.mark.parametrize("mishap", ["refusal", "pause", "switch off", "crash", "node failure"])
def test_no_mishap_keeps_the_job_waiting(cluster, mishap):
    on_c = fill(cluster, WAITING % 900, minutes=10)
    job, _ = waiting_job(cluster)
    try:
        if mishap == "refusal":
            cluster.run(f"scontrol update JobId={job} Comment='{TAG} stagger:nowait'")
        elif mishap == "pause":
            cluster.configure(top="paused = true\n", more=WAITING % 900)
        elif mishap == "switch off":
            cluster.restart("stock")
        elif mishap == "crash":
            saved(cluster)
            crash(cluster)
            cluster.cancel(on_c)
        else:
            cluster.run(f"scontrol update JobId={on_c} Requeue=0")
            cluster.run("scontrol update NodeName=c1 State=DOWN Reason=test")
        reaches(cluster, job, "RUNNING")
        assert cluster.field(job, "RestartCnt") == "0"
    finally:
        cluster.run("scontrol update NodeName=c1 State=RESUME", check=False)
        wait_for("the nodes", cluster.nodes_ready)

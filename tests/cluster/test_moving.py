"""A running job is moved by its own signal, checkpoint and requeue, and is never harmed."""

import time

import pytest

from cluster import wait_for
from full import MOVING, SHAPE, TAG, crash, fill, reaches, saved

COMMENT = f"--comment='{TAG} stagger:movable'"
MOVABLE = f"{SHAPE} {COMMENT} --requeue --signal=B:USR1@60"
LEAF_C = ["c1", "c2", "c3"]
# Slurm's delay after a requeue is this long, where stagger does not lift it.
SHORT_DELAY = "AuthInfo=cred_expire=12\n"


def script(work="sleep 3000"):
    """Its checkpoint lasts until the test says that it is done."""
    leave = "until [ -e go-$SLURM_JOB_ID ]; do sleep 0.2; done; scontrol requeue $SLURM_JOB_ID"
    return (
        "echo $SLURM_JOB_NODELIST >> runs-$SLURM_JOB_ID\n"
        f"trap 'touch signalled-$SLURM_JOB_ID; {leave}' USR1\n"
        f"{work} & while true; do wait; sleep 1; done"
    )


def file(cluster, name, job):
    return cluster.folder / f"jobs/{name}-{job}"


def runs(cluster, job):
    path = file(cluster, "runs", job)
    return path.read_text().split() if path.exists() else []


def holds(cluster):
    return [line for line in cluster.run("scontrol -o show res").splitlines() if "=ACTIVE" in line]


def at_stage(cluster, job, stage):
    wait_for(stage, lambda: cluster.itinerary(job).get("passage", {}).get("stage") == stage)


def begin_move(cluster, site="", work="sleep 3000", will_crash=False):
    on_c = fill(cluster, MOVING, minutes=900, site=site)
    job = cluster.start(MOVABLE, script(work))
    wait_for("the job's script", lambda: runs(cluster, job))
    assert {node[0] for node in cluster.nodes(job)} == {"a", "b"}
    if will_crash:
        # Slurm itself forgets what it has not saved, and the hold is too brief to wait in.
        saved(cluster)
    cluster.run(f"scancel {on_c}")
    at_stage(cluster, job, "held")
    return job


@pytest.fixture(autouse=True)
def _tidy(cluster):
    yield
    cluster.run("scontrol update PartitionName=main State=UP")
    cluster.clear()
    for hold in holds(cluster):
        cluster.run(f"scontrol delete {hold.split()[0]}", check=False)
    cluster.run("scontrol update NodeName=c1 State=RESUME", check=False)
    wait_for("the nodes", cluster.nodes_ready)


def test_a_job_moves_to_the_nodes_held_for_it_and_its_restart_is_measured(cluster):
    job = begin_move(cluster, work="srun stagger run stagger mimic --iterations 9000")
    assert "It is being moved to c[1-3]" in cluster.run(f"stagger explain {job}")
    rival = cluster.submit(f"{SHAPE} --priority=TOP")
    file(cluster, "go", job).touch()

    # That is well before Slurm's own delay of 121 s would end.
    wait_for("the second run", lambda: len(runs(cluster, job)) == 2, 90)
    assert cluster.nodes(job) == LEAF_C
    reaches(cluster, rival, "RUNNING")
    wait_for("the hold to end", lambda: not holds(cluster))
    assert cluster.field(job, "Reservation") in ("", "(null)")
    wait_for(
        "the measurement", lambda: cluster.itinerary(job).get("moved", {}).get("measured"), 120
    )
    assert 0 < cluster.itinerary(job)["moved"]["restart_s"] < 100
    assert "It has been moved once." in cluster.run(f"stagger explain {job}")
    assert cluster.metrics()['moves_total{outcome="moved"}'] == 1


def test_a_job_that_ignores_its_signal_runs_on_and_is_not_asked_again(cluster):
    job = begin_move(cluster)
    wait_for("stagger to give up", lambda: cluster.itinerary(job).get("obstacle") == "ignored", 90)
    assert file(cluster, "signalled", job).exists()
    cluster.restart("sched")
    time.sleep(5)
    assert (cluster.itinerary(job), holds(cluster)) == ({"obstacle": "ignored"}, [])
    assert (cluster.field(job, "State"), len(runs(cluster, job))) == ("RUNNING", 1)


def test_a_job_that_cannot_be_moved_is_told_why(cluster):
    fill(cluster, MOVING, minutes=900)
    for options, why in (
        (f"{SHAPE} {COMMENT} --requeue", "no signal on which it checkpoints"),
        (f"{MOVABLE} --signal=KILL@60", "no signal on which it checkpoints"),
        (f"{MOVABLE} --no-requeue", "may not be requeued"),
        (f"{MOVABLE} -w a2", "has a say in its own nodes"),
        (f"{MOVABLE} -N3-6", "has a say in its own nodes"),
        (f"{MOVABLE} --array=1", "something that a requeue could lose"),
    ):
        job = cluster.start(options)
        wait_for("the obstacle", lambda job=job: cluster.itinerary(job))
        assert why in cluster.run(f"stagger explain {job}")
        cluster.cancel(job)

    job = cluster.start(MOVABLE)
    cluster.run(f"scontrol hold {job}")
    wait_for("the hold to count", lambda: cluster.itinerary(job) == {"obstacle": "tied"})


@pytest.mark.parametrize("stage", ["held", "signalled", "requeued"])
@pytest.mark.parametrize("mishap", ["crash", "node failure", "cancel", "switch off"])
def test_no_mishap_loses_the_job(cluster, mishap, stage):
    job = begin_move(cluster, SHORT_DELAY, will_crash=(mishap, stage) == ("crash", "held"))
    if stage != "held":
        wait_for("the signal", file(cluster, "signalled", job).exists)
    if stage == "requeued":
        cluster.run("scontrol update PartitionName=main State=DOWN")
        file(cluster, "go", job).touch()
        at_stage(cluster, job, "requeued")

    if mishap == "crash":
        if stage != "held":
            saved(cluster)
        crash(cluster)
    elif mishap == "node failure":
        cluster.run("scontrol update NodeName=c1 State=DOWN Reason=test")
    elif mishap == "cancel":
        cluster.cancel(job)
    else:
        cluster.restart("stock", SHORT_DELAY)
    file(cluster, "go", job).touch()
    cluster.run("scontrol update PartitionName=main State=UP")

    def is_settled():
        left = cluster.itinerary(job).get("passage") or holds(cluster)
        has_run = len(runs(cluster, job)) == 1 + file(cluster, "signalled", job).exists()
        return (
            has_run
            and cluster.field(job, "State") == "RUNNING"
            and (mishap == "switch off" or not left)
        )

    if mishap == "cancel":
        wait_for("the hold to end", lambda: not holds(cluster))
        assert len(runs(cluster, job)) == 1
        outcome = f'moves_total{{outcome="{"ended" if stage == "signalled" else "called-off"}"}}'
        wait_for("the outcome", lambda: cluster.metrics().get(outcome) == 1)
        return
    wait_for("the job to run", is_settled, 120)
    assert int(cluster.field(job, "RestartCnt")) <= 1
    if mishap == "crash" and stage != "held":
        assert runs(cluster, job)[1] == "c[1-3]"
    # With stagger gone, the hold ends by itself.
    for hold in holds(cluster):
        assert "Duration=00:02:" in hold
        assert "NO_HOLD_JOBS_AFTER_END" in hold

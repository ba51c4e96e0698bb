"""Slots reach jobs, follow their neighbours, and outlive the controller."""

import json

import pytest

import trial
from cluster import wait_for

TAG = "--exclusive --comment=model:half"
SHOW = "echo $SLURM_JOB_ID $STAGGER_JOB_ID $STAGGER_NODE_ORDER $STAGGER_PERIOD_MS $STAGGER_SHIFT_MS"


def paced_pair(cluster):
    jobs = [cluster.start(f"{TAG} -w a{number},b{number}") for number in (1, 2)]
    wait_for("scores", lambda: all(cluster.token(job)["links"][0]["score"] for job in jobs[1:]))
    wait_for("slots", lambda: all(cluster.slot(job) for job in jobs))
    return jobs


@pytest.mark.parametrize("how", ["sbatch", "srun", "salloc"])
def test_a_job_starts_with_its_own_variables(cluster, how):
    cluster.start(f"{TAG} -w a1,b1")
    options = f"{TAG} -w a2,b2"
    if how == "sbatch":
        output = cluster.output(cluster.start(options, SHOW))
    else:
        output = cluster.run(f"{how} {options} sh -c '{SHOW}'")
    slurm_id, our_id, order, period, shift = output.splitlines()[0].split()
    assert (our_id, order) == (slurm_id, "a2,b2")
    assert 0 <= int(shift) < int(period)
    assert 204 <= int(period) <= 230


def test_each_task_of_an_array_has_its_own(cluster):
    array = cluster.submit(f"{TAG} -N2 --array=1-3 -o task-%A-%a.out", f"{SHOW}; sleep 600")
    files = [cluster.folder / f"jobs/task-{array}-{task}.out" for task in (1, 2, 3)]
    wait_for("the tasks", lambda: all(file.exists() and file.read_text() for file in files))
    rows = [file.read_text().split() for file in files]
    assert all(row[0] == row[1] for row in rows)
    assert len({row[0] for row in rows}) == len({row[2] for row in rows}) == 3


def test_a_running_jobs_slot_comes_and_goes_with_its_neighbour(cluster):
    watch = "while sleep 0.1; do head -c 512 $STAGGER_SLOT_FILE; echo; done"
    script = f"srun -N1 stagger run sh -c '{watch}'"
    job = cluster.start(f"{TAG} -w a1,b1", script)
    output = cluster.folder / f"jobs/slurm-{job}.out"

    def follows(paced):
        lines = output.read_text().split("\n")[:-1] if output.exists() else []
        return lines and bool(json.loads(lines[-1])["lease"]) == paced

    wait_for("the job to run free", lambda: follows(False))
    neighbour = cluster.start(f"{TAG} -w a2,b2")
    wait_for("the slot to arrive", lambda: follows(True))
    cluster.cancel(neighbour)
    wait_for("the slot to go", lambda: follows(False))
    assert cluster.token(job)["reason"] == "alone"


def test_status_shows_slots_links_and_scores(cluster):
    jobs = paced_pair(cluster)
    status = json.loads(cluster.run("stagger status --json"))
    assert [job["nodes"] for job in status["jobs"]] == [["a1", "b1"], ["a2", "b2"]]
    assert all(job["slot"] for job in status["jobs"])
    assert status["links"] == [
        {"name": name, "jobs": jobs, "score": 1.0} for name in ("a-root", "b-root")
    ]
    assert "it takes turns" in cluster.run("stagger status")


@pytest.mark.parametrize("event", ["restart", "reconfigure"])
def test_jobs_and_slots_survive(cluster, event):
    jobs = paced_pair(cluster)
    slots = [cluster.slot(job) for job in jobs]
    cluster.restart("sched") if event == "restart" else cluster.reconfigure()
    until = cluster.token(jobs[0])["lease"]["until_ms"]
    wait_for("a renewal", lambda: cluster.token(jobs[0])["lease"]["until_ms"] > until)
    assert [cluster.slot(job) for job in jobs] == slots
    cluster.cancel(jobs[1])
    wait_for("the core to know them still", lambda: not cluster.slot(jobs[0]))


def test_a_requeued_job_loses_its_token_and_gets_new_variables(cluster):
    job = paced_pair(cluster)[1]
    cluster.run(f"scontrol requeuehold {job}")
    wait_for("the token to go", lambda: not cluster.token(job))
    wait_for("the job to wait", lambda: cluster.field(job, "State") == "PENDING")
    # slurmd refuses a credential from the very second in which it revoked the last.
    cluster.run(f"sleep 2; scontrol update job={job} StartTime=now; scontrol release {job}")
    wait_for("a new slot", lambda: cluster.slot(job))
    variables = cluster.run(f"srun --jobid={job} -N1 -n1 env").splitlines()
    assert f"STAGGER_JOB_ID={job}" in variables


def test_real_traffic_keeps_to_its_slots(cluster):
    jobs = [trial.Job("half", f"-w a{number},b{number}", iterations=10) for number in (1, 2)]

    # On a busy machine the jobs are uneven, and rightly run free.
    def paced_run():
        results = trial.collect(cluster, trial.start(cluster, jobs, seed=1))
        periods = [result.slot and result.slot["period_ms"] for result in results]
        return periods[0] and periods[0] == periods[1] and results

    first, second = wait_for("a run with both gates closed", paced_run, seconds=180)
    period = first.slot["period_ms"]
    opens = [job.slot["shift_ms"] + job.slot["gate_ms"] for job in (first, second)]
    assert 85 <= (opens[0] - opens[1]) % period <= period - 85
    assert min(first.mean_ms, second.mean_ms) > period - 10

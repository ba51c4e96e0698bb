"""What explain and status say about jobs that are observed, paused, pending, ended or unknown."""

import json
import shlex

import pytest

from cluster import wait_for

TAG = "--exclusive --comment=model:half"
OBSERVE = 'mode = "observe"\n'


@pytest.fixture
def form():
    return "overlay"


def as_user(cluster, command):
    """Runs it as on a login node, where the controller's folder cannot be seen."""
    script = f"mount -t tmpfs none {cluster.folder}/state && {command} 2>&1"
    return cluster.run(f"unshare --mount sh -c {shlex.quote(script)}", check=False)


def explain(cluster, job):
    return cluster.run(f"stagger explain {job} 2>&1", "ctl", check=False)


def status(cluster):
    return json.loads(cluster.run("stagger status --json", "ctl"))


def pair(cluster):
    return [cluster.start(f"{TAG} -w a{number},b{number}") for number in (1, 2)]


def test_observed_jobs_are_listed_and_told_in_the_conditional(cluster):
    rule = '[[rules]]\nname = "train-*"\nmodel = "half"\n'
    cluster.configure(top=OBSERVE, more=rule)
    jobs = [cluster.start(f"{TAG} -w a1,b1"), cluster.start("--exclusive -J train-1 -w a2,b2")]
    cluster.start("--exclusive -w c1,c2")
    for job in jobs:
        wait_for("a plan", lambda job=job: "it would be paced" in explain(cluster, job))
    listed = status(cluster)
    assert [(job["id"], job["slot"], job["reason"]) for job in listed["jobs"]] == [
        (job, None, "observed") for job in jobs
    ]
    assert [(link["jobs"], link["score"] < 1) for link in listed["links"]] == [(jobs, True)] * 2
    first, text = listed["jobs"][0], explain(cluster, jobs[0])
    assert first["predicted_ms"] == first["unpaced_ms"] > 220
    assert f"Predicted: {first['unpaced_ms']} ms an iteration." in text
    assert "It is paced" not in text

    seen = json.loads(as_user(cluster, "stagger status --json"))
    assert [(job["id"], job["model"]) for job in seen["jobs"]] == [(job, "half") for job in jobs]
    assert seen["in_force"]["source"] == "file"
    assert as_user(cluster, "stagger status").count("only observes") == 2
    assert "only observes" in as_user(cluster, f"stagger explain {jobs[0]}")


@pytest.mark.parametrize(("top", "reason"), [(OBSERVE, "observed"), ("paused = true\n", "paused")])
def test_a_job_that_lost_its_slot_has_its_unpaced_time(cluster, top, reason):
    jobs = pair(cluster)
    wait_for("slots", lambda: all(cluster.slot(job) for job in jobs))
    cluster.configure(top=top)
    wait_for("no slots", lambda: [job["reason"] for job in status(cluster)["jobs"]] == [reason] * 2)
    assert all(job["predicted_ms"] == job["unpaced_ms"] for job in status(cluster)["jobs"])
    for text in (explain(cluster, jobs[0]), as_user(cluster, f"stagger explain {jobs[0]}")):
        assert "It is not paced" in text
        assert "It is paced" not in text


def test_each_job_with_no_record_gets_its_own_reason(cluster):
    untagged, unknown = cluster.start("-N2"), cluster.start("-N2 --comment=model:halve")
    pending, ended = cluster.submit(f"{TAG} --hold"), cluster.start("-N1", "true")
    cluster.output(ended)
    for job, words in [
        (untagged, "it is untagged"),
        (unknown, 'its model "halve" is unknown; use model:half, model:auto'),
        (pending, "it is pending (JobHeldUser), and stagger plans a job when it starts"),
        (ended, "it has ended (COMPLETED)"),
        (999999, "was not found"),
        ("999999_1", "was not found"),
    ]:
        assert words in explain(cluster, job)
        assert words in as_user(cluster, f"stagger explain {job}")
    assert [job["id"] for job in status(cluster)["without_record"]] == [unknown]

    cluster.configure(top="paused = true\n")
    paused = cluster.start(f"{TAG} -N2")
    wait_for("the pause", lambda: "paused" in explain(cluster, paused))
    cluster.restart("stock")
    off = cluster.start(f"{TAG} -N2")
    assert "stagger is switched off" in explain(cluster, off)
    assert "stagger is switched off" in as_user(cluster, "stagger status")


def test_a_suspended_or_ended_job_is_told_in_the_past(cluster):
    jobs = pair(cluster)
    wait_for("the journal", lambda: "It is paced" in explain(cluster, jobs[0]))
    cluster.run(f"scontrol suspend {jobs[0]}")
    assert "no longer in force: it is suspended" in explain(cluster, jobs[0])
    cluster.cancel(jobs[0])
    text = explain(cluster, jobs[0])
    assert "it has ended (CANCELLED)" in text
    assert "It is " not in text


def test_explain_gives_the_figure_of_status_when_the_journal_is_behind(cluster):
    cluster.configure("slurm")
    first = pair(cluster)[0]

    def figures():
        entries = json.loads(cluster.run(f"stagger explain --json {first}", "ctl")).get("entries")
        recorded = round(entries[-1]["decision"]["predicted_ms"]) if entries else None
        return recorded, status(cluster)["jobs"][0]["predicted_ms"]

    cluster.start(f"{TAG} -w a3,b3")

    def agrees():
        recorded, now = figures()
        return recorded and recorded < now and f"Predicted: {now} ms" in explain(cluster, first)

    assert wait_for("the same figure", agrees)


def test_tasks_components_and_a_job_itself_are_explained(cluster):
    array = cluster.submit(f"{TAG} -N2 --array=1-3%2")
    het = int(cluster.run(f"sbatch --parsable {TAG} -N1 : {TAG} -N2 --wrap 'sleep 600'"))
    wait_for("the starts", lambda: len(status(cluster)["jobs"]) == 4)
    ids = dict(line.split() for line in cluster.run("squeue -h -t R -o '%i %A'").splitlines())
    assert set(ids) == {f"{array}_1", f"{array}_2", f"{het}+0", f"{het}+1"}
    for name, job in ids.items():
        assert f"Job {job}, model half" in explain(cluster, name)
    assert f"job {array}_3 has no record: it is pending" in explain(cluster, f"{array}_3")
    assert "was not found" in explain(cluster, f"{array}_4")

    job = cluster.start(f"{TAG} -w d3", "stagger explain")
    text = cluster.output(job)
    assert f"Job {job}, model half" in text
    assert "Slurm chose its nodes" in text


def test_status_names_a_fallback_and_is_not_misled_by_a_name(cluster):
    name = shlex.quote("a|b\n7|c")
    job = cluster.start(f"{TAG} -w a1,b1 -J {name}")
    (listed,) = status(cluster)["jobs"]
    assert (listed["id"], listed["nodes"], listed["fallback"]) == (job, ["a1", "b1"], "pinned")
    assert f"Job {job}: Slurm chose its nodes" in cluster.run("stagger status")


def test_a_report_that_was_clamped_or_refused_is_shown(cluster):
    jobs = pair(cluster)
    burst = {"start_ms": 110, "length_ms": 90, "gbps": 400}
    profile = {"period_ms": 200, "jitter": 0.03, "bursts": [burst]}
    too_fast = json.dumps({"job": jobs[0], "profile": profile, "free": False, "missed": 0})
    for job, report in zip(jobs, [too_fast.replace(" ", ""), "{}"], strict=True):
        comment = shlex.quote(f"model:half stagger:report1:{report}")
        cluster.run(f"scontrol update JobId={job} Comment={comment}")
    notes = ["clamped", "out-of-bounds"]
    wait_for("the notes", lambda: [job["report"] for job in status(cluster)["jobs"]] == notes)
    for job, words in zip(jobs, ["so it was clamped", "it was refused"], strict=True):
        assert words in explain(cluster, job)
        assert words in as_user(cluster, f"stagger explain {job}")
        assert words in cluster.run(f"stagger status | grep 'Job {job}: Its report'")

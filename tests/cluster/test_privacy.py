"""PrivateData. It needs a second user, and so runs in the Compose cluster."""

import json
import re

import pytest

from cluster import wait_for
from full import MOVING, SHAPE, fill
from incidents import begin_anew, mimic
from layout import model

TAG = "--exclusive --comment=model:half"
AS_USER = "setpriv --reuid=nobody --regid=nogroup --clear-groups"


def test_a_user_sees_a_summary_of_their_own_job_and_nothing_of_others(cluster):
    cluster.restart("sched", site="PrivateData=jobs\n")
    theirs = cluster.start(f"{TAG} -w a1,b1")
    own = cluster.start(f"{TAG} -w a2,b2 --uid=nobody --gid=nogroup -o /dev/null -D /tmp")
    wait_for("a slot", lambda: cluster.slot(own))
    status = json.loads(cluster.run(f"{AS_USER} stagger status --json", "ctl"))
    assert [job["id"] for job in status["jobs"]] == [own]
    assert all(link["jobs"] == [own] for link in status["links"])
    summary = cluster.run(f"{AS_USER} stagger explain {own}", "ctl")
    assert summary.startswith("From the record that the job carries.")
    assert not cluster.run(f"{AS_USER} stagger explain {theirs}", "ctl", check=False)
    refusal = cluster.run(f"{AS_USER} stagger explain {theirs} 2>&1", "ctl", check=False)
    assert "was not found" in refusal
    assert cluster.run(f"stagger explain {theirs}", "ctl").startswith("Recorded by the controller")

    cluster.configure(top='mode = "observe"\n')
    cluster.start(f"{TAG} -w c1,d1")
    observed = cluster.start(f"{TAG} -w c2,d2 --uid=nobody --gid=nogroup -o /dev/null -D /tmp")
    status = json.loads(cluster.run(f"{AS_USER} stagger status --json", "ctl"))
    assert [job["id"] for job in status["jobs"] + status["without_record"]] == [own, observed]
    assert status["in_force"]["source"] == "file"


@pytest.mark.parametrize("private", ["", "PrivateData=jobs\n"])
def test_a_user_learns_who_slows_their_job_only_if_slurm_would_show_that_job(cluster, private):
    begin_anew(cluster, 'mode = "observe"\n', "report_s = 2\n" + model("loud", 130, 120))
    cluster.restart("sched", site=private)
    loud = mimic(cluster, ["a1", "b1"], "loud", "--iterations 1000")
    options = f"{TAG} -w a2,b2 --uid=nobody --gid=nogroup -o /dev/null -D /tmp"
    own = cluster.start(options, "srun stagger run stagger mimic --iterations 1000")

    def loss(prefix):
        text = cluster.run(f"{prefix} stagger explain {own}", "ctl")
        return re.search(r"b-root, shared with (job \d+|another job)", text)

    assert wait_for("its loss", lambda: loss(AS_USER))[1] == (
        "another job" if private else f"job {loud}"
    )
    assert wait_for("the admin's view", lambda: loss(""))[1] == f"job {loud}"
    assert not cluster.run(f"{AS_USER} stagger report", "ctl", check=False)


def test_nodes_are_held_for_the_owner_of_a_job_that_moves(cluster):
    on_c = fill(cluster, MOVING, minutes=900)
    options = f"{SHAPE} --comment='model:half stagger:movable' --requeue --signal=B:USR1@60"
    script = "trap 'scontrol requeue $SLURM_JOB_ID' USR1; while true; do sleep 1; done"
    job = cluster.start(f"{options} --uid=nobody --gid=nogroup -o /dev/null -D /tmp", script)
    cluster.cancel(on_c)
    wait_for("the hold", lambda: " Users=65534 " in cluster.run("scontrol -o show res"))
    wait_for("the move", lambda: cluster.itinerary(job).get("moved"), 90)
    assert cluster.nodes(job) == ["c1", "c2", "c3"]

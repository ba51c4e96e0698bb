"""PrivateData. It needs a second user, and so runs in the Compose cluster."""

import json

from cluster import wait_for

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

"""After each mishap, with jobs running, the core's picture equals Slurm's."""

import json
import time

import pytest

from backup import BACKUP_HOST, backup
from cluster import wait_for

TAG = "--exclusive --comment=model:half"


@pytest.fixture
def jobs(cluster):
    started = [cluster.start(f"{TAG} -w a{number},b{number},c{number}") for number in (1, 2)]
    wait_for("slots", lambda: all(cluster.slot(job) for job in started))
    yield started
    cluster.run("scontrol update NodeName=c2 State=RESUME", check=False)


def agrees(cluster, metrics=True):
    """The same jobs on the same nodes, paced exactly if they have a neighbour."""

    def same():
        rows = [line.split() for line in cluster.run("squeue -h -t R -o '%A %N'").splitlines()]
        slurms = {
            int(job): cluster.run(f"scontrol show hostnames {on}").split() for job, on in rows
        }
        status = json.loads(cluster.run("stagger status --json"))["jobs"]
        counts = cluster.metrics()
        return (
            {job["id"]: sorted(job["nodes"]) for job in status} == slurms
            and all(bool(job["slot"]) == (len(slurms) > 1) for job in status)
            and (not metrics or counts["running_jobs"] == counts["tagged_jobs"] == len(slurms))
        )

    return wait_for("the pictures to agree", same, seconds=30)


def test_the_controller_is_killed(cluster, jobs):
    slots = [cluster.slot(job) for job in jobs]
    # Slurm saves its jobs every few seconds, and loses what is newer.
    saved = cluster.folder / "state/job_state"
    wait_for(
        "the save",
        lambda: all(
            f'"job":{job},"model":"half","lease"'.encode() in saved.read_bytes() for job in jobs
        ),
    )
    cluster.stop_controller("KILL")
    cluster.restart("sched")
    assert agrees(cluster)
    assert [cluster.slot(job) for job in jobs] == slots


def test_a_backup_takes_over(cluster, jobs):
    slots = [cluster.slot(job) for job in jobs]
    cluster.restart("sched", site=BACKUP_HOST)
    cluster.reconfigure()
    try:
        with backup(cluster) as standby:
            standby.take_over()
            assert agrees(cluster)
            assert [cluster.slot(job) for job in jobs] == slots
            cluster.run(f"scontrol update job={jobs[1]} Comment=untagged")
            wait_for("the backup to plan", lambda: not cluster.slot(jobs[0]))
    finally:
        cluster.restart("sched")
        cluster.reconfigure()


@pytest.mark.parametrize("options", ["ro", "size=4k"])
def test_the_state_folder_is_read_only_or_full(cluster, jobs, options):
    folder = cluster.folder / "state/stagger"
    cluster.run(f"mount -t tmpfs -o {options} none {folder}", "ctl")
    try:
        cluster.run(f"head -c 4096 /dev/zero > {folder}/filler", "ctl", check=False)
        cluster.cancel(jobs[1])
        # One each for the journal, the metrics, the history and the measurements.
        wait_for("the complaints", lambda: cluster.log().count("scheduling goes on") == 4)
        cluster.start(f"{TAG} -w a3,b3")
        assert agrees(cluster, metrics=False)
        assert cluster.log().count("scheduling goes on") == 4
    finally:
        cluster.run(f"umount --lazy {folder}", "ctl")
    assert agrees(cluster)


def test_a_corrupt_store_is_put_aside(cluster, jobs):
    (cluster.folder / "state/stagger/profiles.json").write_text('{"version": 1, "prof')
    cluster.restart("sched")
    assert "learning starts afresh" in cluster.log()
    assert (cluster.folder / "state/stagger/profiles.corrupt").read_text().endswith("prof")
    assert agrees(cluster)


def test_a_node_goes_down(cluster, jobs):
    cluster.run(f"scontrol update job={jobs[1]} Requeue=0")
    cluster.run("scontrol update NodeName=c2 State=DOWN Reason=test")
    assert agrees(cluster)
    assert cluster.field(jobs[1], "State") != "RUNNING"


def test_suspend_resume_and_resize(cluster, jobs):
    for command in ("suspend {}", "resume {}", "update job={} NodeList=a2,b2"):
        cluster.run("scontrol " + command.format(jobs[1]))
        assert agrees(cluster)
    wait_for("one link less", lambda: len(cluster.token(jobs[0])["links"]) == 2)


def test_shutdown_and_reconfigure_while_the_worker_is_busy(cluster):
    array = "--array=1-24 -N2 --mem=50 --comment=model:third --wrap 'sleep 600'"
    cluster.run(f"sbatch -w a1,b1 --overcommit {array}; sbatch {array}")
    # Stock 25.05 crashes if it stops while an array is starting, before anyone has listed it.
    if cluster.release == "25.05":
        wait_for("the starts", lambda: "Resources" in cluster.run("squeue -h -o %r"))
        time.sleep(3)
        cluster.run("squeue")
    for _ in range(3):
        cluster.run("scontrol reconfigure")
    cluster.restart("sched")

    def same():
        running = len(cluster.run("squeue -h -r -t R").splitlines())
        tokens = json.loads(cluster.run("stagger status --json"))["jobs"]
        return running == len(tokens) == cluster.metrics()["running_jobs"] > 10

    assert wait_for("the pictures to agree", same)


def test_nodes_come_and_go_and_one_on_no_switch_gets_stock_placement(cluster, jobs):
    topology = cluster.layout.topology_conf()
    # Under topology/tree, Slurm 22.05 itself would refuse new nodes, and those on no switch.
    site = (
        "TopologyPlugin=topology/none\nMaxNodeCount=20\nSuspendTime=9999\nResumeTimeout=999\n"
        "SuspendProgram=/bin/true\nResumeProgram=/bin/true\n"
    )
    cluster.write("topology.conf", topology.replace("d1,", "e1,e2,d1,"))
    try:
        cluster.restart("sched", site=site)
        cluster.run("scontrol create NodeName=e[1-2],lost State=CLOUD CPUs=4 RealMemory=4000")
        known, lost = (cluster.start(f"{TAG} -w {nodes}") for nodes in ("e[1-2]", "lost"))
        assert cluster.token(known)["reason"] == "alone"
        assert (cluster.nodes(lost), cluster.token(lost)) == (["lost"], {})
        # sinfo hides a cloud node until Slurm has begun to power it up.
        wait_for("sinfo to show it", lambda: cluster.run("sinfo -h -n lost -o %N"))
        assert "lost: on no switch" in cluster.run("stagger doctor", "ctl", check=False)
        cluster.run(f"scancel {known} {lost}")
        # With or without stagger, Slurm 22.05 deletes them and may never answer.
        delete = "timeout 2 scontrol delete NodeName=e[1-2],lost 2>&1"
        wait_for("the nodes to go", lambda: "Invalid node" in cluster.run(delete, check=False))
        assert not cluster.run("sinfo -h -n e1,e2,lost -o %N")
        assert agrees(cluster)
        assert len(cluster.nodes(cluster.start(f"{TAG} -N3"))) == 3
    finally:
        cluster.write("topology.conf", topology)

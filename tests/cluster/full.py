"""A cluster so full that a job of three nodes has to share the uplinks of leaves a and b."""

import time

from cluster import Cluster, wait_for

WAITING = "[waiting]\nmax_s = %d\n"
MOVING = "[moving]\nenabled = true\nrestart_s = 1\n"
TAG = "model:half"
SHAPE = "-N3 --exclusive -t 600"


def fill(cluster: Cluster, settings: str, minutes: int, site: str = "") -> int:
    """Returns the job that holds leaf c, whose time limit is `minutes`."""
    cluster.write("stagger.toml", cluster.layout.stagger_toml(more=settings))
    # A new controller has learned nothing of how long jobs run.
    cluster.restart("sched", site)
    rival = cluster.start(f"--exclusive -t 900 --comment={TAG} -w a1,b1", "sleep 3000")
    cluster.start("--exclusive -t 900 -w d[1-3]", "sleep 3000")
    on_c = cluster.start(f"--exclusive -t {minutes} -w c[1-3]", "sleep 3000")
    wait_for("the rival's token", lambda: cluster.token(rival))
    wait_for("the core to know all three", lambda: cluster.metrics().get("running_jobs") == 3)
    # It learns their limits at its next walk of the job table.
    time.sleep(2.5)
    return on_c


def reaches(cluster: Cluster, job: int, state: str, seconds: float = 60) -> None:
    wait_for(f"job {job} to be {state}", lambda: cluster.field(job, "State") == state, seconds)


def saved(cluster: Cluster) -> None:
    """Waits until Slurm has saved its jobs as they are now."""
    since = time.time()
    time.sleep(0.4)
    cluster.cancel(cluster.submit("--hold"))
    probe = f"stat -c %.3Y {cluster.folder}/state/job_state"
    wait_for("a save", lambda: float(cluster.run(probe, "ctl", check=False) or 0) > since + 0.3)


def crash(cluster: Cluster) -> None:
    cluster.stop_controller("KILL")
    cluster.restart("sched", cluster.setup[1])

"""A container, here a mount namespace, with no Slurm commands and a PYTHONPATH of its own."""

import pytest

from cluster import ROOT, wait_for

TAG = "--exclusive --comment=model:half"
LOOP = """
import stagger, theirs, time
for _ in range(900):
    time.sleep(0.2)
    if stagger.gate():
        print("waited", flush=True)
"""


@pytest.fixture
def container(cluster):
    """A command that runs LOOP inside, under the static launcher."""
    home = cluster.folder / "jobs/container"
    home.mkdir(exist_ok=True)
    (home / "theirs.py").write_text("")
    (home / "loop.py").write_text(LOOP)
    hide = "for tool in $(which -a squeue scontrol); do mount --bind /dev/null $tool; done"
    inside = f"PYTHONPATH={home} exec {ROOT}/build/bin/stagger-static run python3 {home}/loop.py"
    return f"unshare --mount sh -c '{hide}; {inside}'"


def output(cluster, job):
    path = cluster.folder / f"jobs/slurm-{job}.out"
    return path.read_text() if path.exists() else ""


def test_the_static_launcher_needs_no_library(cluster):
    assert "statically linked" in cluster.run(f"ldd {ROOT}/build/bin/stagger-static")


def test_slots_and_reports_pass_through_a_shared_folder(cluster, container):
    job = cluster.start(f"{TAG} -w a1,b1", f"stagger run --share=$PWD srun {container}")
    wait_for("a report", lambda: "stagger:report1:" in cluster.field(job, "Comment"))
    assert "waited" not in output(cluster, job)
    cluster.start(f"{TAG} -w a2,b2")
    wait_for("the gate to close", lambda: "waited" in output(cluster, job))
    assert "no squeue" not in output(cluster, job)


def test_without_the_folder_the_first_slot_holds_and_the_job_says_so_once(cluster, container):
    cluster.start(f"{TAG} -w a1,b1")
    job = cluster.start(f"{TAG} -w a2,b2", f"srun {container}")
    wait_for("the gate to close", lambda: "waited" in output(cluster, job))
    assert output(cluster, job).count("keeps its first slot until that lapses") == 1

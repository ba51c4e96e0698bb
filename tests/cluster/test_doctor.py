"""What doctor says about backfill, about the modes in force, and about the plugin's health."""

import json
import os
import subprocess
import time

import pytest

from cluster import wait_for

OVERRIDE = '[partitions.urgent]\nmode = "active"\n'
# Runs a command where it sees no process of the controller's.
ELSEWHERE = "unshare --pid --fork --mount-proc"
# Sets the flag that stock backfill sets when it is stopped, and never clears.
STOPPER = """
#include <dlfcn.h>
__attribute__((constructor)) static void stop(void)
{
	((void (*)(void))dlsym(dlopen(BACKFILL, RTLD_LAZY), "stop_backfill_agent"))();
}
"""


@pytest.fixture
def form():
    return "overlay"


def doctor(cluster, prefix=""):
    return json.loads(cluster.run(f"{prefix} stagger doctor --json", "ctl", check=False))


def findings(cluster, prefix=""):
    return {found["check"]: found for found in doctor(cluster, prefix)["findings"]}


def modes(cluster):
    """The modes of main and urgent, on which doctor and status agree."""
    in_force = doctor(cluster)["in_force"]
    status = json.loads(cluster.run("stagger status --json", "ctl"))["in_force"]
    if status == in_force and in_force["source"] == "metrics":
        return [in_force["partitions"][name] for name in ("main", "urgent")]
    return None


def queue_up(cluster):
    cluster.start("--exclusive -w a1")
    job = cluster.submit("--exclusive -w a1")
    wait_for("a reason", lambda: cluster.field(job, "Reason") == "Resources")
    return job


def test_a_backfill_that_has_stopped_is_seen_by_its_thread_and_by_its_cycles(cluster):
    library = cluster.folder / "stopper.so"
    backfill = f'-DBACKFILL="{cluster.stock_plugins}/sched_backfill.so"'
    compiler = ["cc", "-shared", "-fPIC", backfill, "-o", library, "-xc", "-"]
    subprocess.run(compiler, input=STOPPER, text=True, check=True)
    cluster.restart("overlay", variables=f"LD_PRELOAD={library}")
    found = findings(cluster)["backfill"]
    assert (found["level"], found["advice"][:17]) == ("error", "Restart slurmctld")
    assert "bckfl" in found["problem"]

    assert "backfill" not in findings(cluster, ELSEWHERE)
    job = queue_up(cluster)
    found = wait_for("the alarm", lambda: findings(cluster, ELSEWHERE).get("backfill"))
    assert found["level"] == "error"
    assert f"job {job} waits" in found["problem"]

    cluster.restart("overlay")
    wait_for("the cure", lambda: not findings(cluster) and not findings(cluster, ELSEWHERE))


@pytest.mark.parametrize("interval", [1, -1, 600])
def test_a_backfill_with_a_reason_to_rest_raises_no_alarm(cluster, interval):
    cluster.restart("overlay", site=f"SchedulerParameters=bf_interval={interval}\n")
    cluster.start("--exclusive -w a1")
    held = cluster.submit("--hold --exclusive -w a1")
    cluster.submit("--begin=now+1hour")
    cluster.submit(f"--dependency=after:{held}")

    def stays_quiet():
        # Longer than doctor's patience at an interval of 1 s.
        time.sleep(8)
        cluster.run("sdiag --reset")
        return "backfill" not in findings(cluster)

    assert stays_quiet()
    cluster.run(f"scontrol release {held}")
    assert "backfill" not in findings(cluster)
    assert stays_quiet()


def test_the_modes_in_force_are_the_controllers_and_not_the_files(cluster):
    usual = cluster.layout.stagger_toml()
    cluster.configure(top='mode = "observe"\n', more=OVERRIDE)
    wait_for("the modes", lambda: modes(cluster) == ["observe", "active"])
    assert "`paused = true`" in findings(cluster)["override"]["advice"]

    cluster.write("stagger.toml", f"paused = true\n{usual}{OVERRIDE}")
    assert modes(cluster) == ["observe", "active"]
    found = findings(cluster)
    assert list(found) == ["unloaded"]
    assert "urgent is paused there, and active in the controller" in found["unloaded"]["problem"]

    cluster.reconfigure()
    wait_for("the pause", lambda: modes(cluster) == ["paused", "paused"])
    assert list(findings(cluster)) == ["paused"]
    for command in ("doctor", "status"):
        assert "urgent     paused" in cluster.run(f"stagger {command}", "ctl")

    cluster.configure()
    wait_for("the end of the pause", lambda: modes(cluster) == ["active", "active"])
    cluster.write("stagger.toml", f"# Only a comment is new.\n{usual}")
    assert not findings(cluster)
    cluster.write("stagger.toml", cluster.layout.stagger_toml("cassini"))
    assert list(findings(cluster)) == ["unloaded"]


def test_a_rejected_file_is_shown_with_the_modes_that_stay(cluster):
    cluster.configure(top='mode = "observe"\nno_such_key = 1\n')
    wait_for("the warning", lambda: set(findings(cluster)) == {"files", "rejected"})
    assert modes(cluster) == ["active", "active"]
    assert "rejected its latest files" in cluster.run("stagger status", "ctl")


def test_doctor_says_whether_measurements_were_read(cluster):
    folder = cluster.folder / "measurements"
    folder.mkdir()
    assert doctor(cluster)["in_force"]["health_measurements"] is None
    cluster.configure(more=f'[health]\nfolder = "{folder}"\n')
    wait_for("the warning", lambda: list(findings(cluster)) == ["health"])
    (folder / "loss.csv").write_text("source,destination,loss\na1,b1,0\na2,b2,0\nx,y,0\n")
    wait_for("the count", lambda: doctor(cluster)["in_force"]["health_measurements"] == 2)
    assert not findings(cluster)
    assert "has 2 measurements" in cluster.run("stagger doctor", "ctl")


@pytest.mark.parametrize(
    ("up", "age_s", "problem"), [(0, 0, "says stagger_up 0"), (1, 3600, "before slurmctld started")]
)
def test_old_metrics_and_stagger_up_0_are_no_sign_of_life(cluster, up, age_s, problem):
    metrics = cluster.folder / "state/stagger/metrics.prom"
    wait_for("the metrics", lambda: cluster.metrics().get("up"))
    text = metrics.read_text()
    # Slurm passes over an overlay that was built for another version, so nothing writes the file.
    stale = f"PluginDir={cluster.faulty}/version/stagger/backfill:{cluster.stock_plugins}\n"
    cluster.restart("stock", site=stale)
    metrics.write_text(text.replace("\nstagger_up 1", f"\nstagger_up {up}"))
    os.utime(metrics, (time.time() - age_s,) * 2)
    found = findings(cluster)["active"]
    assert (found["level"], problem in found["problem"]) == ("error", True)
    in_force = json.loads(cluster.run("stagger status --json", "ctl"))["in_force"]
    assert (in_force["plugin"], in_force["partitions"]) == ("stopped", {})

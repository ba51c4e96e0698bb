"""The packages, as the admin guide uses them. These run in the Compose cluster only."""

import json
import os
import subprocess

from cluster import ROOT, wait_for
from docker_cluster import BASE, IMAGE, docker

PACKAGES = "/opt/lab/packages"
TAG = "--exclusive --comment=model:half"


def test_install_enable_upgrade_switch_off_and_remove_with_jobs_running(cluster):
    remove = "apt-get -qq -y purge stagger-slurm-plugin stagger"
    cluster.restart("stock")
    cluster.run(f"{remove}; rm -r /usr/lib/stagger", "ctl")
    try:
        script = "srun stagger run sleep 600"
        jobs = [cluster.start(f"{TAG} -w a{n},b{n}", script) for n in (1, 2)]

        cluster.run(f"apt-get -qq -y install {PACKAGES}/1/*.deb", "ctl")
        cluster.restart("stock")
        assert not cluster.stagger_log()

        cluster.restart("overlay")
        wait_for("slots", lambda: all(cluster.slot(job) for job in jobs))
        slots = [cluster.slot(job) for job in jobs]

        cluster.run(f"apt-get -qq -y install {PACKAGES}/2/*.deb", "ctl")
        cluster.restart("overlay")
        assert cluster.run("dpkg-query -W -f '${Version}' stagger", "ctl").endswith("-2")
        until = cluster.token(jobs[0])["lease"]["until_ms"]
        wait_for("a renewal", lambda: cluster.token(jobs[0])["lease"]["until_ms"] > until)
        assert [cluster.slot(job) for job in jobs] == slots

        mimic = "stagger run stagger mimic --model=half --iterations=4 --json"
        step = f"srun --overlap --jobid={jobs[0]} -N2 -n2 {mimic}"
        assert json.loads(cluster.run(step))["waited_ms"] > 0
        cluster.restart("stock")
        wait_for("the slots to lapse", lambda: cluster.run("stagger status").count("lapsed") == 2)
        assert json.loads(cluster.run(step))["waited_ms"] == 0

        cluster.run(remove, "ctl")
        assert cluster.run("find /usr/lib/stagger -name '*.so'", "ctl") == ""
        # Even with its lines put back, Slurm runs.
        cluster.restart("stock", site=cluster.site_conf("overlay"))
        assert cluster.output(cluster.start("-N1", "echo fine")) == "fine\n"
        assert [cluster.field(job, "State") for job in jobs] == ["RUNNING"] * 2
        assert [cluster.field(job, "RestartCnt") for job in jobs] == ["0"] * 2
    finally:
        cluster.run(f"dpkg --install {PACKAGES}/1/*.deb", "ctl")


def test_the_plugin_is_tied_to_the_exact_slurm(cluster):
    slurm = cluster.run("dpkg-query -W -f '${Version}' slurmctld")
    assert f"slurmctld (= {slurm})" in cluster.run("dpkg-query -s stagger-slurm-plugin")
    files = cluster.run("dpkg-query -L stagger")
    assert "man1/stagger-run.1.gz" in files
    assert "completions/stagger" in files


def test_the_launcher_runs_where_there_is_no_slurm(cluster, tmp_path):
    docker("run", "--rm", f"--volume={tmp_path}:/to", IMAGE, "cp", "-r", f"{PACKAGES}/1/.", "/to")
    script = """
        dpkg --install /packages/stagger_*.deb > /dev/null && ! ldconfig -p | grep slurm &&
        SLURM_JOB_ID=7 STAGGER_JOB_ID=7 SLURMD_NODENAME=n2 STAGGER_NODE_ORDER=n[1,3,2] \
        stagger run printenv STAGGER_NODE_RANK"""
    options = ["--rm", "--network=none", f"--volume={tmp_path}:/packages"]
    assert docker("run", *options, BASE, "sh", "-c", script) == "2"


def test_the_command_installs_from_git(tmp_path):
    # The dependencies are built already; only stagger itself is built again.
    target = os.environ.get("CARGO_TARGET_DIR", ROOT / "target")
    install = ["cargo", "install", "--locked", f"--git=file://{ROOT}", f"--target-dir={target}"]
    subprocess.run([*install, f"--root={tmp_path}", "stagger"], cwd=tmp_path, check=True)
    plan = [tmp_path / "bin/stagger", "plan", ROOT / "conf/scenario.toml", "--json"]
    assert json.loads(subprocess.check_output(plan, cwd=tmp_path))["jobs"][0]["slot"]

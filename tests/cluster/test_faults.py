"""Whatever goes wrong in stagger, the controller goes on scheduling."""

import json

import pytest

from cluster import wait_for

TAG = "--exclusive --comment=model:half"


def errors(cluster):
    return [line for line in cluster.stagger_log() if "error: " in line]


def runs_as_under_stock(cluster):
    job = cluster.start(f"{TAG} -N2", "echo [$STAGGER_JOB_ID]")
    return cluster.output(job).strip() == "[]"


def test_a_panic_costs_one_line_and_a_reconfigure_recovers(cluster):
    cluster.restart("sched", variables=f"LD_LIBRARY_PATH={cluster.faulty}")
    assert not runs_as_under_stock(cluster)
    job = cluster.start("-N2 --comment=stagger:panic", "echo fine")
    assert cluster.output(job) == "fine\n"
    assert runs_as_under_stock(cluster)
    [line] = wait_for("the log", lambda: errors(cluster))
    assert "internal error" in line
    assert "Slurm schedules alone" in line
    cluster.reconfigure()
    assert not runs_as_under_stock(cluster)


def test_a_broken_file_at_the_start_leaves_the_last_good_one_or_slurm_alone(cluster):
    cluster.write("stagger.toml", "[fabric]\nnode_gbps = fast\n")
    cluster.restart("sched")
    assert not runs_as_under_stock(cluster)
    [line] = errors(cluster)
    assert line.endswith("the last good files stay in force")

    cluster.run(f"rm {cluster.folder}/state/stagger/last-good.toml", "ctl")
    cluster.restart("sched")
    assert runs_as_under_stock(cluster)
    [line] = errors(cluster)
    assert "stagger.toml: line 2: " in line


def test_with_no_capacities_jobs_are_placed_but_not_paced(cluster):
    cluster.write("stagger.toml", "")
    cluster.reconfigure()
    options = "--exclusive --comment=model:bert"
    cluster.start(f"{options} -w a[1-3],b1")
    assert {node[0] for node in cluster.nodes(cluster.start(f"{options} -N4"))} == {"c", "d"}
    job = cluster.start(f"{options} -N4")
    assert (cluster.token(job)["reason"], cluster.slot(job)) == ("no-capacities", None)


@pytest.mark.parametrize("form", ["sched", "overlay"])
def test_backfill_and_stagger_outlive_a_failed_reconfigure(cluster, form):
    """From Slurm 23.11, the old process then stops its scheduler and starts it again."""
    cluster.write("site.conf", cluster.site_conf(form) + "SchedulerType=sched/missing\n")
    try:
        assert cluster.run("scontrol reconfigure || echo failed").endswith("failed")
    finally:
        cluster.write("site.conf", cluster.site_conf(form))
    wait_for("the nodes", cluster.nodes_ready)
    assert cluster.backfills()
    job = cluster.start(f"{TAG} -N2")
    assert wait_for("a token", lambda: cluster.token(job))["job"] == job


@pytest.mark.parametrize(
    ("fault", "record"), [("layout", "job_record_t"), ("gres", "gres_job_state_t")]
)
def test_shims_built_for_another_layout_say_so_at_once_and_leave_all_to_stock(
    cluster, fault, record
):
    if fault == "layout" and cluster.release < "24.05":
        # Such a Slurm makes a job's record only for a job.
        cluster.submit("--hold")
    plugins = f"{cluster.faulty}/{fault}/stagger/slurm:{cluster.stock_plugins}"
    cluster.restart("sched", site=f"PluginDir={plugins}\n")
    [line] = wait_for("the log", lambda: errors(cluster))
    assert f"{record} is not laid out" in line
    assert "rebuild it from the exact source" in line
    wait_for("the metrics", lambda: cluster.metrics().get("build_mismatch"))
    findings = json.loads(cluster.run("stagger doctor --json", "ctl", check=False))["findings"]
    [found] = [found for found in findings if found["check"] == "layout"]
    assert (found["level"], "exact source" in found["advice"]) == ("error", True)
    assert runs_as_under_stock(cluster)
    assert errors(cluster) == [line]

"""Jobs' real times: a slow adapter, the free laps, and what a job's owner can still read later."""

import json
import re

import incidents
import trial
from cluster import wait_for
from incidents import begin_anew, explain, mimic
from lab import lab
from layout import LINK_MBIT, Layout
from test_words import as_user

# Backfill makes no further pass unless something has been updated.
NUDGE = "scontrol update PartitionName=main State=UP; sleep 1; sdiag"
PASSED = r"(?s)Backfilling stats.*Max cycle: *[1-9]"


def learned(cluster):
    return json.loads(cluster.run("stagger profile list --json", "ctl"))["learned"]


def test_a_slow_adapter_is_found_avoided_and_not_learned_from():
    with lab(Layout(more="MinJobAge=2\n"), "stock") as cluster:
        begin_anew(cluster, settings="report_s = 2\n")
        incidents.throttle(cluster, "a2", LINK_MBIT // 5)
        slow = mimic(cluster, ["a1", "a2"], "half", "--iterations 25")
        own_ms = trial.collect(cluster, [slow])[0].mean_ms
        assert not learned(cluster)
        trial.collect(cluster, [mimic(cluster, ["a1", "a3"], "half", "--iterations 45")])
        measured = explain(cluster, slow)
        assert (measured["cause"], measured["losses"][0]["at"]) == ("slow-node", {"nodes": ["a2"]})
        assert abs(measured["mean_ms"] / own_ms - 1) < 0.1
        assert cluster.run(f"stagger explain {slow}", "ctl").endswith("--exclude=a2.")
        within = "--exclusive -N2 -x b[1-3],c[1-3],d[1-3] --comment=model:half"
        job = cluster.start(within, "srun stagger run stagger mimic")
        assert cluster.nodes(job) == ["a1", "a3"]

        wait_for("a profile", lambda: learned(cluster))
        cluster.cancel(job)
        assert "forgotten: 1" in cluster.run("stagger profile forget half --user root", "ctl")
        assert not learned(cluster)
        wait_for(
            "Slurm to forget it",
            lambda: not cluster.run(f"squeue -t all -j {slow}", check=False),
            90,
        )
        assert "node a1 or node a2 is slow" in as_user(cluster, f"stagger explain {slow}")


def test_paced_jobs_run_free_in_the_experiments_rounds(cluster):
    begin_anew(cluster, settings="report_s = 2\n[experiment]\nfree_share = 0.5\n")
    jobs = [mimic(cluster, [f"a{n}", f"b{n}"], "half", "--iterations 1000") for n in (1, 2)]
    wait_for("both kinds of lap", lambda: all(explain(cluster, job).get("free_ms") for job in jobs))
    assert all(explain(cluster, job)["paced_ms"] > 190 for job in jobs)
    wait_for("the metrics", lambda: cluster.metrics().get("measured_jobs") == 2)
    assert 0.19 < cluster.metrics()['iteration_seconds{source="measured"}'] < 0.4
    report = json.loads(cluster.run("stagger report --json", "ctl"))
    assert (report["active_jobs"], report["given_back"]["total"]["state"]) == (2, "too-few")


def test_doctor_advises_bf_continue_once_a_pass_is_long_enough_to_be_cut_short(cluster):
    for more, advises in (
        (",bf_yield_interval=1", True),
        (",bf_yield_interval=1,bf_continue", False),
        ("", False),
    ):
        cluster.restart(
            "overlay", site=f"SchedulerParameters=bf_interval=1,sched_interval=1{more}\n"
        )
        cluster.start("--exclusive -t 60 -w a1")
        cluster.submit("--exclusive -t 60 -N12")
        wait_for("a pass", lambda: re.search(PASSED, cluster.run(NUDGE)))
        assert ("bf_continue" in cluster.run("stagger doctor", "ctl", check=False)) == advises
        cluster.clear()

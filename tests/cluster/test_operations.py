"""Observe mode, rules, explain, metrics and doctor, as the admin guide has them."""

import json

import pytest

from cluster import wait_for

TAG = "--exclusive --comment=model:half"
OBSERVE = 'mode = "observe"\n'
URGENT = '[partitions.urgent]\nmode = "active"\n'


@pytest.fixture
def form():
    return "overlay"


def findings(cluster, options=""):
    report = json.loads(cluster.run(f"stagger doctor --json {options}", "ctl", check=False))
    return {found["check"]: found["problem"] for found in report["findings"]}


def explain(cluster, job):
    def recorded():
        answer = cluster.run(f"stagger explain --json {job}", "ctl", check=False)
        return json.loads(answer or "{}").get("entries")

    return wait_for("the journal", recorded)


def test_doctor_observe_one_partition_everywhere_and_back(cluster):
    cluster.restart("stock")
    main = [cluster.start(f"{TAG} -w a{n},b{n}") for n in (1, 2)]
    urgent = [cluster.start(f"{TAG} -p urgent -w c{n},d{n}") for n in (1, 2)]
    assert list(findings(cluster)) == ["off"]

    def paced():
        return [bool(cluster.slot(job)) for job in main + urgent]

    cluster.write("stagger.toml", OBSERVE + cluster.layout.stagger_toml())
    cluster.restart("overlay")
    wait_for("what would happen", lambda: explain(cluster, main[0])[-1]["decision"]["slot"])
    wait_for("a clean bill", lambda: not findings(cluster))
    tokens = [cluster.token(job) for job in main + urgent]
    assert {(it["reason"], "lease" in it, "order" in it) for it in tokens} == {
        ("observed", False, False)
    }

    cluster.configure(top=OBSERVE, more=URGENT)
    wait_for("one partition", lambda: paced() == [False, False, True, True])
    cluster.configure(more=URGENT)
    wait_for("both", lambda: all(paced()))
    cluster.configure(top="paused = true\n", more=URGENT)
    wait_for("the pause", lambda: not any(paced()))
    wait_for("doctor to see it", lambda: list(findings(cluster)) == ["paused"])
    cluster.configure(more=URGENT)
    wait_for("the slots to return", lambda: all(paced()))
    cluster.configure(top=OBSERVE)
    wait_for("the slots to be withdrawn", lambda: not any(paced()))
    cluster.restart("stock")
    assert [cluster.field(job, "State") for job in main + urgent] == ["RUNNING"] * 4


def test_an_observed_job_gets_stocks_nodes_and_the_record_has_ours(cluster):
    cluster.configure(top=OBSERVE)
    cluster.start(f"{TAG} -w a[1-3],b1")
    job = cluster.start(f"{TAG} -N4 --ntasks-per-node=4", "echo [$STAGGER_JOB_ID]")
    assert cluster.output(job) == "[]\n"
    assert "b2" in cluster.nodes(job)
    placement = explain(cluster, job)[0]["decision"]["placement"]
    assert "b" not in placement["candidates"][placement["chosen"]]["nodes"]
    assert "would be proposed" in cluster.run(f"stagger explain {job}", "ctl")


def test_a_rule_gives_a_model_and_a_broken_file_leaves_it_in_force(cluster):
    cluster.configure(more='[[rules]]\nname = "train-*"\npartition = "main"\nmodel = "half"\n')
    cluster.configure(more="[[rules]]\nmodel = 3\n")
    assert "the last good files stay in force" in cluster.log()
    jobs = [cluster.start(f"-N2 --comment=ProjectA -J {name}") for name in ("train-7", "test-7")]
    assert [cluster.token(job).get("model") for job in jobs] == ["half", None]


def test_metrics_count_decisions_fallbacks_slots_and_scores(cluster):
    cluster.restart("overlay")
    for number in (1, 2):
        cluster.start(f"{TAG} -w a{number},b{number}")
    cluster.start(f"{TAG} -N2")
    wait_for("the metrics", lambda: cluster.metrics().get("tagged_jobs") == 3)
    metrics = cluster.metrics()
    assert metrics["decisions_total"] == metrics['decision_seconds_bucket{le="+Inf"}'] >= 1
    assert metrics['fallbacks_total{cause="pinned"}'] >= 2
    assert (metrics["paced_jobs"], metrics['link_score{link="a-root"}']) == (2, 1)


@pytest.mark.parametrize(
    ("check", "name", "text"),
    [
        ("files", "stagger.toml", "policy = 1"),
        ("capacities", "stagger.toml", ""),
        ("partitions", "stagger.toml", "[partitions.Main]"),
        ("topology", "topology.conf", "RingName=r Nodes=a[1-3]"),
        ("no-switch", "topology.conf", "SwitchName=a Nodes=a1\nSwitchName=r Switches=a"),
        ("plugin-dir", "site.conf", "PluginDir=/no/such/folder:STOCK"),
        ("plugin-order", "site.conf", "PluginDir=STOCK:LIB/stagger/backfill"),
        ("scheduler", "site.conf", "PluginDir=LIB/stagger/slurm:STOCK"),
        ("version", "site.conf", "PluginDir=FAULTY/version/stagger/backfill:STOCK"),
        ("off", "site.conf", "SchedulerType=sched/stagger"),
        ("select", "site.conf", "PluginDir=LIB/stagger/backfill:STOCK\nSelectType=select/linear"),
        (
            "heterogeneous",
            "site.conf",
            "PluginDir=LIB/stagger/slurm:STOCK\nSchedulerType=sched/stagger",
        ),
        (
            "priority",
            "site.conf",
            "PluginDir=LIB/stagger/backfill:STOCK\nPriorityType=priority/basic\n"
            "PrioritySiteFactorPlugin=site_factor/stagger",
        ),
        ("library", "site.conf", "PluginDir=COPY/a/b:STOCK"),
    ],
)
def test_doctor_finds_what_is_wrong_in_the_files(site, check, name, text):
    copy = site.folder / f"copy-{check}"
    site.run(f"cp -r {site.folder}/etc {copy}; mkdir {copy}/a; chmod -R a+w {copy}", "ctl")
    site.run(f"cp -r {site.lib}/stagger/backfill {copy}/a/b", "ctl")
    places = {"STOCK": site.stock_plugins, "LIB": site.lib, "FAULTY": site.faulty, "COPY": copy}
    for word, place in places.items():
        text = text.replace(word, str(place))
    (copy / name).write_text(text + "\n")
    assert check in findings(site, f"{copy}/slurm.conf")


def test_doctor_checks_a_new_slurmctld_before_the_restart(cluster):
    program = cluster.folder / "new-slurmctld"
    program.write_text("#!/bin/sh\necho slurm 26.05.99\n")
    program.chmod(0o755)
    assert "slurmctld is 26.05.99" in findings(cluster, f"--slurmctld={program}")["version"]


def test_doctor_sees_drift_a_pending_restart_and_a_stale_overlay(cluster):
    topology = cluster.layout.topology_conf()
    cluster.write(
        "topology.conf", topology.replace("a3", "X").replace("b3", "a3").replace("X", "b3")
    )
    cluster.write("site.conf", cluster.site_conf("sched"))
    found = findings(cluster)
    cluster.write("topology.conf", topology)
    assert found["drift"].startswith("a3,b3:")
    assert "restart" in found

    stale = f"PluginDir={cluster.faulty}/version/stagger/backfill:{cluster.stock_plugins}\n"
    cluster.stop_controller()
    assert "controller" in findings(cluster)
    cluster.restart("stock", site=f"{stale}TopologyPlugin={flat(cluster)}\n")
    assert {"active", "topology-plugin"} <= set(findings(cluster))


def flat(cluster):
    return "topology/none" if cluster.release < "23.11" else "topology/default"


def test_doctor_visits_the_nodes(cluster):
    cluster.start("--exclusive -w d3")
    wait_for("a clean bill", lambda: not findings(cluster))
    assert findings(cluster, "--nodes") == {"unvisited": "d3: busy or out of reach, so not checked"}

    # A remote shell that stays here, and plays a slow clock on b2 and a missing folder on c1.
    shell = cluster.folder / "remote-shell"
    shell.write_text(
        '#!/bin/bash\ncase $1 in b2) date() { command date -d "-1 second" "$@"; };;\n'
        'c1) [() { test "$1" != -d && test "$1" "$2"; };; esac\neval "$2"\n'
    )
    shell.chmod(0o755)
    found = findings(cluster, f"--remote-shell={shell}")
    assert (found["clock"][:3], found["node-plugin-dir"][:3]) == ("b2:", "c1:")

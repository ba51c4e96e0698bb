"""A cluster that starts with no nodes, and gains them by `slurmd -Z` with their topology."""

import json

import pytest

from cluster import wait_for
from lab import lab
from layout import Layout, shuffled_leaves

pytestmark = pytest.mark.slurm("25.05")
TAG = "--exclusive --comment=model:half"
# a has n1, n4 and n7; b has n2, n5 and n8; c has n3, n6 and n9.
LAYOUT = Layout(shuffled_leaves("abc", 3), joins=True)


def knows(cluster, nodes):
    wait_for(f"{nodes} nodes", lambda: f"now has {nodes} nodes" in cluster.stagger_log()[-1])


def findings(cluster):
    found = json.loads(cluster.run("stagger doctor --json", "ctl", check=False))["findings"]
    return {it["check"]: it["level"] for it in found}


@pytest.fixture(scope="module")
def site():
    with lab(LAYOUT, slurmds=False) as cluster:
        cluster.start_controller("overlay")
        assert "loaded 0 nodes" in cluster.stagger_log()[0]
        for node in LAYOUT.nodes:
            cluster.join(node)
        knows(cluster, 9)
        assert not [line for line in cluster.stagger_log() if "error: " in line]
        yield cluster


@pytest.fixture
def form():
    return "overlay"


def test_jobs_are_placed_away_from_a_loud_neighbour(cluster):
    cluster.start(f"{TAG} -w n1,n2")
    cluster.start("--exclusive -w n9")
    job = cluster.start(f"{TAG} -N2")
    assert len({LAYOUT.leaf_of(node) for node in cluster.nodes(job)}) == 1
    assert cluster.token(job)["choice"]["candidates"] >= 1
    assert "fallback" not in cluster.token(job)


def test_ranks_enter_each_leaf_once(cluster):
    show = "srun -n4 stagger run sh -c 'echo rank $SLURM_PROCID $SLURMD_NODENAME' | grep ^rank"
    lines = sorted(cluster.output(cluster.start(f"{TAG} -w n[1-2,4-5]", show)).splitlines())
    ranks = [line.split()[2] for line in lines if line.startswith("rank")]
    assert ranks == ["n1", "n4", "n2", "n5"], lines


def test_two_jobs_on_one_uplink_take_turns_with_real_packets(cluster):
    mimic = "srun stagger run stagger mimic --model=half --iterations=900"
    jobs = [cluster.start(f"{TAG} -w {nodes}", mimic) for nodes in ("n1,n2", "n4,n5")]
    wait_for("slots", lambda: all(cluster.slot(job) for job in jobs))
    assert {link["name"] for link in cluster.token(jobs[0])["links"]} == {"a-root", "b-root"}
    wait_for("gates", lambda: all("report1" in cluster.field(job, "Comment") for job in jobs))
    assert [cluster.token(job)["reason"] for job in jobs] == ["paced", "paced"]
    assert min(cluster.uplink_payloads()[link] for link in ("up-a", "up-b")) > 1e7


def test_slots_and_rank_order_outlive_a_restart(cluster):
    jobs = [cluster.start(f"{TAG} -w {nodes}") for nodes in ("n[1-2,4-5]", "n7,n8")]
    wait_for("slots", lambda: all(cluster.slot(job) for job in jobs))
    before = [cluster.token(job) for job in jobs]
    assert before[0]["order"] == "n[1,4,2,5]"
    cluster.restart("overlay")
    until = before[0]["lease"]["until_ms"]
    wait_for("a new lease", lambda: cluster.token(jobs[0])["lease"]["until_ms"] > until + 3000)
    for job, old in zip(jobs, before, strict=True):
        assert cluster.token(job).get("order") == old.get("order")
        assert cluster.slot(job) == (old["lease"]["period_ms"], old["lease"]["shift_ms"])


@pytest.mark.parametrize("host", ["with slurm.conf", "configless"])
def test_the_commands_see_what_the_controller_has(cluster, host):
    variables = ""
    if host == "configless":
        cluster.restart("overlay", site="SlurmctldParameters=enable_configless\n")
        variables = "env -u SLURM_CONF SLURM_CONF_SERVER=ctl"
    shown = json.loads(cluster.run(f"{variables} stagger topology --json"))
    leaves = {it["name"]: it["nodes"] for it in shown["switches"] if it["nodes"]}
    assert leaves == LAYOUT.leaves
    assert not findings(cluster)


def test_a_node_that_leaves_is_forgotten_and_may_come_back_elsewhere(cluster):
    jobs = [cluster.start(f"{TAG} -w {nodes}") for nodes in ("n1,n2", "n4,n5")]
    wait_for("slots", lambda: all(cluster.slot(job) for job in jobs))
    slots = [cluster.slot(job) for job in jobs]
    cluster.run(f"kill $(cat {cluster.folder}/run/n9.pid); scontrol delete NodeName=n9", "n9")
    wait_for("the log", cluster.stagger_log)
    knows(cluster, 8)
    cluster.join("n9", "default:root:d")
    knows(cluster, 9)
    job = cluster.start(f"{TAG} -w n7,n9")
    assert wait_for("a plan", lambda: cluster.token(job).get("links"))[0]["name"] == "a-root"
    cluster.cancel(job)
    wait_for("slots", lambda: all(cluster.slot(job) for job in jobs))
    assert [cluster.slot(job)[0] for job in jobs] == [period for period, _ in slots]
    cluster.run("scontrol update NodeName=n9 Topology=default:root:c")


def test_a_job_on_cloud_nodes_is_ordered_by_the_places_that_they_get_while_it_waits():
    layout = Layout(shuffled_leaves("ab", 2))
    cloud = (
        "SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=86400\nResumeTimeout=600\n"
    )
    with lab(layout, slurmds=False) as cluster:
        conf = cluster.folder / "etc/slurm.conf"
        conf.write_text(conf.read_text().replace("=DEFAULT ", "=DEFAULT State=CLOUD "))
        cluster.write(
            "topology.conf", "SwitchName=root Switches=pool\nSwitchName=pool Nodes=n[1-4]"
        )
        cluster.start_controller("overlay", cloud)
        job = cluster.start(f"{TAG} -N4", "env | grep -a -c ^STAGGER_NODE_ORDER; stagger hostfile")
        assert (cluster.field(job, "State"), cluster.token(job).get("order")) == (
            "CONFIGURING",
            None,
        )
        for leaf, nodes in layout.leaves.items():
            cluster.run(f"scontrol update NodeName={','.join(nodes)} Topology=default:root:{leaf}")
        wait_for("the order", lambda: cluster.token(job).get("order") == "n[1,3,2,4]")
        for node in layout.nodes:
            cluster.run(f"slurmd -b -N {node}", node)
        assert cluster.output(job).split() == ["1", "n1", "n3", "n2", "n4"]

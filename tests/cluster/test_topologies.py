"""topology.yaml, and what `scontrol` changes in it, which Slurm has from 25.05."""

import json
from itertools import pairwise

import pytest

from cluster import wait_for
from lab import lab
from layout import Layout

pytestmark = pytest.mark.slurm("25.05")
TAG = "--exclusive --comment=model:half"
# The leaves are not in the order of their nodes' names.
TOPOLOGIES = """\
- topology: tree
  cluster_default: true
  tree:
    switches:
      - {switch: root, children: "a,b,c"}
      - {switch: c, nodes: "c[1-3]"}
      - {switch: a, nodes: "a[1-3]"}
      - {switch: b, nodes: "b[1-3]"}
- topology: coarse
  tree:
    switches:
      - {switch: all, nodes: "a[1-3],b[1-3],c[1-3]"}
- topology: racks
  block:
    block_sizes: [3]
    blocks:
      - {block: r1, nodes: "a[1-3]"}
      - {block: r2, nodes: "b[1-3]"}
      - {block: r3, nodes: "c[1-3]"}
- topology: plain
  flat: true
"""
SHOW = "sh -c 'echo at $SLURMD_NODENAME $SLURM_PROCID $SLURM_NODEID'"


@pytest.fixture(scope="module")
def site():
    leaves = {leaf: [f"{leaf}{number}" for number in (1, 2, 3)] for leaf in "abc"}
    more = "PartitionName=loose Nodes=ALL Topology=plain\n"
    with lab(Layout(leaves, more=more), slurmds=False) as cluster:
        cluster.write("topology.yaml", TOPOLOGIES)
        cluster.start_controller("overlay")
        for node in cluster.layout.nodes:
            cluster.run(f"slurmd -N {node}", node)
        wait_for("the nodes", cluster.nodes_ready)
        yield cluster


@pytest.fixture
def form():
    return "overlay"


def findings(cluster):
    found = json.loads(cluster.run("stagger doctor --json", "ctl", check=False))["findings"]
    return {it["check"]: it for it in found}


def change(cluster, command):
    cluster.mark_log()
    cluster.run(f"scontrol {command}")
    wait_for("stagger to follow", lambda: "the controller now has" in cluster.log())


def paced(cluster, jobs):
    wait_for("slots", lambda: all(cluster.slot(job) for job in jobs))
    return {link["name"] for link in cluster.token(jobs[1])["links"]}


def test_jobs_lose_their_slots_when_a_node_is_moved_and_get_them_when_it_is_moved_back(cluster):
    jobs = [cluster.start(f"{TAG} -w a{number},b{number}") for number in (1, 2)]
    assert paced(cluster, jobs) == {"a-root", "b-root"}
    change(cluster, "update NodeName=b2 Topology=tree:a,coarse:all,racks:r2")
    wait_for("no slots", lambda: all(cluster.token(job)["reason"] == "alone" for job in jobs))
    assert not any(cluster.slot(job) for job in jobs)

    [(check, found)] = findings(cluster).items()
    assert (check, found["level"], found["problem"][:3]) == ("drift", "note", "b2:")
    assert "Run scontrol reconfigure" not in found["advice"]
    shown = json.loads(cluster.run("stagger topology --json"))["switches"]
    assert [it["name"] for it in shown if "b2" in it["nodes"]] == ["a"]

    change(cluster, "update NodeName=b2 Topology=tree:b,coarse:all,racks:r2")
    assert paced(cluster, jobs) == {"a-root", "b-root"}


@pytest.mark.parametrize("topology", ["coarse", "racks"])
def test_a_new_partitions_jobs_take_turns_with_those_of_another_topology(cluster, topology):
    change(cluster, f"create PartitionName=new Nodes=ALL Topology={topology}")
    try:
        shared = "--comment=model:half --mem=50 -w a[1-3],b1"
        jobs = [cluster.start(f"{shared} -p {partition}") for partition in ("main", "new")]
        assert {"a-root", "b-root"} <= paced(cluster, jobs)
        chosen = cluster.start(f"{TAG} -p new -N2")
        assert "fallback" not in cluster.token(chosen)
    finally:
        cluster.clear()
        change(cluster, "delete PartitionName=new")


# Slurm 25.05 leaves a node in the topologies that its Topology= does not name.
@pytest.mark.slurm("25.11")
def test_doctor_names_nodes_that_a_partitions_topology_lacks(cluster):
    change(cluster, "create PartitionName=new Nodes=ALL Topology=coarse")
    try:
        assert not findings(cluster)
        joint = json.loads(cluster.run("stagger topology --json"))["switches"]
        assert {it["name"] for it in joint} == {"root", "a", "b", "c"}
        change(cluster, "update NodeName=a3 Topology=tree:a")
        problem = findings(cluster)["no-switch"]["problem"]
        assert problem.startswith('a3: on no switch of topology "coarse"')
    finally:
        cluster.run("scontrol update NodeName=a3 Topology=tree:a,coarse:all,racks:r1")
        change(cluster, "delete PartitionName=new")


def test_a_partition_that_is_made_flat_gets_stock_placement(cluster):
    change(cluster, "create PartitionName=new Nodes=ALL Topology=plain")
    try:
        assert cluster.token(cluster.start(f"{TAG} -p new -N2"))["fallback"] == "topology"
    finally:
        cluster.clear()
        change(cluster, "delete PartitionName=new")


def test_a_flat_topology_is_no_fault_and_its_jobs_still_take_turns(cluster):
    cluster.reconfigure()
    jobs = [cluster.start(f"{TAG} -w a1,b1"), cluster.start(f"{TAG} -p loose -w a2,b2")]
    assert paced(cluster, jobs) == {"a-root", "b-root"}
    assert any("flat" in line for line in cluster.stagger_log())
    assert not [line for line in cluster.stagger_log() if "error: " in line]
    assert not findings(cluster)


def numbers(cluster, options, step):
    """By node, its lowest SLURM_PROCID and its SLURM_NODEID: under Slurm, and under stagger."""
    script = f"srun {step} {SHOW}; echo then; srun {step} stagger run {SHOW}"
    found = []
    for part in cluster.output(cluster.start(f"{TAG} {options}", script)).split("then\n"):
        rows = [line.split()[1:] for line in part.splitlines() if line.startswith("at ")]
        rows.sort(key=lambda row: -int(row[1]))
        assert [int(row[1]) for row in reversed(rows)] == list(range(len(rows)))
        found.append({node: (int(task), int(place)) for node, task, place in rows})
    return found


@pytest.mark.slurm("26.05")
@pytest.mark.parametrize("step", ["-n5 -m block", "-n10", "-n12", "-n4 -N2 -w b1,c1"])
def test_slurms_own_task_order_stays_where_it_is_as_good(cluster, step):
    slurms, ours = numbers(cluster, "-w a[1-2],b1,c[1-2]", step)
    assert slurms["c1"][0] == 0
    assert ours == slurms


@pytest.mark.slurm("26.05")
def test_a_better_order_keeps_rank_0_on_task_0_and_node_0_on_the_batch_host(cluster):
    # Slurm goes by these blocks, and the cables are those of the tree.
    moves = {"a2": "r3", "c2": "r1", "a1": "r2", "b1": "r1"}
    change(cluster, "create PartitionName=new Nodes=ALL Topology=racks")
    try:
        for node, block in moves.items():
            places = f"tree:{node[0]},coarse:all,racks:{block}"
            change(cluster, f"update NodeName={node} Topology={places}")
        slurms, ours = numbers(cluster, "-p new -N9", "-n18")
        assert ours != slurms
        by_rank = sorted(ours, key=ours.get)
        assert slurms[by_rank[0]][0] == 0
        assert by_rank[0] != "a1"
        assert ours["a1"][1] == 0
        assert sum(a[0] != b[0] for a, b in pairwise(by_rank)) == 2
    finally:
        cluster.clear()
        change(cluster, "delete PartitionName=new")
        for node in moves:
            places = f"tree:{node[0]},coarse:all,racks:r{'abc'.index(node[0]) + 1}"
            cluster.run(f"scontrol update NodeName={node} Topology={places}")


@pytest.mark.slurm("26.05")
def test_with_slurms_topology_order_off_ranks_start_at_the_batch_host(cluster):
    cluster.restart("overlay", site="SelectTypeParameters=CR_Core_Memory,CR_NO_DIST_TOPO_BLOCK\n")
    slurms, ours = numbers(cluster, "-w a[1-2],b1,c[1-2]", "-n10")
    assert slurms["a1"] == ours["a1"] == (0, 0)


@pytest.mark.slurm("26.05")
def test_tasks_that_are_dealt_start_at_the_batch_host(cluster):
    slurms, ours = numbers(cluster, "-w a[1-2],b1,c[1-2]", "-n5")
    assert slurms["a1"] == ours["a1"] == (0, 0)

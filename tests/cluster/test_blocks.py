"""topology/block, which Slurm has from 23.11."""

from collections import Counter

import pytest

from cluster import wait_for

pytestmark = pytest.mark.slurm("23.11")
TAG = "--exclusive --comment=model:half"


@pytest.fixture
def blocks(cluster):
    leaves = cluster.layout.leaves.items()
    lines = "".join(f"BlockName={leaf} Nodes={','.join(nodes)}\n" for leaf, nodes in leaves)
    sizes = "BlockSizes=3,6,12" if cluster.release >= "24.05" else "BlockLevels=0-2"
    cluster.write("topology.conf", f"{lines}{sizes}\n")
    try:
        cluster.restart("sched", site="TopologyPlugin=topology/block\n")
        yield cluster
    finally:
        cluster.write("topology.conf", cluster.layout.topology_conf())


def test_jobs_across_two_blocks_take_turns_and_a_third_keeps_to_slurms_blocks(blocks):
    across = blocks.start(f"{TAG} -w a[1-3],b1")
    assert blocks.token(across)["reason"] == "alone"
    other = blocks.start(f"{TAG} -N4")
    assert {node[0] for node in blocks.nodes(other)} == {"c", "d"}
    assert blocks.token(other)["reason"] == "alone"
    blocks.clear()

    shared = "--comment=model:half --mem=50 -w a[1-3],b1"
    jobs = [blocks.start(shared) for _ in range(2)]
    assert wait_for("slots", lambda: all(blocks.slot(job) for job in jobs))


@pytest.mark.slurm("24.05")
def test_a_job_in_segments_gets_whole_ones_away_from_a_loud_job(blocks):
    blocks.start(f"{TAG} -w a[1-3],b1")

    def per_block(options):
        job = blocks.start(f"{options} -N4 --segment=2")
        counts = Counter(node[0] for node in blocks.nodes(job))
        blocks.cancel(job)
        return counts

    assert per_block("--exclusive")["b"] == 2
    assert per_block(TAG) == {"c": 2, "d": 2}

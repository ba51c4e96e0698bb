"""topology/block, which Slurm has from 23.11."""

from cluster import wait_for

TAG = "--exclusive --comment=model:half"


def test_jobs_across_two_blocks_take_turns_and_a_third_keeps_to_slurms_blocks(cluster):
    leaves = cluster.layout.leaves.items()
    blocks = "".join(f"BlockName={leaf} Nodes={','.join(nodes)}\n" for leaf, nodes in leaves)
    cluster.write("topology.conf", blocks + "BlockSizes=3,6,12\n")
    try:
        cluster.restart("sched", site="TopologyPlugin=topology/block\n")
        across = cluster.start(f"{TAG} -w a[1-3],b1")
        assert cluster.token(across)["reason"] == "alone"
        other = cluster.start(f"{TAG} -N4")
        assert {node[0] for node in cluster.nodes(other)} == {"c", "d"}
        assert cluster.token(other)["reason"] == "alone"
        cluster.clear()

        shared = "--comment=model:half --mem=50 -w a[1-3],b1"
        jobs = [cluster.start(shared) for _ in range(2)]
        assert wait_for("slots", lambda: all(cluster.slot(job) for job in jobs))
    finally:
        cluster.write("topology.conf", cluster.layout.topology_conf())

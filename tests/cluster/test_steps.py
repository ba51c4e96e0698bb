"""The ways to start a step: each is ordered and has one leader, or one line says why not."""

import pytest

from lab import lab
from layout import Layout, shuffled_leaves

JOB = "-N4 --exclusive --comment=model:half"
# Each task's node and rank, and whether it leads.
SHOW = "sh -c 'echo $(hostname) ${%s:-none} ${STAGGER_SLOT_FILE:+leads}'"
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none"


@pytest.fixture(scope="module")
def site():
    with lab(Layout(shuffled_leaves("ab", 2))) as running:
        yield running


def run(cluster, launch, rank="SLURM_PROCID", options=JOB):
    """The nodes by rank, those of the leaders, and stagger's lines but that about the gate."""
    lines = cluster.output(cluster.start(options, f"{launch} {SHOW % rank}")).splitlines()
    tasks = [line.split() for line in lines if line.startswith("n")]
    nodes = {task[1]: task[0] for task in tasks}
    said = [line for line in lines if line.startswith("stagger: ") and "no gate" not in line]
    ranks = [nodes.get(str(rank)) for rank in range(len(tasks))]
    return ranks, [task[0] for task in tasks if "leads" in task], said


@pytest.mark.parametrize(
    ("step", "ranks", "moved"),
    [
        ("-n8", "n1 n1 n3 n3 n2 n2 n4 n4", "n2 2-3 -> 4-5; n3 4-5 -> 2-3"),
        ("-n6", "n1 n1 n3 n2 n2 n4", "n2 2-3 -> 3-4; n3 4 -> 2"),
        ("-n8 -m cyclic", "n1 n3 n2 n4 n1 n3 n2 n4", "n2 1,5 -> 2,6; n3 2,6 -> 1,5"),
        ("-N3 -n3 -w n1,n2,n3", "n1 n3 n2", "n2 1 -> 2; n3 2 -> 1"),
    ],
    ids=["even", "uneven", "cyclic", "some-nodes"],
)
def test_a_step_is_ordered_and_prints_its_map(cluster, step, ranks, moved):
    nodes, leaders, (line,) = run(cluster, f"srun {step} stagger run")
    assert (nodes, leaders) == (ranks.split(), ["n1"])
    assert line.endswith(f"have become these ranks: {moved}")


@pytest.mark.parametrize(
    ("step", "why"),
    [
        ("-n12 -m plane=2", "srun -m block"),
        ("-n6 -m cyclic", "srun -m block"),
        ("-N3 -n3 -w n2,n3,n4", "first node"),
    ],
)
def test_a_step_that_is_not_ordered_says_why(cluster, step, why):
    nodes, leaders, (line,) = run(cluster, f"srun {step} stagger run")
    assert (None in nodes, len(leaders)) == (False, 1)
    assert why in line


def test_mpirun_has_one_leader_and_follows_a_host_file(cluster):
    rank = "OMPI_COMM_WORLD_RANK"
    nodes, leaders, (line,) = run(cluster, f"{MPIRUN} --map-by ppr:1:node stagger run", rank)
    assert (nodes, leaders) == (["n1", "n2", "n3", "n4"], ["n1"])
    assert "stagger hostfile" in line
    launch = f"stagger hostfile > hosts; {MPIRUN} --hostfile hosts --map-by seq stagger run"
    for name in (rank, "STAGGER_NODE_RANK"):
        assert run(cluster, launch, name)[:2] == (["n1", "n3", "n2", "n4"], ["n1"])


def test_the_host_file_recipe_is_not_told_to_change(cluster):
    launch = "stagger hostfile > hosts; SLURM_HOSTFILE=hosts srun -m arbitrary stagger run"
    nodes, leaders, said = run(cluster, launch)
    assert (nodes, leaders) == (["n1", "n3", "n2", "n4"], ["n1"])
    assert not any("keep" in line for line in said)


def test_of_a_pair_only_the_inner_one_speaks_and_it_has_the_outers_mode(cluster):
    code = "import os, stagger; stagger.gate(); print('NCCL_PROFILER_PLUGIN' in os.environ)"
    script = f'stagger run --share=$PWD --nccl=off srun stagger run python3 -c "{code}"'
    output = cluster.output(cluster.start(JOB, script))
    assert (output.count("False"), output.count("1 iterations")) == (4, 1)
    assert "no gate" not in output


def test_before_srun_it_gives_no_node_a_rank_and_says_so(cluster):
    nodes, _, (line,) = run(cluster, "stagger run srun", "STAGGER_NODE_RANK")
    assert nodes == [None] * 4
    assert "put `stagger run` after srun" in line


def test_an_unknown_model_is_named_in_its_own_jobs_output_alone(cluster):
    *_, (line,) = run(cluster, "srun stagger run", options="-N2 --comment=model:llama")
    assert 'no model "llama"' in line
    assert "model:auto" in line
    child = "sbatch --parsable -N1 --wrap 'stagger run true'"
    job = cluster.start("-N1 --comment=model:llama", child)
    assert cluster.output(int(cluster.output(job))) == ""
    assert "model:auto" in cluster.run("stagger profile show llama 2>&1", check=False)

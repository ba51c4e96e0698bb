"""Tagged jobs get better nodes, and Slurm's own policy stands."""

import pytest

from cluster import wait_for

TAG = "--comment=model:half"


def leaves(nodes):
    return {node[0] for node in nodes}


@pytest.mark.parametrize("whole", ["--exclusive --ntasks-per-node=4", "--ntasks-per-node=4"])
def test_a_tagged_job_keeps_off_the_uplink_that_stock_would_share(cluster, whole):
    first = cluster.nodes(cluster.start(f"{TAG} {whole} -w a[1-3],b1"))
    stock = cluster.start(f"-N4 {whole}")
    assert leaves(cluster.nodes(stock)) & leaves(first)
    cluster.cancel(stock)
    tagged = cluster.start(f"{TAG} -N4 {whole}")
    assert not leaves(cluster.nodes(tagged)) & leaves(first)
    assert cluster.run("sinfo -h -t alloc,mix -o %D") == "8"
    assert cluster.run(f"srun --jobid={tagged} -N4 -n4 hostname | sort").split() == cluster.nodes(
        tagged
    )


def story_of_untagged_jobs(cluster):
    comments = ["", "--comment=ProjectA", "--comment=model:unheard-of", "--comment=basemodel:half"]
    sizes = ["-N4 --exclusive", "-N2", "-n5", "-N3 --exclusive"]
    jobs = [
        cluster.start(f"{size} {comment}") for size, comment in zip(sizes, comments, strict=True)
    ]
    story = [(cluster.nodes(job), cluster.field(job, "system_comment")) for job in jobs]
    cluster.clear()
    return story


def test_untagged_jobs_get_stocks_nodes_and_an_unknown_model_is_named_once(cluster):
    ours = story_of_untagged_jobs(cluster)
    assert story_of_untagged_jobs(cluster) == ours
    assert len([line for line in cluster.stagger_log() if "unheard-of" in line]) == 1
    cluster.restart("stock")
    assert story_of_untagged_jobs(cluster) == ours


def test_gpus_are_allocated_and_given_back(cluster):
    script = "srun printenv CUDA_VISIBLE_DEVICES"
    holders = [cluster.start(f"{TAG} -N2 --gres=gpu:1") for _ in range(2)]
    assert cluster.nodes(holders[0]) == cluster.nodes(holders[1])
    job = cluster.start(f"{TAG} -N4 --gres=gpu:2", script)
    assert not set(cluster.nodes(job)) & set(cluster.nodes(holders[0]))
    assert cluster.output(job).split() == ["0,1"] * 4
    assert len(cluster.nodes(cluster.start(f"{TAG} --gpus=3"))) == 2
    cluster.clear()
    assert cluster.output(cluster.start(f"{TAG} -N12 --gres=gpu:2", script)).count("0,1") == 12


def test_memory_is_respected(cluster):
    cluster.start("--mem=3000 -N6 -w c[1-3],d[1-3]")
    cluster.start(f"{TAG} --exclusive -w a1,b1")
    assert cluster.nodes(cluster.start(f"{TAG} -N4 --mem=3500")) == ["a2", "a3", "b2", "b3"]


def test_nodelist_and_exclude_hold(cluster):
    cluster.start(f"{TAG} --exclusive -w a1,b1")
    assert {"a2", "b2"} <= set(cluster.nodes(cluster.start(f"{TAG} --exclusive -N3 -w a2,b2")))
    job = cluster.start(f"{TAG} --exclusive -N3 -x c[1-2],d[1-2]")
    assert not set(cluster.nodes(job)) & {"c1", "c2", "d1", "d2"}


def test_switches_holds_a_job_back_until_one_leaf_has_room(cluster):
    blockers = [cluster.start(f"--exclusive -w {leaf}[1-2]") for leaf in "abcd"]
    job = cluster.submit(f"{TAG} --exclusive -N2 --switches=1@10:00")
    wait_for("a reason", lambda: cluster.field(job, "Reason") != "None")
    assert cluster.field(job, "State") == "PENDING"
    cluster.cancel(blockers[2])
    wait_for("the job", lambda: cluster.field(job, "State") == "RUNNING")
    assert leaves(cluster.nodes(job)) == {"c"}


@pytest.mark.parametrize("whole", ["--exclusive", "--ntasks-per-node=4"])
def test_light_nodes_go_first_even_across_a_busy_uplink(cluster, whole):
    cluster.run("scontrol update NodeName=c[1-3],d[1-3] Weight=50")
    try:
        cluster.start(f"{TAG} --exclusive -w a1,b1")
        assert cluster.nodes(cluster.start(f"{TAG} -N4 {whole}")) == ["a2", "a3", "b2", "b3"]
    finally:
        cluster.run("scontrol update NodeName=c[1-3],d[1-3] Weight=1")


def test_reservations_hold(cluster):
    reserve = "ReservationName=r StartTime=now Duration=10 Users=root Nodes=c[1-3],d[1-3]"
    cluster.run(f"scontrol create {reserve}")
    try:
        cluster.start(f"{TAG} --exclusive -w a1,b1")
        assert leaves(cluster.nodes(cluster.start(f"{TAG} --exclusive -N4"))) == {"a", "b"}
        inside = cluster.start(f"{TAG} --exclusive -N4 --reservation=r")
        assert leaves(cluster.nodes(inside)) == {"c", "d"}
    finally:
        cluster.clear()
        cluster.run("scontrol delete ReservationName=r")


def test_backfill_starts_a_short_job_and_protects_the_waiting_one(cluster):
    first = cluster.nodes(cluster.start(f"{TAG} --exclusive -w a[1-3],b1 -t 10"))
    waiting = cluster.submit("--exclusive -N12 -t 10")
    long = cluster.submit(f"{TAG} --exclusive -N4 -t 60")
    short = cluster.start(f"{TAG} --exclusive -N4 -t 2")
    assert "Scheduler=Backfill" in cluster.run(f"scontrol show job {short}")
    assert not leaves(cluster.nodes(short)) & leaves(first)
    assert [cluster.field(job, "State") for job in (waiting, long)] == ["PENDING"] * 2


def test_preemption_takes_the_victim_that_stock_names(cluster):
    victim = cluster.start(f"{TAG} --exclusive -N12")
    job = cluster.start(f"{TAG} --exclusive -N4 -p urgent")
    assert cluster.field(victim, "State") == "PREEMPTED"
    assert len(cluster.nodes(job)) == 4
    assert cluster.token(job)["job"] == job

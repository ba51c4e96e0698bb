"""Stock Slurm is the oracle: the same seeded jobs and events, with and without stagger."""

import random
from collections import Counter
from contextlib import ExitStack

import pytest

from backup import backup
from cluster import wait_for
from twins import (
    BACKFILL_AND_REQUEUE,
    GANGS_AND_SUSPEND,
    HARDWARE,
    at_rest,
    registered,
    starts,
    twins,
)

SCHEDULINGS = {"backfill": BACKFILL_AND_REQUEUE, "gangs": GANGS_AND_SUSPEND}
ROUNDS = 6
TRIALS = 80
TAG = "--comment=model:half"
SHAPES = [
    "-N{} --exclusive",
    "-N{} --exclusive -C usual",
    "-N{} --mem=0",
    "-N{} --ntasks-per-node=4",
    "-N{} --gres=gpu:1",
    "-N{}-5 --exclusive",
    "-n{} -c3",
    "--gpus={}",
]
RESERVATION = "ReservationName=r StartTime=now Duration=infinite Users=root Flags=IGNORE_JOBS"


@pytest.fixture(params=SCHEDULINGS)
def pair(request):
    with twins(SCHEDULINGS[request.param]) as both:
        yield both


def request_for(draw):
    partition = draw.choice(["main", "main", "shared", "shared", "urgent"])
    return f"-p {partition} {draw.choice(SHAPES).format(draw.choice([2, 2, 3, 4]))}"


def submissions(draw, hours, backfilling):
    """One round's. No two time limits are so close that the clock could decide between them."""
    jobs = [request_for(draw) for _ in range(3)]
    jobs += [f"--array=1-2 -N{draw.randint(1, 2)}", "-n1"]
    jobs += ["-N9 --exclusive"] * backfilling
    jobs = [f"{job} -t {hours.pop()}:00:00" for job in jobs]
    # Only backfill starts a heterogeneous job.
    if backfilling:
        limit = f"-t {hours.pop()}:00:00"
        jobs.append(f"-N1 {limit} : -N2 --gres=gpu:1 {limit}")
    draw.shuffle(jobs)
    return [f"sbatch {job} --wrap 'sleep 3000'" for job in jobs]


def endings(draw, jobs):
    """A requeued job would come back at a time that the clock decides, so it always ends."""
    leaders = {name: job for name, job in jobs.items() if "+" not in name or name.endswith("+0")}
    chance = {"RUNNING": 0.5, "SUSPENDED": 0.5, "PENDING": 0.8}
    ending = [
        name
        for name, job in leaders.items()
        if job.restarts != "0" or draw.random() < chance[job.state]
    ]
    return [f"scancel {name.removesuffix('+0')}" for name in ending]


def fail_to_reconfigure(cluster):
    site = (cluster.folder / "etc/site.conf").read_text()
    cluster.write("site.conf", site + "SchedulerType=sched/missing\n")
    assert cluster.run("scontrol reconfigure || echo failed").endswith("failed")
    cluster.write("site.conf", site)


def test_with_no_tags_every_job_starts_in_the_same_order_on_the_same_nodes(pair):
    draw, backfilling = random.Random(1), pair.scheduling is BACKFILL_AND_REQUEUE
    hours = draw.sample(range(1, 100), 99)
    jobs, seen = {}, set()
    with ExitStack() as stack:
        standby = dict(pair.each(lambda cluster: (cluster, stack.enter_context(backup(cluster)))))
        mishaps = {
            2: fail_to_reconfigure,
            3: lambda cluster: standby[cluster].take_over(),
            4: lambda cluster: standby[cluster].give_way(),
            5: lambda cluster: standby[cluster].take_over(),
        }
        if pair.stock.release == "24.05":
            # Even in stock 24.05, a backup hangs when it is to give control back.
            del mishaps[4], mishaps[5]
        if not backfilling:
            # Even stock 22.05 never starts the main scheduler on a backup.
            mishaps = {
                2: fail_to_reconfigure,
                4: lambda cluster: standby[cluster].restart_primary(),
            }
        if pair.stock.release in ("23.11", "24.05"):
            # With slurmdbd, Slurm may then corrupt its heap while it refreshes its associations.
            del mishaps[2]
        for number in range(ROUNDS):
            if number in mishaps:
                pair.each(mishaps[number])
                pair.each(registered)
            events = endings(draw, dict(sorted(jobs.items())))
            events += submissions(draw, hours, backfilling)
            if number in (1, 3):
                events.append("sbatch -p urgent -N7 --exclusive -t 150:00:00 --wrap 'sleep 3000'")
            if number == 1:
                events.append(f"scontrol create {RESERVATION} Nodes=d[2-3]")
                events.append("sbatch --reservation=r -n1 -t 200:00:00 --wrap 'sleep 3000'")
            jobs, ours = pair.play(events)
            assert ours == jobs, f"round {number}"
            assert starts(pair.ours) == starts(pair.stock), f"round {number}"
            seen |= {job.state for job in jobs.values()}
            seen |= {"requeued" for job in jobs.values() if job.restarts != "0"}
            seen |= {mark for name in jobs for mark in "+_" if mark in name and jobs[name].nodes}
    # The stream did all that it is meant to.
    assert seen >= {"RUNNING", "PENDING", "_"}
    assert seen >= ({"requeued", "+"} if backfilling else {"SUSPENDED"})
    assert len(starts(pair.stock)) >= 2 * ROUNDS
    assert not [line for line in pair.ours.stagger_log() if "error: " in line]


def test_from_the_same_state_a_tagged_job_differs_only_in_which_equal_nodes_it_gets(pair):
    draw, jobs, moved = random.Random(1), {}, 0
    # With no thought for later jobs, stagger leaves stock's choice more often.
    pair.ours.configure(more="[placement]\nfragment_charge = 0\n")
    pair.run(f"scontrol create {RESERVATION} Nodes=d2")
    wait_for("the core", lambda: "running_jobs" in pair.ours.metrics())

    def hosts(hostlists):
        return set(pair.stock.run(f"scontrol show hostnames '{','.join(hostlists)}'").split())

    def allocate(options):
        stock, ours = pair.each(lambda cluster: cluster.allocate(f"{TAG} {options}"))
        assert ours == stock, options
        return str(stock), *pair.each(at_rest)

    for _ in range(TRIALS):
        options = request_for(draw)
        before, (name, jobs, ours) = jobs, allocate(options)
        if name in jobs and ours[name].nodes != jobs[name].nodes:
            moved += 1
            stocks_nodes, our_nodes = hosts([jobs[name].nodes]), hosts([ours[name].nodes])
            kinds = [Counter(HARDWARE[node] for node in on) for on in (stocks_nodes, our_nodes)]
            assert kinds[0] == kinds[1], options
            in_use = hosts(job.nodes for job in before.values()) if before else set()
            assert not (stocks_nodes ^ our_nodes) & (in_use | {"d2"}), options
            assert ours | {name: ours[name]._replace(nodes=jobs[name].nodes)} == jobs, options
            # Both get stock's nodes, to be in the same state again.
            pair.run(f"scancel {name}")
            pair.each(at_rest)
            _, jobs, ours = allocate(f"{options} -w {jobs[name].nodes}")
        assert ours == jobs, options
        while len(jobs) > draw.randint(1, 4):
            pair.run(f"scancel {draw.choice(sorted(jobs))}")
            jobs, ours = pair.each(at_rest)
            assert ours == jobs
    assert moved >= 3

"""Ways in which a plugin could harm Slurm's own scheduling, each in the smallest case."""

from functools import partial

import pytest

from backup import BACKUP_HOST, backup
from cluster import wait_for
from lab import lab
from layout import Layout, even_leaves

TAG = "--comment=model:half"
MULTIFACTOR = (
    "PriorityType=priority/multifactor\nPrioritySiteFactorPlugin=site_factor/stagger\n"
    "PriorityWeightPartition=1\n"
)
# With no charge for what it leaves to later jobs, stagger takes the best nodes that it is shown.
GREEDY = "[placement]\nfragment_charge = 0\n"
SUSPEND = "PreemptMode=SUSPEND,GANG\nSchedulerTimeSlice=60000\n"


# Even in stock 24.05, a backup hangs when it is to give control back.
@pytest.mark.slurm("22.05", but="24.05")
@pytest.mark.parametrize("shim", ["sched", "overlay"])
def test_backfill_runs_after_a_second_takeover(shim):
    layout = Layout(even_leaves("a", 2), more=BACKUP_HOST)
    with lab(layout, shim) as cluster, backup(cluster) as standby:
        standby.take_over()
        standby.give_way()
        standby.take_over()
        assert cluster.backfills()
        assert cluster.token(cluster.start(f"{TAG} -N2"))


def test_renewed_leases_do_not_end_a_backfill_pass(cluster):
    # Backfill lets go of its locks after each job, so that a pass spans several renewals.
    slow = "bf_interval=1,bf_max_time=60,bf_yield_interval=1,batch_sched_delay=0"
    cluster.restart("sched", site=f"SchedulerParameters={slow}\n")
    paced = [cluster.start(f"{TAG} --exclusive -t 60 -w a{n},b{n}") for n in (1, 2)]
    wait_for("slots", lambda: all(cluster.slot(job) for job in paced))
    cluster.run("scontrol update PartitionName=main State=DOWN")
    for _ in range(14):
        cluster.submit("--exclusive -t 60 -N12")
    last = cluster.submit("--exclusive -t 2")
    cluster.run("scontrol update PartitionName=main State=UP")
    leases = set()

    def started():
        leases.add(cluster.token(paced[0])["lease"]["until_ms"])
        return cluster.field(last, "State") == "RUNNING"

    wait_for("the last job", started)
    assert len(leases) >= 3


@pytest.mark.parametrize("whole", ["--exclusive", "--ntasks-per-node=4"])
def test_a_suspended_job_keeps_its_nodes_while_others_are_free(cluster, whole):
    cluster.write("stagger.toml", cluster.layout.stagger_toml(more=GREEDY))
    cluster.restart("sched", site=SUSPEND)
    cluster.start(f"{TAG} --exclusive -w b[2-3],c[2-3],d[2-3]")
    suspended = cluster.start("--ntasks-per-node=4 -w a[1-3],b1")
    urgent = cluster.start("-n4 -p urgent -w b1")
    wait_for("the preemption", lambda: cluster.field(suspended, "State") == "SUSPENDED")
    # The suspended job's nodes would be better: they are on one leaf, and the uplinks are busy.
    assert cluster.nodes(cluster.start(f"{TAG} -p urgent -N2 {whole}")) == ["c1", "d1"]
    cluster.cancel(urgent)
    wait_for("the job to go on", lambda: cluster.field(suspended, "State") == "RUNNING")


def test_a_tagged_job_gets_nodes_equal_to_stocks():
    """Of the leaves that a job may have with c, stock takes b, whose uplink is busy."""
    others = {
        "e": "CPUs=8",
        "f": "RealMemory=8000",
        "g": "MemSpecLimit=500",
        "h": "Sockets=1 CoresPerSocket=2 ThreadsPerCore=2",
        "i": "Gres=gpu:2,fpga:1",
    }
    leaves = even_leaves("a", 1) | even_leaves("b", 2) | even_leaves("c", 3)
    leaves |= even_leaves("defghi", 1)
    hardware = {f"{leaf}1": line for leaf, line in others.items()}
    with lab(Layout(leaves, hardware, "GresTypes=gpu,fpga\n")) as cluster:
        cluster.configure(more=GREEDY)
        cluster.start(f"{TAG} --exclusive -w a1,b1")

        def fourth_node(options, spare):
            barred = ",".join(f"{leaf}1" for leaf in "defghi" if leaf not in spare)
            job = cluster.allocate(f"{options} -N4 --exclusive --mem=0 -x {barred}")
            [node] = set(cluster.nodes(job)) - set(leaves["c"])
            cluster.cancel(job)
            return node

        assert fourth_node(TAG, "d") == "d1"
        for leaf in others:
            assert [fourth_node("", leaf), fourth_node(TAG, leaf)] == ["b2", "b2"], others[leaf]
        assert fourth_node(TAG, "defg") == "d1"


def test_exclusive_by_label_is_packed_as_stock_packs_it(cluster):
    cluster.restart("sched", site="MCSPlugin=mcs/user\nMCSParameters=enforced,ondemandselect\n")
    first, second = (cluster.start(f"{TAG} --exclusive=mcs -N2") for _ in range(2))
    assert cluster.nodes(first) == cluster.nodes(second)


def test_the_pause_stops_a_partition_that_is_set_to_be_active(cluster):
    observe, active = 'mode = "observe"\n', '[partitions.main]\nmode = "active"\n'
    cluster.configure(top=observe, more=active)
    paced = [cluster.start(f"{TAG} --exclusive -w a{n},b{n}") for n in (1, 2)]
    wait_for("slots", lambda: all(cluster.slot(job) for job in paced))

    def nodes_and_variable(options):
        job = cluster.start(f"{options} --exclusive -N4", "echo [$STAGGER_JOB_ID]")
        output = cluster.output(job)
        cluster.cancel(job)
        return cluster.nodes(job), output

    assert nodes_and_variable(TAG)[1] != "[]\n"
    cluster.configure(top="paused = true\n" + observe, more=active)
    wait_for("the slots to be withdrawn", lambda: not any(cluster.slot(job) for job in paced))
    assert nodes_and_variable(TAG) == nodes_and_variable("")
    cluster.configure(top=observe, more=active)
    wait_for("the slots to return", lambda: all(cluster.slot(job) for job in paced))


def site_factor(cluster, job):
    """Releasing a job makes Slurm work out its priority."""
    cluster.run(f"scontrol hold {job}; scontrol release {job}")
    ask = f"sprio -h -j {job} -o %S | grep -v Unable"
    return int(wait_for("its priority", lambda: cluster.run(ask, check=False)))


@pytest.mark.parametrize("stop", ['mode = "observe"\n', "paused = true\n"])
def test_a_site_factor_is_the_operators_unless_stagger_is_active(cluster, stop):
    def load(top):
        """A restart forgets all but Slurm's saved state, as a reconfigure does from 23.11."""
        cluster.write("stagger.toml", top + cluster.layout.stagger_toml("sjf-bco"))
        cluster.restart("sched", site=MULTIFACTOR)
        wait_for("the core", lambda: cluster.token(blocker) or top)

    factor = partial(site_factor, cluster)
    blocker = cluster.start(f"{TAG} --exclusive -N12")
    load(stop)
    raised, plain, changed = (cluster.submit("--exclusive") for _ in range(3))
    cluster.run(f"scontrol update job={raised} SiteFactor=7777")
    assert [factor(raised), factor(plain)] == [7777, 0]
    load("")
    wait_for("stagger's factor", lambda: 0 < factor(plain) == factor(raised) == factor(changed))
    cluster.run(f"scontrol update job={changed} SiteFactor=5555")
    load(stop)
    assert [factor(raised), factor(plain), factor(changed)] == [7777, 0, 5555]


def test_a_file_that_hangs_does_not_hang_slurms_shutdown(cluster):
    journal = f"{cluster.folder}/state/stagger/decisions.jsonl"
    cluster.run(f"rm -f {journal}; mkfifo {journal}", "ctl")
    try:
        cluster.start(f"{TAG} -N2")
        pid = (cluster.folder / "run/slurmctld.pid").read_text().strip()
        waits = f"cat /proc/{pid}/task/*/wchan"
        wait_for("the worker to hang", lambda: "partner" in cluster.run(waits, "ctl", check=False))
        cluster.stop_controller()
        assert "it is left behind" in cluster.log()
        assert "Saving all slurm state" in cluster.log()
    finally:
        cluster.run(f"rm {journal}", "ctl")
        cluster.restart("sched")

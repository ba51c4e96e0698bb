"""A real slurmctld with thousands of cloud nodes, which need no slurmd. Jobs stay CONFIGURING."""

from collections.abc import Iterator
from contextlib import contextmanager

from cluster import Form, wait_for
from lab import Lab, lab
from layout import Layout

LEAF = 32
SHAPE = "CPUs=64 Sockets=2 CoresPerSocket=32 RealMemory=500000 Gres=gpu:8"


def slurm_lines(nodes: int) -> str:
    return f"""\
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=86400
ResumeTimeout=30000
ResumeRate=0
SlurmdTimeout=0
MaxArraySize=10001
MaxJobCount=50000
MinJobAge=2
PreemptType=preempt/none
PreemptMode=OFF
SchedulerParameters=default_queue_depth=100000,sched_interval=1,max_sched_time=5,bf_interval=300,\
batch_sched_delay=0
NodeName=n[1-{nodes}] State=CLOUD {SHAPE}
PartitionName=cloud Nodes=n[1-{nodes}] Default=YES State=DOWN
"""


def restart(cluster: Lab, nodes: int, form: Form, variables: str = "", site: str = "") -> None:
    """With no jobs, and the partition down."""
    cluster.stop_controller()
    cluster.run(f"rm -rf {cluster.folder}/state/*", "ctl")
    cluster.write("site.conf", cluster.site_conf(form) + slurm_lines(nodes) + site)
    cluster.mark_log()
    cluster.run(f"{variables} slurmctld", "ctl")
    wait_for("the controller", lambda: "Running as primary" in cluster.log(), 300)
    if form != "stock":
        wait_for("stagger to load", cluster.stagger_log)


@contextmanager
def cloud(nodes: int, leaf: int = LEAF) -> Iterator[Lab]:
    with lab(Layout({"a": ["a1"]}), slurmds=False) as cluster:
        count = nodes // leaf
        leaves = [f"SwitchName=s{n} Nodes=n[{leaf * n + 1}-{leaf * (n + 1)}]" for n in range(count)]
        root = f"SwitchName=root Switches=a,s[0-{count - 1}]"
        cluster.write("topology.conf", "\n".join([*leaves, "SwitchName=a Nodes=a1", root, ""]))
        cluster.write("stagger.toml", "[fabric]\nnode_gbps = 50\noversubscription = 32\n")
        # Slurm holds a node that is created to this file.
        cluster.write("gres.conf", "Name=gpu File=/dev/tty[0-7]\n")
        yield cluster

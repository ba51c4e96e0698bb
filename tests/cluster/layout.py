"""The shape of a test cluster, and the Slurm files that describe it."""

from dataclasses import dataclass, field

LINK_MBIT = 500


def shaper(mbit: int = LINK_MBIT) -> str:
    # With a burst under 64 KB, which is one offloaded segment, the shaper turns unstable.
    return f"tbf rate {mbit}mbit burst 96kb limit 400kb"


def even_leaves(names: str, size: int) -> dict[str, list[str]]:
    """Leaf `a` has the nodes a1, a2 and so on."""
    return {leaf: [f"{leaf}{number}" for number in range(1, size + 1)] for leaf in names}


def shuffled_leaves(names: str, size: int) -> dict[str, list[str]]:
    """The nodes n1, n2 and so on are dealt across the leaves, as in a cloud."""
    count = len(names)
    return {
        leaf: [f"n{first + count * place}" for place in range(size)]
        for first, leaf in enumerate(names, start=1)
    }


def model(name: str, period_ms: int, burst_ms: int, jitter: float = 0.03) -> str:
    """A stagger.toml table for a model that ends each iteration with one burst at full rate."""
    burst = f"start_ms = {period_ms - burst_ms}, length_ms = {burst_ms}, gbps = {LINK_MBIT / 1000}"
    times = f"period_ms = {period_ms}\njitter = {jitter}"
    return f"[models.{name}]\n{times}\nbursts = [{{ {burst} }}]\n"


MODELS = model("half", 200, 90) + model("third", 200, 60) + model("slower", 290, 130)
YIELDING = "[yielding]\nenabled = true\n"


@dataclass(frozen=True)
class Layout:
    """Leaves under one root. Every link, uplinks included, has the rate of one node."""

    leaves: dict[str, list[str]] = field(default_factory=lambda: even_leaves("abcd", 3))
    # For some nodes, what their lines of slurm.conf say beyond the default; and more lines.
    hardware: dict[str, str] = field(default_factory=dict)
    more: str = ""
    # In the lab, each rail is a copy of all switches and links, with an equal share of the rate.
    rails: int = 1
    # No file knows the nodes or the leaves. Each node brings its place when its slurmd starts.
    joins: bool = False

    @property
    def suffixes(self) -> list[str]:
        """What the names of hosts, switches and links end in, on each rail."""
        return ["", *(f"-r{rail}" for rail in range(1, self.rails))]

    @property
    def nodes(self) -> list[str]:
        return sorted(node for nodes in self.leaves.values() for node in nodes)

    def leaf_of(self, node: str) -> str:
        return next(leaf for leaf, on in self.leaves.items() if node in on)

    def topology_conf(self) -> str:
        if self.joins:
            return "SwitchName=root\n"
        lines = [f"SwitchName={leaf} Nodes={','.join(on)}" for leaf, on in self.leaves.items()]
        return "\n".join([*lines, f"SwitchName=root Switches={','.join(self.leaves)}", ""])

    def stagger_toml(self, policy: str = "stagger", more: str = "") -> str:
        """`more` may begin with keys of [controller]. No job is set free unless it asks."""
        experiment = "" if "[experiment]" in more else "[experiment]\nfree_share = 0\n"
        gbps = LINK_MBIT / 1000
        rails = f"rails = {self.rails}\n" if self.rails > 1 else ""
        return (
            f'policy = "{policy}"\n'
            f"[fabric]\nnode_gbps = {gbps}\n{rails}[[fabric.override]]\nlevel = 0\ngbps = {gbps}\n"
            f"{experiment}{MODELS}[controller]\nlease_s = 8\npoll_s = 1\n{more}"
        )

    def slurm_conf(self, folder: str) -> str:
        """The part that every test shares. `site.conf` holds the rest, and overrides it."""
        nodes = "\n".join(f"NodeName={node} {self.hardware.get(node, '')}" for node in self.nodes)
        nodes = "MaxNodeCount=64" if self.joins else nodes
        return f"""\
ClusterName=lab
SlurmctldHost=ctl
SlurmUser=root
AuthType=auth/munge
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/run/slurmctld.pid
SlurmctldLogFile={folder}/log/slurmctld.log
SlurmdSpoolDir={folder}/spool/%n
SlurmdPidFile={folder}/run/%n.pid
SlurmdLogFile={folder}/log/%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
KillWait=2
ReturnToService=2
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
TopologyPlugin=topology/tree
GresTypes=gpu
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=DEFAULT CPUs=4 RealMemory=4000 Gres=gpu:2
{nodes}
PartitionName=main Nodes=ALL Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
{self.more}Include site.conf
"""

"""Two equal labs, one under stock Slurm and one under stagger, to which the same things happen.

Nothing in them may depend on timing. So only one of Slurm's two schedulers runs, it stands still
while any job is completing, and each round's events reach it all at once.
"""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from backup import BACKUP_HOST
from cluster import wait_for
from lab import Lab, lab
from layout import Layout

T = TypeVar("T")

# Each kind is on several leaves.
HARDWARE = {
    **dict.fromkeys(["a1", "a2", "b1", "b2", "c1", "d1", "d2"], "Features=usual"),
    **dict.fromkeys(["a3", "c2", "c3"], "CPUs=8"),
    **dict.fromkeys(["b3", "d3"], "RealMemory=8000"),
}
# Without the flag, Slurm 26.05 does not log what backfill starts.
STEADY = f"{BACKUP_HOST}CompleteWait=600\nSlurmctldDebug=debug\nDebugFlags=HetJob\nMinJobAge=3600\n"
# It frees all nodes at one moment. Undrained nodes would come back one by one, as they answer.
BARRIER = (
    "ReservationName=barrier StartTime=now Duration=infinite Users=root Nodes=ALL"
    " Flags=MAINT,IGNORE_JOBS"
)


@dataclass(frozen=True)
class Scheduling:
    lines: str
    # What the scheduler logs once it holds the locks for a pass.
    begins: str


BACKFILL_AND_REQUEUE = Scheduling(
    "PreemptMode=REQUEUE\n"
    "SchedulerParameters=sched_interval=-1,bf_interval=1,bf_max_time=600,bf_window=43200,"
    "bf_yield_interval=10000000\n"
    "PartitionName=shared Nodes=ALL\n",
    "_attempt_backfill: beginning",
)
GANGS_AND_SUSPEND = Scheduling(
    "PreemptMode=SUSPEND,GANG\nSchedulerTimeSlice=60000\n"
    "SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=-1,max_sched_time=5\n"
    "PartitionName=shared Nodes=ALL OverSubscribe=FORCE:2\n",
    "Running job scheduler for full queue",
)


class Job(NamedTuple):
    state: str
    nodes: str
    resources: str
    restarts: str


Queue = dict[str, Job]


def queue(cluster: Lab) -> Queue:
    """The jobs that have not ended, by the ids that users see."""
    fields = ("JobArrayID", "State", "NodeList", "tres-alloc", "RestartCnt")
    listed = cluster.run(f"squeue -h -r -O '{','.join(f'{name}:|' for name in fields)}'")
    rows = (line.split("|")[:-1] for line in listed.splitlines())
    return {name: Job(*rest) for name, *rest in rows}


def at_rest(cluster: Lab) -> Queue:
    """The queue, once no job is on its way in or out."""

    def rested() -> list[Queue]:
        jobs = queue(cluster)
        moving = any(job.state in ("COMPLETING", "CONFIGURING") for job in jobs.values())
        return [] if moving else [jobs]

    return wait_for("jobs to complete", rested)[0]


def registered(cluster: Lab) -> None:
    """Waits until every node has answered."""
    # Slurm 23.11 drops the requests that come while it reconfigures.
    states = "sinfo -h -N -o %t || echo unknown"
    wait_for("the nodes", lambda: not re.search(r"unk|\*", cluster.run(states)))


def starts(cluster: Lab) -> list[str]:
    """Each start so far, in order, with its nodes."""
    found = re.findall(r"(?:Started|Allocate) (JobId=.*)", cluster.log())
    return [start.split(" usec=")[0] for start in found]


@dataclass
class Twins:
    stock: Lab
    ours: Lab
    scheduling: Scheduling

    def each(self, action: Callable[[Lab], T]) -> tuple[T, T]:
        """Stock's result, and ours."""
        with ThreadPoolExecutor() as pool:
            stock, ours = pool.map(action, (self.stock, self.ours))
        return stock, ours

    def run(self, script: str) -> None:
        self.each(lambda cluster: cluster.run(script))

    def settle(self, cluster: Lab) -> Queue:
        """The queue, once a whole pass of the scheduler has left it as it was."""

        def unchanged() -> list[Queue]:
            before, seen = at_rest(cluster), len(cluster.log())
            # Backfill makes no pass unless something has been updated.
            cluster.run("scontrol update PartitionName=main State=UP")
            wait_for("a pass", lambda: self.scheduling.begins in cluster.log()[seen:])
            return [before] if queue(cluster) == before else []

        return wait_for("the queue to settle", unchanged, 120)[0]

    def play(self, events: list[str]) -> tuple[Queue, Queue]:
        """Runs commands while no job can start, and then lets the scheduler do all that it can."""

        def in_one(cluster: Lab) -> Queue:
            cluster.run("\n".join(["set -e", f"scontrol create {BARRIER}", *events]))
            registered(cluster)
            # Backfill remembers that it could not start a job, so it must have tried them all.
            self.settle(cluster)
            seen = len(cluster.log())
            cluster.run("scontrol delete ReservationName=barrier")
            wait_for("a pass", lambda: self.scheduling.begins in cluster.log()[seen:])
            return self.settle(cluster)

        return self.each(in_one)


@contextmanager
def twins(scheduling: Scheduling) -> Iterator[Twins]:
    layout = Layout(hardware=HARDWARE, more=STEADY + scheduling.lines)
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        stock, ours = pool.map(stack.enter_context, [lab(layout, "stock"), lab(layout, "overlay")])
        yield Twins(stock, ours, scheduling)

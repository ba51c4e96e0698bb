"""Pushes mixed jobs through a real slurmctld, with every feature on, while nodes come and go."""

import json
import random
import re
import sys
import time

from cloud import LEAF, SHAPE, cloud, restart
from cluster import wait_for
from lab import Lab

NODES = 1024
# They come and go, a leaf at a time.
VISITORS = 4 * LEAF
BATCH = 40
MODELS = ["bert", "gpt3 stagger:movable", "dlrm", "auto", "unknown", "llama3-8b"]
COMMENTS = [*(f"model:{model}" for model in MODELS), "ProjectA"]
SHAPES = ["-N{} --exclusive", "-N{} --gres=gpu:4", "-N{} --exclusive --switches=2@0", "--gpus={}"]
SETTINGS = """\
[fabric]
node_gbps = 50
oversubscription = 32
[yielding]
enabled = true
[waiting]
max_s = 1
[moving]
enabled = true
[priority]
rule = "network"
[experiment]
stock_share = 0.1
[health]
folder = "health"
[controller]
report_s = 5
history_mib = 8
[[classes]]
dscp = 26
[[classes]]
dscp = 10
"""
# After a reconfigure, Slurm gives no job to a node that is still powering up. Without the
# flag, Slurm 26.05 does not log what backfill starts.
SITE = f"""\
ResumeRate=1
MaxNodeCount={NODES + VISITORS + 1}
PriorityType=priority/multifactor
PrioritySiteFactorPlugin=site_factor/stagger
PartitionName=all Nodes=ALL
DebugFlags=HetJob
"""


class Visitors:
    """Before Slurm 25.05 a node cannot bring its place, and these stay on no switch."""

    def __init__(self, cluster: Lab) -> None:
        self.cluster = cluster
        self.present: set[int] = set()
        self.changes = 0

    def stir(self, draw: random.Random) -> None:
        group = draw.randrange(VISITORS // LEAF)
        nodes = f"NodeName=n[{NODES + LEAF * group + 1}-{NODES + LEAF * (group + 1)}]"
        if group not in self.present:
            place = f"Topology=default:root:v{draw.randrange(8)}" * (
                self.cluster.release >= "25.05"
            )
            self.cluster.run(f"scontrol create {nodes} State=CLOUD {SHAPE} {place}")
            self.present.add(group)
            self.changes += 1
            return
        # Slurm deletes no node that has a job, so it may take several tries.
        leave = f"scontrol update {nodes} State=DRAIN Reason=leaving; scontrol delete {nodes}"
        if self.cluster.run(f"{leave} && echo gone", check=False).endswith("gone"):
            self.present.remove(group)
            self.changes += 1


def report(cluster: Lab, draw: random.Random) -> None:
    """As `stagger run` would, for one of the running jobs."""
    jobs = cluster.run("squeue -h -r -t CF,R -O 'JobID:|,JobArrayID:|,Comment:0'").splitlines()
    if tagged := [job.split("|") for job in jobs if "|model:" in job]:
        job, label, comment = draw.choice(tagged)
        burst = {"start_ms": 0, "length_ms": draw.randint(40, 90), "gbps": 50}
        profile = {"period_ms": 200, "jitter": 0.03, "bursts": [burst]}
        said = {"job": int(job), "profile": profile, "free": False, "missed": 0}
        text = json.dumps(said, separators=(",", ":"))
        comment = f"{comment.split(' stagger:report1')[0]} stagger:report1:{text}"
        cluster.run(f"scontrol update JobId={label} Comment='{comment}'", check=False)


def monitor(cluster: Lab, draw: random.Random) -> None:
    rates = "".join(f"n1,n{n},{draw.choice([20, 50])}\n" for n in range(40, NODES, 40))
    cluster.write("rates.csv", f"source,destination,gbps\n{rates}")
    (cluster.folder / "etc/rates.csv").replace(cluster.folder / "etc/health/rates.csv")


def memory_mb(cluster: Lab) -> float:
    status = cluster.run(f"cat /proc/$(cat {cluster.folder}/run/slurmctld.pid)/status", "ctl")
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def main(jobs: int) -> None:
    draw, batches = random.Random(1), jobs // BATCH
    with cloud(NODES) as cluster:
        # Slurm tells each node of a cancellation. It would retry an unknown name or a closed port
        # for seconds, but gives up at once on an address to which the lab has no route.
        with (cluster.folder / "etc/hosts").open("a") as hosts:
            hosts.writelines(f"10.78.0.1 n{number + 1}\n" for number in range(NODES + VISITORS))
        cluster.write("stagger.toml", SETTINGS)
        (cluster.folder / "etc/health").mkdir()
        monitor(cluster, draw)
        restart(cluster, NODES, "overlay", site=SITE)
        visitors, memories_mb = Visitors(cluster), []
        arrays: list[int] = []
        for batch in range(batches):
            shape = draw.choice(SHAPES).format(draw.choice([1, 2, 3, 5, 8, 11]))
            options = f"--array=1-{BATCH} --comment='{draw.choice(COMMENTS)}' {shape}"
            arrays.append(cluster.submit(f"-p all {options} --output=/dev/null"))
            if batch % 5 == 0:
                visitors.stir(draw)
                report(cluster, draw)
            if batch % 50 == 0:
                monitor(cluster, draw)
                memories_mb.append(memory_mb(cluster))
                print(f"{batch * BATCH} jobs, {memories_mb[-1]:.0f} MB", flush=True)
                # From Slurm 23.11 a reconfigure starts a new process, which would hide a leak.
                if batch < batches / 4:
                    cluster.run("scontrol reconfigure")
            # The scheduler needs a turn, or the jobs would be cancelled before they start.
            time.sleep(0.3)
            if len(arrays) > 4:
                cluster.run(f"scancel {arrays.pop(draw.randrange(3))}")
        left = set(cluster.run("squeue -h -r -t PD,CF,R -o %F_%K").split())
        expected = {f"{array}_{task}" for array in arrays for task in range(1, BATCH + 1)}

        def counted() -> bool:
            running = cluster.run("squeue -h -r -t CF,R -o %A").split()
            return cluster.metrics().get("running_jobs") == len(running)

        wait_for("the core's count of jobs to equal Slurm's", counted)
        log = (cluster.folder / "log/slurmctld.log").read_text()
        started = len(re.findall(r"(Allocate|Started) JobId", log))
        middle, last = memories_mb[len(memories_mb) // 2], memory_mb(cluster)
        print(f"Slurm {cluster.release}: {jobs} jobs, of which {started} started")
        print(f"{LEAF} nodes came or went {visitors.changes} times")
        print(f"memory in the second half: {middle:.0f} to {last:.0f} MB")
        counts = cluster.metrics().items()
        print({name: count for name, count in counts if re.match("waits|reports|fallbacks", name)})
        problems = {
            "jobs were lost": left != expected,
            "most jobs never started": started < jobs / 2,
            "hardly a node came or went": visitors.changes < batches / 50,
            "stagger logged an error": "error: stagger:" in log,
            "memory grows": last > 1.1 * middle,
        }
        if any(problems.values()):
            print(*re.findall(r"error: stagger:.*", log)[:5], sep="\n")
            sys.exit(", ".join(problem for problem, found in problems.items() if found))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)

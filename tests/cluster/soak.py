"""Pushes mixed jobs, with cancellations and reconfigures, through a real slurmctld."""

import random
import re
import sys
import time
from pathlib import Path

from cloud import cloud, restart
from cluster import wait_for

NODES = 1024
BATCH = 40
MODELS = ["model:bert", "model:gpt3", "model:dlrm", "model:auto", "model:unknown", "ProjectA"]
SHAPES = ["-N{} --exclusive", "-N{} --gres=gpu:4", "-N{} --exclusive --switches=2@0", "--gpus={}"]


def main(jobs: int) -> None:
    draw = random.Random(1)
    with cloud(NODES) as cluster:
        # Slurm tells each node of a cancellation. It would retry an unknown name or a closed port
        # for seconds, but gives up at once on an address to which the lab has no route.
        with (cluster.folder / "etc/hosts").open("a") as hosts:
            hosts.writelines(f"10.78.0.1 n{number}\n" for number in range(1, NODES + 1))
        # After a reconfigure, Slurm gives no job to a node that is still powering up.
        restart(cluster, NODES, "overlay", site="ResumeRate=1\n")
        pid = int((cluster.folder / "run/slurmctld.pid").read_text())
        arrays: list[int] = []
        memory_mb = []
        for batch in range(jobs // BATCH):
            shape = draw.choice(SHAPES).format(draw.choice([1, 2, 3, 5, 8, 11]))
            options = f"--array=1-{BATCH} --comment={draw.choice(MODELS)} {shape}"
            arrays.append(cluster.submit(f"{options} --output=/dev/null"))
            if batch % 50 == 0:
                cluster.run("scontrol reconfigure; scontrol update PartitionName=cloud State=UP")
                status = cluster.run(f"cat /proc/{pid}/status", "ctl")
                memory_mb.append(int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024)
                print(f"{batch * BATCH} jobs, {memory_mb[-1]:.0f} MB", flush=True)
            # The scheduler needs a turn, or the jobs would be cancelled before they start.
            time.sleep(0.4)
            if len(arrays) > 4:
                cluster.run(f"scancel {arrays.pop(draw.randrange(3))}")
        left = set(cluster.run("squeue -h -r -t PD,CF,R -o %F_%K").split())
        expected = {f"{array}_{task}" for array in arrays for task in range(1, BATCH + 1)}

        def counted() -> bool:
            running = cluster.run("squeue -h -r -t CF,R -o %A").split()
            return cluster.metrics().get("running_jobs") == len(running)

        wait_for("the core's count of jobs to equal Slurm's", counted)
        log = Path(cluster.folder / "log/slurmctld.log").read_text()
        started = len(re.findall(r"(Allocate|Started) JobId", log))
        growth = memory_mb[-1] / memory_mb[len(memory_mb) // 2] - 1
        print(f"{jobs} jobs, of which {started} started; memory {growth:+.1%} in the second half")
        problems = {
            "jobs were lost": left != expected,
            "most jobs never started": started < jobs / 2,
            "stagger logged an error": "error: stagger:" in log,
            "slurmctld is gone": not cluster.run(f"ps -o pid= -p {pid}", "ctl", check=False),
            "memory grows": growth > 0.1,
        }
        if any(problems.values()):
            sys.exit(", ".join(problem for problem, found in problems.items() if found))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)

"""Bad neighbours of a job that yields. Run as a program, it is the one that lies or floods."""

import json
import os
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import trial
from lab import Lab, lab
from layout import YIELDING, Layout, even_leaves

MIMIC = "stagger mimic --iterations 3000 --seed 1"
PROGRAM = f"/usr/bin/python3 -B {__file__}"
STOPPED = f"srun stagger run bash -c '{MIMIC} & sleep 9; kill -%s $!; sleep %d'; sleep 600"
# Each has two leaves to itself and the job beside it.
SCRIPTS = {
    "lies and is idle": f"{PROGRAM} 1",
    "lies and sends": f"{PROGRAM} 1 & srun {MIMIC}",
    "floods": f"{PROGRAM} 100",
    "hangs": STOPPED % ("STOP", 600),
    "dies": STOPPED % ("KILL", 0),
    "is behind a firewall": f"srun stagger run {MIMIC}",
}
LEAVES = dict(zip(SCRIPTS, ("ab", "cd", "ef", "gh", "ij", "kl"), strict=True))
FIREWALL = (
    "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };"
    " add rule ip wall in udp dport 7460-7523 drop'"
)


def notice(job: int, number: int, rank: float, lasts_ms: float) -> bytes:
    return b"stgr\x01" + struct.pack("<IIff", job, number, rank, lasts_ms)


@contextmanager
def street() -> Iterator[Lab]:
    with lab(Layout(even_leaves("".join(LEAVES.values()), 2))) as cluster:
        for node in ("k1", "k2"):
            cluster.run(FIREWALL, node)
        yield cluster


def beside(
    cluster: Lab, kinds: list[str], yielding: bool, iterations: int, seed: int
) -> dict[str, trial.Result]:
    """What a job of 200 ms measures beside each kind of neighbour."""
    cluster.configure(more=YIELDING if yielding else "")
    jobs = []
    for kind in kinds:
        first, second = tuple(LEAVES[kind])
        cluster.start(f"--exclusive --comment=model:slower -w {first}2,{second}2", SCRIPTS[kind])
        jobs.append(trial.Job("half", f"-w {first}1,{second}1", iterations, warmup=0))
    ids = trial.start(cluster, jobs, seed)
    results = dict(zip(kinds, trial.collect(cluster, ids), strict=True))
    cluster.clear()
    return results


def claim_the_link(at_once: int) -> None:
    """Says every 5 ms, from the port that the controller named, that it sends and ranks first."""
    job = os.environ["SLURM_JOB_ID"]
    for _ in range(600):
        comment = subprocess.check_output(["squeue", "-hj", job, "-O", "system_comment:0"])
        lease = json.loads(comment.partition(b"stagger:v1:")[2]).get("yielding")
        if lease and lease["peers"]:
            break
        time.sleep(1)
    else:
        return
    peer = lease["peers"][0]
    address = (socket.gethostbyname(peer["node"]), peer["port"])
    with socket.socket(type=socket.SOCK_DGRAM) as port:
        port.bind(("", lease["port"]))
        for number in range(1, 100_000):
            for _ in range(at_once):
                port.sendto(notice(int(job), number, -1e9, 1000), address)
            time.sleep(0.005)


if __name__ == "__main__":
    claim_the_link(int(sys.argv[1]))

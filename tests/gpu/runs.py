"""Runs two ranks on this machine, with or without `stagger run`. It uses no Slurm."""

from __future__ import annotations

import contextlib
import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
STAGGER = ROOT / "build/bin/stagger"
STEPS = 40
# With a host id each, two ranks may share a GPU, and they talk over TCP as two nodes would. The
# other protocols would add bytes of their own.
NCCL = {
    "NCCL_NET": "Socket",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_ALGO": "Ring",
    "NCCL_PROTO": "Simple",
    "NCCL_DEBUG": "WARN",
    "GLOO_SOCKET_IFNAME": "lo",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "XLA_FLAGS": "--xla_gpu_autotune_level=0",
    "MASTER_ADDR": "127.0.0.1",
    "WORLD_SIZE": "2",
    "LOCAL_RANK": "0",
}


@dataclass(frozen=True)
class Run:
    # What the job printed, and stagger's lines.
    printed: dict[str, Any]
    said: str

    def figure(self, pattern: str) -> float:
        found = re.search(pattern.replace("N#", r"([\d.]+)"), self.said)
        return float(found[1]) if found else 0.0


def free_port(kind: socket.SocketKind) -> int:
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def busy_neighbour() -> Iterator[dict[str, Any]]:
    """It says that it sends and ranks first. This gives the token's part for yielding to it."""
    leader, done = free_port(socket.SOCK_DGRAM), threading.Event()
    with socket.socket(type=socket.SOCK_DGRAM) as port:
        port.bind(("127.0.0.1", 0))

        def claim() -> None:
            for number in range(1, 50_000):
                port.sendto(
                    b"stgr\1" + struct.pack("<IIff", 8, number, -1e9, 99), ("127.0.0.1", leader)
                )
                if done.wait(0.01):
                    return

        thread = threading.Thread(target=claim)
        thread.start()
        try:
            peers = [{"job": 8, "node": "127.0.0.1", "port": port.getsockname()[1]}]
            yield {"port": leader, "peers": peers, "free_stretch": 2, "until_ms": 1 << 60}
        finally:
            done.set()
            thread.join()


def run(command: list[str], flags: str | None, seconds: float, **plan: Any) -> Run:
    """Rank 0 is under `stagger run` with `flags`, unless that is None. `plan` is for its token."""
    ours = ("SLURM", "STAGGER", "NCCL_PROFILER")
    shared = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    shared |= NCCL | {"MASTER_PORT": str(free_port(socket.SOCK_STREAM))}
    token = {"job": 7, "model": "m", "poll_s": 1, "reason": "paced", "predicted_ms": 0}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        (Path(folder) / "stagger-7").mkdir()
        (Path(folder) / "stagger-7/token").write_text(json.dumps(token | {"unpaced_ms": 0} | plan))
        output, ranks = Path(folder) / "output", []
        for rank in range(2):
            variables, words = shared | {"RANK": str(rank), "NCCL_HOSTID": f"rank{rank}"}, command
            if rank == 0 and flags is not None:
                # With no squeue on its path, it takes the token from the folder.
                path = ["/usr/bin/env", f"PATH={shared['PATH']}"]
                words = [str(STAGGER), "run", "--share", folder, *flags.split(), *path, *command]
                variables |= {"PATH": "/none", "SLURM_JOB_ID": "7", "STAGGER_JOB_ID": "7"}
            stream = subprocess.DEVNULL if rank else subprocess.PIPE
            errors = subprocess.PIPE if rank == 0 else stack.enter_context(output.open("w"))
            ranks.append(
                subprocess.Popen(words, env=variables, stdout=stream, stderr=errors, text=True)
            )
            stack.callback(ranks[-1].wait)
            stack.callback(ranks[-1].kill)
        try:
            printed, said = ranks[0].communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            ranks[0].kill()
            printed, said = ranks[0].communicate()
            said += f"\nit did not end within {seconds:.0f} s"
        lines = [line for line in printed.splitlines() if line.startswith('{"')]
        if not lines:
            print(printed, said, "The other rank:", output.read_text(), sep="\n", file=sys.stderr)
            raise RuntimeError((said.strip() or "it printed nothing").splitlines()[-1][:100])
        return Run(json.loads(lines[-1]), said)

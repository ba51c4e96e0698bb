"""A real leader on loopback, with no Slurm, whose token comes from a folder."""

import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from cluster import ROOT

# What a script can use: its peer's socket and port, and the leader's own address.
PRELUDE = """
import socket, struct, time, stagger
peer = socket.socket(type=socket.SOCK_DGRAM)
peer.bind(("127.0.0.1", {peer}))
leader = ("127.0.0.1", {own})
"""


def free_ports() -> list[int]:
    with socket.socket(type=socket.SOCK_DGRAM) as a, socket.socket(type=socket.SOCK_DGRAM) as b:
        a.bind(("127.0.0.1", 0))
        b.bind(("127.0.0.1", 0))
        return [a.getsockname()[1], b.getsockname()[1]]


def run(code: str, yielding: bool = True) -> subprocess.CompletedProcess[str]:
    """Runs Python as job 7, which yields with job 8."""
    own, peer = free_ports()
    token: dict[str, object] = {"job": 7, "model": "m", "poll_s": 1, "reason": "yields"}
    token |= {"predicted_ms": 0, "unpaced_ms": 0}
    if yielding:
        peers = [{"job": 8, "node": "127.0.0.1", "port": peer}]
        token["yielding"] = {"port": own, "peers": peers, "free_stretch": 2, "until_ms": 1 << 60}
    with tempfile.TemporaryDirectory() as share:
        (Path(share) / "stagger-7").mkdir()
        (Path(share) / "stagger-7/token").write_text(json.dumps(token))
        command = [str(ROOT / "build/bin/stagger"), "run", "--share", share, sys.executable, "-c"]
        return subprocess.run(
            [*command, PRELUDE.format(own=own, peer=peer) + code],
            env={"SLURM_JOB_ID": "7", "PATH": "/none"},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

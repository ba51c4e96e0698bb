"""A simulated InfiniBand fabric, on which the real opensm and ibnetdiscover run.

ibsim's sockets have fixed names in its network namespace, so it runs on a host of a lab.
"""

import itertools
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, NamedTuple

from cluster import wait_for
from lab import Lab

HOST = "login"
# The fastest that Debian 12's ibsim can parse.
RATE, CABLE_GBPS = "4xHDR", 200
SWITCH_PORTS = 16
# A managed switch has its name in its description. Those with no management all say the same.
MANAGED, UNMANAGED = "MF0;{}:MQM8700/U1", "Quantum Mellanox Technologies"


class Device(NamedTuple):
    kind: str
    guid: int
    description: str

    @property
    def id(self) -> str:
        return f'"{"S" if self.kind == "Switch" else "H"}-{self.guid:016x}"'


class Port(NamedTuple):
    device: Device
    number: int


class Cabling:
    """A rail-optimised fabric: each group of nodes has a leaf on each rail. Spines are shared."""

    def __init__(self, groups: dict[str, list[str]], rails: int, spines: int, cables: int) -> None:
        """`cables` run from each leaf to each spine."""
        self.peers: dict[Device, list[Port]] = {}
        self.spines = [self.add("Switch", UNMANAGED) for _ in range(spines)]
        self.leaves: dict[str, Device] = {}
        for (group, nodes), rail in itertools.product(groups.items(), range(rails)):
            name = f"leaf-{group}{rail}"
            self.leaves[name] = self.add("Switch", MANAGED.format(name))
            adapters = [self.add("Ca", f"{node} mlx5_{rail}") for node in nodes]
            for device in adapters + self.spines * cables:
                self.join(self.leaves[name], device)

    def add(self, kind: str, description: str) -> Device:
        # The GUIDs of a device's ports follow its own.
        device = Device(kind, 0x0002_C903_0000_0000 + 0x100 * (len(self.peers) + 1), description)
        self.peers[device] = []
        return device

    def join(self, first: Device, second: Device) -> None:
        ends = [Port(device, len(self.peers[device]) + 1) for device in (first, second)]
        self.peers[first].append(ends[1])
        self.peers[second].append(ends[0])

    def port(self, device: Device, towards: Device) -> Port:
        """The first port of one device that leads to another."""
        return Port(device, [peer.device for peer in self.peers[device]].index(towards) + 1)

    def net_file(self) -> str:
        lines = []
        for device, peers in self.peers.items():
            ports = SWITCH_PORTS if device.kind == "Switch" else 1
            lines += [
                f"{device.kind.lower()}guid={device.guid:#x}",
                f'{device.kind} {ports} {device.id} # "{device.description}"',
            ]
            for number, (peer, port) in enumerate(peers, start=1):
                own = "lid 0 lmc 0 " if device.kind == "Ca" else ""
                comment = f'{own}"{peer.description}" lid 0 {RATE}'
                lines.append(f"[{number}] {peer.id}[{port}] # {comment}")
            lines.append("")
        return "\n".join([*lines, ""])


@dataclass
class Subnet:
    cluster: Lab
    console: IO[str]

    def sweep(self) -> None:
        """Lets opensm give out addresses and routes, once."""
        folder = self.cluster.folder
        opensm = f"opensm -o -R updn -f {folder}/log/opensm.log"
        variables = f"OSM_CACHE_DIR={folder}/state OSM_TMP_DIR={folder}/log"
        self.cluster.run(f"{variables} timeout 60 ibsim-run {opensm}", HOST)

    def discover(self, options: str = "") -> str:
        return self.cluster.run(f"ibsim-run ibnetdiscover {options}", HOST) + "\n"

    def unlink(self, port: Port) -> None:
        before = self.discover().count(RATE)
        print(f"Unlink {port.device.id}[{port.number}]", file=self.console, flush=True)
        wait_for("the cable to go", lambda: self.discover().count(RATE) < before)
        self.sweep()


@contextmanager
def subnet(cluster: Lab, cabling: Cabling) -> Iterator[Subnet]:
    # If its preloaded library did not load, opensm would otherwise take over a real fabric.
    cluster.run("[ ! -d /dev/infiniband ] || mount -t tmpfs none /dev/infiniband", HOST)
    cluster.write("ibsim.net", cabling.net_file())
    command = cluster.command(HOST, f"exec ibsim -s {cluster.folder}/etc/ibsim.net")
    with (
        (cluster.folder / "log/ibsim.log").open("w") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, text=True) as sim,
    ):
        assert sim.stdin
        try:
            wait_for("ibsim", lambda: "@sim:ctl" in cluster.run("ss -xa", HOST))
            running = Subnet(cluster, sim.stdin)
            running.sweep()
            yield running
        finally:
            sim.communicate("Quit\n")

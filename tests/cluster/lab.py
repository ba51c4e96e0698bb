"""A Slurm cluster in network namespaces, with real packets through shaped links.

Everything lives inside one set of private namespaces, whose first process ends when this one
does. The kernel then kills the daemons and removes the links, however that came about.
"""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cluster import ROOT, Cluster, Form, wait_for
from layout import SHAPER, Layout

PATH = f"{ROOT}/build/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Lab(Cluster):
    lib = f"{ROOT}/build/lib"
    faulty = f"{ROOT}/build/faulty"

    def __init__(self, layout: Layout, folder: Path) -> None:
        super().__init__(layout, folder)
        self.user = [] if os.geteuid() == 0 else ["--user"]
        self.holder = subprocess.Popen(
            [
                "unshare",
                *(["--map-root-user"] if self.user else []),
                *("--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"),
                *("bash", "-c", "mount -t tmpfs lab /run && echo ready && read -r"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        if not self.holder.stdout or not self.holder.stdout.readline():
            raise RuntimeError("cannot make namespaces: run as root, or allow user namespaces")
        pid = self.holder.pid
        self.first_process = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()

    def command(self, host: str, script: str) -> list[str]:
        """The host "switches" has the bridges."""
        inside = ["--net", "--mount", "--uts", "--pid", *self.user]
        return [
            *("nsenter", "--target", self.first_process, "--preserve-credentials", *inside),
            *("env", "-i", f"--chdir={self.folder}/jobs", f"PATH={PATH}", f"HOME={self.folder}"),
            f"SLURM_CONF={self.folder}/etc/slurm.conf",
            *([] if host == "switches" else ["nsenter", f"--net=/run/netns/{host}"]),
            *([] if host == "switches" else [f"--uts=/run/uts/{host}"]),
            *("bash", "-c", script),
        ]

    def uplink_statistics(self) -> list[dict[str, Any]]:
        qdiscs = json.loads(self.run("tc -s -j qdisc", "switches"))
        return [qdisc for qdisc in qdiscs if qdisc["dev"].startswith(("up-", "down-"))]

    def wire(self) -> None:
        """One bridge for each switch, and one namespace for each host."""
        script = ["set -e", "mkdir /run/uts /run/munge", "ip link add root up type bridge"]
        for leaf in self.layout.leaves:
            script += [
                f"ip link add leaf-{leaf} up type bridge",
                f"ip link add up-{leaf} type veth peer name down-{leaf}",
                f"ip link set up-{leaf} master leaf-{leaf} up",
                f"ip link set down-{leaf} master root up",
                f"tc qdisc add dev up-{leaf} root {SHAPER}",
                f"tc qdisc add dev down-{leaf} root {SHAPER}",
            ]
        bridges = {"ctl": "root", "login": "root"}
        bridges |= {node: f"leaf-{leaf}" for leaf, on in self.layout.leaves.items() for node in on}
        hosts = ["127.0.0.1 localhost"]
        for number, (host, bridge) in enumerate(bridges.items(), start=1):
            address = f"10.77.0.{number}"
            hosts.append(f"{address} {host}")
            script += [
                f"ip netns add {host}",
                f"touch /run/uts/{host}",
                f"unshare --uts=/run/uts/{host} hostname {host}",
                f"ip link add to-{host} type veth peer name eth0 netns {host}",
                f"ip link set to-{host} master {bridge} up",
                f"ip -n {host} link set lo up",
                f"ip -n {host} link set eth0 up",
                f"ip -n {host} address add {address}/24 dev eth0 noprefixroute",
                # Where bbr is the default, it stalls for 300 ms now and then.
                f"ip -n {host} route add 10.77.0.0/24 dev eth0 congctl cubic",
                f"tc -n {host} qdisc add dev eth0 root {SHAPER}",
            ]
        self.write("hosts", "\n".join([*hosts, ""]))
        self.write("resolv.conf", "nameserver 127.0.0.1\n")
        script += [
            f"mount --bind {self.folder}/etc/hosts /etc/hosts",
            "[ ! -e /etc/resolv.conf ] ||",
            f"mount --bind {self.folder}/etc/resolv.conf /etc/resolv.conf",
        ]
        self.run("\n".join(script), "switches")

    def start_daemons(self) -> None:
        files = [f"--{kind}-file={self.folder}/run/munge.{kind}" for kind in ("pid", "log", "seed")]
        self.run(f"munged --force --key-file={self.folder}/etc/munge.key {' '.join(files)}", "ctl")
        if self.run("sinfo --version").split()[1] >= "23":
            self.write("cgroup.conf", "CgroupPlugin=disabled\n")


@contextmanager
def lab(layout: Layout, form: Form = "sched", slurmds: bool = True) -> Iterator[Lab]:
    folder = Path(tempfile.mkdtemp(prefix="stagger-lab-"))
    cluster = None
    try:
        cluster = Lab(layout, folder)
        cluster.write_files()
        cluster.wire()
        cluster.start_daemons()
        if slurmds:
            cluster.run("slurmctld", "ctl")
            for node in layout.nodes:
                cluster.run(f"slurmd -N {node}", node)
            wait_for("the nodes", cluster.nodes_ready)
            if form != "stock":
                cluster.restart(form)
        yield cluster
    finally:
        if cluster:
            cluster.holder.communicate()
        shutil.rmtree(folder)

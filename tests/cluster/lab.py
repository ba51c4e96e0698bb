"""A Slurm cluster in network namespaces, with real packets through shaped links.

Everything lives inside one set of private namespaces, whose first process ends when this one
does. The kernel then kills the daemons and removes the links, however that came about.
"""

import json
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cluster import ROOT, Cluster, Form, wait_for
from layout import LINK_MBIT, Layout, shaper

# A Slurm that scripts/private-slurm has built, with stagger's plugins for it; or else the system's.
PRIVATE = os.environ.get("LAB_SLURM")
SLURM_PATH = f"{PRIVATE}/sbin:{PRIVATE}/bin:" if PRIVATE else ""
PATH = f"{ROOT}/build/bin:{SLURM_PATH}/usr/sbin:/usr/bin:/sbin:/bin"
# Ethernet, IPv4, and TCP with timestamps. tc counts them for each segment of an offloaded packet.
HEADER_BYTES = 14 + 20 + 32


def installed_release() -> str:
    """Such as 24.11."""
    said = subprocess.check_output(["slurmctld", "-V"], env={"PATH": PATH}, text=True)
    return said.split()[1][:5]


class Lab(Cluster):
    lib = f"{PRIVATE}/stagger/lib" if PRIVATE else f"{ROOT}/build/lib"
    faulty = f"{PRIVATE}/stagger/faulty" if PRIVATE else f"{ROOT}/build/faulty"
    stock_plugins = f"{PRIVATE}/lib/slurm" if PRIVATE else Cluster.stock_plugins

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

    def uplink_payloads(self) -> Counter[str]:
        """The bytes of TCP data so far. `up-a` is out of leaf a, and `down-a` into it."""
        shapers = (qdisc for qdisc in self.uplink_statistics() if qdisc["kind"] == "tbf")
        return Counter({it["dev"]: it["bytes"] - HEADER_BYTES * it["packets"] for it in shapers})

    def wire(self) -> None:
        """One bridge for each switch, and one namespace for each host."""
        bridges = {"ctl": "root", "login": "root"}
        bridges |= {node: f"leaf-{leaf}" for leaf, on in self.layout.leaves.items() for node in on}
        script = ["set -e", "mkdir /run/uts /run/munge"]
        for host in bridges:
            script += [
                f"ip netns add {host}",
                f"touch /run/uts/{host}",
                f"unshare --uts=/run/uts/{host} hostname {host}",
                f"ip -n {host} link set lo up",
            ]
        hosts = ["127.0.0.1 localhost"]
        shaped = shaper(LINK_MBIT // self.layout.rails)
        # Rails share no bridge, since a host answers ARP for all its addresses on any adapter.
        for rail, suffix in enumerate(self.layout.suffixes):
            script.append(f"ip link add root{suffix} up type bridge")
            for leaf in (f"{name}{suffix}" for name in self.layout.leaves):
                script += [
                    f"ip link add leaf-{leaf} up type bridge",
                    f"ip link add up-{leaf} type veth peer name down-{leaf}",
                    f"ip link set up-{leaf} master leaf-{leaf} up",
                    f"ip link set down-{leaf} master root{suffix} up",
                    f"tc qdisc add dev up-{leaf} root {shaped}",
                    f"tc qdisc add dev down-{leaf} root {shaped}",
                ]
            adapter, subnet = f"eth{rail}", f"10.77.{rail}"
            for number, (host, bridge) in enumerate(bridges.items(), start=1):
                hosts.append(f"{subnet}.{number} {host}{suffix}")
                script += [
                    f"ip link add to-{host}{suffix} type veth peer name {adapter} netns {host}",
                    f"ip link set to-{host}{suffix} master {bridge}{suffix} up",
                    f"ip -n {host} link set {adapter} up",
                    f"ip -n {host} address add {subnet}.{number}/24 dev {adapter} noprefixroute",
                    # Where bbr is the default, it stalls for 300 ms now and then.
                    f"ip -n {host} route add {subnet}.0/24 dev {adapter} congctl cubic",
                    f"tc -n {host} qdisc add dev {adapter} root {shaped}",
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
        if self.release >= "24.05":
            self.write("cgroup.conf", "CgroupPlugin=disabled\n")
        # Without slurmdbd, the main scheduler of these two finds every job's account invalid.
        if self.release in ("23.11", "24.05"):
            self.start_accounting()

    def start_accounting(self) -> None:
        """Starts a slurmdbd if there is none, which slurmctld uses from its next start."""
        data, run = self.folder / "mariadb", self.folder / "run"
        if data.exists():
            return
        data.mkdir()
        server = f"--no-defaults --user=root --datadir={data} --innodb-log-file-size=16M"
        server += f" --innodb-flush-log-at-trx-commit=0 --innodb-file-per-table=0 --tmpdir={run}"
        options = f"--skip-grant-tables --skip-networking --socket={run}/db --pid-file={run}/db.pid"
        self.run(f"setsid mariadbd {server} {options} > {run}/db.log 2>&1 &", "ctl")
        wait_for("MariaDB", (run / "db").exists)
        self.write(
            "slurmdbd.conf",
            f"DbdHost=ctl\nSlurmUser=root\nPidFile={run}/dbd.pid\nLogFile={run}/dbd.log\n"
            "StorageType=accounting_storage/mysql\nStorageHost=localhost\nStorageUser=root\n",
        )
        (self.folder / "etc/slurmdbd.conf").chmod(0o600)
        self.run(f"MYSQL_UNIX_PORT={run}/db slurmdbd", "ctl")
        wait_for("slurmdbd", lambda: "started" in (run / "dbd.log").read_text())
        storage = "AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=ctl\n"
        self.write("slurm.conf", self.layout.slurm_conf(str(self.folder)) + storage)

    def join(self, node: str, topology: str = "") -> None:
        """Starts the slurmd of a node that no file knows."""
        place = topology or f"default:root:{self.layout.leaf_of(node)}"
        self.run(f"slurmd -Z -N {node} --conf 'CPUs=4 RealMemory=4000 Topology={place}'", node)
        wait_for(f"{node} to join", lambda: self.run(f"sinfo -h -n {node} -p main -o %t") == "idle")

    def start_controller(self, form: Form, site: str = "") -> None:
        """For a cluster that has no slurmd yet."""
        self.write("site.conf", self.site_conf(form) + site)
        self.setup = (form, site, "")
        self.run("slurmctld", "ctl")
        wait_for("stagger to load", self.stagger_log)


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

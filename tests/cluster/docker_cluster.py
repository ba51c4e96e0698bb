"""The Compose cluster. As a program, it starts or stops the one of `make compose`, or prepares
its image: `fetch` makes the part that needs no stagger, and `build` all of it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from cluster import ROOT, Cluster, wait_for
from layout import Layout, shaper

FILES = ROOT / "tests/cluster/compose"
BASE = os.environ.get("BASE", "debian:trixie")
IMAGE = "stagger-cluster"


def docker(*arguments: str) -> str:
    command = ["docker", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def build_image(*stage: str) -> None:
    subprocess.run([ROOT / "scripts/base-image", BASE], check=True)
    options = ["--quiet", "--network=host", f"--build-arg=BASE={BASE}"]
    options += [f"--target={name}" for name in stage] or [f"--tag={IMAGE}"]
    docker("build", *options, f"--file={FILES}/Dockerfile", str(ROOT))


class DockerCluster(Cluster):
    lib = "/usr/lib"
    faulty = "/opt/lab/faulty"

    def __init__(self, project: str, folder: Path) -> None:
        super().__init__(Layout(), folder)
        self.project = project

    def compose(self, *arguments: str) -> None:
        plugin = subprocess.run(["docker", "compose", "version"], capture_output=True, check=False)
        program = ["docker", "compose"] if plugin.returncode == 0 else ["docker-compose"]
        command = [*program, f"--file={FILES}/compose.yaml", "-p", self.project, *arguments]
        variables = {**os.environ, "FOLDER": str(self.folder)}
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(command)} failed: {done.stderr}")

    @cached_property
    def containers(self) -> dict[str, str]:
        listed = docker(
            *("ps", f"--filter=label=com.docker.compose.project={self.project}"),
            '--format={{.Label "com.docker.compose.service"}} {{.Names}}',
        )
        return dict(line.split() for line in listed.splitlines())

    def command(self, host: str, script: str) -> list[str]:
        return ["docker", "exec", self.containers[host], "bash", "-c", script]

    def uplink_statistics(self) -> list[dict[str, Any]]:
        shown = [self.run("tc -s -j qdisc", f"leaf-{leaf}") for leaf in self.layout.leaves]
        return [qdisc for text in shown for qdisc in json.loads(text)]

    def write_wiring(self) -> None:
        """Adds addresses of our own to Docker's, which would not be routed between networks."""
        hosts = {"ctl": "10.77.0.101", "login": "10.77.0.102"}
        numbered = list(enumerate(self.layout.leaves.items(), start=1))

        def on_spine(address: str, device: str, own: int = 0) -> list[str]:
            others = [number for number, _ in numbered if number != own]
            routes = [f"ip route add 10.77.{n}.0/24 via 10.77.0.{n}" for n in others]
            return [f"ip address add {address}/24 dev {device}", *routes]

        scripts = {host: on_spine(address, "eth0") for host, address in hosts.items()}
        for number, (leaf, nodes) in numbered:
            subnet = f"10.77.{number}"
            scripts[f"leaf-{leaf}"] = [
                # Docker's own name for the controller tells the router's two sides apart.
                "ctl=$(getent hosts ctl | cut -d' ' -f1)",
                "up=$(ip route get $ctl | grep -o 'eth[01]')",
                "down=$(tr 01 10 <<< $up)",
                *on_spine(f"10.77.0.{number}", "$up", number),
                f"ip address add {subnet}.254/24 dev $down",
                *(f"tc qdisc add dev ${side} root {shaper()}" for side in ("up", "down")),
            ]
            for place, node in enumerate(nodes, start=1):
                hosts[node] = f"{subnet}.{place}"
                scripts[node] = [
                    f"ip address add {hosts[node]}/24 dev eth0 noprefixroute",
                    f"ip route add {subnet}.0/24 dev eth0 src {hosts[node]} congctl cubic",
                    f"ip route add 10.77.0.0/16 via {subnet}.254 src {hosts[node]} congctl cubic",
                    f"tc qdisc add dev eth0 root {shaper()}",
                ]
        hosts["localhost"] = "127.0.0.1"
        self.write("hosts", "".join(f"{address} {host}\n" for host, address in hosts.items()))
        for host, lines in scripts.items():
            self.write(f"wire-{host}", "\n".join([*lines, ""]))

    def up(self) -> None:
        self.write_files()
        self.write("cgroup.conf", "CgroupPlugin=disabled\n")
        self.write_wiring()
        self.compose("up", "--detach")
        wait_for("the nodes", self.nodes_ready)
        self.restart("sched")

    def down(self) -> None:
        self.compose("down")
        # What the containers wrote belongs to root.
        docker("run", "--rm", f"--volume={self.folder}:/made", IMAGE, "sh", "-c", "rm -rf /made/*")
        shutil.rmtree(self.folder)


@contextmanager
def docker_cluster() -> Iterator[DockerCluster]:
    build_image()
    folder = Path(tempfile.mkdtemp(prefix="stagger-compose-"))
    folder.chmod(0o755)
    cluster = DockerCluster(f"stagger-test-{os.getpid()}", folder)
    try:
        cluster.up()
        yield cluster
    finally:
        cluster.down()


def main(verb: str) -> None:
    if verb in ("fetch", "build"):
        build_image(*["tools"] * (verb == "fetch"))
        return
    cluster = DockerCluster("stagger", ROOT / "build/compose")
    if verb == "down":
        if cluster.folder.exists():
            cluster.down()
        return
    if cluster.folder.exists():
        sys.exit(f"{cluster.folder} holds a cluster's files already: run `make compose-down` first")
    build_image()
    cluster.folder.mkdir()
    cluster.up()
    print(f"\nThe cluster is up, with its files in {cluster.folder}. Try:\n")
    print(f"  docker exec -it {cluster.containers['login']} bash")
    print("  sbatch -N4 --exclusive --comment=model:bert --wrap 'sleep 60'")
    print("  sbatch -N4 --exclusive --comment=model:half --wrap 'srun stagger run stagger mimic'")
    print("  stagger status")


if __name__ == "__main__":
    main(sys.argv[1])

"""A real Prometheus on a cluster's controller, and real node exporters on its nodes."""

import json
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from cluster import Cluster, wait_for
from lab import Lab

USER = "stagger"
EXPORTER = (
    "prometheus-node-exporter --web.disable-exporter-metrics --collector.disable-defaults"
    " --collector.netdev --collector.netclass --collector.infiniband"
)


class Prometheus:
    url = "http://ctl:9090"

    def __init__(self, cluster: Cluster, password: str | None) -> None:
        self.cluster = cluster
        self.password = password
        # It holds the logs too, and goes when the cluster does.
        self.folder = Path(tempfile.mkdtemp(prefix="prometheus-", dir=cluster.folder / "run"))
        # The hosts and ids of the processes.
        self.exporters: list[tuple[str, int]] = []
        self.servers: list[tuple[str, int]] = []

    def spawn(self, command: str, host: str, name: str) -> tuple[str, int]:
        script = f"{command} > {self.folder}/{name}.log 2>&1 & echo $!"
        return host, int(self.cluster.run(script, host))

    def end(self, processes: list[tuple[str, int]]) -> None:
        while processes:
            host, pid = processes.pop()
            gone = f"while ps -o stat= -p {pid} | grep -qv Z; do sleep 0.05; done"
            self.cluster.run(f"kill -KILL {pid}; {gone}", host)

    def start_exporter(self, node: str, sysfs: Path | None) -> None:
        command = EXPORTER
        if sysfs:
            command += f" --path.sysfs={shlex.quote(str(sysfs))}"
        elif isinstance(self.cluster, Lab):
            # A sysfs shows the adapters of whoever mounted it, and the lab's is the machine's.
            command = f"unshare --mount sh -c 'mount -t sysfs sysfs /sys && exec {command}'"
        self.exporters.append(self.spawn(command, node, node))

    def start_server(self, nodes: Sequence[str]) -> None:
        targets = [{"targets": [f"{node}:9100" for node in nodes]}]
        job = {"job_name": "node", "scrape_interval": "1s", "static_configs": targets}
        users = {}
        if self.password is not None:
            # Prometheus wants bcrypt. Every Debian has Perl, and its crypt can make that.
            words = ["perl", "-e", "print crypt shift, shift", "--", self.password]
            users[USER] = self.cluster.run(shlex.join([*words, "$2b$04$" + "." * 22]), "ctl")
        # JSON is YAML too.
        (self.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        (self.folder / "web.yml").write_text(json.dumps({"basic_auth_users": users}))
        command = (
            f"prometheus --config.file={self.folder}/prometheus.yml"
            f" --web.config.file={self.folder}/web.yml --storage.tsdb.path={self.folder}/data"
        )
        self.servers.append(self.spawn(command, "ctl", "server"))

    def query(self, promql: str) -> list[tuple[dict[str, str], float]]:
        """The labels and the value of each series. There are none while Prometheus starts."""
        words = ["curl", "--silent", "--fail", "--max-time", "10", f"{self.url}/api/v1/query"]
        words += ["--data-urlencode", f"query={promql}"]
        if self.password is not None:
            words += ["--user", f"{USER}:{self.password}"]
        answer = self.cluster.run(shlex.join(words), "ctl", check=False)
        series = json.loads(answer)["data"]["result"] if answer else []
        return [(one["metric"], float(one["value"][1])) for one in series]

    def stop_exporters(self) -> None:
        self.end(self.exporters)


@contextmanager
def prometheus(
    cluster: Cluster,
    nodes: Sequence[str] | None = None,
    sysfs: Mapping[str, Path] | None = None,
    password: str | None = None,
) -> Iterator[Prometheus]:
    """Yields once each node has been scraped twice.

    `sysfs` gives some nodes a stand-in for /sys, which must be within the cluster's folder. With a
    `password`, Prometheus answers only the user `stagger`.
    """
    scraped = cluster.layout.nodes if nodes is None else nodes
    server = Prometheus(cluster, password)
    try:
        for node in scraped:
            server.start_exporter(node, (sysfs or {}).get(node))
        server.start_server(scraped)
        twice = "sum_over_time(up[1m]) >= 2"
        try:
            wait_for("two scrapes of each node", lambda: len(server.query(twice)) == len(scraped))
        except TimeoutError as error:
            for log in sorted(server.folder.glob("*.log")):
                error.add_note(f"{log.name} ends: {log.read_text()[-300:]}")
            raise
        yield server
    finally:
        server.stop_exporters()
        server.end(server.servers)


def infiniband_port(
    folder: Path, adapter: str, gbps: float, sent_bytes: int, received_bytes: int
) -> None:
    """Makes or updates port 1 of an adapter, in a stand-in for /sys."""
    files = {
        "board_id": "stand-in",
        "fw_ver": "1.0",
        "hca_type": "stand-in",
        "ports/1/link_layer": "InfiniBand",
        "ports/1/state": "4: ACTIVE",
        "ports/1/phys_state": "5: LinkUp",
        "ports/1/rate": f"{gbps:g} Gb/sec (4X NDR)",
        # The kernel counts in words of four bytes.
        "ports/1/counters/port_xmit_data": str(sent_bytes // 4),
        "ports/1/counters/port_rcv_data": str(received_bytes // 4),
    }
    device = folder / "class/infiniband" / adapter
    # Newer exporters look for this folder in adapters whose names start with mlx5_.
    (device / "ports/1/hw_counters").mkdir(parents=True, exist_ok=True)
    (device / "ports/1/counters").mkdir(exist_ok=True)
    for name, text in files.items():
        # A scrape must not find a file half written.
        (device / "new").write_text(f"{text}\n")
        (device / "new").replace(device / name)

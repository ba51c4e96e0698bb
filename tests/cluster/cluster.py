"""A running Slurm cluster, as the tests and the demo use it, whatever hosts it."""

import json
import os
import re
import shlex
import subprocess
import sysconfig
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from layout import Layout

ROOT = Path(__file__).resolve().parents[2]
T = TypeVar("T")
Form = Literal["stock", "sched", "overlay"]


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = 60) -> T:
    """The first true value of `probe`."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)
    return value


class Cluster(ABC):
    """Hosts named ctl, login and as in the layout, which all see `folder` under that path."""

    # Where those hosts have stagger's lib folder, builds of it that are broken on purpose, and
    # Slurm's own plugins.
    lib: str
    faulty: str
    stock_plugins = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/slurm-wlm"

    def __init__(self, layout: Layout, folder: Path) -> None:
        self.layout = layout
        self.folder = folder
        self.log_start = 0
        # The arguments of the last restart.
        self.setup = ("stock", "", "")

    @abstractmethod
    def command(self, host: str, script: str) -> list[str]:
        """The command line that runs a shell script on a host, in the jobs folder."""

    @abstractmethod
    def uplink_statistics(self) -> list[dict[str, Any]]:
        """What `tc -s -j qdisc` says about the switches."""

    def run(self, script: str, host: str = "login", check: bool = True) -> str:
        done = subprocess.run(
            self.command(host, script),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        if check and done.returncode != 0:
            raise RuntimeError(f"on {host}, `{script}` failed: {done.stdout}{done.stderr}")
        return done.stdout.strip()

    @cached_property
    def release(self) -> str:
        """Such as 24.11."""
        return self.run("sinfo --version").split()[1][:5]

    def write(self, name: str, text: str) -> None:
        (self.folder / "etc" / name).write_text(text)

    def write_files(self) -> None:
        for name in ("etc", "state", "run", "log", "spool", "jobs", "dev"):
            (self.folder / name).mkdir(exist_ok=True)
        for gpu in ("gpu0", "gpu1"):
            (self.folder / "dev" / gpu).symlink_to(os.devnull)
        self.write("slurm.conf", self.layout.slurm_conf(str(self.folder)))
        self.write("topology.conf", self.layout.topology_conf())
        self.write("stagger.toml", self.layout.stagger_toml())
        self.write("gres.conf", f"Name=gpu File={self.folder}/dev/gpu[0-1]\n")
        self.write("site.conf", self.site_conf("stock"))
        (self.folder / "etc/munge.key").write_bytes(os.urandom(128))
        (self.folder / "etc/munge.key").chmod(0o400)

    def site_conf(self, form: Form) -> str:
        """The admin's lines."""
        return {
            "stock": "SchedulerType=sched/backfill\n",
            "sched": f"PluginDir={self.lib}/stagger/slurm:{self.stock_plugins}\n"
            "SchedulerType=sched/stagger\n",
            "overlay": f"PluginDir={self.lib}/stagger/backfill:{self.stock_plugins}\n",
        }[form]

    def stop_controller(self, signal: str = "TERM", pid_file: Path | None = None) -> None:
        """The primary, or else the one that `pid_file` names."""
        # From Slurm 23.11 a reconfigure starts a new process, which the file may not name yet.
        successors = "" if pid_file else "$(pgrep --ns $$ --nslist net -x slurmctld)"
        pid_file = pid_file or self.folder / "run/slurmctld.pid"
        gone = "while ps -o stat= -p $pid | grep -qv Z; do sleep 0.05; done"
        for pids in (f"$(cat {pid_file})", successors):
            self.run(f"for pid in {pids}; do kill -{signal} $pid; {gone}; done", "ctl")
        pid_file.unlink(missing_ok=True)

    def restart(self, form: Form, site: str = "", variables: str = "") -> None:
        """Restarts slurmctld with the admin's lines for `form`, and waits until it schedules."""
        self.stop_controller()
        self.setup = (form, site, variables)
        self.write("site.conf", self.site_conf(form) + site)
        self.mark_log()
        self.run(f"{variables} slurmctld", "ctl")
        wait_for("the controller", lambda: "Running as primary" in self.log())
        wait_for("the nodes", self.nodes_ready)
        if form != "stock":
            wait_for("stagger to load", self.stagger_log)

    def restart_unlearned(self, form: Form) -> None:
        """Restarts slurmctld without the profiles that earlier jobs have reported."""
        self.stop_controller()
        (self.folder / "state/stagger/profiles.json").unlink(missing_ok=True)
        self.restart(form)

    def backfills(self) -> bool:
        """Whether backfill starts a short job past one that waits. The nodes must be free."""
        self.start(f"--exclusive -t 60 -w {self.layout.nodes[0]}")
        self.submit(f"--exclusive -t 60 -N{len(self.layout.nodes)}")
        short = self.start("--exclusive -t 2")
        started = "Scheduler=Backfill" in self.run(f"scontrol show job {short}")
        self.clear()
        return started

    def nodes_ready(self) -> bool:
        states = self.run("sinfo -h -N -o %t", check=False).split()
        usable = ("idle", "alloc", "mix", "resv", "idle~", "plnd", "mix-")
        return bool(states) and all(state in usable for state in states)

    def reconfigure(self) -> None:
        self.mark_log()
        self.run("scontrol reconfigure")
        wait_for("stagger to load", self.stagger_log)
        wait_for("the nodes", self.nodes_ready)

    def configure(self, policy: str = "stagger", more: str = "", top: str = "") -> None:
        """Loads the usual stagger.toml, with `top` before it and `more` after."""
        self.write("stagger.toml", top + self.layout.stagger_toml(policy, more))
        self.reconfigure()

    def metrics(self) -> dict[str, float]:
        text = self.run(f"cat {self.folder}/state/stagger/metrics.prom", "ctl", check=False)
        samples = (line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
        return {name.removeprefix("stagger_"): float(value) for name, value in samples}

    def mark_log(self) -> None:
        self.log_start += len(self.log())

    def log(self) -> str:
        """The controller's log since the last mark."""
        path = self.folder / "log/slurmctld.log"
        return path.read_text()[self.log_start :] if path.exists() else ""

    def stagger_log(self) -> list[str]:
        return [line for line in self.log().splitlines() if " stagger: " in line]

    def submit(self, options: str, script: str = "sleep 600") -> int:
        return int(self.run(f"sbatch --parsable {options} --wrap {shlex.quote(script)}"))

    def start(self, options: str, script: str = "sleep 600") -> int:
        """Submits a job, and waits until it has left the queue."""
        job = self.submit(options, script)
        wait_for(f"job {job} to start", lambda: self.field(job, "State") != "PENDING")
        return job

    def allocate(self, options: str) -> int | None:
        """Gets nodes at once or not at all, for a job that runs nothing."""
        said = self.run(f"salloc --no-shell --immediate {options} 2>&1", check=False)
        granted = re.search(r"Granted job allocation (\d+)", said)
        return int(granted[1]) if granted else None

    def field(self, job: int | str, name: str) -> str:
        return self.run(f"squeue -h -t all -j {job} -O {name}:0")

    def nodes(self, job: int) -> list[str]:
        script = f"scontrol show hostnames $(squeue -h -t all -j {job} -o %N)"
        return self.run(script).split()

    def token(self, job: int) -> dict[str, Any]:
        """The job's record in SystemComment; empty if it has none."""
        return self.record(job, "stagger:v1:")

    def itinerary(self, job: int) -> dict[str, Any]:
        return self.record(job, "stagger:itinerary1:")

    def record(self, job: int, start: str) -> dict[str, Any]:
        _, mark, rest = self.field(job, "system_comment").partition(start)
        return dict(json.JSONDecoder().raw_decode(rest)[0]) if mark else {}

    def slot(self, job: int) -> tuple[int, int] | None:
        lease = self.token(job).get("lease")
        return (lease["period_ms"], lease["shift_ms"]) if lease else None

    def output(self, job: int, seconds: float = 120) -> str:
        """Waits for a job to succeed, and returns what it printed."""
        ended = ("COMPLETED", "FAILED", "CANCELLED", "NODE_FAIL", "TIMEOUT", "PREEMPTED")
        deadline = time.monotonic() + seconds
        while (state := self.field(job, "State")) not in ended and time.monotonic() < deadline:
            time.sleep(0.5)
        path = self.folder / f"jobs/slurm-{job}.out"
        text = path.read_text() if path.exists() else ""
        if state != "COMPLETED":
            raise RuntimeError(f"job {job} is {state}: {text}")
        return text

    def cancel(self, job: int) -> None:
        self.run(f"scancel {job}")
        wait_for(f"job {job} to leave", lambda: not self.run(f"squeue -h -j {job}"))

    def clear(self) -> None:
        """Cancels every job, and waits until the nodes are free."""
        cancel = "squeue -h -o %F | xargs -r scancel"
        self.run(f"{cancel} --signal=KILL --full; {cancel}", check=False)
        wait_for("the queue to empty", lambda: not self.run("squeue -h"))

    def drops(self) -> int:
        """The packets that the uplinks have dropped so far."""
        return sum(qdisc["drops"] for qdisc in self.uplink_statistics() if qdisc["kind"] == "tbf")

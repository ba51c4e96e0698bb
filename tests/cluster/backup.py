"""A backup controller on the login host, which takes over and gives way in one process."""

from collections.abc import Iterator
from contextlib import contextmanager

from cluster import Cluster, wait_for

# slurm.conf must have this line, and every daemon must have read it.
BACKUP_HOST = "SlurmctldHost=login\n"


class Backup:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.pid_file = cluster.folder / "run/backup.pid"

    def after(self, script: str, host: str, *lines: str) -> None:
        """Runs a script, and waits until the controllers have logged these."""
        seen = len(self.cluster.log())
        self.cluster.run(script, host)
        wait_for(f"{lines}", lambda: all(line in self.cluster.log()[seen:] for line in lines))

    def start(self) -> None:
        conf = self.cluster.folder / "etc/backup.conf"
        conf.write_text(f"Include slurm.conf\nSlurmctldPidFile={self.pid_file}\n")
        self.after(f"slurmctld -f {conf}", "login", "background mode")

    def take_over(self) -> None:
        stagger = [] if self.cluster.setup[0] == "stock" else [" stagger: "]
        self.after("scontrol takeover", "login", "Running as primary", *stagger)
        # The old primary's number may go to another process.
        (self.cluster.folder / "run/slurmctld.pid").unlink(missing_ok=True)

    def restart_primary(self) -> None:
        self.cluster.stop_controller()
        # A command that finds only the backup, on standby, sleeps for a minute.
        self.after("slurmctld", "ctl", "Running as primary")

    def give_way(self) -> None:
        self.after("slurmctld", "ctl", "background mode", "Running as primary")


@contextmanager
def backup(cluster: Cluster) -> Iterator[Backup]:
    standby = Backup(cluster)
    try:
        standby.start()
        yield standby
    finally:
        # After a second takeover, Slurm 22.05 never finishes shutting down.
        cluster.stop_controller("KILL", standby.pid_file)

"""`stagger replay` on what a real slurmdbd's sacct prints."""

import json
from pathlib import Path

from cluster import wait_for
from lab import lab
from layout import Layout

SACCT = "sacct -S now-1hours"
COLUMNS = "JobID,Submit,Eligible,Start,End,TimelimitRaw,NodeList,JobName,Comment"


def start_accounting(cluster):
    data, run = cluster.folder / "mariadb", cluster.folder / "run"
    server = f"--no-defaults --user=root --datadir={data} --innodb-log-file-size=16M"
    data.mkdir()
    options = f"--skip-grant-tables --skip-networking --socket={run}/db --pid-file={run}/db.pid"
    cluster.run(f"setsid mariadbd {server} {options} > {run}/db.log 2>&1 &", "ctl")
    wait_for("MariaDB", Path(f"{run}/db").exists)
    cluster.write(
        "slurmdbd.conf",
        f"DbdHost=ctl\nSlurmUser=root\nPidFile={run}/dbd.pid\nLogFile={run}/dbd.log\n"
        "StorageType=accounting_storage/mysql\nStorageHost=localhost\nStorageUser=root\n",
    )
    (cluster.folder / "etc/slurmdbd.conf").chmod(0o600)
    cluster.run(f"MYSQL_UNIX_PORT={run}/db slurmdbd", "ctl")
    wait_for("slurmdbd", lambda: "started" in Path(f"{run}/dbd.log").read_text())
    cluster.restart(
        "stock",
        site="AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=ctl\n"
        "AccountingStoreFlags=job_comment\n",
    )


def test_every_way_to_export_gives_the_same_replay():
    with lab(Layout(), "stock") as cluster:
        start_accounting(cluster)
        jobs = [
            cluster.start(
                f"--exclusive -w a{n},b{n} -J 'x|y {n}' --comment=model:half", "srun sleep 6"
            )
            for n in (1, 2, 3)
        ]
        cluster.run(f"scancel {cluster.submit('-w a1')}")
        for job in jobs:
            cluster.output(job)
        states = f"{SACCT} -X -n -o State"
        wait_for("the records", lambda: cluster.run(states).count("COMPLETED") == 3)
        cluster.run("scontrol show topology > topology.txt")

        def replay(export):
            cluster.run(f"{export} > history.txt")
            config = f"--config={cluster.folder}/etc/stagger.toml"
            return json.loads(
                cluster.run(f"stagger replay history.txt topology.txt {config} --json")
            )

        plain = replay(f"{SACCT} -a -X -D -P -o {COLUMNS}")
        assert (plain["jobs"], list(plain["skipped"])) == (3, ["never ran"])
        assert plain["mixes"][0]["recorded"] > 1.2
        for export in (
            f"{SACCT} -p --delimiter='^|^' -o {','.join(reversed(COLUMNS.split(',')))}",
            f"SLURM_TIME_FORMAT=%s {SACCT} -P -o {COLUMNS},State,NNodes,AllocTRES",
        ):
            assert replay(export)["policies"] == plain["policies"]

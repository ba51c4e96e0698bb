"""`stagger replay` on what a real slurmdbd's sacct prints."""

import json

from cluster import wait_for
from lab import lab
from layout import Layout

SACCT = "sacct -S now-1hours"
COLUMNS = "JobID,Submit,Eligible,Start,End,TimelimitRaw,NodeList,JobName,Comment"


def test_every_way_to_export_gives_the_same_replay():
    with lab(Layout(), "stock") as cluster:
        cluster.start_accounting()
        cluster.stop_controller()
        # From Slurm 24.11 it holds an id, which the new database does not know.
        (cluster.folder / "state/clustername").unlink()
        cluster.restart("stock", site="AccountingStoreFlags=job_comment\n")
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

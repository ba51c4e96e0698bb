"""The last release gives way to this one under running jobs, which keep its launcher and gate."""

import json
import re

from cluster import ROOT, wait_for
from lab import lab
from layout import MODELS, Layout

OLD = ROOT / "build/last-release"
TAG = "--exclusive --comment=model:half"
ITERATIONS = 200
# With no key that the last release lacks.
SETTINGS = (
    "[fabric]\nnode_gbps = 0.5\n[[fabric.override]]\nlevel = 0\ngbps = 0.5\n"
    f"{MODELS}[controller]\nlease_s = 8\npoll_s = 1\n"
)


def mimic(iterations):
    run = f"{OLD}/bin/stagger run {OLD}/bin/stagger"
    return f"srun {run} mimic --model=half --iterations={iterations}"


def test_jobs_keep_their_slots_and_all_that_was_stored_opens_whole():
    with lab(Layout(), "stock") as cluster:
        stored = cluster.folder / "state/stagger"
        cluster.write("stagger.toml", SETTINGS)
        old_plugins = f"PluginDir={OLD}/lib/stagger/backfill:{cluster.stock_plugins}\n"
        cluster.restart("overlay", site=old_plugins)
        learner = cluster.start("--exclusive --comment=model:auto -w c1,d1", mimic(900))
        wait_for("a learned profile", (stored / "profiles.json").exists)
        cluster.cancel(learner)
        jobs = [cluster.start(f"{TAG} -w a{n},b{n}", mimic(ITERATIONS)) for n in (1, 2)]

        def are_confirmed():
            tokens = [cluster.token(job) for job in jobs]
            reported = all("report1" in cluster.field(job, "Comment") for job in jobs)
            return reported and all(it["reason"] == "paced" for it in tokens) and tokens

        wait_for("both to report", are_confirmed)
        wait_for("their profile", lambda: '"half"' in (stored / "profiles.json").read_text())
        before = wait_for("both to be paced", are_confirmed)
        assert "report_s" not in before[0]
        learned = json.loads(cluster.run(f"{OLD}/bin/stagger profile list --json", "ctl"))[
            "learned"
        ]
        cluster.stop_controller()
        journal = (stored / "decisions.jsonl").read_text()
        profiles = json.loads((stored / "profiles.json").read_text())["profiles"]

        # Only the last good file can now tell the new release the models and the capacities.
        cluster.write("stagger.toml", "not TOML")
        cluster.restart("overlay")
        [error] = [line for line in cluster.stagger_log() if "error: " in line]
        assert error.endswith("the last good files stay in force")
        wait_for("the new tokens", lambda: all("report_s" in cluster.token(job) for job in jobs))
        for job, old in zip(jobs, before, strict=True):
            assert cluster.field(job, "State") == "RUNNING"
            assert cluster.slot(job) == (old["lease"]["period_ms"], old["lease"]["shift_ms"])
        cluster.write("stagger.toml", SETTINGS)

        for job in jobs:
            output = cluster.output(job)
            assert re.search(r"stagger: \d+ iterations, .* waited [1-9]", output), output
            assert "lapsed" not in output
        assert (stored / "decisions.jsonl").read_text().startswith(journal)
        explained = json.loads(cluster.run(f"stagger explain {learner} --json", "ctl"))
        lines = [json.loads(line) for line in journal.splitlines()]
        written = [it["decision"] for it in lines if it["decision"]["job"] == str(learner)]
        assert written
        for old, entry in zip(written, explained["entries"], strict=True):
            assert old.items() <= entry["decision"].items()
        listed = json.loads(cluster.run("stagger profile list --json", "ctl"))["learned"]
        assert [it["profile"] for it in listed if it["model"] == "auto"] == [learned[0]["profile"]]
        again = cluster.start("--exclusive --comment=model:auto -w c1,d1")
        assert wait_for("a plan", lambda: cluster.token(again))["reason"] == "alone"
        cluster.stop_controller()
        kept = json.loads((stored / "profiles.json").read_text())["profiles"]
        # The two jobs may have measured themselves again.
        assert [it["model"] for it in kept] == [it["model"] for it in profiles] == ["auto", "half"]
        assert profiles[0].items() <= kept[0].items()

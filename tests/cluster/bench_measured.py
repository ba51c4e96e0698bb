"""What explain and report measure in the lab, against what really happened."""

import json
import shutil
import statistics
import subprocess
import time
from collections import Counter
from typing import Any

import bench_trace
import incidents
import trial
from browser import chromium
from cluster import ROOT
from incidents import begin_anew, collect_every_second, mimic
from lab import Lab, lab
from layout import Layout, even_leaves, model, shuffled_leaves
from prometheus import prometheus
from trial import Job, verdict

SEEDS = range(1, 5)
TRACE_SEED, TRACE_JOBS = 1, 40
# In Slurm's order, a job here can take three times as long as alone.
LIMIT_MINUTES = 3
TRACE_LAYOUT = Layout(shuffled_leaves("abcdef", 4), more="MinJobAge=3600\n")
TRACE_SETTINGS = "report_s = 3\n" + bench_trace.SETTINGS
EXPERIMENT = "[experiment]\nstock_share = 0.3\nfree_share = 0.15\n"
# A job that asks for no GPUs counts as having [placement] node_gpus.
NODE_GPUS = 8


def causes() -> None:
    right: Counter[str] = Counter()
    findings = []
    with lab(incidents.LAYOUT) as cluster, prometheus(cluster):
        collect_every_second(cluster, 3600)
        for seed in SEEDS:
            for kind in incidents.KINDS:
                findings.append(found := incidents.play(cluster, kind, seed))
                right[kind] += found.is_right()
                said = f"{found.measured['cause']} {found.named()}, after {found.rounds} rounds"
                times = f"{found.measured['mean_ms']} ms against its own {found.own_ms:.1f}"
                print(f"  seed {seed}, {kind} {found.culprit or ''}: {said}; {times}", flush=True)
    print(", ".join(f"{kind} {count}" for kind, count in right.items()))
    met = verdict(right.total() >= 0.9 * len(findings))
    print(f"right in {right.total()} of {len(findings)} (target 90%): {met}")
    blamed = sum(bool(it.named()) for it in findings if it.kind == "nothing")
    print(f"blamed someone with nothing wrong: {blamed} (target 0): {verdict(not blamed)}")
    errors = [abs(it.measured["mean_ms"] / it.own_ms - 1) for it in findings]
    spread = f"median {statistics.median(errors):.1%}, at worst {max(errors):.1%}"
    print(f"against the job's own clock: {spread} (target 3%): {verdict(max(errors) <= 0.03)}")


def report(cluster: Lab, options: str = "") -> dict[str, Any]:
    time.sleep(3)
    return dict(json.loads(cluster.run(f"stagger report --json {options}", "ctl")))


def controls(cluster: Lab) -> list[bool]:
    """For each job in the history, in order of submission."""
    lines = cluster.run(f"cat {cluster.folder}/state/stagger/history/*", "ctl").splitlines()
    spells = [json.loads(line)["data"].get("spell") for line in lines]
    runs = {it["run"]["job"]: it["run"]["treatment"] == "control" for it in spells if it}
    return [runs[job] for job in sorted(runs)]


def whole_trace() -> None:
    jobs = bench_trace.draw_trace(TRACE_SEED)[:TRACE_JOBS]

    def gpu_hours(more_ms: list[float], less_ms: list[float]) -> list[float]:
        each = zip(jobs, more_ms, less_ms, strict=True)
        return [NODE_GPUS * it.nodes * it.iterations * (a - b) / 3.6e6 for it, a, b in each]

    with lab(TRACE_LAYOUT, "stock") as cluster:
        cluster.write("stagger.toml", TRACE_LAYOUT.stagger_toml(more=TRACE_SETTINGS))
        alone = bench_trace.alone_ms(cluster)
        alone_ms = [alone[job.period_ms] for job in jobs]
        stock_ms = bench_trace.in_lab(cluster, jobs, TRACE_SEED, LIMIT_MINUTES)[0]

        begin_anew(cluster, 'mode = "observe"\n', TRACE_SETTINGS)
        observed_ms = bench_trace.in_lab(cluster, jobs, TRACE_SEED, LIMIT_MINUTES)[0]
        true, said = sum(gpu_hours(observed_ms, alone_ms)), report(cluster)["lost_gpu_hours"]
        error = said / true - 1
        loss = f"lost {true:.3f} GPU-hours, reported {said:.3f}, {error:+.0%} (target 20%)"
        print(f"observed: {loss}: {verdict(abs(error) <= 0.2)}", flush=True)
        print(f"without stagger: lost {sum(gpu_hours(stock_ms, alone_ms)):.3f}", flush=True)

        begin_anew(cluster, "", TRACE_SETTINGS + EXPERIMENT)
        saved = gpu_hours(stock_ms, bench_trace.in_lab(cluster, jobs, TRACE_SEED, LIMIT_MINUTES)[0])
        gain = report(cluster, "--html report.html")["given_back"]["total"]
        true = sum(it for it, control in zip(saved, controls(cluster), strict=True) if not control)
        met = verdict(gain["state"] == "measured" and gain["low"] <= true <= gain["high"])
        print(f"active: gave back {true:.3f} GPU-hours, reported {gain}: {met}")
        page = shutil.copy(cluster.folder / "jobs/report.html", ROOT / "build")
    picture = [f"--screenshot={ROOT}/build/report.png", "--window-size=1000,1180"]
    subprocess.run([*chromium(), *picture, f"file://{page}"], capture_output=True, check=True)
    print("the page and its picture are in build/")


def idle_neighbour() -> None:
    pair = [Job("half", f"-w a{n},b{n}", iterations=150) for n in (1, 2)]
    means = {}
    with lab(Layout(even_leaves("ab", 3))) as cluster, prometheus(cluster):
        collect_every_second(cluster, 3600)
        counted = incidents.SETTINGS.partition("\n")[2]
        for name, top, settings, neighbours in (
            ("unpaced", 'mode = "observe"\n', "", 0),
            ("paced", "", "", 0),
            ("beside an idle job", "", "", 1),
            ("beside an idle job, with counters", "", counted, 1),
        ):
            begin_anew(cluster, top, settings)
            for _ in range(neighbours):
                cluster.start("--exclusive -w a3,b3")
                time.sleep(8)
            runs = [trial.collect(cluster, trial.start(cluster, pair, seed)) for seed in SEEDS]
            means[name] = trial.mean_ms(result for run in runs for result in run)
            print(f"{name}: {means[name]:.1f} ms", flush=True)
            cluster.clear()
    unpaced, paced, _, ours = means.values()
    kept = (unpaced - ours) / (unpaced - paced)
    print(f"with counters, {kept:.0%} of the gain is kept: {verdict(kept >= 0.9)}")


def observing() -> None:
    """The same seed gives both jobs of a pair the same jitter. Each has a leaf to itself."""
    ratios = []
    with lab(Layout(even_leaves("ab", 2))) as cluster:
        begin_anew(cluster, 'mode = "observe"\n', "report_s = 3\n" + model("quick", 100, 40))
        for seed in range(1, 9):
            options = f"--model quick --iterations 200 --seed {seed}"
            leaves = [cluster.layout.leaves[leaf] for leaf in ("ab", "ba")[seed % 2]]
            ids = [mimic(cluster, *it, options) for it in zip(leaves, ("quick", None), strict=True)]
            observed, bare = trial.collect(cluster, ids)
            ratios.append(observed.mean_ms / bare.mean_ms - 1)
        if report(cluster)["measured_jobs"] != len(ratios):
            raise RuntimeError("a job was not measured")
    mean, error = statistics.fmean(ratios), statistics.stdev(ratios) / len(ratios) ** 0.5
    cost = f"{mean:+.2%}, with a standard error of {error:.2%}"
    print(f"observed against no stagger run: {cost} (target 0.5%): {verdict(mean < 0.005)}")

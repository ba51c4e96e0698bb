"""How long stagger holds Slurm's locks while nodes join. It needs Slurm 25.05 or later."""

import re
import subprocess
import time
from pathlib import Path

from cloud import LEAF, SHAPE, cloud, restart
from cluster import ROOT, wait_for
from lab import PRIVATE, Lab, installed_release
from trial import verdict

NODES = 9_216
JOBS = 1_100
JOINING = 1_000
# Slurm takes too long over each request for the nodes to come one by one.
AT_ONCE = 8
WITHIN_S = 50
TARGET_MS = 20
# The plugin's own calls of Slurm's locks, and those of its hooks, under which Slurm holds them.
TIMER = r"""
#include "shim.h"
void __real_lock_slurmctld(slurmctld_lock_t), __real_unlock_slurmctld(slurmctld_lock_t);
int __real_place_job(const struct job_test *, stock_test_fn *);
void __real_job_began(job_record_t *);
static __thread double since;
static __thread double worked;
#define ms() read_ms(CLOCK_MONOTONIC)
static double read_ms(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}
static void note(const char *what, double took) { info("held %s %.3f", what, took); }
void __wrap_lock_slurmctld(slurmctld_lock_t locks)
{
	__real_lock_slurmctld(locks);
	since = ms(), worked = read_ms(CLOCK_THREAD_CPUTIME_ID);
}
void __wrap_unlock_slurmctld(slurmctld_lock_t locks)
{
	double took = ms() - since, work = read_ms(CLOCK_THREAD_CPUTIME_ID) - worked;
	__real_unlock_slurmctld(locks);
	note(locks.job ? "jobs" : "topology", took);
	note("either-on-a-core", work);
}
static stock_test_fn *real;
static double in_stock;
static int timed(const struct job_test *test)
{
	double began = ms();
	int rc = real(test);
	in_stock += ms() - began;
	return rc;
}
int __wrap_place_job(const struct job_test *test, stock_test_fn *stock)
{
	double began = ms();
	real = stock, in_stock = 0;
	int rc = __real_place_job(test, timed);
	note("placing", ms() - began - in_stock);
	return rc;
}
void __wrap_job_began(job_record_t *job)
{
	double began = ms();
	__real_job_began(job);
	note("starting", ms() - began);
}
"""
WRAPPED = ["lock_slurmctld", "unlock_slurmctld", "place_job", "job_began"]


def timed_plugins(cluster: Lab) -> str:
    """Builds the plugins with a stopwatch in them, and returns the line that loads them."""
    out, source = cluster.folder / "timed", Path(f"{PRIVATE}/.built").read_text().splitlines()[1]
    out.mkdir()
    (out / "timer.c").write_text(TIMER)
    (out / "libstagger.so").symlink_to(f"{cluster.lib}/libstagger.so")
    flags = f"-I. {out}/timer.c " + " ".join(f"-Wl,--wrap={name}" for name in WRAPPED)
    make = ["make", "--silent", "-C", f"{ROOT}/slurm-plugin", f"OUT={out}", f"CORE={out}"]
    make += [f"SLURM_SRC={source}", f"SLURM_PLUGINS={cluster.stock_plugins}"]
    subprocess.run([*make, f"{out}/stagger/backfill/select_cons_tres.so"], check=True)
    subprocess.run(
        [*make, f"LDFLAGS={flags}", f"{out}/stagger/backfill/sched_backfill.so"], check=True
    )
    return f"PluginDir={out}/stagger/backfill:{cluster.stock_plugins}\n"


def holds() -> None:
    if not PRIVATE or installed_release() < "25.05":
        print("Skipped: it needs SLURM_SRC to name the source of Slurm 25.05 or later.")
        return
    with cloud(NODES) as cluster:
        more = f"MaxNodeCount={NODES + JOINING + 1}\nPartitionName=all Nodes=ALL\n"
        restart(cluster, NODES, "overlay", site=timed_plugins(cluster) + more)
        job = "-p all -N8 --exclusive --comment=model:bert --output=/dev/null"
        cluster.submit(f"--array=1-{JOBS} {job}")
        wait_for("the jobs", lambda: cluster.metrics().get("running_jobs") == JOBS, 600)
        cluster.submit(f"--array=1-{JOINING} {job}")
        cluster.mark_log()
        began = time.monotonic()
        for number in range(0, JOINING, AT_ONCE):
            time.sleep(max(0, began + WITHIN_S * number / JOINING - time.monotonic()))
            place = f"Topology=default:root:new{number // LEAF}"
            names = f"j[{number}-{number + AT_ONCE - 1}]"
            cluster.run(f"scontrol create NodeName={names} State=CLOUD {SHAPE} {place}")
        took_s = time.monotonic() - began
        wait_for("all nodes", lambda: f"now has {NODES + JOINING + 1} nodes" in cluster.log())
        time.sleep(10)
        log, metrics = cluster.log(), cluster.metrics()
    print(f"{JOINING} nodes joined {NODES} in {took_s:.0f} s, under {JOBS} running jobs")
    changes = log.count("the controller now has")
    print(f"{changes} changes were taken in; {metrics['running_jobs']:.0f} jobs run")
    print({name: count for name, count in metrics.items() if name.startswith("fallbacks")})
    for kind in ("topology", "jobs", "either-on-a-core", "placing", "starting"):
        times = [float(ms) for ms in re.findall(rf"held {kind} (\S+)", log)]
        worst = ", ".join(f"{ms:.1f}" for ms in sorted(times)[-3:])
        longest = f"the three longest of {len(times)} took {worst} ms"
        print(f"{kind}: {longest} (target {TARGET_MS}): {verdict(max(times) < TARGET_MS)}")

//! How long a sync holds Slurm's lock when every job is new, or has news.

use stagger::stats::median;

use crate::host::sites::{OVERSUBSCRIBED, pods, scattered};
use crate::host::{Call, Host};
use crate::verdict;

const PODS: usize = 10;
const JOB_NODES: usize = 8;
/// Of these, the longest hold of any counts, and the median of their totals.
const RESTARTS: usize = 5;
const TARGET_MS: f64 = 20.0;

/// The longest hold and all holds together, in ms, until no sync is due.
fn catch_up(host: &mut Host) -> [f64; 2] {
    host.costs.take();
    host.sync();
    while host.sync_due() {
        host.sync();
    }
    let cost = host.costs.borrow()[&Call::Sync];
    [cost.longest, cost.total].map(|time| 1000.0 * time.as_secs_f64())
}

/// A full cluster of leaves of 32 nodes, with every job's nodes drawn from all of it.
fn measure(jobs: usize) -> [[f64; 2]; 4] {
    let leaves = (jobs * JOB_NODES).div_ceil(PODS * 32);
    // The worker holds no lock of Slurm's, and with its usual budget it would plan for minutes.
    let settings = format!("{OVERSUBSCRIBED}[controller]\nworker_budget = 50");
    let mut host = Host::new(&pods(PODS, leaves, 32), &settings);
    for job in scattered(PODS * leaves * 32, jobs, JOB_NODES, 1) {
        host.start(job);
    }
    host.settle();

    let restarts = [(); RESTARTS].map(|()| {
        host.restart();
        assert!(host.load());
        catch_up(&mut host)
    });
    let longest = restarts.iter().map(|it| it[0]).fold(0.0, f64::max);
    let restart = [longest, median(&mut restarts.map(|it| it[1]))];
    host.settle();

    for job in host.running.values_mut() {
        let period_ms = 150.0 + f64::from(job.id % 200);
        job.report(period_ms, 0.03, &[[10.0, 20.0, 40.0], [70.0, 60.0, 90.0]]);
    }
    let reports = catch_up(&mut host);
    while host.work() {}
    let plans = catch_up(&mut host);
    host.settle();
    assert!(host.metrics().contains(&format!("stagger_tagged_jobs {jobs}\n")));
    host.now_ms += 2000;
    [restart, reports, plans, catch_up(&mut host)]
}

pub fn longest_hold() {
    let sizes = [2500, 5000, 10_000];
    let results = sizes.map(measure);
    let n_log_n = |jobs: usize| jobs as f64 * (jobs as f64).ln();
    let allowed = n_log_n(sizes[2]) / n_log_n(sizes[0]);
    for (at, case) in
        ["a restart", "all report", "all have new plans", "nothing new"].into_iter().enumerate()
    {
        for (jobs, result) in sizes.iter().zip(&results) {
            let [longest, total] = result[at];
            println!("{case}, {jobs} jobs: longest hold {longest:.1} ms, {total:.0} ms in all");
        }
        let (longest, growth) = (results[2][at][0], results[2][at][1] / results[0][at][1]);
        println!(
            "{case}: {longest:.1} ms (target {TARGET_MS}): {}; four times the jobs take {growth:.2} \
             times as long (n log n is {allowed:.2}): {}",
            verdict(longest <= TARGET_MS),
            verdict(growth <= allowed)
        );
    }
}

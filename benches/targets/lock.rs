//! How long a sync holds Slurm's lock when every job is new, or has news.

use stagger::internal::median;

use crate::host::sites::{OVERSUBSCRIBED, pods, scattered};
use crate::host::{Call, Cost, Host};
use crate::verdict;

const SIZES: [usize; 3] = [2500, 5000, 10_000];
const PODS: usize = 10;
const JOB_NODES: usize = 8;
/// The sizes take turns, so that a slow spell of the machine falls on all of them.
const ROUNDS: u32 = 9;
const TARGET_MS: f64 = 20.0;

/// A full cluster of leaves of 32 nodes, with every job's nodes drawn from all of it.
fn cluster(jobs: usize) -> Host {
    let leaves = (jobs * JOB_NODES).div_ceil(PODS * 32);
    // The worker holds no lock of Slurm's, and with its usual budget it would plan for minutes.
    let settings = format!("{OVERSUBSCRIBED}[controller]\nworker_budget = 50");
    let mut host = Host::new(&pods(PODS, leaves, 32), &settings);
    for job in scattered(PODS * leaves * 32, jobs, JOB_NODES, 1) {
        host.start(job);
    }
    host.settle();
    assert!(host.metrics().contains(&format!("stagger_tagged_jobs {jobs}\n")));
    host
}

/// Syncs until none is due.
fn catch_up(host: &mut Host) -> Cost {
    host.costs.take();
    host.sync();
    while host.sync_due() {
        host.sync();
    }
    host.costs.borrow()[&Call::Sync]
}

fn report_all(host: &mut Host, round: u32) {
    // A job's next report is heard only after a while.
    host.now_ms += 60_000;
    for job in host.running.values_mut() {
        let period_ms = f64::from(150 + round + job.id % 200);
        job.report(period_ms, 0.03, &[[10.0, 20.0, 40.0], [70.0, 60.0, 90.0]]);
    }
}

fn measure(case: &str, hosts: &mut [Host; 3], event: impl Fn(&mut Host, u32)) {
    let mut costs = SIZES.map(|_| Vec::new());
    for round in 0..ROUNDS {
        for (host, costs) in hosts.iter_mut().zip(&mut costs) {
            event(host, round);
            costs.push(catch_up(host));
        }
    }
    let ms = |time: std::time::Duration| 1000.0 * time.as_secs_f64();
    let longest = costs.each_ref().map(|all| ms(all.iter().map(|it| it.longest).max().unwrap()));
    let totals = costs.map(|all| median(&mut Vec::from_iter(all.iter().map(|it| ms(it.total)))));
    for ((jobs, longest), total) in SIZES.iter().zip(longest).zip(totals) {
        println!("{case}, {jobs} jobs: longest hold {longest:.1} ms, {total:.0} ms in all");
    }
    let n_log_n = |jobs: usize| jobs as f64 * (jobs as f64).ln();
    let (growth, allowed) = (totals[2] / totals[0], n_log_n(SIZES[2]) / n_log_n(SIZES[0]));
    println!(
        "{case}: {:.1} ms (target {TARGET_MS}): {}; four times the jobs take {growth:.2} times as \
         long (n log n is {allowed:.2}): {}",
        longest[2],
        verdict(longest[2] <= TARGET_MS),
        verdict(growth <= allowed)
    );
}

pub fn longest_hold() {
    let hosts = &mut SIZES.map(cluster);
    measure("nothing new", hosts, |host, _| host.now_ms += 2000);
    measure("a restart", hosts, |host, _| {
        host.restart();
        assert!(host.load());
    });
    measure("all report", hosts, report_all);
}

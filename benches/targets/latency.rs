//! The time that one decision takes under Slurm's locks, and the core's memory.

use std::collections::VecDeque;
use std::time::Instant;

use stagger::internal::workload::PAPER;
use stagger::internal::{
    Release, Service, SlurmJob, SlurmNode, SlurmOffer, UnixTime, hostlist, median, quantile,
};

use crate::host::sites::{hosts, node, pods};
use crate::host::{Call, Host, Job, Node, Offer, c, counting};
use crate::verdict;

const DECISIONS: u32 = 2000;
const LARGE_DECISIONS: usize = 500;

/// Leaves of 32 nodes at 16:1, nine tenths full of jobs from the library. A decision is the offer
/// of all idle nodes and the start, with the rank order, the first slot and the token.
fn measure(nodes: usize, running: usize) -> (f64, f64, f64) {
    let folder = tempfile::tempdir().unwrap();
    let leaves = (0..nodes / 32)
        .map(|leaf| format!("SwitchName=s{leaf} Nodes=n[{}-{}]\n", 32 * leaf, 32 * leaf + 31));
    let topology =
        leaves.collect::<String>() + &format!("SwitchName=root Switches=s[0-{}]", nodes / 32 - 1);
    std::fs::write(folder.path().join("topology.conf"), topology).unwrap();
    std::fs::write(
        folder.path().join("stagger.toml"),
        "[fabric]\nnode_gbps = 50\noversubscription = 16",
    )
    .unwrap();
    let names: Vec<String> = (0..nodes).map(|number| format!("n{number}")).collect();

    counting::reset();
    let service = Service::default();
    assert!(
        service.load(
            &folder.path().join("topology.conf"),
            folder.path(),
            Release(24, 11),
            UnixTime::from_ms(0)
        ) && service.begin_sync()
            && service.finish_sync(UnixTime::from_ms(0))
    );
    let (mut random, mut idle, mut jobs, mut times_ms) =
        (fastrand::Rng::with_seed(1), vec![true; nodes], VecDeque::new(), Vec::new());
    for id in 1..=running as u32 + DECISIONS {
        if jobs.len() == running {
            let (id, taken): (u32, Vec<usize>) = jobs.remove(random.usize(..running)).unwrap();
            service.with(|controller| controller.end(SlurmJob { id, ..SlurmJob::default() }));
            taken.into_iter().for_each(|node| idle[node] = true);
        }
        while service.work() {}
        service.tend(UnixTime::from_ms(0));
        let free: Vec<usize> = (0..nodes).filter(|&node| idle[node]).collect();
        let offered: Vec<_> = free
            .iter()
            .map(|&node| SlurmNode { name: &names[node], idle: true, ..SlurmNode::default() })
            .collect();
        let wanted = random.choice([2, 2, 2, 3, 3, 4, 4, 5, 8, 13]).unwrap().min(free.len());
        let comment = format!("model:{}", random.choice(PAPER).unwrap());
        let (job, mut taken) =
            (SlurmJob { id, comment: &comment, ..SlurmJob::default() }, Vec::new());

        let started = Instant::now();
        let accept = |indices: &[usize]| {
            taken = indices.iter().map(|&at| free[at]).collect();
            true
        };
        assert!(service.offer(
            job,
            &SlurmOffer { nodes: &offered, wanted, max_nodes: wanted, max_leaves: None },
            accept
        ));
        let list = hostlist::compress(taken.iter().map(|&node| &names[node]));
        assert!(
            service
                .with(|controller| controller
                    .start(SlurmJob { nodes: &list, ..job }, UnixTime::from_ms(0)))
                .unwrap()
                .system_comment
                .is_some()
        );
        times_ms.push(started.elapsed().as_secs_f64() * 1000.0);
        taken.iter().for_each(|&node| idle[node] = false);
        jobs.push_back((id, taken));
    }
    let times_ms = &mut times_ms[running..];
    (median(times_ms), quantile(times_ms, 0.99), counting::counts().peak as f64 / 1e6)
}

pub fn one_decision() {
    for (nodes, running, target_ms) in [(1024, 200, 1.0), (10_240, 2000, 5.0)] {
        let (median_ms, p99_ms, megabytes) = measure(nodes, running);
        println!(
            "{nodes} nodes, {running} jobs: median {median_ms:.2} ms, p99 {p99_ms:.2} ms (target {target_ms}), {megabytes:.0} MB (target 50): {}",
            verdict(p99_ms <= target_ms && megabytes < 50.0)
        );
    }
}

/// The same fabric. Small jobs come and go on a part of it, and stock would take the first idle
/// nodes. Returns the times of the decisions, and how many of them left stock's nodes.
fn measure_large(nodes: usize, wanted: usize, comment: &str) -> (Vec<f64>, usize) {
    let mut host =
        Host::new(&pods(1, nodes / 32, 32), "[fabric]\nnode_gbps = 50\noversubscription = 16");
    let (mut random, mut owners) = (fastrand::Rng::with_seed(1), vec![0; nodes]);
    let (mut times_ms, mut steered, mut id) = (Vec::new(), 0, 1);
    for round in 0..LARGE_DECISIONS {
        for _ in 0..if round == 0 { 1200 } else { 10 } {
            let first = random.usize(..nodes * 3 / 4);
            let own: Vec<usize> =
                (first..first + 64).filter(|&at| owners[at] == 0).step_by(5).take(4).collect();
            id += 1;
            own.iter().for_each(|&at| owners[at] = id);
            host.start(Job::new(
                id,
                &format!("model:{}", random.choice(PAPER).unwrap()),
                &hosts(own),
            ));
        }
        while host.running.len() > 1200 {
            let gone = *host.running.keys().nth(random.usize(..host.running.len())).unwrap();
            owners.iter_mut().filter(|owner| **owner == gone).for_each(|owner| *owner = 0);
            host.end(gone);
        }
        host.tend();
        let free: Vec<usize> = (0..nodes).filter(|&at| owners[at] == 0).collect();
        let describe =
            |(at, &number): (usize, &usize)| Node { chosen: at < wanted, ..node(number) };
        let offer = Offer {
            nodes: free.iter().enumerate().map(describe).collect(),
            wanted,
            ..Offer::default()
        };
        let job = Job::new(1, comment, "");

        host.costs.take();
        let taken = host.offer(&job, &offer).inspect(|_| steered += 1);
        let mut taken = taken.unwrap_or_else(|| (0..wanted).collect());
        taken.sort_unstable();
        let started = host.start(Job { nodes: c(hosts(taken.iter().map(|&at| free[at]))), ..job });
        assert!(
            started.token().and_then(|token| token.choice?.cost).is_some(),
            "it was not ranked"
        );
        let costs = host.costs.take();
        times_ms
            .push(1000.0 * (costs[&Call::Offer].total + costs[&Call::Start].total).as_secs_f64());
        host.end(1);
    }
    (times_ms, steered)
}

pub fn a_large_job() {
    for model in ["bert", "gpt3", "dlrm"] {
        let (mut times_ms, steered) = measure_large(10_240, 2048, &format!("model:{model}"));
        let p99_ms = quantile(&mut times_ms, 0.99);
        println!(
            "2048 of 10240 nodes, {model}: all {LARGE_DECISIONS} ranked, {steered} away from stock's nodes; median {:.2} ms, p99 {p99_ms:.2} ms (target 5): {}",
            median(&mut times_ms),
            verdict(p99_ms < 5.0)
        );
    }
}

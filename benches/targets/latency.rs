//! The time that one decision takes under Slurm's locks, and the core's memory.

use std::collections::VecDeque;
use std::time::Instant;

use stagger::internal::workload::PAPER;
use stagger::internal::{
    Release, Reply, Service, SlurmJob, SlurmNode, SlurmOffer, UnixTime, hostlist, median, quantile,
};

use crate::host::dumps::Dump;
use crate::host::sites::{hosts, node, pods};
use crate::host::{Call, Host, Job, Node, Offer, c, counting};
use crate::verdict;

const DECISIONS: u32 = 2000;
const LARGE_DECISIONS: usize = 500;

/// A cluster's files, and the sizes and models of its jobs.
struct Site<'a> {
    nodes: usize,
    running: usize,
    files: [(&'a str, &'a str); 3],
    sizes: [usize; 10],
    models: &'a [&'a str],
}

/// A decision is the offer of all idle nodes and the start, with the rank order, the first slot and
/// the token.
fn measure(Site { nodes, running, files, sizes, models }: Site) -> (f64, f64, f64) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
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
        while jobs.len() == running || !idle.contains(&true) {
            let (id, taken): (u32, Vec<usize>) = jobs.remove(random.usize(..jobs.len())).unwrap();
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
        let wanted = random.choice(sizes).unwrap().min(free.len());
        let comment = format!("model:{}", random.choice(models).unwrap());
        let (job, mut taken) =
            (SlurmJob { id, comment: &comment, ..SlurmJob::default() }, Vec::new());

        let started = Instant::now();
        let accept = |indices: &[usize]| {
            taken = indices.iter().map(|&at| free[at]).collect();
            true
        };
        let offer = SlurmOffer { nodes: &offered, wanted, max_nodes: wanted, max_leaves: None };
        assert!(matches!(service.offer(job, &offer, None, accept), Reply::Placed));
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

/// Leaves of 32 nodes at 16:1, nine tenths full of jobs from the library.
pub fn one_decision() {
    for (nodes, running, target_ms) in [(1024, 200, 1.0), (10_240, 2000, 5.0)] {
        let (topology, settings) =
            (pods(1, nodes / 32, 32), "[fabric]\nnode_gbps = 50\noversubscription = 16");
        let files = [("topology.conf", &*topology), ("stagger.toml", settings), ("dump", "")];
        let sizes = [2, 2, 2, 3, 3, 4, 4, 5, 8, 13];
        let (median_ms, p99_ms, megabytes) =
            measure(Site { nodes, running, files, sizes, models: PAPER });
        println!(
            "{nodes} nodes, {running} jobs: median {median_ms:.2} ms, p99 {p99_ms:.2} ms (target {target_ms}), {megabytes:.0} MB (target 50): {}",
            verdict(p99_ms <= target_ms && megabytes < 50.0)
        );
    }
}

/// 32 groups of 32 nodes on eight rails, with eight spines, and so at 4:1. LLMs fill four fifths.
pub fn on_rails() {
    let (groups, dump) = (pods(1, 32, 32), Dump::rails(32, 32, 8, 8).text());
    let leaf =
        |at: usize| format!("SwitchName=l{at} Nodes=n[{}-{}]\n", at / 8 * 32, at / 8 * 32 + 31);
    let spine = |at| format!("SwitchName=s{at} Switches=l[0-255]\n");
    let by_rail: String = (0..256).map(leaf).chain((0..8).map(spine)).collect();
    let rates = "node_gbps = 3200\noversubscription = 4";
    let models = &[
        "llama3-8b",
        "llama2-7b,shard=8",
        "gpt3-13b,tp=8",
        "llama3-70b,tp=8,pp=2",
        "mixtral-8x7b,tp=2,ep=8",
    ];
    for (form, topology, keys) in [
        ("keys", &groups, format!("{rates}\nrails = 8\nuplinks = 8")),
        ("a dump", &groups, "cables = 'dump'".into()),
        ("every leaf in topology.conf", &by_rail, rates.into()),
    ] {
        for routing in ["adaptive", "hashed"] {
            let settings = format!("[fabric]\nrouting = '{routing}'\n{keys}");
            let files =
                [("topology.conf", &**topology), ("stagger.toml", &settings), ("dump", &dump)];
            let sizes = [2, 2, 2, 4, 4, 4, 8, 8, 16, 32];
            let (median_ms, p99_ms, _) =
                measure(Site { nodes: 1024, running: 100, files, sizes, models });
            println!(
                "1024 nodes on 8 rails by {form}, {routing}: median {median_ms:.2} ms, p99 {p99_ms:.2} ms (target 0.5): {}",
                verdict(p99_ms < 0.5)
            );
        }
    }
}

/// Leaves of 32 nodes at 16:1. Small jobs come and go on a part of it, and stock would take the first idle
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

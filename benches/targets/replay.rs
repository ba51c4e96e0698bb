//! How long a site's month takes to replay.

use std::fmt::Write;
use std::process::Command;
use std::time::Instant;

use stagger::internal::{
    Contender, Driver, History, Options, Policy, hostlist, simulate, workload,
};

use crate::verdict;

const NODES: usize = 1000;

/// Jobs of which a third span nodes, on whichever nodes came free first, at about 80% load.
fn export(jobs: usize, all: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut text, mut free_s, mut now_s) =
        (String::from("JobID|Submit|Start|End|NodeList\n"), vec![0_u64; all], 1_790_000_000);
    for id in 1..=jobs {
        now_s += random.u64(..=52);
        let count = random.choice([1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 4, 12]).unwrap();
        let mut nodes: Vec<usize> = (0..all).collect();
        nodes.select_nth_unstable_by_key(count, |&node| (free_s[node].max(now_s), node));
        nodes.truncate(count);
        nodes.sort_unstable();
        let start_s = nodes.iter().map(|&node| free_s[node]).fold(now_s, u64::max);
        let end_s = start_s + 60 + (-8800.0 * (1.0 - random.f64()).ln()) as u64;
        nodes.iter().for_each(|&node| free_s[node] = end_s);
        let list = hostlist::compress(nodes.iter().map(|node| format!("n{}", node + 1)));
        let _ = writeln!(text, "{id}|{now_s}|{start_s}|{end_s}|{list}");
    }
    text
}

/// The seconds for each policy; `recorded` includes reading the file.
fn measure(jobs: usize) -> [f64; 4] {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, export(jobs, NODES)).unwrap();
    let cluster =
        workload::leaves(NODES / 20, 20, "[fabric]\nnode_gbps = 100\noversubscription = 10", None)
            .unwrap();
    let mut started = Instant::now();
    let mut history = History::load(file.path(), None, cluster.clone()).unwrap();
    history.deal(&workload::models(&cluster, workload::PAPER), 1);
    let recorded = Contender { driver: Driver::Recorded, policy: Policy::STOCK };
    [recorded, Policy::STOCK.into(), Policy::PUBLISHED.into(), Policy::DEFAULT.into()].map(
        |contender| {
            let outcome =
                simulate(&history.scenario, Options::new(&history.scenario, contender, 1)).unwrap();
            if contender == recorded {
                history.set_work(&outcome);
            }
            std::mem::replace(&mut started, Instant::now()).elapsed().as_secs_f64()
        },
    )
}

/// The seconds for the whole command, with all its mixes, policies and seeds.
fn command(count: usize, size: usize, fabric: &str) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let leaves = (0..count)
        .map(|at| format!("SwitchName=l{at} Nodes=n[{}-{}]\n", size * at + 1, size * at + size));
    let root = format!("SwitchName=root Switches=l[0-{}]\n", count - 1);
    std::fs::write(folder.path().join("stagger.toml"), format!("[fabric]\n{fabric}")).unwrap();
    std::fs::write(folder.path().join("topology"), leaves.collect::<String>() + &root).unwrap();
    std::fs::write(folder.path().join("history"), export(100_000, count * size)).unwrap();
    let started = Instant::now();
    let mut command = Command::new(env!("CARGO_BIN_EXE_stagger"));
    command.args(["replay", "history", "topology"]);
    assert!(command.current_dir(&folder).output().unwrap().status.success());
    started.elapsed().as_secs_f64()
}

pub fn on_rails() {
    for routing in ["adaptive", "hashed"] {
        let fabric = format!(
            "node_gbps = 3200\nrails = 8\noversubscription = 4\nuplinks = 8\nrouting = '{routing}'"
        );
        let seconds = command(32, 32, &fabric);
        println!(
            "100,000 jobs on 1024 nodes on 8 rails, {routing}, the whole command: {seconds:.1} s (target 60): {}",
            verdict(seconds < 60.0)
        );
    }
}

pub fn a_month() {
    let fastest = |jobs| {
        let runs = [(); 3].map(|()| measure(jobs));
        [0, 1, 2, 3].map(|at| runs.iter().map(|run| run[at]).fold(f64::INFINITY, f64::min))
    };
    let (tenth, month) = (fastest(10_000), fastest(100_000));
    println!("{NODES} nodes; targets: 60 s for 100,000 jobs, and 12 times the time for 10,000");
    for ((name, tenth_s), month_s) in
        ["recorded", "slurm", "cassini", "stagger"].iter().zip(tenth).zip(month)
    {
        println!(
            "{name:9} {month_s:5.1} s, {:4.1} times: {}",
            month_s / tenth_s,
            verdict(month_s < 60.0 && month_s <= 12.0 * tenth_s)
        );
    }
    let whole_s = command(NODES / 20, 20, "node_gbps = 100\noversubscription = 10");
    println!("the whole command, on every core: {whole_s:.1} s: {}", verdict(whole_s < 60.0));
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    println!("this process's peak memory: {} (target 1 GB)", peak.trim());
}

//! The time that one decision takes under Slurm's locks, and the core's memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};
use std::time::Instant;

use stagger::controller::{SlurmJob, SlurmNode, SlurmOffer};
use stagger::service::Service;
use stagger::sim::workload::PAPER;
use stagger::slurm::{Release, hostlist};
use stagger::stats::{median, quantile};

use crate::verdict;

const DECISIONS: u32 = 2000;

struct Counting;

static COUNTING: AtomicBool = AtomicBool::new(false);
static BYTES: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

fn count(bytes: isize) {
    if COUNTING.load(Relaxed) {
        PEAK.fetch_max(BYTES.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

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

    [&BYTES, &PEAK].iter().for_each(|counter| counter.store(0, Relaxed));
    COUNTING.store(true, Relaxed);
    let service = Service::default();
    assert!(
        service.load(&folder.path().join("topology.conf"), folder.path(), Release(24, 11), 0)
            && service.begin_sync()
            && service.finish_sync(0)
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
        service.tend(0);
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
                .with(|controller| controller.start(SlurmJob { nodes: &list, ..job }, 0))
                .unwrap()
                .system_comment
                .is_some()
        );
        times_ms.push(started.elapsed().as_secs_f64() * 1000.0);
        taken.iter().for_each(|&node| idle[node] = false);
        jobs.push_back((id, taken));
    }
    COUNTING.store(false, Relaxed);
    let times_ms = &mut times_ms[running..];
    (median(times_ms), quantile(times_ms, 0.99), PEAK.load(Relaxed) as f64 / 1e6)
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

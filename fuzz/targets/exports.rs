//! sacct's output, the monitoring's files, counters, profiler traces, step times and job traces.
#![no_main]

mod file;

use stagger::internal::{
    Cluster, monitoring, observations, paper, profile, sacct, traces, workload,
};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    static CLUSTER: std::sync::LazyLock<std::sync::Arc<Cluster>> =
        std::sync::LazyLock::new(|| paper::testbed(4, 1));
    match file::written(
        data,
        &["sacct", "a--b.csv", "a--b.json", "p.csv", "p.json", "steps", "jobs"],
    ) {
        Some(("sacct", path)) => drop(sacct::read(&path, None)),
        Some(("a--b.csv" | "a--b.json", path)) => drop(monitoring::read(&path)),
        Some(("steps", path)) => drop(observations(&path)),
        Some(("jobs", path)) => {
            drop(traces::load(&path, &CLUSTER, &workload::models(&CLUSTER, workload::PAPER), 1))
        }
        Some((_, path)) => drop(profile(&path, 100.0)),
        None => {}
    }
});

//! The figures of docs/benchmarks.md that need no Slurm. Arguments pick some of them.

#[path = "../../tests/host/mod.rs"]
mod host;
mod latency;
mod lock;
mod methods;
mod paper;
mod replay;
mod scenarios;
mod solver;
mod traces;

const PARTS: [(&str, fn()); 12] = [
    ("latency", latency::one_decision),
    ("large", latency::a_large_job),
    ("lock", lock::longest_hold),
    ("replay", replay::a_month),
    ("solver", solver::against_exhaustive_search),
    ("scenarios", scenarios::never_worse),
    ("traces", traces::against_ordered_best_fit),
    ("shuffled", traces::with_shuffled_names),
    ("sjf-bco", methods::sjf_bco),
    ("titan", methods::titan),
    ("prediction", methods::prediction),
    ("paper", paper::experiments),
];

fn main() {
    let only: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, part) in PARTS {
        if only.is_empty() && name != "paper" || only.iter().any(|word| word == name) {
            println!("\n== {name}");
            part();
        }
    }
}

/// Runs `work` for each seed from 1, on every core.
fn each_seed<T: Send>(count: u64, work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let mut results: Vec<(u64, T)> = std::thread::scope(|scope| {
        let work = &work;
        let share =
            |first| (first..=count).step_by(threads).map(|seed| (seed, work(seed))).collect();
        let handles: Vec<_> =
            (1..=threads as u64).map(|first| scope.spawn(move || share(first))).collect();
        handles.into_iter().flat_map(|handle| -> Vec<_> { handle.join().unwrap() }).collect()
    });
    results.sort_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

/// A stagger.toml table for a model that ends each iteration with one burst at 50 Gbit/s.
fn model(name: &str, period_ms: u32, burst_ms: u32) -> String {
    let burst = format!("start_ms = {}, length_ms = {burst_ms}, gbps = 50", period_ms - burst_ms);
    format!("[models.{name}]\nperiod_ms = {period_ms}\nbursts = [{{ {burst} }}]\n")
}

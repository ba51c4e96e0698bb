//! The figures of docs/benchmarks.md that need no Slurm. Arguments pick some of them.

mod dump;
mod fabrics;
#[path = "../../tests/host/mod.rs"]
mod host;
mod latency;
mod levers;
mod lock;
mod measured;
mod methods;
mod monkeytree;
mod paper;
mod replay;
mod scenarios;
mod solver;
mod traces;
mod yielding;

use rayon::prelude::*;

const PARTS: [(&str, fn()); 21] = [
    // First, since a child's peak memory counts that of the process that started it.
    ("report", measured::a_long_history),
    ("latency", latency::one_decision),
    ("rails", latency::on_rails),
    ("large", latency::a_large_job),
    ("lock", lock::longest_hold),
    ("replay", replay::a_month),
    ("replay-rails", replay::on_rails),
    ("dump", dump::a_hundred_thousand_adapters),
    ("monkeytree", monkeytree::against_the_published_figures),
    ("solver", solver::against_exhaustive_search),
    ("scenarios", scenarios::never_worse),
    ("traces", traces::against_ordered_best_fit),
    ("shuffled", traces::with_shuffled_names),
    ("yield-traces", yielding::on_four_fabrics),
    ("levers", levers::on_four_fabrics),
    ("monkeytree-levers", monkeytree::with_all_levers),
    ("weeks", measured::coverage),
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
    (1..=count).into_par_iter().map(&work).collect()
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}

/// A stagger.toml table for a model that ends each iteration with one burst at 50 Gbit/s.
fn model(name: &str, period_ms: u32, burst_ms: u32) -> String {
    let burst = format!("start_ms = {}, length_ms = {burst_ms}, gbps = 50", period_ms - burst_ms);
    format!("[models.{name}]\nperiod_ms = {period_ms}\nbursts = [{{ {burst} }}]\n")
}

//! CASSINI's experiments in the simulator.

use stagger::internal::paper::SNAPSHOTS;
use stagger::internal::workload::PAPER;
use stagger::internal::{Contender, Options, Outcome, Scenario, mean, paper, simulate};

use crate::each_seed;

const MODEL_PARALLEL: &[&str] = &["gpt1", "gpt2", "gpt3", "dlrm"];

const SEEDS: u64 = 5;

fn run(scenario: &Scenario, policy: &str, seed: u64) -> Outcome {
    simulate(scenario, Options::new(scenario, policy.parse::<Contender>().unwrap(), seed)).unwrap()
}

/// The mean, and the least and the greatest.
fn spread(values: impl Iterator<Item = f64> + Clone) -> String {
    let (low, high) = values
        .clone()
        .fold((f64::INFINITY, 0.0_f64), |(low, high), value| (low.min(value), high.max(value)));
    format!("{:.2} ({low:.2}-{high:.2})", mean(values))
}

pub fn experiments() {
    type Experiment = (&'static str, &'static str, fn(u64) -> Scenario);
    let experiments: [Experiment; 6] = [
        ("Poisson", "themis", |seed| paper::poisson(paper::testbed(24, 1), PAPER, seed)),
        ("Poisson, model parallel", "themis", |seed| {
            paper::poisson(paper::testbed(24, 1), MODEL_PARALLEL, seed)
        }),
        ("dynamic", "themis", |seed| paper::dynamic(paper::testbed(24, 1), PAPER, seed)),
        ("dynamic", "pollux", |seed| paper::dynamic(paper::testbed(24, 1), PAPER, seed)),
        ("dynamic, model parallel", "themis", |seed| {
            paper::dynamic(paper::testbed(24, 1), MODEL_PARALLEL, seed)
        }),
        ("6 servers of 2 GPUs", "themis", |seed| paper::dynamic(paper::testbed(6, 2), PAPER, seed)),
    ];
    println!(
        "simulated; the base's iteration time over each policy's, with the range over {SEEDS} seeds"
    );
    for (name, base, scenario) in experiments {
        let policies = [
            base,
            &format!("{base}+cassini"),
            &format!("{base}+stagger"),
            "slurm",
            "slurm+order",
            "stagger",
            "dedicated",
        ];
        let times = each_seed(SEEDS, |seed| {
            let scenario = scenario(seed);
            policies.map(|policy| run(&scenario, policy, seed)).map(|ran| {
                [ran.iteration_ms.mean(), ran.iteration_ms.quantile(0.99), mean(ran.slowdowns())]
            })
        });
        let slowdown = |at: usize| spread(times.iter().map(move |row| row[at][2]));
        println!("{name}, over {base}, whose own slowdown is {}", slowdown(0));
        for (at, policy) in policies.iter().enumerate().skip(1) {
            let [mean, tail] = [0, 1]
                .map(|what| spread(times.iter().map(move |row| row[0][what] / row[at][what])));
            println!("  {policy:15} mean {mean}  p99 {tail}  slowdown {}", slowdown(at));
        }
    }
    println!("snapshots: mean slowdown, and the adjustments of a job in a minute under cassini");
    for (models, number) in SNAPSHOTS.iter().zip(1..) {
        let scenario = paper::snapshot(models);
        let rows = each_seed(SEEDS, |seed| {
            let [free, cassini, ours] =
                ["slurm", "cassini", "stagger"].map(|policy| run(&scenario, policy, seed));
            let adjustments = cassini.mean_of(|job| 60.0 * job.holds / job.completion_s);
            [mean(free.slowdowns()), mean(cassini.slowdowns()), mean(ours.slowdowns()), adjustments]
        });
        let [free, cassini, ours, adjustments] =
            [0, 1, 2, 3].map(|at| spread(rows.iter().map(move |row| row[at])));
        println!("  {number}: slurm {free}, cassini {cassini}, stagger {ours}; {adjustments}");
    }
}

//! Placement and pacing over whole traces, against Slurm's best fit.

use stagger::config::scenario::Scenario;
use stagger::sim::workload::{self, Mix};
use stagger::sim::{self, Contender, Options};
use stagger::stats::mean;

use crate::{each_seed, model, verdict};

const SEEDS: u64 = 10;
const JOBS: usize = 300;
/// Period and burst.
const MODELS: [(u32, u32); 7] =
    [(200, 90), (210, 60), (220, 100), (240, 70), (255, 114), (280, 60), (300, 130)];

/// Leaves, nodes on each, oversubscription, and the sizes of jobs.
const FABRICS: [(usize, usize, u32, &[usize]); 5] = [
    (12, 2, 2, &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]),
    (12, 2, 2, &[2, 3, 3, 5]),
    (8, 3, 3, &[2, 2, 4, 4, 5, 8]),
    (6, 4, 4, &[2, 3, 5, 6]),
    (16, 8, 8, &[2, 4, 8, 16]),
];

/// For each policy, the mean slowdown and the mean wait.
fn measure<const N: usize>(
    fabric: usize,
    shuffled: bool,
    policies: [&str; N],
) -> (String, [(f64, f64); N]) {
    let (leaves, size, ratio, sizes) = FABRICS[fabric];
    let models = MODELS.iter().zip(0..).map(|(m, number)| model(&format!("m{number}"), m.0, m.1));
    let settings = format!(
        "[fabric]\nnode_gbps = 50\noversubscription = {ratio}\n{}",
        models.collect::<String>()
    );
    let runs = each_seed(SEEDS, |seed| {
        let cluster = workload::leaves(leaves, size, &settings, shuffled.then_some(seed)).unwrap();
        let model = |number| cluster.config.models.get(&format!("m{number}")).unwrap().clone();
        let models = (0..MODELS.len()).map(model).collect();
        let mix = Mix { models, sizes: sizes.to_vec(), iterations: 500..=2500 };
        let scenario = Scenario { jobs: mix.poisson(&cluster, 0.95, JOBS, seed), cluster };
        policies.map(|policy| {
            let options = Options::new(&scenario, policy.parse::<Contender>().unwrap(), seed);
            let outcome = sim::simulate(&scenario, options).unwrap();
            (mean(outcome.slowdowns()), outcome.mean_of(|job| job.wait_s))
        })
    });
    let name =
        format!("{leaves} x {size}, {ratio}:1, jobs of {}-{}", sizes[0], sizes[sizes.len() - 1]);
    let means =
        |at: usize| (mean(runs.iter().map(|r| r[at].0)), mean(runs.iter().map(|r| r[at].1)));
    (name, std::array::from_fn(means))
}

pub fn against_ordered_best_fit() {
    println!("simulated; mean slowdown over {SEEDS} seeds; targets: 33% removed, wait at most +2%");
    println!("{:28} best fit  cassini  stagger  removed    wait", "fabric");
    for fabric in 0..FABRICS.len() {
        let (name, [fit, cassini, ours]) =
            measure(fabric, false, ["slurm+order", "cassini", "stagger"]);
        let (removed, wait) = ((fit.0 - ours.0) / (fit.0 - 1.0), ours.1 / fit.1 - 1.0);
        println!(
            "{name:28} {:8.3} {:8.3} {:8.3} {:7.0}% {:+6.0}%  {}",
            fit.0,
            cassini.0,
            ours.0,
            100.0 * removed,
            100.0 * wait,
            verdict(removed >= 1.0 / 3.0 && wait <= 0.02)
        );
    }
}

pub fn with_shuffled_names() {
    println!("simulated; mean slowdown over {SEEDS} seeds; target 1.15x");
    println!("{:28} best fit  stagger   ratio", "fabric");
    for fabric in 0..FABRICS.len() {
        let (name, [fit, ours]) = measure(fabric, true, ["slurm", "stagger"]);
        let ratio = fit.0 / ours.0;
        println!("{name:28} {:8.3} {:8.3} {ratio:6.2}x  {}", fit.0, ours.0, verdict(ratio >= 1.15));
    }
}

//! Placement and pacing over whole traces, against Slurm's best fit.

use stagger::internal::workload::Mix;
use stagger::internal::{Contender, Options, Saving, Scenario, mean, simulate, workload};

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

/// How Slurm numbers the nodes, which is the order of a job's ranks unless a policy orders them.
#[derive(Clone, Copy, PartialEq)]
enum Numbered {
    /// By names that follow the leaves, or whatever the names under `SwitchAsNodeRank`.
    ByLeaf,
    /// By names that are dealt across the leaves.
    Shuffled,
}

/// One policy's results, by seed.
struct Column {
    slowdowns: Vec<f64>,
    slowdown: f64,
    wait_s: f64,
}

/// A seed gives every column the same jobs.
fn measure<const N: usize>(fabric: usize, columns: [(&str, Numbered); N]) -> (String, [Column; N]) {
    let (leaves, size, ratio, sizes) = FABRICS[fabric];
    let models = MODELS.iter().zip(0..).map(|(m, number)| model(&format!("m{number}"), m.0, m.1));
    let settings = format!(
        "[fabric]\nnode_gbps = 50\noversubscription = {ratio}\n{}",
        models.collect::<String>()
    );
    let runs = each_seed(SEEDS, |seed| {
        columns.map(|(policy, numbered)| {
            let shuffle = (numbered == Numbered::Shuffled).then_some(seed);
            let cluster = workload::leaves(leaves, size, &settings, shuffle).unwrap();
            let model = |number| cluster.config.models.get(&format!("m{number}")).unwrap().clone();
            let models = (0..MODELS.len()).map(model).collect();
            let mix = Mix { models, sizes: sizes.to_vec(), iterations: 500..=2500 };
            let scenario = Scenario { jobs: mix.poisson(&cluster, 0.95, JOBS, seed), cluster };
            let options = Options::new(&scenario, policy.parse::<Contender>().unwrap(), seed);
            let outcome = simulate(&scenario, options).unwrap();
            (mean(outcome.slowdowns()), outcome.mean_of(|job| job.wait_s))
        })
    });
    let name =
        format!("{leaves} x {size}, {ratio}:1, jobs of {}-{}", sizes[0], sizes[sizes.len() - 1]);
    let column = |at: usize| Column {
        slowdowns: runs.iter().map(|run| run[at].0).collect(),
        slowdown: mean(runs.iter().map(|run| run[at].0)),
        wait_s: mean(runs.iter().map(|run| run[at].1)),
    };
    (name, std::array::from_fn(column))
}

pub fn against_ordered_best_fit() {
    println!("simulated; mean slowdown over {SEEDS} seeds; targets: 33% removed, wait at most +2%");
    println!("{:28} best fit  cassini  stagger  removed    wait", "fabric");
    for fabric in 0..FABRICS.len() {
        let (name, [fit, cassini, ours]) = measure(
            fabric,
            ["slurm+order", "cassini", "stagger"].map(|policy| (policy, Numbered::ByLeaf)),
        );
        let (removed, wait) =
            ((fit.slowdown - ours.slowdown) / (fit.slowdown - 1.0), ours.wait_s / fit.wait_s - 1.0);
        println!(
            "{name:28} {:8.3} {:8.3} {:8.3} {:7.0}% {:+6.0}%  {}",
            fit.slowdown,
            cassini.slowdown,
            ours.slowdown,
            100.0 * removed,
            100.0 * wait,
            verdict(removed >= 1.0 / 3.0 && wait <= 0.02)
        );
    }
}

pub fn with_shuffled_names() {
    println!("simulated; mean slowdown over {SEEDS} seeds; target 1.15x over best fit");
    println!("by leaf is best fit under SwitchAsNodeRank; in brackets, the 95% interval");
    println!(
        "{:28} best fit  by leaf  stagger   ratio          against by leaf, stagger",
        "fabric"
    );
    for fabric in 0..FABRICS.len() {
        let columns = [
            ("slurm", Numbered::Shuffled),
            ("slurm", Numbered::ByLeaf),
            ("stagger", Numbered::Shuffled),
        ];
        let (name, [fit, by_leaf, ours]) = measure(fabric, columns);
        let ratio = fit.slowdown / ours.slowdown;
        println!(
            "{name:28} {:8.3} {:8.3} {:8.3} {ratio:6.2}x  {:6}  {}",
            fit.slowdown,
            by_leaf.slowdown,
            ours.slowdown,
            verdict(ratio >= 1.15),
            Saving::between(&by_leaf.slowdowns, &ours.slowdowns)
        );
    }
}

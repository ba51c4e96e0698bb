//! The workload of MonkeyTree's evaluation, rebuilt from the figures of its artifact.

use stagger::internal::{
    Contender, Driver, Job, Options, Policy, Scenario, Wants, mean, simulate, workload,
};

use crate::{each_seed, verdict};

const SEEDS: u64 = 10;
const JOBS: usize = 1000;
/// Between arrivals, at load 1.
const APART_S: f64 = 30.6;
/// Each load with the mean slowdown that was published for best fit under hashed routing.
const PUBLISHED: [(f64, f64); 2] = [(0.9, 1.53), (1.0, 1.61)];
/// The same for MonkeyTree itself, which moves jobs.
const PUBLISHED_WITH_MOVES: [(f64, f64); 2] = [(0.9, 1.17), (1.0, 1.20)];
/// MonkeyTree too pauses a job for 10 s when it moves it.
const LEVERS: &str = "[yielding]\nenabled = true\n[waiting]\nmax_share = 0.15\n[moving]\nenabled = true\nrestart_s = 10";
/// Eight GPUs on a node, each with its own link, and 16 spines.
const FABRIC: &str = "node_gbps = 3200\nadapters = 8\nuplinks = 16\noversubscription = 4";
const GPU_GBPS: f64 = 400.0;
/// What each GPU sends to the next stage or the last in an iteration.
const BETWEEN_STAGES_GB: f64 = 8.0 * 2.0 * 0.00839;

#[derive(Clone, Copy)]
enum Rings {
    /// One over all GPUs, which leaves each node once.
    Flat,
    /// One for each GPU of a node, in each of so many stages.
    Eight(usize),
}

/// A model's weight, its numbers of nodes, its compute in ms, its rings, and their size in GB. The
/// all-to-alls of the last two take 11 ms, which count as compute.
const MODELS: [(usize, &[usize], f64, Rings, f64); 10] = [
    (100, &[2, 4], 341.0, Rings::Eight(1), 17.18),
    (100, &[2, 4], 743.0, Rings::Eight(1), 17.18),
    (25, &[2, 3, 4], 2378.0, Rings::Flat, 137.43),
    (25, &[2, 3, 4], 5258.0, Rings::Flat, 137.43),
    (25, &[2, 3, 4], 113.0, Rings::Flat, 13.0),
    (25, &[2, 3, 4], 215.0, Rings::Flat, 26.0),
    (25, &[4, 6, 8], 1539.0, Rings::Eight(2), 8.59),
    (25, &[8], 946.0, Rings::Eight(4), 4.295),
    (1, &[2], 3203.0, Rings::Flat, 8.8),
    (1, &[2], 2555.0, Rings::Flat, 11.42),
];

fn table(model: usize, nodes: usize) -> String {
    let (_, _, compute_ms, rings, size_gb) = MODELS[model];
    let (flows, members, stages) = match rings {
        Rings::Flat => (1, 8 * nodes, 1),
        Rings::Eight(stages) => (8, nodes / stages, stages),
    };
    let (mut bursts, mut now_ms) = (String::new(), compute_ms);
    let mut burst = |gigabytes: f64, keys: String| {
        let (length_ms, gbps) = (8000.0 * gigabytes / GPU_GBPS, f64::from(flows) * GPU_GBPS);
        bursts += &format!(
            "{{ start_ms = {now_ms}, length_ms = {length_ms}, gbps = {gbps}, adapters = {flows}, {keys} }}, "
        );
        now_ms += length_ms;
    };
    if stages > 1 {
        burst(BETWEEN_STAGES_GB, format!("pattern = 'pipeline', stride = {members}"));
    }
    burst(2.0 * (1.0 - 1.0 / members as f64) * size_gb, format!("group = {}", nodes / stages));
    format!("[models.m{model}x{nodes}]\nperiod_ms = {now_ms}\njitter = 0\nbursts = [{bursts}]\n")
}

/// `settings` continue the `[fabric]` table.
pub fn scenario(settings: &str, load: f64, seed: u64) -> Scenario {
    let kinds =
        (0..MODELS.len()).flat_map(|model| MODELS[model].1.iter().map(move |&n| table(model, n)));
    let text = format!(
        "[fabric]\n{FABRIC}\n{settings}\n[pacing.stragglers]\nshare = 0\n{}",
        String::from_iter(kinds)
    );
    let cluster = workload::leaves(16, 8, &text, None).unwrap();
    let weighted = Vec::from_iter((0..MODELS.len()).flat_map(|model| vec![model; MODELS[model].0]));
    let (mut random, mut now_s) = (fastrand::Rng::with_seed(seed), 0.0);
    let job = |number| {
        let model = *random.choice(&weighted).unwrap();
        let nodes = *random.choice(MODELS[model].1).unwrap();
        let model = cluster.config.model(&format!("m{model}x{nodes}")).ok();
        now_s -= APART_S / load * (1.0 - random.f64()).ln();
        let job = Job::new(
            format!("j{number}"),
            model,
            Wants::Count(nodes),
            random.u32(100..=1000).into(),
        );
        Job { arrival_s: now_s, movable: true, ..job }
    };
    Scenario { jobs: (0..JOBS).map(job).collect(), cluster }
}

/// Means over all jobs and seeds.
struct Means {
    slowdown: f64,
    /// The slowdown's standard error over the seeds.
    error: f64,
    completion_s: f64,
    moves: f64,
}

fn measure(settings: &str, load: f64, contender: Contender) -> Means {
    let runs = each_seed(SEEDS, |seed| {
        let scenario = scenario(settings, load, seed);
        let options = Options { backfill: false, ..Options::new(&scenario, contender, seed) };
        let outcome = simulate(&scenario, options).unwrap();
        let completion_s = outcome.mean_of(|job| job.completion_s);
        [mean(outcome.slowdowns()), completion_s, outcome.mean_of(|job| job.moves.into())]
    });
    let [slowdown, completion_s, moves] = [0, 1, 2].map(|at| mean(runs.iter().map(|run| run[at])));
    let variance = mean(runs.iter().map(|run| (run[0] - slowdown).powi(2)));
    Means { slowdown, error: (variance / (SEEDS - 1) as f64).sqrt(), completion_s, moves }
}

pub fn against_the_published_figures() {
    let hashed = "routing = 'hashed'";
    let theirs = Contender { driver: Driver::EmptiestLeaves, policy: Policy::STOCK };
    println!("mean slowdown and its standard error, over {SEEDS} seeds of {JOBS} jobs");
    for (load, published) in PUBLISHED {
        let Means { slowdown: best_fit, error, .. } = measure(hashed, load, theirs);
        let met = verdict((best_fit - published).abs() <= 0.15);
        println!(
            "load {load}: their best fit {best_fit:.3} ± {error:.3} (published {published}, target within 0.15): {met}"
        );
        for (name, settings, policy) in [
            ("stagger", hashed, Policy::DEFAULT),
            ("Slurm's best fit with pooled uplinks", "", Policy::STOCK),
        ] {
            let Means { slowdown, error, .. } = measure(settings, load, policy.into());
            println!("  {name} {slowdown:.3} ± {error:.3}");
        }
    }
}

pub fn with_all_levers() {
    let hashed = "routing = 'hashed'";
    println!("mean slowdown and its standard error, over {SEEDS} seeds of {JOBS} jobs");
    for (load, published) in PUBLISHED_WITH_MOVES {
        let fit = measure(hashed, load, Policy::STOCK.into());
        let Means { slowdown, error, completion_s, moves } =
            measure(&format!("{hashed}\n{LEVERS}"), load, Policy::DEFAULT.into());
        println!("load {load}: Slurm's best fit {:.3} ± {:.3}", fit.slowdown, fit.error);
        let met = verdict(slowdown <= published);
        println!("  stagger {slowdown:.3} ± {error:.3} (target {published}): {met}");
        println!(
            "  {:.2} of best fit's slowdown and {:.2} of its completion time, with {moves:.2} moves for each job",
            slowdown / fit.slowdown,
            completion_s / fit.completion_s
        );
    }
}

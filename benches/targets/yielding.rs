//! Yielding over whole traces, against Slurm's best fit.

use stagger::internal::workload::Mix;
use stagger::internal::{Contender, Options, Scenario, Wants, mean, quantile, simulate, workload};

use crate::{each_seed, model, verdict};

const SEEDS: u64 = 10;
const JOBS: usize = 300;
/// Periods and bursts.
type Shapes = [(u32, u32); 7];
/// With the share of best fit's slowdown that is to be removed.
const MODELS: [(&str, Shapes, f64); 2] = [
    ("near", [(200, 90), (210, 60), (220, 100), (250, 50), (255, 115), (280, 90), (300, 45)], 0.45),
    (
        "wide",
        [(130, 55), (200, 90), (255, 60), (410, 150), (600, 120), (950, 400), (1500, 450)],
        0.25,
    ),
];
/// Leaves, nodes on each, and the sizes of jobs. An uplink has the rate of one node.
const FABRICS: [(usize, usize, &[usize]); 4] = [
    (12, 2, &[2, 3, 3, 5]),
    (8, 3, &[2, 2, 4, 4, 5, 8]),
    (6, 4, &[2, 3, 5, 6]),
    (16, 8, &[2, 3, 4, 5, 6, 8, 10, 12, 16]),
];

/// Jobs that run for 50 to 250 s when alone, and arrive at 95% load.
fn scenario(fabric: usize, models: &[(u32, u32)], yields: bool, seed: u64) -> Scenario {
    let (leaves, size, sizes) = FABRICS[fabric];
    let tables =
        models.iter().zip(0..).map(|(it, number)| model(&format!("m{number}"), it.0, it.1));
    let settings = format!(
        "[fabric]\nnode_gbps = 50\noversubscription = {size}\n[yielding]\nenabled = {yields}\n{}",
        tables.collect::<String>()
    );
    let cluster = workload::leaves(leaves, size, &settings, None).unwrap();
    let names: Vec<String> = (0..models.len()).map(|number| format!("m{number}")).collect();
    let mix = Mix {
        models: workload::models(&cluster, &names),
        sizes: sizes.to_vec(),
        iterations: 50..=250,
    };
    let mut random = fastrand::Rng::with_seed(seed).fork();
    let mut jobs: Vec<_> = (1..=JOBS).map(|number| mix.job(number, &mut random)).collect();
    for job in &mut jobs {
        let (Some(model), &Wants::Count(nodes)) = (&job.model, &job.wants) else { continue };
        job.iterations = (1000.0 * job.iterations / model.profile(nodes, 50.0).period_ms).round();
    }
    workload::arrive(&mut jobs, &cluster, 0.95, &mut random);
    Scenario { jobs, cluster }
}

/// The mean slowdown, the p99 of the jobs' slowdowns and the mean completion time, over all seeds.
fn measure(fabric: usize, models: &[(u32, u32)], policy: &str, yields: bool) -> [f64; 3] {
    let runs = each_seed(SEEDS, |seed| {
        let scenario = scenario(fabric, models, yields, seed);
        let options = Options::new(&scenario, policy.parse::<Contender>().unwrap(), seed);
        let outcome = simulate(&scenario, options).unwrap();
        let mut slowdowns: Vec<f64> = outcome.slowdowns().collect();
        [
            mean(outcome.slowdowns()),
            quantile(&mut slowdowns, 0.99),
            outcome.mean_of(|job| job.completion_s),
        ]
    });
    [0, 1, 2].map(|at| mean(runs.iter().map(|run| run[at])))
}

pub fn on_four_fabrics() {
    println!("simulated, {SEEDS} seeds: mean slowdown, p99 of slowdowns, mean completion in s");
    for (name, models, target) in MODELS {
        println!("{name:8} {:20} {:20} removed", "best fit", "stagger");
        let removed = (0..FABRICS.len()).map(|fabric| {
            let columns = [("slurm+order", false), ("stagger", true)];
            let all @ [fit, ours] =
                columns.map(|(policy, yields)| measure(fabric, &models, policy, yields));
            let cells =
                all.map(|[mean, p99, end_s]| format!("{mean:.3} {p99:.3} {end_s:<8.0}")).join(" ");
            let removed = (fit[0] - ours[0]) / (fit[0] - 1.0);
            let (leaves, size, _) = FABRICS[fabric];
            let never_worse = verdict((0..3).all(|at| ours[at] <= fit[at]));
            println!(
                "{leaves:2} x {size}   {cells} {:3.0}%; never worse: {never_worse}",
                100.0 * removed
            );
            removed
        });
        let removed = mean(removed);
        println!(
            "mean {:.0}% (target {:.0}%): {}",
            100.0 * removed,
            100.0 * target,
            verdict(removed >= target)
        );
    }
}

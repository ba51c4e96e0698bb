//! Yielding over whole traces, against Slurm's best fit.

use stagger::internal::{Contender, Options, mean, quantile, simulate};

use crate::fabrics::{FABRICS, MODELS, scenario};
use crate::{each_seed, verdict};

const SEEDS: u64 = 10;
/// The share of best fit's slowdown that is to be removed, with near periods and with wide ones.
const TARGETS: [f64; 2] = [0.45, 0.25];

/// The mean slowdown, the p99 of the jobs' slowdowns and the mean completion time, over all seeds.
fn measure(fabric: usize, models: &[(u32, u32)], policy: &str, yields: bool) -> [f64; 3] {
    let runs = each_seed(SEEDS, |seed| {
        let scenario =
            scenario(fabric, models, &format!("[yielding]\nenabled = {yields}"), 0.95, seed);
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
    for ((name, models), target) in MODELS.into_iter().zip(TARGETS) {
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

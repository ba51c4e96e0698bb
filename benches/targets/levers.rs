//! Yielding, waiting and moving over whole traces, against Slurm's best fit.

use stagger::internal::{Contender, Options, Scenario, Wants, mean, simulate};

use crate::fabrics::{FABRICS, MODELS, scenario};
use crate::{each_seed, verdict};

const SEEDS: u64 = 10;
/// The share of best fit's slowdown that is to be removed, with near periods and with wide ones.
const TARGETS: [f64; 2] = [0.75, 0.70];
const YIELD: &str = "[yielding]\nenabled = true\n";
const WAIT: &str = "[waiting]\nmax_share = 0.15\n";
/// A restart takes 1% of a mean run, as 5 minutes are of 8 hours.
const MOVE: &str = "[moving]\nenabled = true\nrestart_s = 1.5\n";

#[derive(Clone, Copy)]
struct Conditions {
    load: f64,
    backfill: bool,
    /// Each time limit is 1 to 5 times the job's time alone, in place of 1.5 times.
    overstated: bool,
}

const USUAL: Conditions = Conditions { load: 0.95, backfill: false, overstated: false };

fn overstate(scenario: &mut Scenario, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for job in &mut scenario.jobs {
        let (Some(model), &Wants::Count(nodes)) = (&job.model, &job.wants) else { continue };
        let alone_s = job.iterations * model.profile(nodes, 50.0).period_ms / 1000.0;
        job.limit_s = Some((1.0 + 4.0 * random.f64()) * alone_s);
    }
}

/// For each fabric, a job's mean slowdown, completion time and number of moves.
fn measure(models: &[(u32, u32)], policy: &str, levers: &str, how: Conditions) -> [[f64; 3]; 4] {
    std::array::from_fn(|fabric| {
        let runs = each_seed(SEEDS, |seed| {
            let mut scenario = scenario(fabric, models, levers, how.load, seed);
            if how.overstated {
                overstate(&mut scenario, seed);
            }
            let options = Options::new(&scenario, policy.parse::<Contender>().unwrap(), seed);
            let outcome =
                simulate(&scenario, Options { backfill: how.backfill, ..options }).unwrap();
            [
                mean(outcome.slowdowns()),
                outcome.mean_of(|job| job.completion_s),
                outcome.mean_of(|job| job.moves.into()),
            ]
        });
        [0, 1, 2].map(|at| mean(runs.iter().map(|run| run[at])))
    })
}

/// Prints a row, and returns the mean share that is removed, and whether no completion is longer.
fn compare(name: &str, fit: [[f64; 3]; 4], ours: [[f64; 3]; 4]) -> (f64, bool) {
    let removed = [0, 1, 2, 3].map(|at| (fit[at][0] - ours[at][0]) / (fit[at][0] - 1.0));
    let cells = [0, 1, 2, 3].map(|at| {
        format!("{:4.0}% {:.2} {:.2}", 100.0 * removed[at], ours[at][1] / fit[at][1], ours[at][2])
    });
    print!("{name:34} {} | mean {:.1}%", cells.join(" |"), 100.0 * mean(removed));
    (mean(removed), (0..4).all(|at| ours[at][1] <= fit[at][1]))
}

pub fn on_four_fabrics() {
    let fabrics = FABRICS.map(|(leaves, size, _)| format!("{leaves} x {size}")).join(", ");
    println!("simulated, {SEEDS} seeds; for {fabrics}:");
    println!("slowdown removed, mean completion over best fit's, and moves for each job");
    let all = [YIELD, WAIT, MOVE].concat();
    for ((name, models), target) in MODELS.into_iter().zip(TARGETS) {
        let fit = measure(&models, "slurm+order", "", USUAL);
        println!("{name} periods; best fit's slowdowns are {:.3?}", fit.map(|it| it[0]));
        for (name, levers) in [("none", ""), ("yield", YIELD), ("wait", WAIT), ("move", MOVE)] {
            compare(name, fit, measure(&models, "stagger", levers, USUAL));
            println!();
        }
        let (removed, sooner) = compare("all", fit, measure(&models, "stagger", &all, USUAL));
        let met = verdict(removed >= target);
        println!(" (target {:.0}%): {met}; never later: {}", 100.0 * target, verdict(sooner));
        for (name, how) in [
            ("all, backfill", Conditions { backfill: true, ..USUAL }),
            ("all, 70% load", Conditions { load: 0.7, ..USUAL }),
            ("all, 70% load, backfill", Conditions { load: 0.7, backfill: true, ..USUAL }),
            ("all, overstated limits", Conditions { overstated: true, ..USUAL }),
            (
                "all, overstated limits, backfill",
                Conditions { overstated: true, backfill: true, ..USUAL },
            ),
        ] {
            let fit = measure(&models, "slurm+order", "", how);
            let (_, sooner) = compare(name, fit, measure(&models, "stagger", &all, how));
            println!("; never later: {}", verdict(sooner));
        }
    }
}

use crate::each_seed;
use crate::fabrics::{FABRICS, MODELS, scenario};
use stagger::internal::{Contender, Options, mean, simulate};
pub fn tune() {
    let v = |n: &str, d: &str| std::env::var(n).unwrap_or(d.into());
    let l = v("L", "ywm");
    let levers = format!(
        "[yielding]\nenabled = {}\n[waiting]\nmax_share = {}\n[moving]\nenabled = {}\nrestart_s = 1.5\n{}",
        l.contains('y'),
        if l.contains('w') { 0.15 } else { 0.0 },
        l.contains('m'),
        v("X", "")
    );
    let n: u64 = v("N", "4").parse().unwrap();
    let over: bool = v("O", "") == "1";
    let sample = v("S", "0").parse().ok().filter(|&s| s > 0);
    for backfill in v("B", "0").chars().map(|c| c == '1') {
        for (name, models) in &MODELS[..v("M", "1").parse().unwrap()] {
            let mut line = String::new();
            let all = mean((0..FABRICS.len()).map(|fabric| {
                let [fit, ours] = ["slurm+order", "stagger"].map(|policy| {
                    let runs = each_seed(n, |seed| {
                        let seed = seed + 100;
                        let mut scenario = scenario(fabric, models, &levers, 0.95, seed);
                        let mut r = fastrand::Rng::with_seed(seed);
                        if over {
                            for job in &mut scenario.jobs {
                                job.limit_s = Some(
                                    (1.0 + 4.0 * r.f64())
                                        * job.iterations
                                        * job.model.as_ref().unwrap().profile(2, 50.0).period_ms
                                        / 1000.0,
                                );
                            }
                        }
                        let o = simulate(
                            &scenario,
                            Options {
                                backfill,
                                sample,
                                ..Options::new(
                                    &scenario,
                                    policy.parse::<Contender>().unwrap(),
                                    seed,
                                )
                            },
                        )
                        .unwrap();
                        [
                            mean(o.slowdowns()),
                            o.mean_of(|j| j.completion_s),
                            o.mean_of(|j| j.moves.into()),
                        ]
                    });
                    [0, 1, 2].map(|at| mean(runs.iter().map(|r| r[at])))
                });
                let removed = (fit[0] - ours[0]) / (fit[0] - 1.0);
                line += &format!(
                    " | {:3.0}% c{:.2} m{:.2}",
                    100.0 * removed,
                    ours[1] / fit[1],
                    ours[2]
                );
                removed
            }));
            println!("{name} bf={backfill} {:.1}{line}", 100.0 * all);
        }
    }
}

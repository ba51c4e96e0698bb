//! Four small fabrics with busy queues, on which yielding, waiting and moving are compared.

use stagger::internal::workload::Mix;
use stagger::internal::{Scenario, Wants, workload};

use crate::model;

const JOBS: usize = 300;
/// Periods and bursts.
type Shapes = [(u32, u32); 7];
pub const MODELS: [(&str, Shapes); 2] = [
    ("near", [(200, 90), (210, 60), (220, 100), (250, 50), (255, 115), (280, 90), (300, 45)]),
    ("wide", [(130, 55), (200, 90), (255, 60), (410, 150), (600, 120), (950, 400), (1500, 450)]),
];
/// Leaves, nodes on each, and the sizes of jobs. An uplink has the rate of one node.
pub const FABRICS: [(usize, usize, &[usize]); 4] = [
    (12, 2, &[2, 3, 3, 5]),
    (8, 3, &[2, 2, 4, 4, 5, 8]),
    (6, 4, &[2, 3, 5, 6]),
    (16, 8, &[2, 3, 4, 5, 6, 8, 10, 12, 16]),
];

/// Jobs that run for 50 to 250 s when alone, and may all be moved. `levers` are tables of
/// stagger.toml.
pub fn scenario(
    fabric: usize,
    models: &[(u32, u32)],
    levers: &str,
    load: f64,
    seed: u64,
) -> Scenario {
    let (leaves, size, sizes) = FABRICS[fabric];
    let tables =
        models.iter().zip(0..).map(|(it, number)| model(&format!("m{number}"), it.0, it.1));
    let settings = format!(
        "[fabric]\nnode_gbps = 50\noversubscription = {size}\n{levers}\n{}",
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
        job.movable = true;
    }
    workload::arrive(&mut jobs, &cluster, load, &mut random);
    Scenario { jobs, cluster }
}

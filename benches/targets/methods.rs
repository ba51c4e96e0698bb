//! SJF-BCO, Titan and prediction.

use std::path::PathBuf;

use stagger::internal::batch::{BatchJob, BatchModel, Rule, least_makespan};
use stagger::internal::monitoring::forecast;
use stagger::internal::titan::cross_traffic;
use stagger::internal::{
    Contender, GpuNode, Options, Pattern, Scenario, Throughput, gpus, mean, median, simulate,
    traces, workload,
};

use crate::{each_seed, verdict};

fn corpus(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("STAGGER_CORPUS").map(|folder| PathBuf::from(folder).join(name));
    path.or_else(|| {
        println!("skipped: set STAGGER_CORPUS to the folder that holds {name}");
        None
    })
}

/// The paper's 160 jobs on 20 servers.
pub fn sjf_bco() {
    let makespans = each_seed(10, |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let servers: Vec<u32> = (0..20).map(|_| 4 << random.u32(..4)).collect();
        let sizes = [(1, 80), (2, 14), (4, 26), (8, 30), (16, 8), (32, 2)];
        let job = |gpus| {
            let (iterations, iteration_s) =
                (f64::from(random.u32(1000..=6000)), 0.01 + 0.04 * random.f64());
            BatchJob {
                gpus,
                whole_nodes: false,
                iterations,
                compute_s: 0.95 * iteration_s,
                send_s: 0.05 * iteration_s,
            }
        };
        let mut jobs: Vec<_> =
            sizes.into_iter().flat_map(|(gpus, count)| vec![gpus; count]).map(job).collect();
        random.shuffle(&mut jobs);
        let model = BatchModel::default();
        // The paper's baselines take the jobs in their given order.
        let order: Vec<_> = (0..jobs.len()).collect();
        let attempt = |rule: Rule, theta_s| model.attempt(&jobs, &order, &servers, rule, theta_s);
        let first_fit: Rule = &|at, nodes, _| gpus::in_order(nodes, jobs[at].gpus);
        let least_used: Rule = &|at, nodes, worked_s| {
            one_by_one(nodes, worked_s, jobs[at].gpus, |all| {
                all.sort_by(|a, b| a.worked_s.total_cmp(&b.worked_s))
            })
        };
        let any: Rule = &|at, nodes, worked_s| {
            one_by_one(nodes, worked_s, jobs[at].gpus, |all| {
                fastrand::Rng::with_seed(seed + at as u64).shuffle(all)
            })
        };
        let schedules = [
            model.schedule(&jobs, &servers),
            least_makespan(|theta_s| attempt(least_used, theta_s)),
            least_makespan(|theta_s| attempt(first_fit, theta_s)),
            attempt(any, f64::INFINITY),
        ];
        schedules.map(|schedule| schedule.unwrap().makespan_s)
    });
    let [ours, list, first, random] =
        [0, 1, 2, 3].map(|at| mean(makespans.iter().map(|row| row[at])));
    println!("simulated by the paper's model; mean makespan over 10 seeds, in seconds");
    println!(
        "SJF-BCO {ours:.0}, List-Scheduling {list:.0}, First-Fit {first:.0}, Random {random:.0}; it should lead: {}",
        verdict(ours < list.min(first).min(random))
    );
}

/// The first `wanted` GPUs of all, once they have been arranged.
fn one_by_one(
    nodes: &[GpuNode],
    worked_s: &dyn Fn(stagger::internal::NodeId) -> Vec<f64>,
    wanted: u32,
    arrange: impl Fn(&mut [GpuNode]),
) -> Option<gpus::Holding> {
    let each = |&node: &GpuNode| {
        worked_s(node.id).into_iter().map(move |worked_s| GpuNode { free: 1, worked_s, ..node })
    };
    let mut all: Vec<_> = nodes.iter().flat_map(each).collect();
    arrange(&mut all);
    let mut taken = gpus::in_order(&all, wanted)?;
    taken.sort_unstable();
    Some(taken.chunk_by(|a, b| a == b).map(|run| (run[0].0, run.len() as u32)).collect())
}

/// The ten ITP traces, each on the paper's 512 nodes of 8 GPUs.
pub fn titan() {
    let Some(archive) = corpus("itp-elasticflow/raw-traces.tar.gz") else { return };
    let folder = tempfile::tempdir().unwrap();
    assert!(
        std::process::Command::new("tar")
            .arg("xf")
            .arg(archive)
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    let policies = ["titan", "slurm", "fragment-first"];
    let runs = each_seed(10, |number| {
        let models = "[models.m]\npattern = 'halving-doubling'\nsteps = [{ compute_ms = 200, tensor_mb = 100 }]";
        let cluster =
            workload::leaves(64, 8, &format!("[fabric]\nnode_gbps = 100\n{models}"), None).unwrap();
        let mut jobs = traces::load(
            &folder.path().join(format!("cluster{number:02}.csv")),
            &cluster,
            &workload::models(&cluster, workload::PAPER),
            1,
        )
        .unwrap()
        .jobs;
        // One pattern for all, with each job as long as it was.
        let (model, gbps) = (cluster.config.models.get("m").unwrap(), 100.0);
        for job in &mut jobs {
            let nodes = stagger::internal::Ledger::new(&cluster).gpus_of(&job.wants).div_ceil(8);
            job.iterations *=
                job.model.replace(model.clone()).unwrap().profile(nodes, gbps).period_ms
                    / model.profile(nodes, gbps).period_ms;
        }
        let scenario = Scenario { cluster, jobs };
        policies.map(|policy| {
            let options = Options {
                sample: Some(8),
                ..Options::new(&scenario, policy.parse::<Contender>().unwrap(), 1)
            };
            let outcome = simulate(&scenario, options).unwrap();
            let crossing =
                outcome.mean_of(|job| cross_traffic(Pattern::HalvingDoubling, &job.gpus));
            [outcome.nodes_in_use(), 100.0 * outcome.fragmentation(), crossing]
        })
    });
    println!(
        "simulated; means over the 10 traces\npolicy          nodes in use  fragmentation  tensors across nodes"
    );
    for (at, policy) in policies.iter().enumerate() {
        let [nodes, fragmentation, crossing] =
            [0, 1, 2].map(|what| mean(runs.iter().map(|run| run[at][what])));
        println!("{policy:15} {nodes:12.1} {fragmentation:13.1}% {crossing:21.3}");
    }
}

pub fn prediction() {
    forecasts();
    let Some(folder) = corpus("pollux/traces") else { return };
    let mut all = Vec::new();
    println!("median error of step time, on a random fifth of the rows, fitted to the rest");
    for model in ["bert", "cifar10", "deepspeech2", "imagenet", "ncf", "yolov3"] {
        let read = |name| stagger::internal::observations(&folder.join(model).join(name)).unwrap();
        let mut rows = [read("placements.csv"), read("scalability.csv")].concat();
        fastrand::Rng::with_seed(1).shuffle(&mut rows);
        let (held_out, known) = rows.split_at(rows.len() / 5);
        let fit = Throughput::fit(known);
        let mut errors: Vec<f64> = held_out
            .iter()
            .map(|row| 100.0 * (fit.step_s(row.shape) / row.step_s - 1.0).abs())
            .collect();
        print!("{model} {:.1}%, ", median(&mut errors));
        all.extend(errors);
    }
    println!("all {:.1}% (target 10%): {}", median(&mut all), verdict(median(&mut all) < 10.0));
}

/// No history of a training fabric is public, so these are made up: the chance at each step of a
/// lasting change and of a spike, and the noise.
fn forecasts() {
    println!("simulated; the link forecast's mean error over that of repeating the last value");
    for (name, change, spike, noise) in [
        ("noisy", 0.0, 0.0, 0.1),
        ("spiky", 0.0, 0.1, 0.02),
        ("changing", 0.2, 0.0, 0.01),
        ("all three", 0.03, 0.05, 0.05),
    ] {
        let (mut random, mut level, mut history) = (fastrand::Rng::with_seed(1), 1.0, Vec::new());
        let (mut ours, mut last) = (0.0, 0.0);
        for _ in 0..5000 {
            level = if random.f64() < change { 0.2 + 0.8 * random.f64() } else { level };
            let value: f64 = level
                * if random.f64() < spike {
                    random.f64()
                } else {
                    1.0 + noise * (2.0 * random.f64() - 1.0)
                };
            if let Some(before) = history.last() {
                ours +=
                    (forecast::next(&history[history.len().saturating_sub(32)..]) - value).abs();
                last += f64::abs(before - value);
            }
            history.push(value);
        }
        print!("{name} {:.2}; ", ours / last);
    }
    println!();
}

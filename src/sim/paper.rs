//! The testbed and the workloads of CASSINI's evaluation, as far as the paper describes them.

use std::sync::Arc;

use super::scenario::{Job, Scenario, Wants};
use super::workload::{self, Mix};
use crate::config::Cluster;
use crate::fabric::NodeId;

/// The jobs that share one link in the paper's Table 2.
pub const SNAPSHOTS: [&[&str]; 5] = [
    &["wideresnet101", "vgg16"],
    &["vgg19", "vgg16", "resnet50"],
    &["vgg19", "vgg16"],
    &["roberta", "roberta"],
    &["bert", "vgg19", "wideresnet101"],
];

fn cluster(leaves: usize, size: usize, node_gpus: u32) -> Arc<Cluster> {
    let settings = format!(
        "[fabric]\nnode_gbps = 50\noversubscription = {size}\n[placement]\nnode_gpus = {node_gpus}"
    );
    workload::leaves(leaves, size, &settings, None).expect("tests build it")
}

/// Pairs of 50 Gbit/s servers under one root, at 2:1. With 24, that is 13 switches.
pub fn testbed(servers: usize, node_gpus: u32) -> Arc<Cluster> {
    cluster(servers / 2, 2, node_gpus)
}

fn by_gpus(jobs: Vec<Job>) -> Vec<Job> {
    let convert = |job: Job| match job.wants {
        Wants::Count(gpus) => Job { wants: Wants::Gpus(gpus as u32), ..job },
        _ => job,
    };
    jobs.into_iter().map(convert).collect()
}

fn mix(cluster: &Cluster, models: &[&str]) -> (Mix, usize) {
    let gpus = cluster.fabric.tree.node_count() * cluster.config.placement.node_gpus.get() as usize;
    let sizes = (1..=(gpus / 2).clamp(1, 12)).collect();
    (Mix { models: workload::models(cluster, models), sizes, iterations: 200..=1000 }, gpus)
}

/// Jobs of 1 to 12 GPUs and 200 to 1,000 iterations, at 90% load.
pub fn poisson(cluster: Arc<Cluster>, models: &[&str], seed: u64) -> Scenario {
    let load = 0.9 * f64::from(cluster.config.placement.node_gpus.get());
    Scenario { jobs: by_gpus(mix(&cluster, models).0.poisson(&cluster, load, 120, seed)), cluster }
}

/// A full cluster, at which DLRM and ResNet50 arrive half a minute later.
pub fn dynamic(cluster: Arc<Cluster>, models: &[&str], seed: u64) -> Scenario {
    let ((mix, gpus), mut random) = (mix(&cluster, models), fastrand::Rng::with_seed(seed));
    let (mut jobs, mut taken) = (Vec::new(), 0);
    while taken < gpus {
        jobs.push(mix.job(jobs.len() + 1, &mut random));
        taken +=
            if let Some(Job { wants: Wants::Count(count), .. }) = jobs.last() { *count } else { 1 };
    }
    for model in workload::models(&cluster, &["dlrm", "resnet50"]) {
        jobs.push(Job {
            model: Some(model),
            arrival_s: 30.0,
            ..mix.job(jobs.len() + 1, &mut random)
        });
    }
    Scenario { cluster, jobs: by_gpus(jobs) }
}

/// Jobs of two servers each, all across one link that carries what one server sends.
pub fn snapshot(models: &[&str]) -> Scenario {
    let cluster = cluster(2, 3, 1);
    let job = |((name, model), at): ((&&str, _), u32)| {
        Job::new(
            format!("{name}-{}", at + 1),
            Some(model),
            Wants::Nodes(vec![NodeId(at), NodeId(at + 3)]),
            1000.0,
        )
    };
    let jobs = models.iter().zip(workload::models(&cluster, models)).zip(0..).map(job).collect();
    Scenario { cluster, jobs }
}

//! Made-up fabrics and jobs, drawn from a seed.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use super::mixes::{PAPER, models};
use super::scenario::{Job, Scenario, Wants};
use crate::base::input::{InputError, Origin};
use crate::config::{Cluster, Config};
use crate::fabric::{SwitchSpec, Tree};
use crate::profile::Model;

/// Leaves of equal size under one root. `settings` is a stagger.toml. With `shuffle`, the nodes'
/// names are dealt across the leaves, as in a cloud.
pub fn leaves(
    count: usize,
    size: usize,
    settings: &str,
    shuffle: Option<u64>,
) -> Result<Arc<Cluster>, InputError> {
    let file = Path::new("workload");
    let mut nodes: Vec<String> = (1..=count * size).map(|number| format!("n{number}")).collect();
    shuffle.inspect(|&seed| fastrand::Rng::with_seed(seed).shuffle(&mut nodes));
    let switch = |name, nodes, children| SwitchSpec::new(name, Origin::file(file), nodes, children);
    let names = (1..=count).map(|number| format!("leaf{number}"));
    let leaves = names.clone().zip(nodes.chunks(size));
    let mut switches: Vec<_> =
        leaves.map(|(name, on)| switch(name, on.to_vec(), Vec::new())).collect();
    switches.push(switch("root".into(), Vec::new(), names.collect()));
    Cluster::new(Config::parse(settings, file)?, file, Arc::new(Tree::new(switches)?), &[])
        .map(Arc::new)
}

/// Gives each job one of these models, and if it can, one that suits its size.
pub fn deal<'a>(
    jobs: impl Iterator<Item = &'a mut Job>,
    cluster: &Cluster,
    models: &[Arc<Model>],
    seed: u64,
) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut suiting = FxHashMap::default();
    for job in jobs {
        let nodes = job.wants.nodes(cluster);
        let models = suiting.entry(nodes).or_insert_with(|| {
            let some: Vec<_> = models.iter().filter(|it| it.suits(nodes)).cloned().collect();
            if some.is_empty() { models.to_vec() } else { some }
        });
        job.model = random.choice(&*models).cloned();
    }
}

/// The rate that most nodes have.
pub fn node_gbps(cluster: &Cluster) -> f64 {
    cluster.fabric.usual_node_gbps
}

/// What jobs are drawn from, each choice as likely as another.
pub struct Mix {
    pub models: Vec<Arc<Model>>,
    pub sizes: Vec<usize>,
    pub iterations: std::ops::RangeInclusive<u32>,
}

impl Mix {
    pub fn job(&self, number: usize, random: &mut fastrand::Rng) -> Job {
        let model = random.choice(&self.models).cloned();
        let wants = Wants::Count(self.sizes[random.usize(..self.sizes.len())]);
        Job::new(format!("job{number}"), model, wants, random.u32(self.iterations.clone()).into())
    }

    /// So many jobs, which [`arrive`] at this load.
    pub fn poisson(&self, cluster: &Cluster, load: f64, count: usize, seed: u64) -> Vec<Job> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut jobs: Vec<Job> = (1..=count).map(|number| self.job(number, &mut random)).collect();
        arrive(&mut jobs, cluster, load, &mut random);
        jobs
    }
}

/// Gives the jobs Poisson arrivals that would keep `load` of the nodes busy if the network slowed
/// no one.
pub fn arrive(jobs: &mut [Job], cluster: &Cluster, load: f64, random: &mut fastrand::Rng) {
    let gbps = node_gbps(cluster);
    let node_s = |job: &Job| match (&job.model, &job.wants) {
        (Some(model), &Wants::Count(nodes)) => {
            nodes as f64 * job.iterations * model.profile(nodes, gbps).period_ms / 1000.0
        }
        _ => 0.0,
    };
    let apart_s = crate::base::stats::mean(jobs.iter().map(node_s))
        / load
        / cluster.fabric.tree.node_count() as f64;
    let mut now_s = 0.0;
    for job in jobs {
        job.arrival_s = now_s;
        now_s -= apart_s * (1.0 - random.f64()).ln();
    }
}

/// 256 nodes of eight H100s, on eight rails at 4:1.
pub fn rails() -> Arc<Cluster> {
    let settings = "[fabric]\nnode_gbps = 3200\nrails = 8\noversubscription = 4";
    leaves(32, 8, settings, None).expect("tests build it")
}

/// Jobs of 2 nodes up to an eighth of the cluster, in sizes that pipelines divide, at 90% load.
pub fn llm(cluster: Arc<Cluster>, models: &[Arc<Model>], seed: u64) -> Scenario {
    let most = (cluster.fabric.tree.node_count() / 8).max(4).min(cluster.fabric.tree.node_count());
    let sizes = (0..16).flat_map(|power| [2 << power, 3 << power]).filter(|&size| size <= most);
    let sizes = sizes.chain((most < 2).then_some(1)).collect();
    let (mix, mut random) =
        (Mix { models: Vec::new(), sizes, iterations: 200..=1000 }, fastrand::Rng::with_seed(seed));
    let mut jobs: Vec<Job> = (1..=300).map(|number| mix.job(number, &mut random)).collect();
    deal(jobs.iter_mut(), &cluster, models, random.u64(..));
    arrive(&mut jobs, &cluster, 0.9, &mut random);
    Scenario { cluster, jobs }
}

/// A small cloud that is busy with the library's models.
pub fn example(seed: u64) -> Scenario {
    let settings = "[fabric]\nnode_gbps = 50\noversubscription = 4";
    let cluster = leaves(8, 4, settings, Some(seed)).expect("tests build it");
    let mix =
        Mix { models: models(&cluster, PAPER), sizes: vec![2, 3, 4, 6, 8], iterations: 500..=2000 };
    Scenario { jobs: mix.poisson(&cluster, 0.75, 150, seed), cluster }
}

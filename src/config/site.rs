//! A site's files, and the clusters that the scheduler makes of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Config, Mode};
use crate::fabric::{Fabric, Health, Measurement, Tree};
use crate::input::{InputError, Origin};
use crate::slurm::Release;
use crate::slurm::conf::SlurmFiles;

/// Everything that the scheduler knows about one topology before any job arrives. It never
/// changes; a reload makes a new one.
#[derive(Debug)]
pub struct Cluster {
    pub fabric: Fabric,
    pub health: Health,
    pub config: Arc<Config>,
}

impl Cluster {
    /// `file` is where `config` came from.
    pub fn new(
        config: Config,
        file: &Path,
        tree: Arc<Tree>,
        measured: &[Measurement],
    ) -> Result<Self, InputError> {
        Self::among(Arc::new(config), file, tree, measured, false)
    }

    /// With `others`, an override may be meant for another topology.
    fn among(
        config: Arc<Config>,
        file: &Path,
        tree: Arc<Tree>,
        measured: &[Measurement],
        others: bool,
    ) -> Result<Self, InputError> {
        let health = Health::new(&tree, measured, &config.health);
        let fabric = Fabric::new(tree, &config.fabric, &health, others);
        Ok(Self {
            fabric: fabric.map_err(|cause| Origin::file(file).error(cause))?,
            health,
            config,
        })
    }
}

pub struct Files {
    pub slurm: SlurmFiles,
    pub config: Arc<Config>,
    pub config_file: PathBuf,
    pub(crate) config_text: String,
}

/// A cluster for each topology that stagger can plan for.
#[derive(Clone, Debug)]
pub struct Site {
    pub config: Arc<Config>,
    /// The default comes first.
    pub clusters: Vec<Option<Arc<Cluster>>>,
    partitions: FxHashMap<String, usize>,
}

impl Files {
    /// `path` is a slurm.conf or a topology file, with any stagger.toml beside it.
    pub fn load(path: &Path, release: Option<Release>) -> Result<Self, InputError> {
        Self::with_config(path, release, super::text_if_any(&path.with_file_name(super::FILE))?)
    }

    /// As if stagger.toml held `config_text`.
    pub(crate) fn with_config(
        path: &Path,
        release: Option<Release>,
        config_text: String,
    ) -> Result<Self, InputError> {
        let config_file = path.with_file_name(super::FILE);
        let config = Arc::new(Config::parse(&config_text, &config_file)?);
        Ok(Self { slurm: SlurmFiles::load(path, release)?, config, config_file, config_text })
    }

    /// The partitions that slurm.conf or stagger.toml names, each with its mode.
    pub fn modes(&self) -> BTreeMap<String, Mode> {
        let names = self.slurm.partition_names.iter().chain(self.config.partitions.keys());
        names.map(|name| (name.clone(), self.config.mode_in(name))).collect()
    }

    /// The cluster of the topology of that name, or of the default one.
    pub fn cluster(
        &self,
        name: Option<&str>,
        measured: &[Measurement],
    ) -> Result<Cluster, InputError> {
        let (tree, others) = (self.slurm.tree(name)?, self.slurm.topologies.len() > 1);
        Cluster::among(self.config.clone(), &self.config_file, tree, measured, others)
    }

    pub fn site(&self, measured: &[Measurement]) -> Result<Site, InputError> {
        let mut clusters = Vec::new();
        for topology in &self.slurm.topologies {
            let cluster =
                topology.tree.is_ok().then(|| self.cluster(Some(&topology.name), measured));
            clusters.push(cluster.transpose()?.map(Arc::new));
        }
        Ok(Site {
            config: self.config.clone(),
            clusters,
            partitions: self.slurm.partitions.clone(),
        })
    }
}

impl Site {
    pub fn is_as_healthy_as(&self, other: &Self) -> bool {
        let mut pairs = self.clusters.iter().flatten().zip(other.clusters.iter().flatten());
        pairs.all(|(a, b)| a.health == b.health)
    }

    pub fn topology_of(&self, partition: &str) -> usize {
        self.partitions.get(partition).copied().unwrap_or(0)
    }
}

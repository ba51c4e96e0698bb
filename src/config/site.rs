//! The clusters that the scheduler makes of a site's files.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Config;
use crate::base::input::{InputError, Origin};
use crate::fabric::{Fabric, Health, Measurement, Tree};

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
    pub fn among(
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

/// A cluster for each topology that stagger can plan for.
#[derive(Clone, Debug)]
pub struct Site {
    pub config: Arc<Config>,
    /// The default comes first.
    pub clusters: Vec<Option<Arc<Cluster>>>,
    /// The topology of each partition that names one.
    pub partitions: FxHashMap<String, usize>,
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

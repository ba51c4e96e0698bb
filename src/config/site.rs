//! The clusters that the scheduler makes of a site's files.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Config;
use crate::base::input::{InputError, Origin};
use crate::fabric::joint::{self, Part};
use crate::fabric::{Fabric, Health, Measurement, NodeId, SwitchId, Tree};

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

    /// With `others`, an override may be meant for another topology, or for nodes yet to come.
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

/// How stagger treats the jobs of one of Slurm's topologies.
#[derive(Clone, Debug)]
pub enum Ground {
    Switches(View),
    /// Slurm places them, and their traffic passes the switches of the other topologies.
    Flat,
    /// A ring or a torus, whose links stagger does not know.
    Unknown,
}

/// The cluster by one topology's switches or blocks.
#[derive(Clone, Debug)]
pub struct View {
    pub cluster: Arc<Cluster>,
    /// The leaf that stands for all nodes which that topology lacks.
    outside: Option<SwitchId>,
}

impl View {
    /// `cluster` was made of `part` alone.
    pub(crate) fn whole(cluster: &Arc<Cluster>) -> Self {
        Self { cluster: cluster.clone(), outside: None }
    }

    pub(crate) fn of(
        part: Part,
        whole: &Cluster,
        measured: &[Measurement],
    ) -> Result<Self, InputError> {
        let (tree, outside) = joint::padded(part.tree, &whole.fabric.tree)?;
        let health = Health::new(&tree, measured, &whole.config.health);
        let (fabric, config) = (whole.fabric.placed_by(Arc::new(tree)), whole.config.clone());
        Ok(Self { cluster: Arc::new(Cluster { fabric, health, config }), outside })
    }

    pub fn node(&self, name: &str) -> Option<NodeId> {
        let tree = &self.cluster.fabric.tree;
        tree.node(name).filter(|&node| self.has(node))
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.outside.is_none_or(|outside| self.cluster.fabric.tree.home(node) != outside)
    }
}

#[derive(Clone, Debug)]
pub struct Site {
    pub config: Arc<Config>,
    /// The nodes of all topologies. Nodes and links have the same ids in every view of it.
    pub cluster: Arc<Cluster>,
    /// For the topologies that are in use, by their numbers. The default one is 0.
    pub grounds: FxHashMap<usize, Ground>,
    /// The topology of each partition that names one.
    pub partitions: FxHashMap<String, usize>,
}

impl Site {
    pub fn topology_of(&self, partition: &str) -> usize {
        self.partitions.get(partition).copied().unwrap_or(0)
    }

    pub fn ground(&self, partition: &str) -> &Ground {
        &self.grounds[&self.topology_of(partition)]
    }

    /// `None` if stagger does not choose nodes there.
    pub fn view(&self, topology: usize) -> Option<&View> {
        match &self.grounds[&topology] {
            Ground::Switches(view) => Some(view),
            Ground::Flat | Ground::Unknown => None,
        }
    }

    pub fn view_in(&self, partition: &str) -> Option<&View> {
        self.view(self.topology_of(partition))
    }

    pub fn view_or_all(&self, partition: &str) -> Arc<Cluster> {
        self.view_in(partition).map_or(&self.cluster, |view| &view.cluster).clone()
    }
}

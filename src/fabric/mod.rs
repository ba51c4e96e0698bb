//! The network: switches, the capacity of each link, and the links that a placed job loads.
//!
//! A link is either all of a node's adapters or all the uplinks of one switch together. It has
//! the same capacity in both directions, and every traffic pattern loads both equally, so one
//! number describes it.

pub(crate) mod bundles;
mod capacity;
mod hashing;
mod health;
pub(crate) mod joint;
mod levels;
mod load;
pub(crate) mod oddities;
mod overlay;
mod rails;
mod traffic;
mod tree;
pub(crate) mod wiring;

use std::sync::Arc;

pub use capacity::Link;
pub(crate) use capacity::{Capacities, Routing};
pub(crate) use health::{Health, Hosts, Measurement};
pub use health::{Metric, Monitoring};
pub(crate) use load::Crossing;
pub use load::Load;
pub(crate) use overlay::Overlay;
pub use traffic::{Pattern, Traffic};
pub(crate) use tree::{Cabling, SwitchId, SwitchSpec};
pub use tree::{NodeId, Tree};

use crate::base::stats::usual_rate;

/// Uplinks come first, numbered as their switches are, and then the nodes' links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u32);

impl LinkId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct Fabric {
    /// Slurm's topology, which says where a job may go.
    pub tree: Arc<Tree>,
    /// The switches that its traffic passes. It is `tree`, unless stagger.toml names the cables.
    pub wires: Arc<Tree>,
    /// `None` where a link never blocks.
    links: Vec<Option<Link>>,
    groups: rails::Groups,
    /// By node.
    adapters: Vec<u32>,
    /// By node, its NVLink domain. It is empty if none reaches beyond a node.
    domains: Vec<SwitchId>,
    /// The rate that most nodes have.
    pub usual_node_gbps: f64,
    /// False when the admin gave no rates, and the capacities are only a guess.
    pub rated: bool,
}

impl Fabric {
    /// With `others`, an override that matches nothing here may be meant for another topology.
    pub fn new(
        tree: Arc<Tree>,
        capacities: &Capacities,
        health: &Health,
        others: bool,
    ) -> Result<Self, String> {
        let overlay = capacities.cabled.as_ref().map(|cabled| Overlay::new(&tree, cabled));
        let overlay = overlay.filter(|overlay| overlay.leaves().next().is_some());
        let wires = overlay.map(|overlay| overlay.tree().map(Arc::new)).transpose();
        let wires = wires.map_err(|error| error.to_string())?.unwrap_or_else(|| tree.clone());
        let mut fabric = Self {
            links: capacities.links(&wires, others)?,
            groups: rails::Groups::default(),
            adapters: capacities.adapters(&wires),
            domains: tree
                .node_ids()
                .filter(|_| capacities.nvlink)
                .map(|it| tree.home(it))
                .collect(),
            usual_node_gbps: f64::INFINITY,
            rated: capacities.are_known(&wires),
            tree,
            wires,
        };
        let rates = fabric.tree.node_ids().map(|node| fabric.node_gbps(&[node]));
        fabric.usual_node_gbps = usual_rate(rates).unwrap_or(f64::INFINITY);
        let mut carries = vec![1.0_f64; fabric.wires.switches.len()];
        for id in fabric.tree.switch_ids() {
            if let Some(link) = fabric.uplink(id) {
                carries[link.index()] = carries[link.index()].min(health.carries(id));
            }
        }
        for (link, share) in fabric.links.iter_mut().zip(carries) {
            link.iter_mut().for_each(|link| link.gbps *= share);
        }
        fabric.groups = rails::Groups::join(&fabric.wires, &mut fabric.links);
        Ok(fabric)
    }

    /// The same links, for the jobs that Slurm places by another tree of the same nodes.
    pub(crate) fn placed_by(&self, tree: Arc<Tree>) -> Self {
        Self { tree, ..self.clone() }
    }

    /// Where NVLink joins nodes, it joins those of each block of `parts`.
    pub(crate) fn take_domains_from(&mut self, parts: &[joint::Part]) {
        if !self.domains.is_empty() {
            self.domains = joint::domains(parts, &self.tree);
        }
    }

    pub fn link(&self, id: LinkId) -> Option<&Link> {
        self.links[id.index()].as_ref()
    }

    /// Whether flows are hashed over the cables of any uplink.
    pub(crate) fn pins_flows(&self) -> bool {
        self.links.iter().flatten().any(|link| link.lanes > 1)
    }

    pub fn link_count(&self) -> usize {
        self.links.len()
    }

    /// The link by which traffic leaves a switch of `tree`. Where the cables differ from Slurm's
    /// topology, it is the one at that level above the switch's first node.
    pub fn uplink(&self, switch: SwitchId) -> Option<LinkId> {
        if Arc::ptr_eq(&self.tree, &self.wires) {
            return Some(LinkId(switch.0));
        }
        let top = self.tree.switch(switch);
        let first_child = |it: &&tree::Switch| it.children.first().map(|&id| self.tree.switch(id));
        let node = *std::iter::successors(Some(top), first_child).last()?.nodes.first()?;
        let mut above = self.wires.route(node).iter().map(|step| step.0);
        above.find(|&id| self.wires.switch(id).level == top.level).map(|id| LinkId(id.0))
    }

    /// What that link carries. For a rail that the topology lists by itself, it is the rail's part.
    pub fn uplink_gbps(&self, switch: SwitchId) -> Option<f64> {
        self.groups.own_gbps[self.uplink(switch)?.index()]
    }

    pub fn node_link(&self, node: NodeId) -> LinkId {
        LinkId(self.wires.switches.len() as u32 + node.0)
    }

    /// The node whose link it is, if it is no uplink.
    pub fn node_of(&self, link: LinkId) -> Option<NodeId> {
        link.0.checked_sub(self.wires.switches.len() as u32).map(NodeId)
    }

    pub fn is_uplink(&self, id: LinkId) -> bool {
        id.index() < self.wires.switches.len()
    }

    pub fn adapters(&self, node: NodeId) -> u32 {
        self.adapters[node.index()]
    }

    /// A node's NVLink domain, if that reaches beyond the node.
    pub fn domain(&self, node: NodeId) -> Option<SwitchId> {
        self.domains.get(node.index()).copied()
    }

    /// The rate of the slowest of these nodes.
    pub fn node_gbps(&self, nodes: &[NodeId]) -> f64 {
        let links = nodes.iter().filter_map(|&node| self.link(self.node_link(node)));
        links.map(|link| link.gbps).fold(f64::INFINITY, f64::min)
    }

    /// `lower-upper`, such as `leaf1-root`, `leaf1-spine[1-4]` or `n7-leaf1`. A group's link goes by its first slowest rail.
    pub fn link_name(&self, id: LinkId) -> String {
        self.link_names(id).swap_remove(0)
    }

    /// The same for each of a group's slowest rails, for lists of links.
    pub(crate) fn link_names(&self, id: LinkId) -> Vec<String> {
        let tree = &self.wires;
        if let Some(node) = self.node_of(id) {
            return vec![format!("{}-{}", tree.node_name(node), tree.label(tree.leaves_of(node)))];
        }
        let name = |&lower: &SwitchId| {
            format!("{}-{}", tree.label(&[lower]), tree.label(&tree.switch(lower).parents))
        };
        self.groups.named_by(&SwitchId(id.0)).iter().map(name).collect()
    }

    /// The share of a link's rates that falls on each of those.
    pub(crate) fn share_by_name(&self, id: LinkId) -> f64 {
        if self.is_uplink(id) { 1.0 / self.groups.size(SwitchId(id.0)) } else { 1.0 }
    }
}

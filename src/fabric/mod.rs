//! The network: switches, the capacity of each link, and the links that a placed job loads.
//!
//! A link is either a node's own connection or all the uplinks of one switch together. It has
//! the same capacity in both directions, and every traffic pattern loads both equally, so one
//! number describes it.

mod capacity;
mod health;
mod load;
mod tree;

use std::sync::Arc;

pub use capacity::Link;
pub(crate) use capacity::{Capacities, Routing};
pub(crate) use health::{Health, Hosts, Measurement};
pub use health::{Metric, Monitoring};
pub use load::{Load, Pattern, Traffic};
pub use tree::{NodeId, Tree};
pub(crate) use tree::{SwitchId, SwitchSpec};

use crate::base::hostlist;

/// Uplinks come first, numbered as their switches are, and then the nodes' links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u32);

impl LinkId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub struct Fabric {
    pub tree: Arc<Tree>,
    /// `None` where a link never blocks.
    links: Vec<Option<Link>>,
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
        let mut links = capacities.links(&tree, others)?;
        for (link, id) in links.iter_mut().zip(tree.switch_ids()) {
            link.iter_mut().for_each(|link| link.gbps *= health.carries(id));
        }
        Ok(Self { tree, links, rated: capacities.node_gbps.is_some() })
    }

    pub fn link(&self, id: LinkId) -> Option<&Link> {
        self.links[id.index()].as_ref()
    }

    pub fn link_count(&self) -> usize {
        self.links.len()
    }

    pub fn uplink(&self, switch: SwitchId) -> LinkId {
        LinkId(switch.0)
    }

    pub fn node_link(&self, node: NodeId) -> LinkId {
        LinkId(self.tree.switches.len() as u32 + node.0)
    }

    pub fn is_uplink(&self, id: LinkId) -> bool {
        id.index() < self.tree.switches.len()
    }

    /// The rate of the slowest of these nodes.
    pub fn node_gbps(&self, nodes: &[NodeId]) -> f64 {
        let links = nodes.iter().filter_map(|&node| self.link(self.node_link(node)));
        links.map(|link| link.gbps).fold(f64::INFINITY, f64::min)
    }

    /// `lower-upper`, such as `leaf1-root`, `leaf1-spine[1-4]` or `n7-leaf1`.
    pub fn link_name(&self, id: LinkId) -> String {
        let tree = &self.tree;
        let (lower, upper) = match tree.switches.get(id.index()) {
            Some(switch) => (switch.name.as_str(), switch.parents.as_slice()),
            None => {
                let node = NodeId(id.0 - tree.switches.len() as u32);
                (tree.node_name(node), tree.leaves_of(node))
            }
        };
        format!("{lower}-{}", hostlist::compress(upper.iter().map(|&up| &tree.switch(up).name)))
    }
}

//! Leaves that hold the same nodes are the rails of one group.
//!
//! NCCL spreads a node's traffic evenly over its rails and goes at the pace of the slowest. So the
//! rails count as one link, which is the first one's.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Link, NodeId, SwitchId, Tree};

/// The groups that a tree lists rail by rail.
#[derive(Clone, Debug, Default)]
pub(super) struct Groups {
    /// By switch: how many leaves its link stands for.
    sizes: Vec<f64>,
    /// By switch: the capacity of its own uplink.
    pub own_gbps: Vec<Option<f64>>,
    /// By a group's first leaf: its slowest rails, which are the ones to blame.
    slowest: FxHashMap<SwitchId, Vec<SwitchId>>,
}

impl Groups {
    /// Joins each group's uplinks in `links`.
    pub(super) fn join(tree: &Tree, links: &mut [Option<Link>]) -> Self {
        let own_gbps = links[..tree.switches.len()].iter().map(|it| Some((*it)?.gbps)).collect();
        let mut groups =
            Self { sizes: vec![1.0; tree.switches.len()], own_gbps, ..Self::default() };
        for first in tree.switch_ids() {
            let Some(&node) = tree.switch(first).nodes.first() else { continue };
            let rails = tree.leaves_of(node);
            let is_on_all = |&node: &NodeId| std::ptr::eq(tree.leaves_of(node), rails);
            let is_rail = |&leaf: &SwitchId| tree.switch(leaf).nodes.iter().all(is_on_all);
            if rails.len() < 2 || rails[0] != first || !rails.iter().all(is_rail) {
                continue;
            }
            let limited =
                rails.iter().filter_map(|&leaf| Some((leaf, links[leaf.index()].take()?)));
            let slowest = limited.min_set_by(|a, b| a.1.gbps.total_cmp(&b.1.gbps));
            let Some(&(_, link)) = slowest.first() else { continue };
            let count = rails.len() as u32;
            let gbps = link.gbps * f64::from(count);
            links[first.index()] =
                Some(Link::over(gbps, link.lanes / link.rails, link.rails * count));
            groups.sizes[first.index()] = count.into();
            groups.slowest.insert(first, slowest.iter().map(|rail| rail.0).collect());
        }
        groups
    }

    pub(super) fn size(&self, switch: SwitchId) -> f64 {
        self.sizes[switch.index()]
    }

    /// The switches that name this one's link.
    pub(super) fn named_by<'a>(&'a self, switch: &'a SwitchId) -> &'a [SwitchId] {
        self.slowest.get(switch).map_or(std::slice::from_ref(switch), Vec::as_slice)
    }
}

//! The orders that are worth trying. Each keeps the first node first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::fabric::{Fabric, NodeId, SwitchId, Traffic};

/// Depth first: the batch host's branch, then the others by size, since the tree patterns prefer
/// large aligned runs. A `block` stays together even if its cables do not.
pub(super) fn by_branch(
    fabric: &Fabric,
    nodes: &[NodeId],
    block: impl Fn(NodeId) -> Option<SwitchId>,
) -> Vec<NodeId> {
    let tree = &fabric.wires;
    let upwards = |leaf: SwitchId| {
        std::iter::successors(Some(leaf), |&id| tree.switch(id).parents.first().copied())
    };
    // For each switch, the first rank below it and the number of ranks.
    let mut leaves: FxHashMap<SwitchId, (usize, usize)> = FxHashMap::default();
    for (rank, &node) in nodes.iter().enumerate() {
        leaves.entry(tree.home(node)).or_insert((rank, 0)).1 += 1;
    }
    let mut branches: FxHashMap<SwitchId, (usize, usize)> = FxHashMap::default();
    for (&leaf, &(first_rank, size)) in &leaves {
        for id in upwards(leaf) {
            let branch = branches.entry(id).or_insert((first_rank, 0));
            *branch = (branch.0.min(first_rank), branch.1 + size);
        }
    }
    let mut sorted: Vec<SwitchId> = leaves.keys().copied().collect();
    sorted.sort_by_cached_key(|&leaf| {
        let place = |id: SwitchId| {
            let (first_rank, size) = branches[&id];
            (first_rank > 0, Reverse(size), first_rank)
        };
        let mut path: Vec<_> = upwards(leaf).map(place).collect();
        path.reverse();
        path
    });
    let places: FxHashMap<SwitchId, usize> = sorted.into_iter().zip(0..).collect();
    let mut order = nodes.to_vec();
    order.sort_by_cached_key(|&node| places[&tree.home(node)]);
    if nodes.iter().take(1).any(|&node| block(node).is_some()) {
        let mut blocks = FxHashMap::default();
        order.iter().zip(0..).for_each(|(&node, at)| _ = blocks.entry(block(node)).or_insert(at));
        order.sort_by_cached_key(|&node| blocks[&block(node)]);
    }
    order
}

/// Deals the nodes out so that each of this traffic's groups gets a run of them.
pub(super) fn dealt(nodes: &[NodeId], traffic: Traffic) -> Vec<NodeId> {
    let mut ranks: Vec<usize> = traffic.groups(nodes.len()).flatten().collect();
    let mut in_group = vec![false; nodes.len()];
    ranks.iter().for_each(|&rank| in_group[rank] = true);
    ranks.extend((0..nodes.len()).filter(|&rank| !in_group[rank]));
    let mut order = nodes.to_vec();
    ranks.iter().zip(nodes).for_each(|(&rank, &node)| order[rank] = node);
    order
}

/// Rearranges nodes that come leaf by leaf into runs of `size`, of which few share a leaf: each leaf
/// gives as many whole runs as it can, and what is left of the leaves is packed by best fit.
pub(super) fn packed(
    nodes: &[NodeId],
    leaf: impl Fn(NodeId) -> SwitchId,
    size: usize,
) -> Vec<NodeId> {
    let places: Vec<usize> = (0..nodes.len()).collect();
    let (mut runs, mut left) = (Vec::<Vec<usize>>::new(), BTreeMap::new());
    for on_leaf in places.chunk_by(|&a, &b| leaf(nodes[a]) == leaf(nodes[b])) {
        let whole = on_leaf.chunks_exact(size);
        let rest = whole.remainder();
        runs.extend(whole.map(Vec::from));
        left.extend(rest.first().map(|&first| ((rest.len(), Reverse(first)), rest)));
    }
    while !left.is_empty() {
        let mut run = Vec::new();
        while let room @ 1.. = size - run.len() {
            let fitting = left.range(..=(room, Reverse(0))).next_back();
            let Some((&key, &rest)) = fitting.or(left.first_key_value()) else { break };
            let (taken, rest) = rest.split_at(room.min(rest.len()));
            run.extend(taken);
            left.remove(&key);
            left.extend(rest.first().map(|&first| ((rest.len(), Reverse(first)), rest)));
        }
        run.sort_unstable();
        runs.push(run);
    }
    runs.sort_by_key(|run| run[0]);
    runs.into_iter().flatten().map(|at| nodes[at]).collect()
}

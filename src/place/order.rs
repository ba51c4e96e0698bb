//! The order of a job's nodes that loads the uplinks least.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::budget::Budget;
use crate::fabric::{Fabric, NodeId, Pattern, SwitchId, Tree};
use crate::profile::Profile;

/// Pairs of ranks are swapped in search of a better order up to this size.
const MAX_SWAPPED: usize = 16;

/// `nodes` come in Slurm's order. The first, the batch host, stays first, and the order stays as
/// it is unless another is better.
pub fn rank_order(
    fabric: &Fabric,
    profile: &Profile,
    nodes: &[NodeId],
    budget: &Budget,
) -> Vec<NodeId> {
    let tree = &fabric.tree;
    if nodes.len() < 3 || nodes.iter().all(|&node| tree.leaves_of(node) == tree.leaves_of(nodes[0]))
    {
        return nodes.to_vec();
    }
    let cost = |order: &[NodeId]| {
        budget.spend(8 * order.len() * profile.bursts.len());
        burden(fabric, profile, order)
    };
    let grouped = by_branch(tree, nodes);
    let mut orders = vec![grouped.clone()];
    for burst in profile.bursts.iter().filter(|burst| burst.traffic.stride > 1) {
        // Deal the nodes out so that each of this burst's groups gets a run of neighbours.
        let mut ranks: Vec<usize> = burst.traffic.groups(nodes.len()).flatten().collect();
        let mut order = grouped.clone();
        let mut in_group = vec![false; nodes.len()];
        ranks.iter().for_each(|&rank| in_group[rank] = true);
        ranks.extend((0..nodes.len()).filter(|&rank| !in_group[rank]));
        ranks.iter().zip(&grouped).for_each(|(&rank, &node)| order[rank] = node);
        if !orders.contains(&order) {
            orders.push(order);
        }
    }
    // No ring is better than one that enters and leaves each branch once.
    let plain_rings = profile.bursts.iter().all(|b| {
        b.traffic.pattern == Pattern::Ring && b.traffic.group_size(nodes.len()) == nodes.len()
    });
    if plain_rings && grouped == nodes {
        return grouped;
    }

    let mut best = (cost(nodes), nodes.to_vec());
    let keep_if_better = |best: &mut (f64, Vec<NodeId>), order: Vec<NodeId>| {
        let cost = cost(&order);
        if cost < best.0 * (1.0 - 1e-9) {
            *best = (cost, order);
        }
    };
    orders.into_iter().for_each(|order| keep_if_better(&mut best, order));
    if !plain_rings && nodes.len() <= MAX_SWAPPED {
        for (a, b) in (1..nodes.len()).flat_map(|a| (1..a).map(move |b| (a, b))) {
            if tree.home(best.1[a]) != tree.home(best.1[b]) && !budget.is_spent() {
                let mut order = best.1.clone();
                order.swap(a, b);
                keep_if_better(&mut best, order);
            }
        }
    }
    best.1
}

/// The time lost to overfull uplinks and, counting for less, the time for which they are in use.
fn burden(fabric: &Fabric, profile: &Profile, order: &[NodeId]) -> f64 {
    let of_burst = |burst: &crate::profile::Burst| {
        let loads = fabric.loads(order, burst.traffic, burst.gbps);
        let uplinks = loads.iter().filter(|load| fabric.is_uplink(load.link));
        let fills = uplinks.filter_map(|load| Some(load.gbps / fabric.link(load.link)?.gbps));
        let (worst, sum) =
            fills.fold((1.0_f64, 0.0), |(worst, sum), fill| (worst.max(fill), sum + fill));
        burst.length_ms * (worst + 0.1 * sum)
    };
    profile.bursts.iter().map(of_burst).sum()
}

/// Depth first: the batch host's branch, then the others by size, since the tree patterns prefer
/// large aligned runs.
fn by_branch(tree: &Tree, nodes: &[NodeId]) -> Vec<NodeId> {
    let upwards = |leaf: SwitchId| {
        std::iter::successors(Some(leaf), |&id| tree.switch(id).parents.first().copied())
    };
    let mut branches: FxHashMap<SwitchId, (usize, usize)> = FxHashMap::default();
    for (rank, &node) in nodes.iter().enumerate() {
        upwards(tree.home(node)).for_each(|id| branches.entry(id).or_insert((rank, 0)).1 += 1);
    }
    let mut order = nodes.to_vec();
    order.sort_by_cached_key(|&node| {
        let place = |id: SwitchId| {
            let (first_rank, size) = branches[&id];
            (first_rank > 0, Reverse(size), first_rank)
        };
        let mut path: Vec<_> = upwards(tree.home(node)).map(place).collect();
        path.reverse();
        path
    });
    order
}

//! The order of a job's nodes that loads the uplinks least.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::base::budget::Budget;
use crate::fabric::{Fabric, NodeId, Pattern, SwitchId, Traffic, Tree};
use crate::profile::Profile;

/// Pairs of ranks are swapped in search of a better order up to this size.
const MAX_SWAPPED: usize = 16;
/// The orders that are tried besides Slurm's: by branch, and by the groups of the first bursts.
const MAX_ORDERS: usize = 4;

/// `nodes` come in Slurm's order. The first, the batch host, stays first, and the order stays as
/// it is unless another is better.
pub(crate) fn rank_order(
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
    let (mut orders, mut tried) = (vec![grouped.clone()], None);
    for burst in profile.bursts.iter().filter(|burst| burst.traffic.stride > 1) {
        if orders.len() == MAX_ORDERS || tried.replace(burst.traffic) == Some(burst.traffic) {
            continue;
        }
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
    let mut known: Vec<(Traffic, f64, f64)> = Vec::new();
    let mut fills = |traffic: Traffic| {
        known.iter().find(|known| known.0 == traffic).copied().unwrap_or_else(|| {
            let loads = fabric.uplink_loads(order, traffic, 1.0);
            let fills =
                loads.iter().filter_map(|load| Some(load.gbps / fabric.link(load.link)?.gbps));
            let (worst, sum) =
                fills.fold((0.0_f64, 0.0), |(worst, sum), fill| (worst.max(fill), sum + fill));
            known.push((traffic, worst, sum));
            (traffic, worst, sum)
        })
    };
    let of_burst = |burst: &crate::profile::Burst| {
        let (_, worst, sum) = fills(burst.traffic);
        burst.length_ms * ((burst.gbps * worst).max(1.0) + 0.1 * burst.gbps * sum)
    };
    profile.bursts.iter().map(of_burst).sum()
}

/// Depth first: the batch host's branch, then the others by size, since the tree patterns prefer
/// large aligned runs.
fn by_branch(tree: &Tree, nodes: &[NodeId]) -> Vec<NodeId> {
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
    order
}

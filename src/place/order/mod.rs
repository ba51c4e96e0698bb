//! The order of a job's nodes that loads the uplinks least.

mod layouts;

use itertools::Itertools;

use crate::base::budget::Budget;
use crate::fabric::{Fabric, Load, NodeId, Pattern, Traffic};
use crate::profile::{Burst, Profile};

/// Pairs of ranks are swapped in search of a better order up to this size.
const MAX_SWAPPED: usize = 16;
/// The orders that are tried for the groups of strided bursts.
const MAX_DEALT: usize = 3;
/// Packing parts neighbouring leaves, so it must lessen the burden by more than a tie's worth.
const WORTH_PACKING: f64 = 0.9;

/// `nodes` come in Slurm's order. The first, the batch host, stays first, and the order stays as
/// it is unless another is better. Each run of `segment` ranks stays on one leaf of Slurm's.
pub(crate) fn rank_order(
    fabric: &Fabric,
    profile: &Profile,
    nodes: &[NodeId],
    segment: usize,
    budget: &Budget,
) -> Vec<NodeId> {
    let segment = segment.clamp(1, nodes.len().max(1));
    let block = |node| if segment > 1 { Some(fabric.tree.home(node)) } else { fabric.domain(node) };
    let place = |&node: &NodeId| (fabric.wires.leaves_of(node), block(node));
    if nodes.len() < 3 || nodes.iter().map(place).all_equal() {
        return nodes.to_vec();
    }
    let grouped = layouts::by_branch(fabric, nodes, block);
    // No ring is better than one that enters and leaves each branch once.
    let plain_rings = profile.bursts.iter().all(|b| {
        b.traffic.pattern == Pattern::Ring && b.traffic.group_size(nodes.len()) == nodes.len()
    });
    if plain_rings && grouped == nodes {
        return grouped;
    }
    let strided = profile.bursts.iter().map(|burst| burst.traffic).filter(|it| it.stride > 1);
    let dealt = strided.unique().map(|traffic| layouts::dealt(&grouped, traffic));
    let mut orders = vec![grouped.clone()];
    orders.extend(dealt.filter(|order| *order != grouped).unique().take(MAX_DEALT));

    let cost = |order: &[NodeId]| {
        budget.spend(8 * order.len() * profile.bursts.len());
        let is_whole = |ranks: &[NodeId]| ranks.iter().map(|&node| block(node)).all_equal();
        let allowed = segment == 1 || order.chunks(segment).all(is_whole);
        if allowed { burden(fabric, profile, order) } else { f64::INFINITY }
    };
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
            let home = |rank: usize| (fabric.wires.home(best.1[rank]), block(best.1[rank]));
            if home(a) != home(b) && !budget.is_spent() {
                let mut order = best.1.clone();
                order.swap(a, b);
                keep_if_better(&mut best, order);
            }
        }
    }
    let packed = heaviest_groups(profile, nodes.len()).map(|traffic| {
        let leaf = |node| block(node).unwrap_or_else(|| fabric.wires.home(node));
        layouts::dealt(&layouts::packed(&grouped, leaf, traffic.group_size(nodes.len())), traffic)
    });
    let is_worth_it = |order: &Vec<NodeId>| {
        let (cost, hurried) = (cost(order), at_rate(profile, fabric.node_gbps(nodes)));
        let unhindered = |order| burden(fabric, &hurried, order);
        cost < WORTH_PACKING * best.0
            || cost < best.0 * (1.0 - 1e-9)
                && unhindered(order) < WORTH_PACKING * unhindered(&best.1)
    };
    packed.filter(|order| *order != best.1).filter(is_worth_it).unwrap_or(best.1)
}

/// The same bytes, sent at `gbps`. A job that measured itself in a poor order sent no faster than
/// that order allowed, so at its measured rates the order seems to cost nothing.
fn at_rate(profile: &Profile, gbps: f64) -> Profile {
    let hurried = |it: &Burst| Burst { length_ms: it.length_ms * it.gbps / gbps, gbps, ..*it };
    Profile { bursts: profile.bursts.iter().map(hurried).collect(), ..*profile }
}

/// Of the traffic that stays within groups, the kind that sends most.
fn heaviest_groups(profile: &Profile, nodes: usize) -> Option<Traffic> {
    let megabits = |traffic: &Traffic| -> f64 {
        let its = profile.bursts.iter().filter(|burst| burst.traffic == *traffic);
        its.map(|burst| burst.gbps * burst.length_ms).sum()
    };
    let kinds = profile.bursts.iter().map(|burst| burst.traffic).unique();
    let grouped = kinds.filter(|traffic| (2..nodes).contains(&traffic.group_size(nodes)));
    grouped.max_by(|a, b| megabits(a).total_cmp(&megabits(b)))
}

/// The time lost to overfull uplinks and, counting for less, the time for which they are in use.
fn burden(fabric: &Fabric, profile: &Profile, order: &[NodeId]) -> f64 {
    let mut known: Vec<(Traffic, f64, f64)> = Vec::new();
    let mut fills = |traffic: Traffic| {
        known.iter().find(|known| known.0 == traffic).copied().unwrap_or_else(|| {
            // Only NVLink lets an order change what the nodes' own links carry.
            let loads = match fabric.domain(order[0]) {
                Some(_) => fabric.loads(order, traffic, 1.0),
                None => fabric.uplink_loads(order, traffic, 1.0),
            };
            let fills =
                loads.iter().filter_map(|load| Some(load.gbps / fabric.link(load.link)?.gbps));
            let (worst, sum) =
                fills.fold((0.0_f64, 0.0), |(worst, sum), fill| (worst.max(fill), sum + fill));
            // At full rate, flows that collide on a cable count as an overfull link.
            let gbps = fabric.node_gbps(&order[..1]);
            let full: Vec<_> =
                loads.iter().map(|it| Load { gbps: it.gbps * gbps, ..*it }).collect();
            let collisions = fabric.collisions(&full);
            let worst = if collisions > 1.0 { worst.max(collisions / gbps) } else { worst };
            known.push((traffic, worst, sum));
            (traffic, worst, sum)
        })
    };
    let of_burst = |burst: &Burst| {
        let (_, worst, sum) = fills(burst.traffic);
        burst.length_ms * ((burst.gbps * worst).max(1.0) + 0.1 * burst.gbps * sum)
    };
    profile.bursts.iter().map(of_burst).sum()
}

//! Placing a job GPU by GPU, on nodes that it may share: the plain rules, and SJF-BCO's two.

use std::cmp::Reverse;

use super::GpuNode;
use crate::fabric::{NodeId, SwitchId, Tree};

/// Some GPUs on each of some nodes.
pub type Holding = Vec<(NodeId, u32)>;

/// Takes from the nodes in their order.
pub fn in_order<'a>(
    nodes: impl IntoIterator<Item = &'a GpuNode>,
    mut wanted: u32,
) -> Option<Holding> {
    let mut holding = Holding::new();
    for node in nodes.into_iter().filter(|node| node.free > 0) {
        holding.push((node.id, node.free.min(wanted)));
        wanted -= node.free.min(wanted);
        if wanted == 0 {
            return Some(holding);
        }
    }
    None
}

/// Best fit: the nodes with most room, until one can take the rest, and then the tightest such.
/// Of equals it takes the least used. This is also FA-FFP, as the paper's text has it.
pub fn best_fit(nodes: &[GpuNode], mut wanted: u32) -> Option<Holding> {
    let (mut left, mut holding) = (nodes.to_vec(), Holding::new());
    left.sort_unstable_by_key(|node| (Reverse(node.free), node.worked_s as u64, node.id));
    let mut left = &left[..];
    while wanted > 0 {
        let enough = left.partition_point(|node| node.free >= wanted);
        let tightest = left[enough.saturating_sub(1)..].first()?.free;
        let node = left[left.partition_point(|node| node.free > tightest)];
        holding.push((node.id, node.free.min(wanted)));
        (wanted, left) = (wanted - node.free.min(wanted), &left[1..]);
    }
    Some(holding)
}

/// Best fit below the lowest and fullest switch where that takes no more nodes than anywhere else.
pub fn nearest_fit(tree: &Tree, nodes: &[GpuNode], wanted: u32) -> Option<Holding> {
    let anywhere = in_an_island(tree, nodes, |nodes| best_fit(nodes, wanted))?;
    if anywhere.len() == 1 {
        return Some(anywhere);
    }
    let mut below: Vec<Vec<GpuNode>> = vec![Vec::new(); tree.switches.len()];
    for node in nodes {
        tree.above(tree.home(node.id)).for_each(|id| below[id.index()].push(*node));
    }
    let room = |id: SwitchId| below[id.index()].iter().map(|node| node.free).sum::<u32>();
    let mut switches: Vec<_> = tree.switch_ids().filter(|&id| room(id) >= wanted).collect();
    switches.sort_by_cached_key(|&id| (tree.switch(id).level, room(id)));
    let mut fits = switches.iter().filter_map(|id| best_fit(&below[id.index()], wanted));
    fits.find(|holding| holding.len() <= anywhere.len())
}

/// As HiveD does: partly used nodes before any idle one.
pub fn fragments_first(nodes: &[GpuNode], wanted: u32) -> Option<Holding> {
    let (idle, used): (Vec<GpuNode>, Vec<GpuNode>) = nodes.iter().partition(|node| node.is_idle());
    let room: u32 = used.iter().map(|node| node.free).sum();
    Some(
        [best_fit(&used, wanted.min(room))?, best_fit(&idle, wanted.saturating_sub(room))?]
            .concat(),
    )
}

/// LBSGF: of the least used nodes that together hold `lambda` times the job, those with most room.
pub fn least_busy(nodes: &[GpuNode], wanted: u32, lambda: f64) -> Option<Holding> {
    let mut nodes = nodes.to_vec();
    nodes.sort_by(|a, b| a.worked_s.total_cmp(&b.worked_s).then(b.free.cmp(&a.free)));
    let mut short = lambda.max(1.0) * f64::from(wanted);
    nodes.retain(|node| {
        let needed = short > 0.0;
        short -= f64::from(node.free);
        needed
    });
    nodes.sort_by_key(|node| Reverse(node.free));
    in_order(&nodes, wanted)
}

/// Tries the nodes below each root in turn.
pub fn in_an_island(
    tree: &Tree,
    nodes: &[GpuNode],
    rule: impl Fn(&[GpuNode]) -> Option<Holding>,
) -> Option<Holding> {
    let mut islands: std::collections::BTreeMap<_, Vec<GpuNode>> = Default::default();
    for node in nodes {
        let roots = tree.above(tree.home(node.id)).filter(|&id| tree.switch(id).parents.is_empty());
        roots.for_each(|root| islands.entry(root).or_default().push(*node));
    }
    islands.values().find_map(|nodes| rule(nodes))
}

pub fn in_slurms_order(mut holding: Holding) -> Holding {
    holding.sort_unstable();
    holding
}

//! Policy `zone`, after Lee et al.: keep a job in as few zones as possible, and among such node
//! sets take the one whose worst pair is healthiest.

use rustc_hash::FxHashSet;

use crate::base::budget::Budget;
use crate::fabric::{Health, NodeId, SwitchId};
use crate::place::{Answer, Appraisal, Candidate, Placer, Pool, Scene, Source};

/// The work on node sets, unless the cluster is so large that one of them needs more.
const WORK: u64 = 100_000;

#[derive(Debug)]
pub(crate) struct Zone;

impl Placer for Zone {
    fn rank(&self, scene: &mut Scene, pool: &Pool, usual: Candidate) -> Answer {
        pool.ahead_of(usual, zones(pool, scene.health, scene.settings.zone_level, scene.limit()))
    }

    fn rule(&self) -> &'static str {
        "The fewest zones win, and then the lowest cost: the badness of the worst pair."
    }
}

/// Up to `limit` candidates, the best first.
fn zones(pool: &Pool, health: &Health, level: u32, limit: usize) -> Vec<Candidate> {
    let tree = pool.tree;
    let zone_of = |leaf: SwitchId| {
        let within = tree.above(leaf).filter(|&id| tree.switch(id).level <= level);
        within.max_by_key(|&id| tree.switch(id).level).unwrap_or(leaf)
    };
    let healthiest_first = |leaf: SwitchId| {
        let mut nodes = pool.free_on(leaf).to_vec();
        nodes.sort_by(|&a, &b| health.node(tree, a).total_cmp(&health.node(tree, b)));
        nodes
    };
    let domains = pool.domains();
    let lowest = domains.first().map_or(0, |&id| tree.switch(id).level.max(level));
    // Sick leaves below the lowest switch that fits may be avoided below a higher one.
    let (low, high): (Vec<_>, Vec<_>) =
        domains.iter().partition(|&&id| tree.switch(id).level <= lowest);
    let mut sets = Vec::new();
    let budget = Budget::new(WORK.max(20 * (tree.switches.len() + pool.offer.count) as u64));
    for &domain in low.into_iter().chain(high.last().copied()) {
        let scanned = if tree.switch(domain).level == 0 { 0 } else { tree.switches.len() };
        if !budget.afford(scanned + 10 * pool.offer.count) && Some(&&domain) != high.last() {
            continue;
        }
        let mut leaves = match tree.switch(domain).level {
            0 => vec![domain],
            _ => pool.leaves(domain),
        };
        let size = |leaf: SwitchId| {
            (pool.free_below[zone_of(leaf).index()], zone_of(leaf), pool.free_on(leaf).len())
        };
        let sickness = |leaf: SwitchId| (health.uplink(leaf) * 1000.0) as u32;
        for health_first in [false, true] {
            leaves.sort_by_cached_key(|&leaf| {
                (
                    if health_first { sickness(leaf) } else { 0 },
                    std::cmp::Reverse(size(leaf).0),
                    sickness(leaf),
                    std::cmp::Reverse(size(leaf)),
                )
            });
            let mut nodes = pool.offer.kept.clone();
            nodes.extend(leaves.iter().flat_map(|&leaf| healthiest_first(leaf)).take(pool.need()));
            nodes.sort_unstable();
            if nodes.len() == pool.offer.count && sets.last() != Some(&nodes) {
                sets.push(nodes);
            }
        }
    }
    let ranked = |nodes: Vec<NodeId>| {
        let zones: FxHashSet<_> = nodes.iter().map(|&node| zone_of(tree.home(node))).collect();
        (zones.len(), health.worst(tree, &nodes), nodes)
    };
    let mut sets: Vec<_> = sets.into_iter().map(ranked).collect();
    sets.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    sets.dedup();
    let candidate = |(_, cost, nodes)| Candidate {
        appraisal: Some(Appraisal { cost, ..Appraisal::default() }),
        ..Candidate::new(nodes, Source::Alternative)
    };
    sets.into_iter().take(limit).map(candidate).collect()
}

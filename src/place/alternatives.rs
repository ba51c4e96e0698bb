//! Policy `stagger`'s candidates: node sets that keep off busy uplinks without stranding nodes
//! behind them.
//!
//! Each leaf has a price for each number of its nodes: the toll for crossing its uplink, and the
//! change in what its remaining free nodes will cost a later job. The prices are rough and only
//! make a short list, which the scheduler ranks by predicted iteration time.

use std::collections::BTreeMap;

use super::Pool;
use super::pool::Shares;
use crate::base::budget::Budget;
use crate::fabric::{NodeId, SwitchId};

/// The switches searched at each level.
const DOMAINS_PER_LEVEL: usize = 2;
/// The ways to finish that are kept at each step.
const ENDINGS: usize = 3;

/// What a leaf that is partly free costs later jobs, and what a job's crossing one more uplink
/// does, which hands the same pieces on when it ends; both in `Toll::crowded`. Fitted on traces.
const BROKEN_LEAF: f64 = 0.9;
const CROSSING: f64 = 1.0;
/// A larger leaf has more nodes to spoil, so a crossing counts once for so many, up to that often.
const NODES_A_CROSSING: f64 = 3.0;

/// The slowdown, summed over the jobs concerned, from one more job on an uplink.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Toll {
    /// For the job at hand.
    pub own: f64,
    /// For a later job like it, if this one stays off the link, and if it does not.
    pub later: f64,
    pub later_with: f64,
    /// For a job like it, if the link were just full of such jobs. It says what the link can cost.
    pub crowded: f64,
}

pub(super) struct Terrain {
    /// By switch.
    pub tolls: Vec<Toll>,
    /// The weight of what later jobs will pay.
    pub foresight: f64,
}

impl Terrain {
    /// What a node set costs later jobs.
    pub(super) fn fragment_charge(&self, pool: &Pool, nodes: &[NodeId]) -> f64 {
        let shares = pool.spread(nodes);
        let charge = |&(leaf, count): &(SwitchId, usize)| {
            self.leftover(pool, leaf, count - pool.kept_below[leaf.index()], shares.len() > 1)
        };
        shares.iter().map(charge).sum()
    }

    /// The tolls of the uplinks that a job on these nodes crosses.
    pub(super) fn crossing_toll(&self, pool: &Pool, nodes: &[NodeId]) -> f64 {
        let mut below: BTreeMap<SwitchId, usize> = BTreeMap::new();
        for (leaf, count) in pool.spread(nodes) {
            pool.tree.above(leaf).for_each(|switch| *below.entry(switch).or_default() += count);
        }
        let crossed = below.iter().filter(|&(_, &count)| count < nodes.len());
        crossed.map(|(switch, _)| self.tolls[switch.index()].own).sum()
    }

    fn leftover(&self, pool: &Pool, leaf: SwitchId, count: usize, crosses: bool) -> f64 {
        let (toll, size) = (self.tolls[leaf.index()], pool.tree.switch(leaf).nodes.len());
        let burden = |free: usize, later: f64| match free {
            0 => 0.0,
            _ if free == size => later,
            _ => later + BROKEN_LEAF * toll.crowded,
        };
        let free = pool.free_on(leaf).len();
        let after =
            burden(free.saturating_sub(count), if crosses { toll.later_with } else { toll.later });
        let times = (size as f64 / NODES_A_CROSSING).clamp(1.0, NODES_A_CROSSING);
        let crossing = if crosses { times * CROSSING * toll.crowded } else { 0.0 };
        self.foresight * (after - burden(free, toll.later) + crossing)
    }
}

/// Up to `limit` node sets, the cheapest first.
pub(super) fn alternatives(
    pool: &Pool,
    terrain: &Terrain,
    limit: usize,
    budget: &Budget,
) -> Vec<Vec<NodeId>> {
    let domains = pool.domains();
    let level = |id: &SwitchId| pool.tree.switch(*id).level;
    let mut list = ShortList { entries: Vec::new(), limit };
    for peers in domains.chunk_by(|a, b| level(a) == level(b)) {
        if level(&peers[0]) == 0 {
            for &leaf in peers {
                list.consider(
                    terrain.leftover(pool, leaf, pool.need(), false),
                    &[],
                    (leaf, pool.need()),
                );
            }
            // Inside one leaf the job meets no one.
            break;
        }
        for &domain in peers.iter().take(DOMAINS_PER_LEVEL) {
            if budget.afford(3 * pool.tree.switches.len()) {
                search(pool, terrain, domain, &mut list, budget);
            }
        }
    }
    list.entries.iter().map(|(_, shares)| pool.take(shares)).collect()
}

#[derive(Clone, Copy)]
struct Leaf {
    id: SwitchId,
    free: usize,
    /// The price of all its free nodes, and of some.
    all: f64,
    some: f64,
}

fn search(pool: &Pool, terrain: &Terrain, domain: SwitchId, list: &mut ShortList, budget: &Budget) {
    let tree = pool.tree;
    let priced = |id: SwitchId| {
        let crossed = |up: &SwitchId| {
            tree.switch(*up).level < tree.switch(domain).level && pool.kept_below[up.index()] == 0
        };
        // Of two sets that are otherwise equal, the one with fewer leaves is better.
        let toll = 1e-3
            + tree.above(id).filter(crossed).map(|up| terrain.tolls[up.index()].own).sum::<f64>();
        let free = pool.free_on(id).len();
        let price = |count| toll + terrain.leftover(pool, id, count, true);
        Leaf { id, free, all: price(free), some: price(1) }
    };
    let mut leaves: Vec<Leaf> = pool.leaves(domain).into_iter().map(priced).collect();
    let widest = leaves.iter().map(|leaf| leaf.free).max().unwrap_or(0);

    type Key = fn(&Leaf) -> (f64, f64);
    let orders: [Key; 3] = [
        |leaf| (leaf.all / leaf.free as f64, -(leaf.free as f64)),
        |leaf| (-(leaf.free as f64), leaf.all),
        |leaf| (leaf.all, leaf.free as f64),
    ];
    for key in orders {
        if !budget.afford(4 * leaves.len()) {
            return;
        }
        leaves.sort_by(|a, b| {
            let (a, b) = (key(a), key(b));
            a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
        });
        // Take whole leaves in this order, and at each step see how one more leaf could finish.
        let (mut taken, mut price, mut need) = (Shares::new(), 0.0, pool.need());
        let mut rest = leaves.clone();
        let mut next = 0;
        loop {
            if need <= widest && budget.afford(rest.len() / 4) {
                let ending = |leaf: &Leaf| {
                    let spare = (leaf.free - need) as f64;
                    (if spare == 0.0 { leaf.all } else { leaf.some } + 1e-6 * spare, leaf.id)
                };
                let mut endings: Vec<_> =
                    rest.iter().filter(|leaf| leaf.free >= need).map(ending).collect();
                if endings.len() > ENDINGS {
                    endings.select_nth_unstable_by(ENDINGS, |a, b| {
                        a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
                    });
                }
                for &(last, leaf) in endings.iter().take(ENDINGS) {
                    list.consider(price + last, &taken, (leaf, need));
                }
            }
            let Some(skipped) = rest[next..].iter().position(|leaf| leaf.free < need) else {
                break;
            };
            next += skipped + 1;
            let leaf = &mut rest[next - 1];
            taken.push((leaf.id, leaf.free));
            price += leaf.all;
            need -= std::mem::take(&mut leaf.free);
        }
    }
}

struct ShortList {
    entries: Vec<(f64, Shares)>,
    limit: usize,
}

impl ShortList {
    fn consider(&mut self, price: f64, taken: &[(SwitchId, usize)], last: (SwitchId, usize)) {
        let at = self.entries.partition_point(|entry| entry.0 <= price);
        if at >= self.limit {
            return;
        }
        let mut shares = [taken, &[last]].concat();
        shares.sort_unstable();
        if self.entries.iter().all(|entry| entry.1 != shares) {
            self.entries.insert(at, (price, shares));
            self.entries.truncate(self.limit);
        }
    }
}

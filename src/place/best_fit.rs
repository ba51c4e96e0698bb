//! Best fit, as Slurm's topology/tree does it: the lowest and fullest switch that holds the job,
//! and below it the largest branches until one can take the rest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Pool;
use super::pool::Shares;
use crate::fabric::{NodeId, SwitchId};

pub(crate) fn best_fit(pool: &Pool) -> Option<Vec<NodeId>> {
    fit(pool, *pool.domains().first()?, &[])
}

/// Up to `limit` node sets for CASSINI to rank: best fit in each switch that holds the job, then
/// best fit without one of the leaves that it would use. They know nothing of traffic.
pub(super) fn other_fits(pool: &Pool, limit: usize) -> Vec<Vec<NodeId>> {
    let domains = pool.domains();
    let mut fits: Vec<Vec<NodeId>> = Vec::new();
    let mut tries: std::collections::VecDeque<(SwitchId, Vec<SwitchId>)> =
        domains.iter().take(limit).map(|&domain| (domain, Vec::new())).collect();
    for _ in 0..3 * limit {
        let Some((domain, avoided)) = tries.pop_front().filter(|_| fits.len() < limit) else {
            break;
        };
        let Some(nodes) = fit(pool, domain, &avoided) else { continue };
        let leaves = pool.spread(&nodes).into_iter().rev().take(limit);
        tries.extend(leaves.map(|(leaf, _)| (domain, [&avoided[..], &[leaf]].concat())));
        if !fits.contains(&nodes) {
            fits.push(nodes);
        }
    }
    fits
}

fn fit(pool: &Pool, domain: SwitchId, avoided: &[SwitchId]) -> Option<Vec<NodeId>> {
    let mut fill = Fill { pool, free_below: pool.free_below.clone(), shares: Vec::new() };
    for &leaf in avoided {
        fill.remove(leaf, fill.free_below[leaf.index()]);
    }
    (fill.free_below[domain.index()] >= pool.need()).then(|| {
        fill.take(domain, pool.need());
        pool.take(&fill.shares)
    })
}

struct Fill<'a> {
    pool: &'a Pool<'a>,
    free_below: Vec<usize>,
    shares: Shares,
}

impl Fill<'_> {
    fn remove(&mut self, leaf: SwitchId, count: usize) {
        self.pool.tree.above(leaf).for_each(|switch| self.free_below[switch.index()] -= count);
    }

    /// Recurses no deeper than the tree, whose height is bounded.
    fn take(&mut self, id: SwitchId, mut need: usize) {
        let children = &self.pool.tree.switch(id).children;
        if children.is_empty() {
            self.remove(id, need);
            return self.shares.push((id, need));
        }
        let pool = self.pool;
        let holds_kept = |child: SwitchId| pool.kept_below[child.index()] > 0;
        let entry = |free: &[usize], at: usize| {
            (holds_kept(children[at]), free[children[at].index()], Reverse(at))
        };
        let mut largest: BinaryHeap<_> =
            (0..children.len()).map(|at| entry(&self.free_below, at)).collect();
        while need > 0 {
            let listed = largest.pop().expect("a switch's free nodes are below its children");
            let (kept, free, Reverse(mut at)) = entry(&self.free_below, listed.2.0);
            if free == 0 {
                continue;
            } else if free < listed.1 {
                // Two children may have leaves in common.
                largest.push((kept, free, Reverse(at)));
                continue;
            } else if free >= need {
                let entries = (0..children.len()).map(|at| entry(&self.free_below, at));
                let holding = entries.filter(|it| it.0 == kept && it.1 >= need);
                at = holding.min_by_key(|it| it.1).map_or(at, |tightest| tightest.2.0);
            }
            self.take(children[at], need.min(free));
            need -= need.min(free);
        }
    }
}

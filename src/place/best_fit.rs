//! Best fit, as Slurm's topology/tree does it: the lowest and fullest switch that holds the job,
//! and below it the largest branches until one can take the rest.

use std::cmp::Reverse;

use super::Pool;
use super::pool::Shares;
use crate::fabric::{NodeId, SwitchId};

pub fn best_fit(pool: &Pool) -> Option<Vec<NodeId>> {
    fit(pool, *pool.domains().first()?, &[])
}

/// Up to `limit` node sets for CASSINI to rank: best fit in each switch that holds the job, then
/// best fit without one of the leaves that it would use. They know nothing of traffic.
pub fn other_fits(pool: &Pool, limit: usize) -> Vec<Vec<NodeId>> {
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
        while need > 0 {
            let preference = |child: &&SwitchId| {
                let free = self.free_below[child.index()];
                let holds_kept = self.pool.kept_below[child.index()] > 0;
                (free == 0, Reverse(holds_kept), free < need, free.abs_diff(need))
            };
            let child = *children.iter().min_by_key(preference).expect("the switch has children");
            let count = need.min(self.free_below[child.index()]);
            assert!(count > 0, "a switch's free nodes are below its children");
            self.take(child, count);
            need -= count;
        }
    }
}

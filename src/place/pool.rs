//! An offer, arranged by switch.

use super::{Answer, Candidate, Offer, Source};
use crate::fabric::{NodeId, SwitchId, Tree};

pub struct Pool<'a> {
    pub(super) tree: &'a Tree,
    pub(super) offer: &'a Offer,
    /// The free nodes, leaf by leaf; `starts` says where each leaf's begin.
    nodes: Vec<NodeId>,
    starts: Vec<usize>,
    /// For each switch, the free and the kept nodes anywhere below it.
    pub(super) free_below: Vec<usize>,
    pub(super) kept_below: Vec<usize>,
}

/// So many free nodes from each of some leaves.
pub(super) type Shares = Vec<(SwitchId, usize)>;

impl<'a> Pool<'a> {
    pub fn new(tree: &'a Tree, offer: &'a Offer) -> Self {
        let at_home = |nodes: &[NodeId]| {
            let mut counts = vec![0; tree.switches.len()];
            nodes.iter().for_each(|&node| counts[tree.home(node).index()] += 1);
            counts
        };
        let below = |at_home: &[usize]| {
            let mut counts = vec![0; at_home.len()];
            for (leaf, &count) in tree.switch_ids().zip(at_home).filter(|(_, count)| **count > 0) {
                tree.above(leaf).for_each(|switch| counts[switch.index()] += count);
            }
            counts
        };
        let free = at_home(&offer.free);
        let mut starts = vec![0];
        free.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count));
        let (mut nodes, mut next) = (offer.free.clone(), starts.clone());
        for &node in &offer.free {
            let at = &mut next[tree.home(node).index()];
            nodes[*at] = node;
            *at += 1;
        }
        Self {
            tree,
            offer,
            nodes,
            starts,
            free_below: below(&free),
            kept_below: below(&at_home(&offer.kept)),
        }
    }

    /// How many free nodes the job needs.
    pub(super) fn need(&self) -> usize {
        self.offer.count - self.offer.kept.len()
    }

    pub(super) fn free_on(&self, leaf: SwitchId) -> &[NodeId] {
        &self.nodes[self.starts[leaf.index()]..self.starts[leaf.index() + 1]]
    }

    /// The switches that could hold the job: the lowest first, and among those the fullest.
    pub(super) fn domains(&self) -> Vec<SwitchId> {
        let holds = |id: &SwitchId| {
            self.free_below[id.index()] >= self.need()
                && self.kept_below[id.index()] == self.offer.kept.len()
        };
        let mut domains: Vec<SwitchId> = self.tree.switch_ids().filter(holds).collect();
        domains.sort_by_key(|&id| (self.tree.switch(id).level, self.free_below[id.index()]));
        domains
    }

    /// The leaves below a switch that have free nodes.
    pub(super) fn leaves(&self, domain: SwitchId) -> Vec<SwitchId> {
        let inside = |&leaf: &SwitchId| {
            !self.free_on(leaf).is_empty() && self.tree.above(leaf).any(|up| up == domain)
        };
        self.tree.switch_ids().filter(inside).collect()
    }

    /// The kept nodes and those shares, in Slurm's order.
    pub(super) fn take(&self, shares: &[(SwitchId, usize)]) -> Vec<NodeId> {
        let mut nodes = self.offer.kept.clone();
        shares.iter().for_each(|&(leaf, count)| nodes.extend(&self.free_on(leaf)[..count]));
        nodes.sort_unstable();
        nodes
    }

    /// How many of these nodes each of their leaves has.
    pub(super) fn spread(&self, nodes: &[NodeId]) -> Shares {
        let mut homes: Vec<SwitchId> = nodes.iter().map(|&node| self.tree.home(node)).collect();
        homes.sort_unstable();
        homes.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect()
    }

    /// `usual`, and after it as many of these sets as the job may have, up to `limit` in all.
    pub(super) fn short_list(
        &self,
        usual: Candidate,
        sets: Vec<Vec<NodeId>>,
        limit: usize,
    ) -> Vec<Candidate> {
        let allowed = |nodes: &Vec<NodeId>| *nodes != usual.nodes && self.allows(nodes);
        let others = sets.into_iter().filter(allowed).take(limit - 1);
        let mut list: Vec<_> =
            others.map(|nodes| Candidate::new(nodes, Source::Alternative)).collect();
        list.insert(0, usual);
        list
    }

    /// Those of a ranking that the job may have. `usual` comes last, unless it is among them.
    pub(super) fn ahead_of(
        &self,
        usual: Candidate,
        ranked: impl IntoIterator<Item = Candidate>,
    ) -> Answer {
        let mut list: Vec<_> = ranked.into_iter().filter(|it| self.allows(&it.nodes)).collect();
        match list.iter_mut().find(|candidate| candidate.nodes == usual.nodes) {
            Some(same) => same.source = usual.source,
            None => list.push(usual),
        }
        Answer::Ranked(list)
    }

    fn allows(&self, nodes: &[NodeId]) -> bool {
        self.offer.allows(self.tree, nodes)
    }
}

//! Which switches are leaves, which no dump says, and the levels that follow from that.

use std::collections::VecDeque;

use itertools::Itertools;

use super::wiring::{WiredSwitch, Wiring};

/// How many leaves a switch is compared with, to see whether it is one too.
const MAX_SIBLINGS: usize = 64;

impl Wiring {
    /// Gives each switch its level.
    pub(crate) fn levelled(mut self) -> Self {
        let graph = Graph::of(&self);
        let leaves = graph.leaves();
        let levels = graph.distances(&graph.at_the_bottom(&leaves));
        for ((switch, level), is_leaf) in self.switches.iter_mut().zip(levels).zip(leaves) {
            switch.level = level.filter(|_| !is_leaf).unwrap_or(0);
        }
        self
    }
}

/// Each by switch.
struct Graph {
    adapters: Vec<usize>,
    /// To other switches.
    cables: Vec<usize>,
    /// Those switches, in order.
    near: Vec<Vec<usize>>,
}

impl Graph {
    fn of(wiring: &Wiring) -> Self {
        let mut adapters = vec![0; wiring.switches.len()];
        wiring.adapters().for_each(|adapter| adapters[adapter.switch] += 1);
        let far_ends =
            |it: &WiredSwitch| it.cables.iter().map(|it| it.to).sorted().dedup().collect();
        let cables = wiring.switches.iter().map(|switch| switch.cables.len()).collect();
        Self { adapters, cables, near: wiring.switches.iter().map(far_ends).collect() }
    }

    /// The switches that are full of hosts. A spine with a storage system on it is so too, but it
    /// has many more such neighbours than any of them has.
    fn sure_leaves(&self) -> Vec<bool> {
        let most = self.adapters.iter().copied().max().unwrap_or(0);
        let is_full = |at: usize| {
            let count = self.adapters[at];
            count > 0 && (2 * count > most || count >= self.cables[at])
        };
        let full_ones = |at: usize| self.near[at].iter().copied().filter(|&it| is_full(it));
        let counts: Vec<usize> = (0..self.near.len()).map(|at| full_ones(at).count()).collect();
        let is_hub = |at: usize| {
            full_ones(at).map(|it| counts[it]).max().is_some_and(|most| counts[at] >= 2 * most)
        };
        (0..self.near.len()).map(|at| is_full(at) && !is_hub(at)).collect()
    }

    /// Having hosts is not enough to tell: a spine may have a management server, and a leaf's nodes
    /// may all be off. So a switch with few or none is judged by where it stands among the others.
    fn leaves(&self) -> Vec<bool> {
        let (sure, near) = (self.sure_leaves(), &self.near);
        let sure_ones = |near: &Vec<usize>| {
            near.iter().copied().filter(|&it| sure[it]).take(MAX_SIBLINGS).collect()
        };
        let below: Vec<Vec<usize>> = near.iter().map(sure_ones).collect();
        // The most of a switch's neighbours that one leaf has for parents.
        let in_common = |at: usize| {
            let siblings = near[at].iter().flat_map(|&it| &below[it]).take(MAX_SIBLINGS);
            let common = |&leaf: &usize| {
                near[at].iter().filter(|it| near[leaf].binary_search(it).is_ok()).count()
            };
            siblings.map(common).max().unwrap_or(0)
        };
        let is_leaf = |(at, distance): (usize, Option<u32>)| match (distance, self.adapters[at]) {
            (Some(1), 1..) => below[at].len() < 2,
            (Some(2), 0) => in_common(at) == near[at].len(),
            (Some(2), _) => 2 * in_common(at) > near[at].len(),
            (_, count) => count > 0,
        };
        self.distances(&sure).into_iter().enumerate().map(is_leaf).collect()
    }

    /// The leaves that levels are counted from. A storage leaf may be plugged into the top of three
    /// levels. It is then an odd number of cables from the other leaves, which have most hosts.
    fn at_the_bottom(&self, leaves: &[bool]) -> Vec<bool> {
        let (mut bottom, mut sides) = (leaves.to_vec(), vec![None; leaves.len()]);
        for first in 0..leaves.len() {
            if sides[first].is_some() {
                continue;
            }
            sides[first] = Some(0);
            let (mut open, mut is_layered) = (vec![(first, 0)], true);
            let mut found = [Vec::new(), Vec::new()];
            while let Some((at, side)) = open.pop() {
                found[side].extend(leaves[at].then_some(at));
                for &next in &self.near[at] {
                    open.extend(sides[next].is_none().then_some((next, 1 - side)));
                    is_layered &= *sides[next].get_or_insert(1 - side) != side;
                }
            }
            let adapters =
                |side: &Vec<usize>| side.iter().map(|&it| self.adapters[it]).sum::<usize>();
            found.sort_by_key(adapters);
            if is_layered && 3 * adapters(&found[0]) <= adapters(&found[1]) {
                for &at in &found[0] {
                    bottom[at] = self.near[at].iter().any(|&it| leaves[it]);
                }
            }
        }
        bottom
    }

    fn distances(&self, leaves: &[bool]) -> Vec<Option<u32>> {
        let mut distances: Vec<_> = leaves.iter().map(|&leaf| leaf.then_some(0)).collect();
        let mut open: VecDeque<usize> = leaves.iter().positions(|&leaf| leaf).collect();
        while let Some(at) = open.pop_front() {
            for &next in &self.near[at] {
                if distances[next].is_none() {
                    distances[next] = distances[at].map(|distance| distance + 1);
                    open.push_back(next);
                }
            }
        }
        distances
    }
}

//! Policy `titan` (Fang et al.), by its objectives rather than its greedy search: the fewest idle
//! nodes opened, then the fewest nodes, then the least traffic between them.
//!
//! Slurm gives each node a run of neighbouring ranks, so a placement is a list of run lengths.

use std::cmp::Reverse;

use crate::base::budget::Budget;
use crate::fabric::{Pattern, Tree};
use crate::pace::CROWD;
use crate::place::gpus::Holding;
use crate::place::{GpuNode, Gpus, Needs, Placer, Scene};

/// With whole nodes its objectives leave only the traffic, which best fit keeps low.
#[derive(Debug)]
pub struct Titan;

impl Placer for Titan {
    fn needs(&self) -> Needs {
        Needs { gpus: true, ..Needs::default() }
    }

    /// The bandwidth bound: a job does not span a node whose link has no time left for it.
    fn pack(&self, scene: &Scene, offered: &Gpus) -> Option<Holding> {
        let (fabric, budget) = (scene.fabric, scene.budget());
        let profile = scene.model.profile(2, fabric.node_gbps(&[offered.nodes.first()?.id]));
        let pattern = profile.pattern();
        let holding = titan(&fabric.tree, offered, pattern, &budget)?;
        let has_time = |id| {
            let users = scene.occupancy.users(fabric.node_link(id)).iter().take(CROWD);
            users.map(|user| user.duty).sum::<f64>() + profile.duty() <= 1.0 + 1e-9
        };
        if holding.len() == 1 || holding.iter().all(|held| has_time(held.0)) {
            return Some(holding);
        }
        let nodes = offered.nodes.iter().filter(|node| has_time(node.id)).copied().collect();
        // No job waits for a better placement.
        titan(&fabric.tree, &Gpus { nodes, ..*offered }, pattern, &budget).or(Some(holding))
    }
}

/// The data that crosses between nodes with these runs of ranks, in tensors, one way.
pub fn cross_traffic(pattern: Pattern, runs: &[u32]) -> f64 {
    let node_of: Vec<usize> =
        runs.iter().enumerate().flat_map(|(at, &run)| vec![at; run as usize]).collect();
    let count = node_of.len();
    let mut crossing = 0.0;
    if pattern == Pattern::AllToAll {
        crossing =
            runs.iter().map(|&run| f64::from(run) * (count - run as usize) as f64).sum::<f64>()
                / (count.max(2) - 1) as f64;
    } else if runs.len() > 1 {
        pattern.flows(count, |from, to, rate| {
            crossing += if node_of[from] == node_of[to] { 0.0 } else { rate }
        });
    }
    crossing * pattern.volume(count) / 2.0
}

/// In rank order. Of equal choices it takes the one below the lowest switch.
pub fn titan(tree: &Tree, gpus: &Gpus, pattern: Pattern, budget: &Budget) -> Option<Holding> {
    let mut nodes = gpus.nodes.clone();
    nodes.sort_by_key(|node| Reverse(node.free));
    let mut below: Vec<[Vec<GpuNode>; 2]> = vec![Default::default(); tree.switches.len()];
    for node in nodes {
        tree.above(tree.home(node.id))
            .for_each(|id| below[id.index()][usize::from(node.is_idle())].push(node));
    }
    let fits = tree.switch_ids().filter_map(|id| Some((fewest(&below[id.index()], gpus)?, id)));
    let mut fits: Vec<_> = fits.collect();
    fits.sort_by_key(|&(counts, id)| (counts, tree.switch(id).level));
    let counts = fits.first()?.0;

    let mut best: Option<((i64, u32), Holding)> = None;
    for &(_, id) in fits.iter().take_while(|fit| fit.0 == counts) {
        if best.is_some() && budget.is_spent() {
            break;
        }
        let [used, idle] = &below[id.index()];
        let roomiest = idle[..counts.idle].iter().chain(&used[..counts.partly_used]);
        let mut rooms: Vec<u32> = roomiest.map(|node| node.free).collect();
        rooms.sort_by_key(|&room| Reverse(room));
        let mut search =
            Search { pattern, budget, runs: Vec::new(), best: (f64::INFINITY, Vec::new()) };
        search.split(&mut rooms, gpus.wanted);
        let (holding, spare) =
            seat(&search.best.1, used.iter().chain(&idle[..counts.idle]).copied().collect());
        let rank = ((search.best.0 * 1e6).round() as i64, spare);
        if best.as_ref().is_none_or(|best| rank < best.0) {
            best = Some((rank, holding));
        }
    }
    best.map(|best| best.1)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Counts {
    idle: usize,
    partly_used: usize,
}

/// The nodes are given with the most room first.
fn fewest([used, idle]: &[Vec<GpuNode>; 2], gpus: &Gpus) -> Option<Counts> {
    let mut rooms = vec![0];
    used.iter().for_each(|node| rooms.push(rooms[rooms.len() - 1] + node.free));
    let mut need = gpus.wanted;
    for opened in 0..=idle.len() {
        let count = rooms.partition_point(|&room| room < need);
        if count < rooms.len() && opened + count <= gpus.max_nodes {
            return Some(Counts { idle: opened, partly_used: count });
        }
        need = need.saturating_sub(idle.get(opened)?.free);
    }
    None
}

struct Search<'a> {
    pattern: Pattern,
    budget: &'a Budget,
    runs: Vec<u32>,
    best: (f64, Vec<u32>),
}

impl Search<'_> {
    /// Jobs on more nodes than this are split in the first way that fits, which bounds the stack.
    const MAX_NODES: usize = 12;

    /// `rooms` are in descending order, and together just hold `left`.
    fn split(&mut self, rooms: &mut Vec<u32>, mut left: u32) {
        if rooms.len() <= 1 || rooms.len() > Self::MAX_NODES || self.pattern == Pattern::Ring {
            let mut runs = self.runs.clone();
            for &room in rooms.iter() {
                runs.push(room.min(left));
                left -= room.min(left);
            }
            self.budget.spend(10 + 4 * runs.iter().sum::<u32>() as usize);
            let traffic = cross_traffic(self.pattern, &runs);
            if traffic < self.best.0 - 1e-9 {
                self.best = (traffic, runs);
            }
            return;
        }
        for run in (1..=rooms[0].min(left)).rev() {
            let tightest = rooms.partition_point(|&room| room >= run) - 1;
            let room = rooms.remove(tightest);
            let fits = rooms.iter().sum::<u32>() >= left - run && left - run >= rooms.len() as u32;
            if fits && (self.best.1.is_empty() || !self.budget.is_spent()) {
                self.runs.push(run);
                self.split(rooms, left - run);
                self.runs.pop();
            }
            rooms.insert(tightest, room);
        }
    }
}

/// Gives each run, the longest first, the tightest node that holds it. Also returns the GPUs that
/// stay free on those nodes.
fn seat(runs: &[u32], mut nodes: Vec<GpuNode>) -> (Holding, u32) {
    nodes.sort_by_key(|node| (node.free, node.is_idle()));
    let mut order: Vec<usize> = (0..runs.len()).collect();
    order.sort_by_key(|&at| Reverse(runs[at]));
    let (mut holding, mut spare) = (vec![(nodes[0].id, 0); runs.len()], 0);
    for at in order {
        let node = nodes.remove(nodes.partition_point(|node| node.free < runs[at]));
        holding[at] = (node.id, runs[at]);
        spare += node.free - runs[at];
    }
    (holding, spare)
}

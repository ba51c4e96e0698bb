//! Who holds which GPUs in a cluster that has no Slurm to ask.

use super::scenario::Wants;
use crate::config::Cluster;
use crate::fabric::NodeId;
use crate::pace::JobId;
use crate::place::gpus::Holding;
use crate::place::{GpuNode, Gpus, Offer};
use crate::scheduler::{Placing, Request, Scheduler};

pub struct Ledger {
    pub node_gpus: u32,
    /// More than `node_gpus` where jobs were put on top of each other.
    used: Vec<u32>,
    worked_s: Vec<f64>,
    pub free_gpus: usize,
    pub idle_nodes: usize,
}

impl Ledger {
    pub fn new(cluster: &Cluster) -> Self {
        let (nodes, node_gpus) =
            (cluster.fabric.tree.node_count(), cluster.config.placement.node_gpus.get());
        let (used, worked_s) = (vec![0; nodes], vec![0.0; nodes]);
        Self { node_gpus, used, worked_s, free_gpus: nodes * node_gpus as usize, idle_nodes: nodes }
    }

    pub fn gpus_of(&self, wants: &Wants) -> usize {
        match wants {
            Wants::Nodes(nodes) => nodes.len() * self.node_gpus as usize,
            Wants::Count(count) => count * self.node_gpus as usize,
            Wants::Gpus(count) => *count as usize,
        }
    }

    pub fn idle(&self) -> impl Iterator<Item = NodeId> {
        (0..).map(NodeId).zip(&self.used).filter(|node| *node.1 == 0).map(|node| node.0)
    }

    pub fn has_room(&self, holding: &Holding) -> bool {
        holding.iter().all(|&(node, gpus)| self.used[node.index()] + gpus <= self.node_gpus)
    }

    /// `None` if there are too few. GPUs that fill whole nodes are offered as such, where they
    /// can be, unless the placer goes `by_gpus`.
    pub fn offer(&self, wants: &Wants, by_gpus: bool) -> Option<Offer> {
        let nodes = (0..).map(NodeId).zip(&self.used);
        match *wants {
            Wants::Gpus(gpus)
                if !by_gpus
                    && gpus % self.node_gpus == 0
                    && gpus / self.node_gpus <= self.idle_nodes as u32 =>
            {
                self.offer(&Wants::Count((gpus / self.node_gpus) as usize), false)
            }
            Wants::Count(count) if count <= self.idle_nodes => {
                let mut idle = Vec::with_capacity(self.idle_nodes);
                idle.extend(self.idle());
                let worked_s = idle.iter().map(|node| self.worked_s[node.index()]).collect();
                Some(Offer { worked_s, ..Offer::plain(count, idle) })
            }
            Wants::Gpus(wanted) if wanted as usize <= self.free_gpus => {
                let node = |(id, &used): (NodeId, &u32)| {
                    let (free, total) = (self.node_gpus.saturating_sub(used), self.node_gpus);
                    let worked_s = self.worked_s[id.index()];
                    (free > 0).then_some(GpuNode { id, free, total, worked_s })
                };
                let gpus =
                    Gpus { wanted, nodes: nodes.filter_map(node).collect(), max_nodes: usize::MAX };
                Some(Offer { gpus: Some(gpus), ..Offer::default() })
            }
            _ => None,
        }
    }

    /// Makes the offer that Slurm would, and takes the scheduler's first choice.
    pub fn place(
        &self,
        scheduler: &mut Scheduler,
        request: Request,
        wants: &Wants,
    ) -> Option<(Holding, Placing)> {
        let offer = self.offer(wants, request.policy.placer.needs().gpus)?;
        let candidates = scheduler.offer(request, &offer).candidates()?;
        let holding = self.holding(&candidates[0].nodes, &candidates[0].gpus);
        Some((holding, Placing { offer, candidates, chosen: 0 }))
    }

    /// Starts a job on what it was given, and returns its nodes in rank order.
    pub fn start(
        &mut self,
        scheduler: &mut Scheduler,
        id: JobId,
        request: Request,
        holding: &Holding,
        iterations: f64,
    ) -> Vec<NodeId> {
        let nodes: Vec<NodeId> = holding.iter().map(|held| held.0).collect();
        let job = scheduler.start(id, request, &nodes);
        let run_s =
            if iterations.is_finite() { iterations * job.demand.ideal_ms / 1000.0 } else { 0.0 };
        for &(node, gpus) in holding {
            self.worked_s[node.index()] += run_s * f64::from(gpus) / f64::from(self.node_gpus);
            self.set(node, self.used[node.index()] + gpus);
        }
        job.nodes.clone()
    }

    /// `gpus` is empty for whole nodes.
    pub fn holding(&self, nodes: &[NodeId], gpus: &[u32]) -> Holding {
        let gpus = gpus.iter().copied().chain(std::iter::repeat(self.node_gpus));
        nodes.iter().copied().zip(gpus).collect()
    }

    pub fn give_back(&mut self, holding: &Holding) {
        holding.iter().for_each(|&(node, gpus)| self.set(node, self.used[node.index()] - gpus));
    }

    fn set(&mut self, node: NodeId, used: u32) {
        let before = std::mem::replace(&mut self.used[node.index()], used);
        let free = |used: u32| self.node_gpus.saturating_sub(used) as usize;
        self.free_gpus = self.free_gpus + free(used) - free(before);
        self.idle_nodes = self.idle_nodes + usize::from(used == 0) - usize::from(before == 0);
    }

    pub fn nodes_in_use(&self) -> usize {
        self.used.len() - self.idle_nodes
    }

    /// The share of the GPUs of the nodes in use that is free.
    pub fn fragmentation(&self) -> f64 {
        let node_gpus = self.node_gpus as usize;
        let stranded = self.free_gpus - self.idle_nodes * node_gpus;
        stranded as f64 / (self.nodes_in_use() * node_gpus).max(1) as f64
    }
}

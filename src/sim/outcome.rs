//! What a simulation found.

use super::ledger::Ledger;
use super::network::{Tally, Time};
use super::scenario::Scenario;
use crate::base::stats::{Histogram, mean};
use crate::fabric::NodeId;
use crate::pace::JobId;

#[derive(Clone, Debug, Default)]
pub struct JobOutcome {
    /// In rank order; the last that it ran on.
    pub nodes: Vec<NodeId>,
    /// On each node, in Slurm's order.
    pub gpus: Vec<u32>,
    pub mean_ms: f64,
    pub p99_ms: f64,
    /// The mean of its own iterations on a private network, with their noise.
    pub private_ms: f64,
    pub iterations: f64,
    pub wait_s: f64,
    /// Its first.
    pub start_s: f64,
    pub moves: u32,
    /// What its moves cost it: the time from its start to its end that is in no iteration.
    pub restarts_s: f64,
    /// From its arrival to its end.
    pub completion_s: f64,
    /// To full links.
    pub lost_s: f64,
    pub paced: bool,
    pub holds: f64,
}

impl JobOutcome {
    /// Its mean iteration, with its restarts spread over all.
    fn gross_ms(&self) -> f64 {
        self.mean_ms + 1000.0 * self.restarts_s / self.iterations.max(f64::MIN_POSITIVE)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub jobs: Vec<JobOutcome>,
    /// Of every iteration of the jobs that span nodes.
    pub iteration_ms: Histogram,
    /// By link, the node-seconds that jobs lost to it.
    pub lost_s: Vec<f64>,
    /// By link, the job that lost most to it.
    pub worst_hit: Vec<Option<Hit>>,
    pub span_s: f64,
    nodes: usize,
    /// Integrals over time.
    node_s: f64,
    fragmentation_s: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub job: JobId,
    lost_ms: f64,
}

impl Outcome {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let cluster = &scenario.cluster;
        Self {
            jobs: vec![JobOutcome::default(); scenario.jobs.len()],
            lost_s: vec![0.0; cluster.fabric.link_count()],
            worst_hit: vec![None; cluster.fabric.link_count()],
            nodes: cluster.fabric.tree.node_count(),
            ..Self::default()
        }
    }

    pub(super) fn book(&mut self, id: JobId, tally: &Tally) {
        let nodes = self.jobs[id as usize].nodes.len();
        for &Time { ms, count } in tally.times.iter().filter(|_| nodes > 1) {
            self.iteration_ms.add(ms.into(), count.into());
        }
        for &(link, lost_ms) in &tally.lost_ms {
            self.lost_s[link.index()] += lost_ms / 1000.0 * nodes as f64;
            let worst = &mut self.worst_hit[link.index()];
            *worst =
                worst.filter(|worst| worst.lost_ms >= lost_ms).or(Some(Hit { job: id, lost_ms }));
        }
    }

    pub(super) fn pass_time(&mut self, elapsed_ms: f64, ledger: &Ledger) {
        // The clock before the first job is not the cluster's idleness.
        if self.node_s > 0.0 || ledger.nodes_in_use() > 0 {
            let elapsed_s = elapsed_ms / 1000.0;
            self.span_s += elapsed_s;
            self.node_s += elapsed_s * ledger.nodes_in_use() as f64;
            self.fragmentation_s += elapsed_s * ledger.fragmentation();
        }
    }

    /// Each job's run time, with any restarts, over that on a private network.
    pub fn slowdowns(&self) -> impl Iterator<Item = f64> {
        self.slowdowns_from(1)
    }

    pub fn spanning_slowdowns(&self) -> impl Iterator<Item = f64> {
        self.slowdowns_from(2)
    }

    fn slowdowns_from(&self, nodes: usize) -> impl Iterator<Item = f64> {
        let ran =
            self.jobs.iter().filter(move |job| job.iterations > 0.0 && job.nodes.len() >= nodes);
        ran.map(|job| job.gross_ms() / job.private_ms)
    }

    /// The same over the jobs that span nodes, each counting for the node-time of its work.
    pub fn weighted_slowdown(&self) -> f64 {
        let spanning = || self.jobs.iter().filter(|job| job.nodes.len() > 1);
        let node_ms = |ms: &dyn Fn(&JobOutcome) -> f64| {
            spanning().map(|job| job.nodes.len() as f64 * job.iterations * ms(job)).sum::<f64>()
        };
        let private_ms = node_ms(&|job| job.private_ms);
        if private_ms > 0.0 { node_ms(&JobOutcome::gross_ms) / private_ms } else { 1.0 }
    }

    pub fn mean_of(&self, value: impl Fn(&JobOutcome) -> f64) -> f64 {
        mean(self.jobs.iter().map(value))
    }

    pub fn nodes_in_use(&self) -> f64 {
        self.node_s / self.span_s.max(f64::MIN_POSITIVE)
    }

    pub fn utilisation(&self) -> f64 {
        self.nodes_in_use() / self.nodes.max(1) as f64
    }

    /// The share of the GPUs of the nodes in use that was free.
    pub fn fragmentation(&self) -> f64 {
        self.fragmentation_s / self.span_s.max(f64::MIN_POSITIVE)
    }

    /// Jain's index of the slowdowns: 1 if all jobs are slowed alike.
    pub fn fairness(&self) -> f64 {
        let squares = mean(self.slowdowns().map(|slowdown| slowdown * slowdown));
        if squares > 0.0 { mean(self.slowdowns()).powi(2) / squares } else { 1.0 }
    }
}

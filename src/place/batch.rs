//! SJF-BCO (Yu et al., MobiHoc 2022) over a whole batch, under the paper's own model of contention.
//!
//! 1. Take the jobs from the smallest. Each GPU has an account of the run time that it was given,
//!    and takes no job that would bring that above a limit, theta.
//! 2. Jobs up to kappa GPUs are packed (FA-FFP); larger ones go to the least used nodes (LBSGF).
//!    A job that does not fit waits for another to end.
//! 3. Try every kappa that differs, and bisect theta, for the least makespan.

use std::collections::BTreeSet;

use serde::Deserialize;
use smart_default::SmartDefault;

use super::GpuNode;
use super::gpus::{self, Holding};
use crate::base::bounded::{Count, Ratio, Share};
use crate::fabric::NodeId;

const BISECTIONS: usize = 10;

#[derive(Clone, Copy, Debug)]
pub struct BatchJob {
    pub gpus: u32,
    pub whole_nodes: bool,
    pub iterations: f64,
    /// In each iteration. Sending takes this long between nodes with no contention, and no time
    /// inside one.
    pub compute_s: f64,
    pub send_s: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub makespan_s: f64,
    /// By job.
    pub starts: Vec<Start>,
}

#[derive(Clone, Debug, Default)]
pub struct Start {
    pub at_s: f64,
    pub holding: Holding,
}

/// Picks GPUs for a job, given by its place, from the nodes that it may use. The function gives the
/// run time that each usable GPU of a node has had.
pub type Rule<'a> = &'a dyn Fn(usize, &[GpuNode], &dyn Fn(NodeId) -> Vec<f64>) -> Option<Holding>;

/// The `[sjf_bco]` table of stagger.toml. The paper gives no values for alpha and the two xi.
#[derive(Clone, Copy, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct BatchModel {
    /// Jobs of up to this many GPUs are packed, and larger ones go to the least used nodes.
    #[default(Count(8))]
    pub kappa: Count<262_144>,
    /// How many times its size a large job may choose from.
    #[default(Ratio(1.0))]
    pub lambda: Ratio,
    /// The loss of bandwidth for each further job that contends.
    #[default(Share(0.1))]
    pub alpha: Share,
    /// The share of the jobs on a node that contend at any time.
    #[default(Share(1.0))]
    pub xi1: Share,
    /// The seconds that each node adds to an iteration.
    #[default(Share(0.0002))]
    pub xi2: Share,
}

impl BatchModel {
    pub fn place(&self, nodes: &[GpuNode], wanted: u32) -> Option<Holding> {
        if wanted <= self.kappa.get() {
            gpus::best_fit(nodes, wanted)
        } else {
            gpus::least_busy(nodes, wanted, self.lambda.get())
        }
    }

    /// The paper's Eq. 8, for a job on so many nodes, of which the busiest is spanned by `spanning`.
    pub fn iteration_s(&self, job: &BatchJob, nodes: usize, spanning: u32) -> f64 {
        let k = (self.xi1.get() * f64::from(spanning)).max(1.0);
        let send_s = if nodes > 1 { job.send_s * (k + self.alpha.get() * (k - 1.0)) } else { 0.0 };
        job.compute_s + send_s + self.xi2.get() * nodes as f64
    }

    /// `servers` has each node's GPUs. `None` if some job can never run.
    pub fn schedule(&self, jobs: &[BatchJob], servers: &[u32]) -> Option<Schedule> {
        let mut order: Vec<usize> = (0..jobs.len()).collect();
        order.sort_by_key(|&at| jobs[at].gpus);
        let kappas: BTreeSet<u32> = jobs.iter().map(|job| job.gpus).chain([0]).collect();
        least_makespan(|theta_s| {
            let trial = |&kappa: &u32| {
                let model = Self { kappa: Count(kappa), ..*self };
                let rule: Rule = &|at, nodes, _| model.place(nodes, jobs[at].gpus);
                self.attempt(jobs, &order, servers, rule, theta_s)
            };
            kappas.iter().filter_map(trial).min_by(|a, b| a.makespan_s.total_cmp(&b.makespan_s))
        })
    }

    /// Starts the jobs in `order`, each as soon as `rule` finds it GPUs.
    pub fn attempt(
        &self,
        jobs: &[BatchJob],
        order: &[usize],
        servers: &[u32],
        rule: Rule,
        theta_s: f64,
    ) -> Option<Schedule> {
        let mut cluster = Cluster {
            gpus: servers.iter().map(|&count| vec![Gpu::default(); count as usize]).collect(),
            running: Vec::new(),
            schedule: Schedule { makespan_s: 0.0, starts: vec![Default::default(); jobs.len()] },
        };
        for &at in order {
            let job = &jobs[at];
            let run_s = job.iterations * self.iteration_s(job, 1, 0);
            let holding = loop {
                match cluster.choose(rule, at, job, theta_s - run_s) {
                    Some(holding) => break holding,
                    None => cluster.wait(self, jobs)?,
                }
            };
            for &(node, count) in &holding {
                let gpus = &mut cluster.gpus[node.index()];
                gpus.sort_by(|a, b| a.job.cmp(&b.job).then(a.worked_s.total_cmp(&b.worked_s)));
                gpus[..count as usize]
                    .iter_mut()
                    .for_each(|gpu| *gpu = Gpu { job: Some(at), worked_s: gpu.worked_s + run_s });
            }
            cluster.schedule.starts[at] = Start { at_s: cluster.schedule.makespan_s, holding };
            cluster.running.push(Running { job: at, iterations_left: job.iterations });
        }
        while cluster.wait(self, jobs).is_some() {}
        Some(cluster.schedule)
    }
}

/// Bisects theta.
pub fn least_makespan(under: impl Fn(f64) -> Option<Schedule>) -> Option<Schedule> {
    let mut best = under(f64::INFINITY)?;
    let (mut low_s, mut high_s) = (0.0, best.makespan_s);
    for _ in 0..BISECTIONS {
        let theta_s = f64::midpoint(low_s, high_s);
        match under(theta_s).filter(|found| found.makespan_s <= best.makespan_s) {
            Some(found) => (best, high_s) = (found, theta_s),
            None => low_s = theta_s,
        }
    }
    Some(best)
}

#[derive(Clone, Copy, Default)]
struct Gpu {
    job: Option<usize>,
    worked_s: f64,
}

struct Running {
    job: usize,
    iterations_left: f64,
}

struct Cluster {
    gpus: Vec<Vec<Gpu>>,
    running: Vec<Running>,
    /// Its makespan is the clock.
    schedule: Schedule,
}

impl Cluster {
    fn choose(&self, rule: Rule, at: usize, job: &BatchJob, room_s: f64) -> Option<Holding> {
        let usable = |id: NodeId| {
            self.gpus[id.index()].iter().filter(|gpu| gpu.job.is_none() && gpu.worked_s <= room_s)
        };
        let node = |(id, gpus): (u32, &Vec<Gpu>)| GpuNode {
            id: NodeId(id),
            free: usable(NodeId(id)).count() as u32,
            total: gpus.len() as u32,
            worked_s: crate::base::stats::mean(gpus.iter().map(|gpu| gpu.worked_s)),
        };
        let offered = |node: &GpuNode| node.free > 0 && (node.is_idle() || !job.whole_nodes);
        let nodes: Vec<GpuNode> = (0..).zip(&self.gpus).map(node).filter(offered).collect();
        rule(at, &nodes, &|id| usable(id).map(|gpu| gpu.worked_s).collect())
    }

    /// Until the next job ends; `None` if none runs.
    fn wait(&mut self, model: &BatchModel, jobs: &[BatchJob]) -> Option<()> {
        let holding = |at: usize| &self.schedule.starts[at].holding;
        let mut spanning = vec![0; self.gpus.len()];
        let spread =
            self.running.iter().map(|it| holding(it.job)).filter(|holding| holding.len() > 1);
        spread.flatten().for_each(|held| spanning[held.0.index()] += 1);
        let iteration_s = |&Running { job: at, .. }: &Running| {
            let busiest =
                holding(at).iter().map(|held| spanning[held.0.index()]).max().unwrap_or(0);
            model.iteration_s(&jobs[at], holding(at).len(), busiest)
        };
        let times_s: Vec<f64> = self.running.iter().map(iteration_s).collect();
        let left_s = |place: &usize| self.running[*place].iterations_left * times_s[*place];
        let first = (0..times_s.len()).min_by(|a, b| left_s(a).total_cmp(&left_s(b)))?;
        let step_s = left_s(&first);
        for (job, time_s) in self.running.iter_mut().zip(&times_s) {
            job.iterations_left = (job.iterations_left - step_s / time_s).max(0.0);
        }
        let ended = self.running.swap_remove(first).job;
        for held in holding(ended) {
            self.gpus[held.0.index()]
                .iter_mut()
                .for_each(|gpu| gpu.job = gpu.job.filter(|&at| at != ended));
        }
        self.schedule.makespan_s += step_s;
        Some(())
    }
}

//! SJF-BCO (Yu et al., MobiHoc 2022) over a whole batch, under the paper's own model of contention.
//!
//! 1. Take the jobs from the smallest. Each GPU has an account of the run time that it was given,
//!    and takes no job that would bring that above a limit, theta.
//! 2. Jobs up to kappa GPUs are packed (FA-FFP); larger ones go to the least used nodes (LBSGF).
//!    A job that does not fit waits for another to end.
//! 3. Try every kappa that differs, and bisect theta, for the least makespan.

use serde::Deserialize;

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
    pub starts: Vec<(f64, Holding)>,
}

/// The paper's baselines take the jobs in their given order.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    SjfBco,
    FirstFit,
    ListScheduling,
    Random(u64),
}

/// The `[sjf_bco]` table of stagger.toml. The paper gives no values for alpha and the two xi.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BatchModel {
    /// Jobs of up to this many GPUs are packed, and larger ones go to the least used nodes.
    pub kappa: Count<262_144>,
    /// How many times its size a large job may choose from.
    pub lambda: Ratio,
    /// The loss of bandwidth for each further job that contends.
    pub alpha: Share,
    /// The share of the jobs on a node that contend at any time.
    pub xi1: Share,
    /// The seconds that each node adds to an iteration.
    pub xi2: Share,
}

impl Default for BatchModel {
    fn default() -> Self {
        Self {
            kappa: Count(8),
            lambda: Ratio(1.0),
            alpha: Share(0.1),
            xi1: Share(1.0),
            xi2: Share(0.0002),
        }
    }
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
    pub fn schedule(&self, jobs: &[BatchJob], servers: &[u32], method: Method) -> Option<Schedule> {
        let mut kappas: Vec<u32> = jobs.iter().map(|job| job.gpus).chain([0]).collect();
        kappas.sort_unstable();
        kappas.dedup();
        kappas.truncate(if matches!(method, Method::SjfBco) { usize::MAX } else { 1 });
        let best_under = |theta_s: f64| {
            let trial = |&kappa: &u32| {
                Self { kappa: Count(kappa), ..*self }.attempt(jobs, servers, method, theta_s)
            };
            kappas.iter().filter_map(trial).min_by(|a, b| a.makespan_s.total_cmp(&b.makespan_s))
        };
        let mut best = best_under(f64::INFINITY)?;
        let (mut low_s, mut high_s) = (0.0, best.makespan_s);
        for _ in 0..if matches!(method, Method::Random(_)) { 0 } else { BISECTIONS } {
            let theta_s = f64::midpoint(low_s, high_s);
            match best_under(theta_s).filter(|found| found.makespan_s <= best.makespan_s) {
                Some(found) => (best, high_s) = (found, theta_s),
                None => low_s = theta_s,
            }
        }
        Some(best)
    }

    fn attempt(
        &self,
        jobs: &[BatchJob],
        servers: &[u32],
        method: Method,
        theta_s: f64,
    ) -> Option<Schedule> {
        let mut order: Vec<usize> = (0..jobs.len()).collect();
        order.sort_by_key(|&at| if matches!(method, Method::SjfBco) { jobs[at].gpus } else { 0 });
        let mut cluster = Cluster {
            gpus: servers.iter().map(|&count| vec![Gpu::default(); count as usize]).collect(),
            running: Vec::new(),
            schedule: Schedule { makespan_s: 0.0, starts: vec![Default::default(); jobs.len()] },
        };
        for at in order {
            let job = &jobs[at];
            let run_s = job.iterations * self.iteration_s(job, 1, 0);
            let holding = loop {
                match self.choose(job, &cluster.gpus, method, theta_s - run_s, at) {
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
            cluster.schedule.starts[at] = (cluster.schedule.makespan_s, holding);
            cluster.running.push((at, job.iterations));
        }
        while cluster.wait(self, jobs).is_some() {}
        Some(cluster.schedule)
    }

    fn choose(
        &self,
        job: &BatchJob,
        gpus: &[Vec<Gpu>],
        method: Method,
        room_s: f64,
        at: usize,
    ) -> Option<Holding> {
        let usable = |gpu: &&Gpu| gpu.job.is_none() && gpu.worked_s <= room_s;
        let node = |(id, gpus): (u32, &Vec<Gpu>)| GpuNode {
            id: NodeId(id),
            free: gpus.iter().filter(usable).count() as u32,
            total: gpus.len() as u32,
            worked_s: crate::base::stats::mean(gpus.iter().map(|gpu| gpu.worked_s)),
        };
        let offered = |node: &GpuNode| node.free > 0 && (node.is_idle() || !job.whole_nodes);
        let nodes: Vec<GpuNode> = (0..).zip(gpus).map(node).filter(offered).collect();
        let each = |node: &GpuNode| {
            let own = gpus[node.id.index()].iter().filter(usable);
            own.map(|gpu| GpuNode { free: 1, worked_s: gpu.worked_s, ..*node }).collect::<Vec<_>>()
        };
        let mut singles: Vec<GpuNode> = match method {
            Method::SjfBco => return self.place(&nodes, job.gpus),
            Method::FirstFit => return gpus::in_order(&nodes, job.gpus),
            _ => nodes.iter().flat_map(each).collect(),
        };
        match method {
            Method::Random(seed) => {
                fastrand::Rng::with_seed(seed + at as u64).shuffle(&mut singles)
            }
            _ => singles.sort_by(|a, b| a.worked_s.total_cmp(&b.worked_s)),
        }
        let mut taken = gpus::in_order(&singles, job.gpus)?;
        taken.sort_unstable();
        Some(taken.chunk_by(|a, b| a == b).map(|run| (run[0].0, run.len() as u32)).collect())
    }
}

#[derive(Clone, Copy, Default)]
struct Gpu {
    job: Option<usize>,
    worked_s: f64,
}

struct Cluster {
    gpus: Vec<Vec<Gpu>>,
    /// Each with the iterations that it has left.
    running: Vec<(usize, f64)>,
    /// Its makespan is the clock.
    schedule: Schedule,
}

impl Cluster {
    /// Until the next job ends; `None` if none runs.
    fn wait(&mut self, model: &BatchModel, jobs: &[BatchJob]) -> Option<()> {
        let holding = |at: usize| &self.schedule.starts[at].1;
        let mut spanning = vec![0; self.gpus.len()];
        let spread =
            self.running.iter().map(|job| holding(job.0)).filter(|holding| holding.len() > 1);
        spread.flatten().for_each(|held| spanning[held.0.index()] += 1);
        let iteration_s = |&(at, _): &(usize, f64)| {
            let busiest =
                holding(at).iter().map(|held| spanning[held.0.index()]).max().unwrap_or(0);
            model.iteration_s(&jobs[at], holding(at).len(), busiest)
        };
        let times_s: Vec<f64> = self.running.iter().map(iteration_s).collect();
        let left_s = |place: &usize| self.running[*place].1 * times_s[*place];
        let first = (0..times_s.len()).min_by(|a, b| left_s(a).total_cmp(&left_s(b)))?;
        let step_s = left_s(&first);
        self.running
            .iter_mut()
            .zip(&times_s)
            .for_each(|(job, time_s)| job.1 = (job.1 - step_s / time_s).max(0.0));
        let (ended, _) = self.running.swap_remove(first);
        for held in holding(ended) {
            self.gpus[held.0.index()]
                .iter_mut()
                .for_each(|gpu| gpu.job = gpu.job.filter(|&at| at != ended));
        }
        self.schedule.makespan_s += step_s;
        Some(())
    }
}

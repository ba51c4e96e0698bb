//! The addition to a waiting job's priority.
//!
//! It is at most `[priority] max`, and every job's rises to that as it waits. So no job is passed
//! over for longer than `patience_s`, and multifactor's own weights decide the rest.

use super::{Controller, SlurmJob};
use crate::config::PriorityRule;

impl Controller {
    /// `None` where stagger is to change nothing.
    pub fn priority(&mut self, job: SlurmJob) -> Option<u32> {
        let (config, topology) = (self.site.config.clone(), self.site.topology_of(job.partition));
        let policy = config.policy_for(job.partition);
        if policy.observed {
            return None;
        }
        let by_default = if policy.placer.needs().shortest_first {
            PriorityRule::Shortest
        } else {
            PriorityRule::Fairness
        };
        let run_s = job.limit_or_a_day_s();
        let merit = match config.priority.rule.unwrap_or(by_default) {
            PriorityRule::Fairness => {
                // Themis's rho: its time here over its time on a private share of the cluster.
                let view = self.site.view(topology);
                let all = view.map_or(usize::MAX, |view| view.cluster.fabric.tree.node_count());
                let share = all as f64 / (self.jobs.len() + 1) as f64;
                let private_s = run_s * (f64::from(job.min_nodes) / share).max(1.0);
                1.0 - private_s / (f64::from(job.waited_s) + run_s)
            }
            PriorityRule::Shortest => {
                let gpus = match job.gpus {
                    0 => job.min_nodes.saturating_mul(config.placement.node_gpus.get()),
                    gpus => gpus,
                };
                1.0 / (1.0 + f64::from(gpus.max(1)).log2())
            }
            PriorityRule::Network => self.fit(job, topology).unwrap_or(0.0),
        };
        let patience = f64::from(job.waited_s) / f64::from(config.priority.patience_s.get());
        let most = f64::from(config.priority.max.get());
        Some((merit.max(patience).clamp(0.0, 1.0) * most).round() as u32)
    }
}

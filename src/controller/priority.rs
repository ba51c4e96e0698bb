//! The addition to a waiting job's priority.
//!
//! It is at most `[priority] max`, and every job's rises to that as it waits. So no job is passed
//! over for longer than `patience_s`, and multifactor's own weights decide the rest.

use rustc_hash::FxHashMap;

use super::placing::UNLIMITED_S;
use super::{Controller, SlurmJob};
use crate::config::{Placer, Policy, PriorityRule};
use crate::place::Offer;
use crate::scheduler::Request;

/// The most job shapes that are tried against the network between two changes to it.
const MAX_FITS: usize = 32;
/// A placement that costs this much slowdown gets half the addition.
const HALVING_COST: f64 = 0.1;

/// How well each model and size would fit, as of a revision.
#[derive(Default)]
pub(super) struct Fits(u64, FxHashMap<(usize, String, u32), f64>);

impl Controller {
    pub fn priority(&mut self, job: SlurmJob) -> u32 {
        let (config, topology) = (self.site.config.clone(), self.site.topology_of(job.partition));
        let policy = config.policy_for(job.partition);
        if policy.observed {
            return 0;
        }
        let by_default = if policy.placer == Placer::SjfBco {
            PriorityRule::Shortest
        } else {
            PriorityRule::Fairness
        };
        let run_s = f64::from(if job.limit_s > 0 { job.limit_s } else { UNLIMITED_S });
        let merit = match config.priority.rule.unwrap_or(by_default) {
            PriorityRule::Fairness => {
                // Themis's rho: its time here over its time on a private share of the cluster.
                let cluster = self.site.clusters[topology].as_ref();
                let all = cluster.map_or(usize::MAX, |cluster| cluster.fabric.tree.node_count());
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
        (merit.max(patience).clamp(0.0, 1.0) * f64::from(config.priority.max.get())).round() as u32
    }

    /// From 1, for a job that would slow no one if it started now, down to 0.
    fn fit(&mut self, job: SlurmJob, topology: usize) -> Option<f64> {
        let Some(name) = self.model_name(job).filter(|_| job.min_nodes > 1) else {
            return Some(f64::from(job.min_nodes <= 1));
        };
        if self.fits.0 != self.revision() {
            self.fits = Fits(self.revision(), FxHashMap::default());
        }
        let key = (topology, name.clone(), job.min_nodes);
        if self.fits.1.len() < MAX_FITS && !self.fits.1.contains_key(&key) {
            let cluster = self.site.clusters[topology].clone()?;
            let (fabric, count) = (&cluster.fabric, job.min_nodes as usize);
            let terms = self.terms(
                job,
                name,
                (count, fabric.node_gbps(&[fabric.tree.node_ids().next()?])),
                None,
            );
            let scheduler = self.schedulers[topology].as_mut()?;
            let mut idle = vec![true; fabric.tree.node_count()];
            scheduler
                .jobs()
                .flat_map(|(_, job)| &job.nodes)
                .for_each(|node| idle[node.index()] = false);
            let offer = Offer::plain(
                count,
                fabric.tree.node_ids().filter(|node| idle[node.index()]).collect(),
            );
            let request = Request { policy: Policy::STAGGER, ..terms.request() };
            let best = (offer.free.len() >= count)
                .then(|| scheduler.offer(request, &offer).first()?.appraisal)
                .flatten();
            let cost = best.map_or(f64::INFINITY, |best| (best.cost - best.fragments).max(0.0));
            self.fits.1.insert(key.clone(), HALVING_COST / (HALVING_COST + cost));
        }
        self.fits.1.get(&key).copied()
    }
}

//! How well a waiting job would fit the network now, for the priority rule `network`.
//!
//! Slurm asks about its whole queue under its locks. A few kinds of job are tried there and then.
//! The others keep their last answer, and the worker tries them before Slurm asks again.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::terms::Size;
use super::{Controller, SlurmJob};
use crate::config::Policy;
use crate::place::Offer;
use crate::profile::Model;
use crate::scheduler::Request;

const MAX_KINDS: usize = 4096;
/// So that one user's queue cannot keep the worker from the others'.
const MAX_WAITING_OF_A_USER: usize = 32;
/// The work that Slurm waits for between two syncs.
const MOST_UNDER_LOCK: usize = 600_000;
/// A placement that costs this much slowdown gets half the addition.
const HALVING_COST: f64 = 0.1;

/// All that a job's profile and place follow from.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    user: u32,
    topology: usize,
    model: String,
    nodes: usize,
    shape: String,
}

#[derive(Clone, Copy)]
struct Fit {
    merit: f64,
    revision: u64,
}

#[derive(Default)]
pub(super) struct Fits {
    tried: BTreeMap<Kind, Fit>,
    waiting: BTreeMap<Kind, Arc<Model>>,
    worked: usize,
}

impl Fits {
    pub(super) fn allow_more(&mut self) {
        self.worked = 0;
    }

    fn has_room_for(&self, user: u32) -> bool {
        let own = self.waiting.range(Kind { user, ..Kind::default() }..);
        self.waiting.len() < MAX_KINDS
            && own.take_while(|entry| entry.0.user == user).count() < MAX_WAITING_OF_A_USER
    }
}

impl Controller {
    /// From 1, for a job that would slow no one if it started now, down to 0.
    pub(super) fn fit(&mut self, job: SlurmJob, topology: usize) -> Option<f64> {
        let Some(name) = self.model_name(job).ok().filter(|_| job.min_nodes > 1) else {
            return Some(f64::from(job.min_nodes <= 1));
        };
        let cluster = self.site.view(topology)?.cluster.clone();
        let (fabric, nodes) = (&cluster.fabric, job.min_nodes as usize);
        let any = fabric.tree.node_ids().next().filter(|_| nodes <= fabric.tree.node_count())?;
        let (model, shape) = (Model::key(&name), super::learned::shape(job.shape));
        let kind = Kind { user: job.user, topology, model, nodes, shape };
        let last = self.fits.tried.get(&kind).copied();
        if last.is_none_or(|last| last.revision != self.revision()) {
            let size = Size { nodes, gbps: fabric.node_gbps(&[any]) };
            let model = |this: &Self| this.terms(job, name, size, None);
            if self.fits.worked < MOST_UNDER_LOCK && self.is_caught_up() {
                let budget = 1000 * cluster.config.controller.locked_budget.get() as usize;
                self.fits.worked += budget + 8 * fabric.tree.node_count();
                return self.try_fit(kind, &model(self).model);
            } else if self.fits.has_room_for(job.user) {
                self.fits.waiting.insert(kind, model(self).model);
            }
        }
        last.map(|last| last.merit)
    }

    /// For the worker. Returns whether a kind of job was waiting to be tried.
    pub fn try_next_fit(&mut self) -> bool {
        let next = self.fits.waiting.pop_first();
        next.map(|(kind, model)| self.try_fit(kind, &model)).is_some()
    }

    fn try_fit(&mut self, kind: Kind, model: &Model) -> Option<f64> {
        let revision = self.revision();
        let (scheduler, view) = (&mut self.scheduler, self.site.view(kind.topology)?);
        let tree = scheduler.cluster().fabric.tree.clone();
        let mut idle = vec![true; tree.node_count()];
        scheduler
            .jobs()
            .flat_map(|(_, job)| &job.nodes)
            .for_each(|node| idle[node.index()] = false);
        let free = tree.node_ids().filter(|&node| idle[node.index()] && view.has(node)).collect();
        let offer = Offer::plain(kind.nodes, free);
        let request = Request::new(Some(model), Policy::DEFAULT);
        let best = (offer.free.len() >= kind.nodes)
            .then(|| scheduler.under(view.cluster.clone(), |it| it.offer(request, &offer)))
            .and_then(|answer| answer.candidates()?[0].appraisal);
        let cost = best.map_or(f64::INFINITY, |best| (best.cost - best.fragments).max(0.0));
        let merit = HALVING_COST / (HALVING_COST + cost);
        if self.fits.tried.len() == MAX_KINDS {
            self.fits.tried.clear();
        }
        self.fits.tried.insert(kind, Fit { merit, revision });
        Some(merit)
    }
}

//! The scheduler: events in, decisions out. It reads no clock and does no I/O, so the plugin,
//! `plan` and `simulate` all run this code, and a decision replays exactly.
//!
//! 1. [`Scheduler::offer`] ranks the node sets that a job could get.
//! 2. [`Scheduler::start`] orders its ranks and, within a small budget, gives it a slot.
//! 3. A start or an [`Scheduler::end`] leaves the neighbours in need of a better plan. A [`Task`]
//!    is a copy of one such group, to be solved elsewhere at leisure and then applied.

mod methods;
mod occupancy;
mod placing;
mod task;
mod view;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use placing::{Appraisal, Candidate, Placing, Source};
pub use task::{Solved, Task};
pub use view::{Neighbour, View};

use crate::budget::Budget;
use crate::config::{Cluster, Policy, Shifts};
use crate::fabric::{LinkId, Load, NodeId};
use crate::phase::{Reason, Slot, Timing, circle};
use crate::place;
use crate::profile::{Demand, Model, Profile};
use occupancy::{Occupancy, Reach};

pub type JobId = u32;

/// What a job is, and the rules that it falls under.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// `None` for an untagged job.
    pub model: Option<&'a Model>,
    pub policy: Policy,
}

/// A running job.
#[derive(Clone, Debug)]
pub struct Job {
    /// In rank order.
    pub nodes: Vec<NodeId>,
    pub demand: Arc<Demand>,
    /// `None` for an untagged job.
    pub policy: Option<Policy>,
    pub verdict: Verdict,
    peaks: Vec<Load>,
    /// Changes whenever anything that its plan rests on does.
    pub revision: u64,
}

/// What the planner last said about a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub slot: Option<Slot>,
    /// The beat of its slot, under policy `stagger`.
    pub beat_ms: Option<u32>,
    pub reason: Reason,
    pub predicted_ms: f64,
    /// The prediction if no one were paced.
    pub unpaced_ms: f64,
    /// For a job that contends without taking turns: its traffic class, of which 0 goes first.
    pub class: Option<u8>,
}

impl Job {
    fn timing(&self) -> Option<Timing> {
        let slot = self.verdict.slot?;
        let beat_ms =
            self.verdict.beat_ms.filter(|&beat| slot.period_ms.checked_rem(beat) == Some(0))?;
        Some(Timing { beat_ms, period_ms: slot.period_ms, open_ms: slot.open_ms() })
    }
}

/// A link that carries more than one job.
#[derive(Clone, Debug)]
pub struct SharedLink {
    pub id: LinkId,
    pub jobs: Vec<JobId>,
    /// Whether together they can ask for more than it carries.
    pub contended: bool,
    /// CASSINI's compatibility; `None` until the link's jobs have been planned.
    pub score: Option<f64>,
}

pub struct Scheduler {
    cluster: Arc<Cluster>,
    occupancy: Occupancy,
    /// Jobs whose group has changed since it was last solved in full.
    stale: BTreeSet<JobId>,
    revision: u64,
}

impl Scheduler {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let occupancy = Occupancy::new(cluster.fabric.link_count());
        Self { cluster, occupancy, stale: BTreeSet::new(), revision: 0 }
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.occupancy.jobs.get(&id)
    }

    pub fn jobs(&self) -> impl Iterator<Item = (JobId, &Job)> {
        self.occupancy.jobs.iter().map(|(&id, job)| (id, job))
    }

    /// Of the contended links that have been planned.
    pub fn scores(&self) -> impl Iterator<Item = (LinkId, f64)> {
        self.occupancy.scores.iter().map(|(&id, &score)| (id, score))
    }

    /// Changes whenever any job's revision does.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// A job starts on `nodes`, given in Slurm's order.
    pub fn start(&mut self, id: JobId, request: Request, nodes: &[NodeId]) -> &Job {
        let budget = self.locked_budget();
        let profile = self.profile(request.model, nodes);
        let order = self.rank_order(request, &profile, nodes, &Budget::new(budget.left() / 4));
        self.adopt(id, request, order, None);
        if request.model.is_some() && request.policy.shifts != Shifts::None {
            let solved = self.task(id, Reach::LOCKED).first_plan(&budget);
            self.apply(solved);
        }
        &self.occupancy.jobs[&id]
    }

    /// A job is found running, with its nodes in rank order and perhaps a slot and its beat.
    pub fn adopt(
        &mut self,
        id: JobId,
        request: Request,
        order: Vec<NodeId>,
        held: Option<(Slot, Option<u32>)>,
    ) {
        self.end(id);
        let mut job = self.new_job(request, &self.profile(request.model, &order), order);
        let paces = job.policy.is_some_and(|policy| policy.shifts != Shifts::None);
        if let Some((slot, beat_ms)) = held.filter(|held| paces && held.0.is_sound()) {
            job.verdict =
                Verdict { slot: Some(slot), beat_ms, reason: Reason::Paced, ..job.verdict };
        } else if !paces {
            job.verdict.reason = Reason::Policy;
        }
        self.occupancy.insert(id, job);
        self.disturb(id);
    }

    pub fn end(&mut self, id: JobId) {
        if self.occupancy.jobs.contains_key(&id) {
            self.disturb(id);
            self.stale.remove(&id);
            self.occupancy.remove(id);
        }
    }

    /// Solves every group that needs it, here and now.
    pub fn settle(&mut self) {
        while let Some(task) = self.next_task() {
            self.apply(task.solve());
        }
    }

    /// The same without the links' scores, which decide nothing. Returns the jobs concerned.
    pub fn settle_slots(&mut self) -> Vec<JobId> {
        let mut concerned = Vec::new();
        while let Some(task) = self.next_task() {
            concerned.extend(task.ids());
            self.apply(task.solve_slots());
        }
        concerned
    }

    /// The links that a job shares, in order.
    pub fn shared_links(&self, id: JobId) -> impl Iterator<Item = SharedLink> {
        let peaks = self.job(id).into_iter().flat_map(|job| &job.peaks);
        peaks.filter_map(|load| self.occupancy.shared(&self.cluster.fabric, load.link))
    }

    /// Marks a job and those it contends with for planning.
    fn disturb(&mut self, id: JobId) {
        self.revision += 1;
        let mut affected = vec![id];
        for link in self.shared_links(id).collect::<Vec<_>>() {
            self.occupancy.scores.remove(&link.id);
            let published = |id: &JobId| {
                self.occupancy.jobs[id]
                    .policy
                    .is_some_and(|policy| policy.shifts == Shifts::Cassini)
            };
            affected.extend(link.jobs.iter().filter(|id| link.contended || published(id)));
        }
        for id in affected {
            let job = self.occupancy.jobs.get_mut(&id).expect("a link lists running jobs");
            job.revision = self.revision;
            if job.policy.is_some() {
                self.stale.insert(id);
            }
        }
    }

    fn locked_budget(&self) -> Budget {
        Budget::new(1000 * u64::from(self.cluster.config.controller.locked_budget.get()))
    }

    /// The profile of a job on these nodes. An untagged job is a ring that sends now and then.
    pub fn profile(&self, model: Option<&Model>, nodes: &[NodeId]) -> Profile {
        self.profile_at(model, nodes.len(), self.cluster.fabric.node_gbps(nodes))
    }

    pub fn profile_at(&self, model: Option<&Model>, nodes: usize, gbps: f64) -> Profile {
        let background = Model::background(self.cluster.config.placement.background.get());
        model.unwrap_or(&background).profile(nodes, gbps)
    }

    fn rank_order(
        &self,
        request: Request,
        profile: &Profile,
        nodes: &[NodeId],
        budget: &Budget,
    ) -> Vec<NodeId> {
        if request.model.is_some()
            && request.policy.order
            && self.cluster.config.placement.rank_order
        {
            place::rank_order(&self.cluster.fabric, profile, nodes, budget)
        } else {
            nodes.to_vec()
        }
    }

    fn new_job(&self, request: Request, profile: &Profile, nodes: Vec<NodeId>) -> Job {
        let demand = Arc::new(Demand::new(profile, &self.cluster.fabric, &nodes));
        let alone_ms = demand.period_ms + self.cluster.config.pacing.stragglers.mean_ms();
        let verdict = Verdict {
            slot: None,
            beat_ms: None,
            reason: Reason::Undecided,
            predicted_ms: alone_ms,
            unpaced_ms: alone_ms,
            class: None,
        };
        let policy = request.model.map(|_| request.policy);
        Job { nodes, peaks: demand.peaks(), demand, policy, verdict, revision: 0 }
    }
}

fn samples(cluster: &Cluster) -> usize {
    circle::samples(cluster.config.pacing.precision_degrees.get())
}

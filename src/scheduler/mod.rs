//! The scheduler: events in, decisions out. It reads no clock and does no I/O, so the plugin,
//! `plan` and `simulate` all run this code, and a decision replays exactly.
//!
//! 1. [`Scheduler::offer`] ranks the node sets that a job could get.
//! 2. [`Scheduler::start`] orders its ranks and, within a small budget, gives it a slot.
//! 3. A start, a [`Scheduler::report`] or an [`Scheduler::end`] leaves the neighbours in need of a
//!    better plan. A task is a copy of one such group, to be solved elsewhere and then applied.
//! 4. Where the admin allows it, [`Scheduler::wait`] and [`Scheduler::plan_move`] weigh other nodes
//!    against an [`Outlook`] of when jobs will end.

mod avoiding;
pub(crate) mod explain;
mod moving;
mod offering;
mod outlook;
mod supposing;
mod task;
mod view;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
pub(crate) use moving::Move;
pub(crate) use offering::Placing;
pub(crate) use outlook::{Mobility, Outlook, Stay};
use rustc_hash::{FxHashMap, FxHashSet};
use stagger_gate::Slot;
pub(crate) use view::{Neighbour, View};
pub(crate) use waiting::Patience;

use crate::base::budget::Budget;
use crate::config::{Cluster, Policy};
use crate::fabric::{LinkId, NodeId};
use crate::pace::{CROWD, Job, JobId, LinkUse, Occupancy, Reach, Reason, Verdict};
use crate::place;
use crate::profile::{Model, Profile};

/// A crowd's jobs are planned again when its overload has changed by this factor.
const STIR: f64 = 1.05;
/// They are marked for that so many at a time.
const STIRRED_AT_ONCE: usize = 256;

/// What a job is, and the rules that it falls under.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// `None` for an untagged job.
    pub model: Option<&'a Model>,
    pub policy: Policy,
    /// The job's `--segment`, or 0.
    pub segment: usize,
    /// For a job with no profile: the share of the time for which its nodes are seen to send.
    pub traffic: Option<f64>,
}

impl<'a> Request<'a> {
    pub fn new(model: Option<&'a Model>, policy: Policy) -> Self {
        Self { model, policy, segment: 0, traffic: None }
    }
}

/// The slot that a running job already has.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub slot: Slot,
    pub beat_ms: Option<u32>,
}

/// Where a job's plan stands. One change marks hundreds of jobs, so the marks are kept
/// apart from the jobs, in a table that stays in the processor's cache.
#[derive(Clone, Copy, Default)]
struct Mark {
    tagged: bool,
    /// It waits to be planned.
    stale: bool,
    revision: u64,
}

pub struct Scheduler {
    cluster: Arc<Cluster>,
    occupancy: Occupancy,
    marks: FxHashMap<JobId, Mark>,
    /// Jobs whose group has changed since it was last solved in full.
    stale: BTreeSet<JobId>,
    /// The overload that each crowd's jobs were planned for, where it is not 1.
    planned_for: BTreeMap<LinkId, f64>,
    /// The crowds whose jobs are yet to be marked, each with how many are left.
    stirred: BTreeMap<LinkId, usize>,
    revision: u64,
    /// The links, of nodes and of switches, that are flagged as slow.
    pub slow: FxHashSet<LinkId>,
}

impl Scheduler {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let occupancy = Occupancy::new(cluster.fabric.link_count());
        let (marks, stale, planned_for, stirred) = Default::default();
        let slow = cluster.health.sick().map(|sick| cluster.fabric.node_link(sick.0)).collect();
        Self { cluster, occupancy, marks, stale, planned_for, stirred, revision: 0, slow }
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
        let links = self.occupancy.scores.keys().copied().chain(self.occupancy.crowded_links());
        links.filter_map(|id| Some((id, self.occupancy.score(&self.cluster.fabric, id)?)))
    }

    /// Changes whenever any job's revision does.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Changes whenever anything that the job's plan rests on does.
    pub fn revision_of(&self, id: JobId) -> Option<u64> {
        self.marks.get(&id).map(|mark| mark.revision)
    }

    /// Runs `body` with the switches of another view of the cluster, which has the same links.
    pub fn under<T>(&mut self, view: Arc<Cluster>, body: impl FnOnce(&mut Self) -> T) -> T {
        let whole = std::mem::replace(&mut self.cluster, view);
        let result = body(self);
        self.cluster = whole;
        result
    }

    /// A job starts on `nodes`, given in Slurm's order.
    pub fn start(&mut self, id: JobId, request: Request, nodes: &[NodeId]) -> &Job {
        self.start_in_order(id, request, self.rank_order(request, nodes), true)
    }

    /// The same, with its slot left to a later plan.
    pub fn start_unplanned(&mut self, id: JobId, request: Request, nodes: &[NodeId]) -> &Job {
        self.start_in_order(id, request, self.rank_order(request, nodes), false)
    }

    pub fn start_in_order(
        &mut self,
        id: JobId,
        request: Request,
        order: Vec<NodeId>,
        plans: bool,
    ) -> &Job {
        self.adopt(id, request, order, None);
        let budget = self.locked_budget();
        let paces = plans && request.model.is_some() && request.policy.pacer.gives_slots();
        // A job with more neighbours than the budget can even list is left to the worker.
        if paces && self.occupancy.neighbours(id) as u64 * 10 < budget.left() {
            let solved = self.task(id, Reach::LOCKED).first_plan(&budget);
            self.apply(solved);
        }
        &self.occupancy.jobs[&id]
    }

    /// The first node stays first, and all stay as they are unless another order is better.
    pub fn rank_order(&self, request: Request, nodes: &[NodeId]) -> Vec<NodeId> {
        if !self.orders(request) {
            return nodes.to_vec();
        }
        let budget = Budget::new(self.locked_budget().left() / 4);
        let profile = self.profile(request.model, nodes);
        place::rank_order(&self.cluster.fabric, &profile, nodes, request.segment, &budget)
    }

    /// A job is found running, with its nodes in rank order.
    pub fn adopt(&mut self, id: JobId, request: Request, order: Vec<NodeId>, held: Option<Held>) {
        self.put(id, self.new_job(request, order), held);
    }

    /// A running job has reported, and `request` is what it is now taken to be. Its neighbours are
    /// planned again only if its profile or its will to be paced has changed.
    pub fn report(&mut self, id: JobId, request: Request) {
        let Some(old) = self.job(id) else { return };
        let new = self.new_job(request, old.nodes.clone());
        if (&new.demand, new.team, &new.unled) != (&old.demand, old.team, &old.unled) {
            let Verdict { slot, beat_ms, .. } = old.verdict;
            self.put(id, new, slot.map(|slot| Held { slot, beat_ms }));
        }
    }

    fn put(&mut self, id: JobId, mut job: Job, held: Option<Held>) {
        self.end(id);
        if !job.may_be_paced() {
            job.verdict.reason = Reason::Policy;
        } else if let Some(Held { slot, beat_ms }) = held.filter(|held| held.slot.is_sound()) {
            job.verdict =
                Verdict { slot: Some(slot), beat_ms, reason: Reason::Paced, ..job.verdict };
        }
        self.marks.insert(id, Mark { tagged: job.team.is_some(), ..Mark::default() });
        self.occupancy.insert(id, job);
        self.disturb(id);
    }

    pub fn end(&mut self, id: JobId) {
        if self.occupancy.jobs.contains_key(&id) {
            self.disturb(id);
            self.stale.remove(&id);
            self.marks.remove(&id);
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
    pub fn shared_links(&self, id: JobId) -> impl Iterator<Item = LinkUse> {
        let peaks = self.job(id).into_iter().flat_map(|job| &job.peaks);
        peaks.filter_map(|load| self.occupancy.shared(&self.cluster.fabric, load.link, usize::MAX))
    }

    /// About the work that it takes to adopt or end a job, and to put it into words.
    pub fn bulk(&self, id: JobId) -> usize {
        let loads = |job: &Job| job.demand.bursts.iter().map(|b| 10 + b.loads.len()).sum::<usize>();
        self.job(id).map_or(0, |job| {
            15 * job.nodes.len() + 5 * loads(job) + 4 * self.occupancy.neighbours(id)
        })
    }

    /// Marks a job and those it contends with for planning.
    fn disturb(&mut self, id: JobId) {
        self.revision += 1;
        let (fabric, occupancy) = (&self.cluster.fabric, &mut self.occupancy);
        let mut affected = vec![id];
        for link in occupancy.jobs[&id].peaks.iter().map(|load| load.link) {
            let count = occupancy.users(link).len();
            if count > CROWD {
                let planned_for = self.planned_for.get(&link).copied().unwrap_or(1.0);
                let overload = occupancy.overload(fabric, link);
                if overload.max(planned_for) > STIR * overload.min(planned_for) {
                    self.planned_for.insert(link, overload);
                    self.stirred.insert(link, count);
                }
            }
            // With one job more than the limit, it has just become a crowd or is about to end as one.
            if (2..=CROWD + 1).contains(&count) {
                occupancy.scores.remove(&link);
                let contended = occupancy.contended(fabric, link);
                let minds = |id: &JobId| {
                    let team = occupancy.jobs[id].team;
                    team.is_some_and(|team| team.pacer.reach(Reach::WORKER).every_link)
                };
                let users = occupancy.users(link).iter().map(|user| user.job);
                affected.extend(users.filter(|id| contended || minds(id)));
            }
        }
        affected.into_iter().for_each(|id| self.outdate(id));
    }

    fn outdate(&mut self, id: JobId) {
        let mark = self.marks.get_mut(&id).expect("a link lists running jobs");
        mark.revision = self.revision;
        if mark.tagged && !std::mem::replace(&mut mark.stale, true) {
            self.stale.insert(id);
        }
    }

    fn set_stale(&mut self, id: JobId, stale: bool) {
        if let Some(mark) = self.marks.get_mut(&id).filter(|mark| mark.tagged) {
            mark.stale = stale;
            _ = if stale { self.stale.insert(id) } else { self.stale.remove(&id) };
        }
    }

    /// Marks some jobs of a crowd that has changed. Returns whether there was such a crowd.
    fn stir(&mut self) -> bool {
        let Some((link, left)) = self.stirred.pop_first() else { return false };
        // From the end, since a job that leaves is replaced by the last.
        let left = left.min(self.occupancy.users(link).len());
        let from = left.saturating_sub(STIRRED_AT_ONCE);
        (from..left).for_each(|at| self.set_stale(self.occupancy.users(link)[at].job, true));
        self.stirred.extend((from > 0).then_some((link, from)));
        true
    }

    fn locked_budget(&self) -> Budget {
        Budget::new(1000 * u64::from(self.cluster.config.controller.locked_budget.get()))
    }

    /// The profile of a job on these nodes. An untagged job is a ring that sends now and then.
    pub fn profile(&self, model: Option<&Model>, nodes: &[NodeId]) -> Profile {
        self.profile_at(model, nodes.len(), self.cluster.fabric.node_gbps(nodes))
    }

    pub fn profile_at(&self, model: Option<&Model>, nodes: usize, gbps: f64) -> Profile {
        model.unwrap_or(&self.background()).profile(nodes, gbps)
    }

    fn background(&self) -> Model {
        Model::background(self.cluster.config.placement.background.get())
    }

    pub fn orders(&self, request: Request) -> bool {
        request.model.is_some() && request.policy.order && self.cluster.config.placement.rank_order
    }

    fn new_job(&self, request: Request, order: Vec<NodeId>) -> Job {
        let seen = request.traffic.map(Model::background);
        let profile = self.profile(seen.as_ref().or(request.model), &order);
        let team = request.policy.team();
        let Cluster { fabric, config, .. } = &*self.cluster;
        let mut job =
            Job::new(&profile, order, request.model.map(|_| team), fabric, &config.pacing);
        if request.policy.yields && job.may_be_paced() {
            let traffics = profile.bursts.iter().map(|burst| burst.traffic).unique();
            let unled = traffics.flat_map(|traffic| fabric.unled_uplinks(&job.nodes, traffic));
            job.unled = Some(unled.sorted_unstable().dedup().collect());
        }
        job
    }
}

//! Who is on which link.
//!
//! A link with more than [`CROWD`] jobs is a crowd. Its load hardly varies, so no turns are planned
//! on it, and it counts only by its mean load. That keeps the work for one job independent of how
//! many others run.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Pacing, Reason, Team, Timing, Verdict, solver};
use crate::fabric::{Fabric, LinkId, Load, NodeId};
use crate::profile::{Demand, Profile};

pub(crate) const CROWD: usize = 64;

pub(crate) type JobId = u32;

/// A running job.
#[derive(Clone, Debug)]
pub struct Job {
    /// In rank order.
    pub nodes: Vec<NodeId>,
    pub demand: Arc<Demand>,
    /// `None` for an untagged job.
    pub team: Option<Team>,
    /// If it may yield: the uplinks, in order, on which it sends even while rank 0 holds back.
    pub unled: Option<Arc<[LinkId]>>,
    pub verdict: Verdict,
    /// Its heaviest load on each of its links, in order.
    pub peaks: Vec<Load>,
    /// For each of those links, its place among the link's users.
    seats: Vec<u32>,
}

impl Job {
    pub fn new(
        profile: &Profile,
        nodes: Vec<NodeId>,
        team: Option<Team>,
        fabric: &Fabric,
        pacing: &Pacing,
    ) -> Self {
        let demand = Arc::new(Demand::new(profile, fabric, &nodes));
        let alone_ms = demand.period_ms + pacing.stragglers.mean_ms();
        let verdict = Verdict::free(Reason::Undecided, alone_ms);
        Self { nodes, peaks: demand.peaks(), seats: Vec::new(), demand, team, unled: None, verdict }
    }

    pub fn may_be_paced(&self) -> bool {
        self.team.is_some_and(|team| team.pacer.gives_slots())
    }

    pub(super) fn timing(&self) -> Option<Timing> {
        let slot = self.verdict.slot?;
        let divides = |beat_ms: &u32| {
            (1..=solver::MAX_BEATS).any(|beats| beat_ms.checked_mul(beats) == Some(slot.period_ms))
        };
        let beat_ms = self.verdict.beat_ms.filter(divides)?;
        Some(Timing { beat_ms, period_ms: slot.period_ms, open_ms: slot.open_ms() })
    }
}

/// A link that carries more than one job.
#[derive(Clone, Debug)]
pub struct LinkUse {
    pub id: LinkId,
    /// Of its `count` jobs, all or the first few.
    pub jobs: Vec<JobId>,
    pub count: usize,
    /// CASSINI's compatibility; `None` until the link's jobs have been planned.
    pub score: Option<f64>,
}

/// One job on one link.
#[derive(Clone, Copy, Debug)]
pub struct User {
    pub job: JobId,
    pub gbps: f64,
    /// The share of the time for which it sends.
    pub duty: f64,
    /// Its period, if it can be paced.
    pub period_ms: Option<f64>,
}

/// The sums over a crowd's jobs.
#[derive(Clone, Copy, Default)]
pub struct Crowd {
    peak_gbps: f64,
    pub mean_gbps: f64,
}

impl Crowd {
    fn add(&mut self, user: &User, sign: f64) {
        self.peak_gbps += sign * user.gbps;
        self.mean_gbps += sign * user.gbps * user.duty;
    }
}

pub struct Occupancy {
    pub jobs: FxHashMap<JobId, Job>,
    /// By link, in no order.
    users: Vec<Vec<User>>,
    crowds: FxHashMap<LinkId, Crowd>,
    pub scores: FxHashMap<LinkId, f64>,
}

impl Occupancy {
    pub fn new(links: usize) -> Self {
        Self {
            jobs: FxHashMap::default(),
            users: vec![Vec::new(); links],
            crowds: FxHashMap::default(),
            scores: FxHashMap::default(),
        }
    }

    pub fn insert(&mut self, id: JobId, mut job: Job) {
        let demand = &job.demand;
        let (duty, period_ms) =
            (1.0 - demand.compute_ms() / demand.period_ms, job.team.map(|_| demand.period_ms));
        job.seats = Vec::with_capacity(job.peaks.len());
        for load in &job.peaks {
            let users = &mut self.users[load.link.index()];
            job.seats.push(users.len() as u32);
            // Most links are a node's, with one job.
            users.reserve_exact(usize::from(users.is_empty()));
            users.push(User { job: id, gbps: load.gbps, duty, period_ms });
            if users.len() > CROWD {
                let new =
                    if users.len() == CROWD + 1 { &users[..] } else { &users[users.len() - 1..] };
                let crowd = self.crowds.entry(load.link).or_default();
                new.iter().for_each(|user| crowd.add(user, 1.0));
            }
        }
        self.jobs.insert(id, job);
    }

    pub fn remove(&mut self, id: JobId) -> Option<Job> {
        let job = self.jobs.remove(&id)?;
        for (load, &seat) in job.peaks.iter().zip(&job.seats) {
            let users = &mut self.users[load.link.index()];
            let gone = users.swap_remove(seat as usize);
            if users.len() == CROWD {
                self.crowds.remove(&load.link);
            } else if users.len() > CROWD {
                self.crowds.entry(load.link).or_default().add(&gone, -1.0);
            }
            if let Some(moved) = users.get(seat as usize) {
                let moved = self.jobs.get_mut(&moved.job).expect("a link lists running jobs");
                let at = moved.peaks.partition_point(|its| its.link < load.link);
                moved.seats[at] = seat;
            }
        }
        Some(job)
    }

    pub fn users(&self, link: LinkId) -> &[User] {
        &self.users[link.index()]
    }

    /// The other jobs on each of a job's links that is no crowd, summed.
    pub fn neighbours(&self, id: JobId) -> usize {
        let peaks = self.jobs.get(&id).into_iter().flat_map(|job| &job.peaks);
        let others = peaks.map(|load| self.users(load.link).len() - 1);
        others.filter(|&others| others < CROWD).sum()
    }

    pub fn crowd(&self, link: LinkId) -> Option<&Crowd> {
        (self.users(link).len() > CROWD).then(|| &self.crowds[&link])
    }

    /// The factor by which a crowd must slow its jobs to carry them all; 1 for any other link.
    pub fn overload(&self, fabric: &Fabric, id: LinkId) -> f64 {
        let fill = self.crowd(id).and_then(|crowd| Some(crowd.mean_gbps / fabric.link(id)?.gbps));
        fill.map_or(1.0, |fill| fill.max(1.0))
    }

    /// The worst of a job's crowds.
    pub fn overload_of(&self, fabric: &Fabric, job: &Job) -> f64 {
        let peaks = job.peaks.iter().filter(|_| !self.crowds.is_empty());
        peaks.map(|load| self.overload(fabric, load.link)).fold(1.0, f64::max)
    }

    /// Under ECMP one lane can overflow while the link as a whole has room.
    pub fn contended(&self, fabric: &Fabric, id: LinkId) -> bool {
        let gbps = match self.users(id) {
            users if users.len() <= CROWD => users.iter().map(|user| user.gbps).sum(),
            _ => self.crowds[&id].peak_gbps,
        };
        fabric.link(id).is_some_and(|link| gbps * f64::from(link.lanes) > link.gbps * (1.0 + 1e-9))
    }

    /// Of a link that is contended.
    pub fn score(&self, fabric: &Fabric, id: LinkId) -> Option<f64> {
        match self.users(id).len() {
            ..=CROWD => self.scores.get(&id).copied(),
            _ => Some(2.0 - self.overload(fabric, id)),
        }
    }

    pub fn crowded_links(&self) -> impl Iterator<Item = LinkId> {
        self.crowds.keys().copied()
    }

    /// It names at most `limit` of the link's jobs.
    pub fn shared(&self, fabric: &Fabric, id: LinkId, limit: usize) -> Option<LinkUse> {
        let users = self.users(id);
        (users.len() > 1).then(|| {
            let mut jobs: Vec<JobId> = users.iter().take(limit).map(|user| user.job).collect();
            jobs.sort_unstable();
            let score = if self.contended(fabric, id) { self.score(fabric, id) } else { Some(1.0) };
            LinkUse { id, jobs, count: users.len(), score }
        })
    }
}

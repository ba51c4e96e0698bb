//! Who is on which link.
//!
//! A link with more than [`CROWD`] jobs is a crowd. Its load hardly varies, so no turns are planned
//! on it, and it counts only by its mean load. That keeps the work for one job independent of how
//! many others run.

use rustc_hash::FxHashMap;

use super::{Job, JobId, SharedLink};
use crate::fabric::{Fabric, LinkId};

pub(super) const CROWD: usize = 64;

/// One job on one link.
#[derive(Clone, Copy, Debug)]
pub(super) struct User {
    pub job: JobId,
    pub gbps: f64,
    /// The share of the time for which it sends.
    pub duty: f64,
    /// Its period, if it can be paced.
    pub period_ms: Option<f64>,
}

/// The sums over a crowd's jobs.
#[derive(Clone, Copy, Default)]
pub(super) struct Crowd {
    peak_gbps: f64,
    pub mean_gbps: f64,
}

impl Crowd {
    fn add(&mut self, user: &User, sign: f64) {
        self.peak_gbps += sign * user.gbps;
        self.mean_gbps += sign * user.gbps * user.duty;
    }
}

pub(super) struct Occupancy {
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
            (1.0 - demand.compute_ms() / demand.period_ms, job.policy.map(|_| demand.period_ms));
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
    pub fn shared(&self, fabric: &Fabric, id: LinkId, limit: usize) -> Option<SharedLink> {
        let users = self.users(id);
        (users.len() > 1).then(|| {
            let mut jobs: Vec<JobId> = users.iter().take(limit).map(|user| user.job).collect();
            jobs.sort_unstable();
            let contended = self.contended(fabric, id);
            let score = if contended { self.score(fabric, id) } else { Some(1.0) };
            SharedLink { id, jobs, count: users.len(), contended, score }
        })
    }
}

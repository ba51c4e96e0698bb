//! Who is on which link, and the piece of that picture around one job.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Job, JobId, SharedLink};
use crate::config::Shifts;
use crate::fabric::{Fabric, LinkId};
use crate::phase::{self, Member, Role, Sharing};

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

pub(super) struct Occupancy {
    pub jobs: FxHashMap<JobId, Job>,
    /// By link.
    users: Vec<Vec<User>>,
    pub scores: FxHashMap<LinkId, f64>,
}

/// How far from a job a planner looks.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// Jobs this many links away are only context.
    depth: usize,
    /// So is everyone, once there are this many.
    jobs: usize,
    /// CASSINI counts every link that tagged jobs share; we count those that can overflow.
    every_link: bool,
}

impl Reach {
    pub const NEIGHBOURS: Self = Self { depth: 2, jobs: 8, every_link: false };
    pub const LOCKED: Self = Self { depth: usize::MAX, jobs: 10, every_link: false };
    pub const WORKER: Self = Self { depth: usize::MAX, jobs: 48, every_link: false };
    pub const CASSINI: Self = Self { depth: usize::MAX, jobs: 256, every_link: true };
}

impl Occupancy {
    pub fn new(links: usize) -> Self {
        Self {
            jobs: FxHashMap::default(),
            users: vec![Vec::new(); links],
            scores: FxHashMap::default(),
        }
    }

    pub fn insert(&mut self, id: JobId, job: Job) {
        let demand = &job.demand;
        let (duty, period_ms) =
            (1.0 - demand.compute_ms() / demand.period_ms, job.policy.map(|_| demand.period_ms));
        for load in &job.peaks {
            self.users[load.link.index()].push(User { job: id, gbps: load.gbps, duty, period_ms });
        }
        self.jobs.insert(id, job);
    }

    pub fn remove(&mut self, id: JobId) -> Option<Job> {
        let job = self.jobs.remove(&id)?;
        job.peaks
            .iter()
            .for_each(|load| self.users[load.link.index()].retain(|user| user.job != id));
        Some(job)
    }

    pub fn users(&self, link: LinkId) -> &[User] {
        &self.users[link.index()]
    }

    /// Under ECMP one lane can overflow while the link as a whole has room.
    fn contended(&self, fabric: &Fabric, id: LinkId) -> bool {
        let gbps: f64 = self.users(id).iter().map(|user| user.gbps).sum();
        fabric.link(id).is_some_and(|link| gbps * f64::from(link.lanes) > link.gbps * (1.0 + 1e-9))
    }

    pub fn shared(&self, fabric: &Fabric, id: LinkId) -> Option<SharedLink> {
        (self.users(id).len() > 1).then(|| {
            let mut jobs: Vec<JobId> = self.users(id).iter().map(|user| user.job).collect();
            jobs.sort_unstable();
            let contended = self.contended(fabric, id);
            SharedLink {
                id,
                jobs,
                contended,
                score: if contended { self.scores.get(&id).copied() } else { Some(1.0) },
            }
        })
    }

    /// The jobs around `focus`, in order of id, and how they meet.
    pub fn around(&self, fabric: &Fabric, focus: JobId, reach: Reach) -> (Vec<JobId>, Sharing) {
        let own = self.jobs[&focus].policy.expect("only a tagged job is planned");
        let is_peer = |id: &JobId| self.jobs[id].policy.is_some_and(|its| its.keeps_step_with(own));
        // A job that is never paced has no slot to lose, and its time can count with ours.
        let is_bystander = |job: &Job| {
            own.shifts == Shifts::Stagger
                && job.policy.is_some_and(|its| its.shifts == Shifts::None)
        };
        let users =
            |link| self.users(link).iter().filter(|user| !reach.every_link || is_peer(&user.job));
        let counts = |link| {
            if reach.every_link { users(link).count() > 1 } else { self.contended(fabric, link) }
        };

        let mut found = vec![(focus, 0)];
        let mut seen = FxHashSet::from_iter([focus]);
        let (mut links, mut inner) = (std::collections::BTreeSet::new(), FxHashSet::default());
        let mut next = 0;
        while let Some(&(id, depth)) = found.get(next) {
            next += 1;
            let job = &self.jobs[&id];
            let unseen: Vec<LinkId> = job
                .peaks
                .iter()
                .map(|load| load.link)
                .filter(|&link| counts(link) && !links.contains(&link))
                .collect();
            if !(is_peer(&id) || is_bystander(job))
                || (!unseen.is_empty() && (depth >= reach.depth || found.len() > reach.jobs))
            {
                continue;
            }
            inner.insert(id);
            for link in unseen {
                links.insert(link);
                found.extend(
                    users(link)
                        .filter(|user| seen.insert(user.job))
                        .map(|user| (user.job, depth + 1)),
                );
            }
        }

        let mut ids: Vec<JobId> = found.iter().map(|entry| entry.0).collect();
        ids.sort_unstable();
        let member = |id: &JobId| {
            let job = &self.jobs[id];
            let role = match (inner.contains(id), is_peer(id)) {
                (false, _) => Role::Context,
                (true, false) => Role::Fixed,
                (true, true) => Role::Movable,
            };
            Member {
                demand: job.demand.clone(),
                role,
                timing: job.timing().filter(|_| is_peer(id)),
            }
        };
        let mut sharing = Sharing { jobs: ids.iter().map(member).collect(), links: Vec::new() };
        for id in links {
            let mut jobs: Vec<usize> =
                users(id).filter_map(|user| ids.binary_search(&user.job).ok()).collect();
            jobs.sort_unstable();
            // A job that takes turns with one at the edge cannot move without it.
            let at_edge = |job: &&usize| sharing.jobs[**job].role == Role::Context;
            let beats: Vec<u32> = jobs
                .iter()
                .filter(at_edge)
                .filter_map(|&job| sharing.jobs[job].timing)
                .map(|t| t.beat_ms)
                .collect();
            for &job in &jobs {
                let member = &mut sharing.jobs[job];
                if member.role == Role::Movable
                    && member.timing.is_some_and(|timing| beats.contains(&timing.beat_ms))
                {
                    member.role = Role::Fixed;
                }
            }
            sharing.links.push(phase::SharedLink {
                id,
                link: *fabric.link(id).expect("only links that block are loaded"),
                jobs,
            });
        }
        (ids, sharing)
    }
}

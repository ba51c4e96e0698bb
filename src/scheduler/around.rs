//! The piece of the picture around one job, as the planners take it.

use rustc_hash::FxHashSet;

use super::occupancy::{CROWD, Occupancy};
use super::{Job, JobId};
use crate::config::Shifts;
use crate::fabric::{Fabric, LinkId};
use crate::pace::{self, Member, Role, Sharing};

/// Once so many links of the neighbours have been looked at, the rest are only context.
const MAX_LOOKS: usize = 10_000;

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
        let counts = |link| match self.users(link).len() {
            ..=CROWD if reach.every_link => users(link).nth(1).is_some(),
            ..=CROWD => self.contended(fabric, link),
            _ => false,
        };

        let mut found = vec![(focus, 0)];
        let mut seen = FxHashSet::from_iter([focus]);
        let (mut links, mut inner) = (std::collections::BTreeSet::new(), FxHashSet::default());
        let (mut next, mut looks) = (0, 0);
        while let Some(&(id, depth)) = found.get(next) {
            next += 1;
            let job = &self.jobs[&id];
            if !(is_peer(&id) || is_bystander(job)) || depth > 0 && looks > MAX_LOOKS {
                continue;
            }
            let loaded = job.peaks.iter().map(|load| load.link).inspect(|_| looks += 1);
            let mut unseen = loaded.filter(|&link| counts(link) && !links.contains(&link));
            let first = unseen.next();
            if first.is_some() && (depth >= reach.depth || found.len() > reach.jobs) {
                continue;
            }
            let unseen: Vec<LinkId> = first.into_iter().chain(unseen).collect();
            if depth > 0 && self.overload_of(fabric, job) > 1.0 {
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
            sharing.links.push(pace::SharedLink {
                id,
                link: *fabric.link(id).expect("only links that block are loaded"),
                jobs,
            });
        }
        (ids, sharing)
    }
}

//! The piece of the picture around one job, as a pacer takes it.

use rustc_hash::FxHashSet;

use super::{CROWD, Job, JobId, Member, Occupancy, Role, SharedLink, Sharing};
use crate::fabric::{Fabric, LinkId};

/// Once so many links of the neighbours have been looked at, the rest are only context.
const MAX_LOOKS: usize = 10_000;

/// How far from a job a pacer looks.
#[derive(Clone, Copy)]
pub struct Reach {
    /// Jobs this many links away are only context.
    pub depth: usize,
    /// So is everyone, once there are this many.
    pub jobs: usize,
    /// Every link that its team's jobs share counts, and not only those that can overflow.
    pub every_link: bool,
    /// The times of jobs that are never paced count too. They have no slot to lose.
    pub unpaced: bool,
}

impl Reach {
    /// What can be afforded for a candidate, for a start under Slurm's locks, and on the worker.
    pub const NEIGHBOURS: Self = Self { depth: 2, jobs: 8, every_link: false, unpaced: false };
    pub const LOCKED: Self = Self { depth: usize::MAX, jobs: 10, ..Self::NEIGHBOURS };
    pub const WORKER: Self = Self { jobs: 48, ..Self::LOCKED };
}

impl Occupancy {
    /// The jobs around `focus`, in order of id, and how they meet.
    pub fn around(&self, fabric: &Fabric, focus: JobId, usual: Reach) -> (Vec<JobId>, Sharing) {
        let team = self.jobs[&focus].team.expect("only a tagged job is planned");
        let reach = team.pacer.reach(usual);
        let is_peer = |id: &JobId| self.jobs[id].team == Some(team);
        let is_bystander = |job: &Job| reach.unpaced && job.team.is_some() && !job.may_be_paced();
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
                nodes: job.nodes.len(),
                team: job.team,
                unled: job.unled.clone(),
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
            sharing.links.push(SharedLink {
                id,
                link: *fabric.link(id).expect("only links that block are loaded"),
                jobs,
            });
        }
        (ids, sharing)
    }
}

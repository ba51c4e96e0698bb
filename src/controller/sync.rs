//! A sync walks Slurm's job table. It adopts the jobs that are new here with the slots that their
//! tokens hold, drops those that are gone, and brings every token up to date.
//!
//! It runs under Slurm's lock, so it counts its work. After a slice it asks the caller to let go
//! of the lock for a moment. If the caller never does, the rest is put off until the next sync.

use rustc_hash::FxHashSet;

use super::{Controller, Edits, SlurmJob, Tracked, publish, request, words};
use crate::pace::{JobId, Reason};
use crate::scheduler::Held;
use crate::slurm::token;

/// The longest between two syncs, and so the longest that a report or a resize goes unnoticed.
const SYNC_MS: u64 = 2000;
/// New plans wait a millisecond for every so many jobs, so that walks take a small share of the time.
const JOBS_IN_A_MS: u64 = 20;
/// After the first change to what a job says about itself, the next is heard no sooner than this.
const QUIET_MS: u64 = 50_000;

/// Work is in the units of [`crate::base::budget`].
const SLICE: usize = 400_000;
const MOST_IN_A_HOLD: usize = 6 * SLICE;
/// To see that a job has not changed; and to handle one that has, besides what its size adds.
const LOOK: usize = 60;
const HANDLE: usize = 800;

#[derive(Default)]
pub(super) struct Walk {
    pub number: u64,
    /// Since the caller took the lock: the work on looking at jobs, and on handling their changes.
    looked: usize,
    handled: usize,
    put_off: bool,
    /// The last load under which a sync reached every job.
    complete: Option<u64>,
    ended_ms: u64,
    revision: u64,
}

impl Controller {
    /// Whether the schedulers know all running jobs. Until then, nothing is placed or planned.
    pub fn is_caught_up(&self) -> bool {
        self.walk.complete == Some(self.load)
    }

    pub fn sync_due(&self, now_ms: u64) -> bool {
        let since_ms = now_ms.abs_diff(self.walk.ended_ms);
        let replanned = self.revision() != self.walk.revision;
        self.walk.put_off
            || replanned && since_ms >= self.jobs.len() as u64 / JOBS_IN_A_MS
            || since_ms >= SYNC_MS.min(self.lease_ms() / 8)
    }

    pub fn begin_sync(&mut self) {
        let number = self.walk.number + 1;
        self.walk = Walk { number, looked: 0, handled: 0, put_off: false, ..self.walk };
        self.fits.allow_more();
    }

    /// Whether a slice is done, and the caller is to let go of the lock before it goes on.
    pub fn yields(&mut self) -> bool {
        let done = self.walk.looked + self.walk.handled >= SLICE;
        if done {
            (self.walk.looked, self.walk.handled) = (0, 0);
        }
        done
    }

    /// One running or suspended job of a sync.
    pub fn sync(&mut self, job: SlurmJob, now_ms: u64) -> Edits {
        let texts = [job.comment, job.extra, job.name, job.system_comment, job.nodes];
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        self.walk.looked += LOOK + bytes / 16;
        self.jobs.entry(job.id).and_modify(|tracked| tracked.seen = self.walk.number);

        let paused = self.site.config.paused;
        let stands = self.jobs.get(&job.id).is_some_and(|known| self.stands(known, job, now_ms));
        let is_settled = if job.suspended || paused {
            !self.jobs.contains_key(&job.id) && job.system_comment.is_empty()
        } else {
            stands && self.is_published(job, now_ms)
        };
        if is_settled || !self.may_handle() {
            return Edits::default();
        }
        if job.suspended || paused {
            self.drop_job(job.id);
            let edits =
                publish::withdraw(job, if paused { Reason::Paused } else { Reason::Undecided });
            // Such a job is read again in every sync, which must not use up the others' share.
            let work = HANDLE / 2 + bytes;
            match edits.system_comment {
                Some(_) => self.walk.handled += work,
                None => self.walk.looked += work,
            }
            return edits;
        }
        if !stands {
            let rules = self.site.config.rules.len();
            self.walk.handled += bytes + rules * (2 + job.name.len() / 16) + self.bulk(job.id);
            self.adopt(job, now_ms);
        }
        self.walk.handled += HANDLE + bytes + self.bulk(job.id);
        match self.token(job.id, now_ms) {
            Some(token) => self.publish(job, token, None, now_ms),
            None => Edits::token(job, None),
        }
    }

    /// Drops the jobs that the sync did not mention.
    pub fn finish_sync(&mut self, now_ms: u64) {
        (self.walk.ended_ms, self.walk.revision) = (now_ms, self.revision());
        let gone = self.jobs.iter().filter(|(_, tracked)| tracked.seen != self.walk.number);
        for id in gone.map(|(&id, _)| id).collect::<Vec<_>>() {
            if self.walk.handled >= 2 * SLICE {
                self.walk.put_off = true;
                break;
            }
            self.drop_job(id);
        }
        if !self.walk.put_off {
            self.walk.complete = Some(self.load);
        }
    }

    fn may_handle(&mut self) -> bool {
        let may = self.walk.handled < MOST_IN_A_HOLD;
        self.walk.put_off |= !may;
        may
    }

    fn bulk(&self, id: JobId) -> usize {
        self.schedulers.iter().flatten().map(|scheduler| scheduler.bulk(id)).sum()
    }

    fn drop_job(&mut self, id: JobId) {
        self.walk.handled += self.bulk(id);
        self.walk.handled += self.forget(id).map_or(0, |_| LOOK);
    }

    /// Whether a job is still what it was taken to be.
    fn stands(&self, tracked: &Tracked, job: SlurmJob, now_ms: u64) -> bool {
        let quiet = tracked.spoke_ms.is_some_and(|spoke_ms| now_ms.abs_diff(spoke_ms) < QUIET_MS);
        let paced = tracked.terms.as_ref().is_some_and(|terms| terms.idle.is_none());
        tracked.load == self.load
            && tracked.nodes == job.nodes
            && (quiet || tracked.words == words(job))
            && !(paced && self.is_unconfirmed(tracked, now_ms))
    }

    fn adopt(&mut self, job: SlurmJob, now_ms: u64) {
        let token = token::find(job.system_comment).filter(|token| token.job == job.id);
        let mut before = self.forget(job.id).unwrap_or_else(|| Tracked {
            choice: token.as_ref().and_then(|token| token.choice),
            fallback: token.as_ref().and_then(|token| token.fallback),
            words: words(job),
            ..Tracked::default()
        });
        if before.words != words(job) {
            before.spoke_ms = Some(now_ms);
        }

        let nodes = self.resolve(job);
        let cluster = self.site.clusters[self.site.topology_of(job.partition)].clone();
        let mut order = nodes.clone().unwrap_or_default();
        self.walk.handled += 20 * order.len();
        let listed = token.as_ref().and_then(|token| token.order.as_ref());
        before.order = cluster.zip(listed).and_then(|(cluster, listed)| {
            // A job that has shrunk keeps the order of the nodes that it still has.
            let tree = &cluster.fabric.tree;
            let (mut kept, mut missing) =
                (tree.resolve(listed).ok()?, FxHashSet::from_iter(order.clone()));
            self.walk.handled += 20 * kept.len();
            kept.retain(|node| missing.remove(node));
            (missing.is_empty() && kept != order).then(|| {
                order = kept;
                tree.hostlist(&order)
            })
        });
        if self.track(job, nodes, Some(&order), before, now_ms).is_none() {
            return;
        }
        let tracked = &self.jobs[&job.id];
        let scheduler = self.schedulers[tracked.topology].as_mut().expect("it has nodes there");
        let held =
            token.and_then(|token| Some(Held { slot: token.lease?.slot, beat_ms: token.beat_ms }));
        scheduler.adopt(job.id, request(&tracked.terms), order, held);
    }
}

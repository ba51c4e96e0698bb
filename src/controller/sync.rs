//! A sync walks Slurm's job table. It adopts the jobs that are new here with the slots that their
//! tokens hold, drops those that are gone, and brings every token up to date.
//!
//! It runs under Slurm's lock, so it counts its work. After a slice it asks the caller to let go
//! of the lock for a moment. If the caller never does, the rest is put off until the next sync.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::publish::{self, Occasion};
use super::{Controller, Edits, SlurmJob, SlurmRun, Tracked, fingerprint, request};
use crate::base::time::UnixTime;
use crate::pace::{JobId, Reason};
use crate::scheduler::Held;
use crate::slurm::{loss, token};

/// The longest between two syncs, and so the longest that a report or a resize goes unnoticed.
const SYNC_EVERY: Duration = Duration::from_secs(2);
/// New plans wait so long for each job, so that walks take a small share of the time.
const WAIT_FOR_A_JOB: Duration = Duration::from_micros(50);
/// After the second change to what a job says about itself, the next is heard no sooner than this,
/// or than half the time between its reports.
const QUIET: Duration = Duration::from_secs(50);

/// Work is in the units of [`crate::base::budget`].
const SLICE: usize = 400_000;
const MOST_IN_A_HOLD: usize = 6 * SLICE;
/// To see that a job has not changed; and to handle one that has, besides what its size adds.
const LOOK: usize = 60;
const HANDLE: usize = 800;

/// How a job differs from what it was taken to be.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    /// It has reported, or has failed to for too long, or its owner has edited it.
    Terms,
    /// It is new here, or has been resized, or the files have been loaded again.
    Nodes,
}

#[derive(Default)]
pub(super) struct Walk {
    pub number: u64,
    /// Since the caller took the lock: the work on looking at jobs, and on handling their changes.
    looked: usize,
    handled: usize,
    put_off: bool,
    /// The last load under which a sync reached every job.
    complete: Option<u64>,
    pub ended: UnixTime,
    revision: u64,
}

impl Walk {
    pub(super) fn count(&mut self, work: usize) {
        self.handled += work;
    }
}

impl Controller {
    /// Whether the scheduler knows all running jobs. Until then, nothing is placed or planned.
    pub fn is_caught_up(&self) -> bool {
        self.walk.complete == Some(self.load)
    }

    pub fn sync_due(&self, now: UnixTime) -> bool {
        let since = now.apart(self.walk.ended);
        let replanned = self.revision() != self.walk.revision;
        self.walk.put_off
            || replanned
                && since.as_millis() >= (WAIT_FOR_A_JOB * self.jobs.len() as u32).as_millis()
            || since >= SYNC_EVERY.min(self.lease() / 8)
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

    /// [`Self::sync`], for a job whose run is known.
    pub fn sync_run(&mut self, job: SlurmJob, run: SlurmRun, now: UnixTime) -> Edits {
        let edits = self.sync(job, now);
        self.walk.looked += LOOK + job.comment.len() / 2;
        Edits::on_top_of(edits.system_comment, job, |job| {
            self.note_stay(job, run, now).map(Edits::comment).unwrap_or_default()
        })
    }

    /// One running or suspended job of a sync.
    pub fn sync(&mut self, job: SlurmJob, now: UnixTime) -> Edits {
        let may = self.walk.handled < MOST_IN_A_HOLD;
        let text = self.jobs.get_mut(&job.id).and_then(|tracked| tracked.loss.take_if(|_| may));
        let comment = text.map(|text| loss::replace(job.system_comment, Some(&text)));
        self.walk.handled += comment.as_ref().map_or(0, String::len);
        Edits::on_top_of(comment, job, |job| self.follow(job, now))
    }

    fn follow(&mut self, job: SlurmJob, now: UnixTime) -> Edits {
        let texts = [job.comment, job.extra, job.name, job.system_comment, job.nodes];
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        self.walk.looked += LOOK + bytes / 16;
        self.jobs.entry(job.id).and_modify(|tracked| tracked.seen = self.walk.number);

        let paused = self.site.config.paused;
        let change = self.change(job, now);
        let is_settled = if job.suspended || paused {
            !self.jobs.contains_key(&job.id) && job.system_comment.is_empty()
        } else {
            change == Change::None && self.is_published(job, now)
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
        if change != Change::None {
            let rules = self.site.config.rules.len();
            self.walk.handled += bytes + rules * (2 + job.name.len() / 16) + self.bulk(job.id);
            if change == Change::Nodes || !self.hear(job, now) {
                self.adopt(job, now);
            }
            self.sight(job, false, now);
        }
        self.walk.handled += HANDLE + bytes + self.bulk(job.id);
        match self.token(job.id, now) {
            Some(token) => self.publish(job, token, Occasion::Revision, now),
            None => Edits::token(job, None),
        }
    }

    /// Drops the jobs that the sync did not mention.
    pub fn finish_sync(&mut self, now: UnixTime) {
        (self.walk.ended, self.walk.revision) = (now, self.revision());
        self.began.get_or_insert(now);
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

    pub(super) fn may_handle(&mut self) -> bool {
        let may = self.walk.handled < MOST_IN_A_HOLD;
        self.walk.put_off |= !may;
        may
    }

    fn bulk(&self, id: JobId) -> usize {
        self.scheduler.bulk(id)
    }

    fn drop_job(&mut self, id: JobId) {
        self.walk.handled += self.bulk(id);
        self.sight_end(id, None);
        self.walk.handled += self.forget(id).map_or(0, |_| LOOK);
    }

    fn change(&self, job: SlurmJob, now: UnixTime) -> Change {
        let in_place = |known: &&Tracked| known.load == self.load && known.nodes == job.nodes;
        let Some(tracked) = self.jobs.get(&job.id).filter(in_place) else { return Change::Nodes };
        let round =
            Some(self.site.config.controller.report_s.seconds() / 2).filter(|it| !it.is_zero());
        let quiet =
            tracked.edited.is_some_and(|it| now.apart(it) < QUIET.min(round.unwrap_or(QUIET)));
        let paced = tracked.terms.as_ref().is_some_and(|terms| terms.idle.is_none());
        let edited = !quiet && tracked.fingerprint != fingerprint(job);
        if edited || paced && self.is_unconfirmed(tracked, now) {
            Change::Terms
        } else {
            Change::None
        }
    }

    /// Gives the scheduler a tagged job's new terms. Returns false if it must be adopted instead.
    fn hear(&mut self, job: SlurmJob, now: UnixTime) -> bool {
        let known = self.scheduler.job(job.id);
        let order = known.filter(|known| known.team.is_some()).map(|known| known.nodes.clone());
        let Some(order) = order.filter(|_| self.model_name(job).is_ok()) else { return false };
        let mut before = self.jobs.remove(&job.id).expect("the scheduler knows it");
        before.note_edit(job, now);
        self.track(job, Ok(order.clone()), Some(&order), before, now);
        self.scheduler.report(job.id, request(&self.jobs[&job.id]));
        true
    }

    fn adopt(&mut self, job: SlurmJob, now: UnixTime) {
        let token = token::find(job.system_comment).filter(|token| token.job == job.id);
        let mut before = self.forget(job.id).unwrap_or_else(|| Tracked {
            choice: token.as_ref().and_then(|token| token.choice),
            fallback: token.as_ref().and_then(|token| token.fallback),
            fingerprint: fingerprint(job),
            ..Tracked::default()
        });
        before.note_edit(job, now);

        let nodes = self.resolve(job);
        let cluster = self.site.cluster.clone();
        let mut order = nodes.clone().unwrap_or_default();
        self.walk.handled += 20 * order.len();
        // While a node of it is on no switch it has no token, but its ranks stay as they are.
        let listed = token.as_ref().map_or(before.order.take(), |token| token.order.clone());
        before.order = listed.and_then(|listed| {
            if nodes.is_err() {
                return Some(listed);
            }
            // A job that has shrunk keeps the order of the nodes that it still has.
            let tree = &cluster.fabric.tree;
            let (mut kept, mut missing) =
                (tree.resolve(&listed).ok()?, FxHashSet::from_iter(order.clone()));
            self.walk.handled += 20 * kept.len();
            kept.retain(|node| missing.remove(node));
            (missing.is_empty() && kept != order).then(|| {
                order = kept;
                tree.hostlist(&order)
            })
        });
        if self.track(job, nodes, Some(&order), before, now).is_none() {
            return;
        }
        let tracked = &self.jobs[&job.id];
        let held =
            token.and_then(|token| Some(Held { slot: token.lease?.slot, beat_ms: token.beat_ms }));
        self.scheduler.adopt(job.id, request(tracked), order, held);
    }
}

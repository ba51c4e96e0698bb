//! The core as it lives in slurmctld: the controller behind a lock, and the chores that the worker
//! does for it. No file is touched while that lock is held.

mod books;
mod chores;
pub(crate) mod forget;
pub mod history;
pub(crate) mod journal;
mod last_good;
mod loading;
mod rewiring;
pub mod store;

use std::path::{Path, PathBuf};
use std::time::Instant;

use books::Books;
use chores::Chores;
use parking_lot::Mutex;

use crate::base::time::UnixTime;
use crate::config::Config;
use crate::controller::{Controller, Edits, Learned, Loaded, SlurmJob, SlurmOffer, SlurmRun};
use crate::slurm::site::Files;

/// Inside StateSaveLocation.
pub(crate) const FOLDER: &str = "stagger";

#[derive(Default)]
pub struct Service {
    state: Mutex<State>,
    chores: Mutex<Option<Chores>>,
    /// They outlast a reload. The order of the locks is `chores`, `books`, `state`.
    books: Mutex<Option<Books>>,
}

/// What came of an offer.
pub enum Reply {
    Placed,
    Stock,
    Wait(Edits),
}

#[derive(Default)]
struct State {
    /// `None` before the first sync and after a panic: Slurm then schedules alone.
    active: Option<Controller>,
    /// Loaded, and waiting for a sync to tell it the jobs.
    staged: Option<Loaded>,
    /// For a new controller.
    learned: Learned,
    /// What a reload has replaced, for the worker to drop.
    replaced: Option<Loaded>,
    /// When the caller of a sync took Slurm's lock.
    held_since: Option<Instant>,
}

impl State {
    fn has_files(&self) -> bool {
        self.active.is_some() || self.staged.is_some()
    }

    fn end_hold(&mut self) {
        if let (Some(since), Some(controller)) = (self.held_since.take(), &mut self.active) {
            controller.metrics.synced(since.elapsed());
        }
    }
}

impl Service {
    /// `None` while Slurm schedules alone.
    pub fn with<T>(&self, body: impl FnOnce(&mut Controller) -> T) -> Option<T> {
        self.state.lock().active.as_mut().map(body)
    }

    /// A panic may have left the picture half changed.
    pub fn give_up(&self) {
        *self.state.lock() = State::default();
    }

    /// Plans one group of jobs in full, or tries one kind of waiting job. Returns whether there
    /// was one.
    pub fn work(&self) -> bool {
        if self.with(|controller| controller.is_caught_up()) != Some(true) {
            return false;
        } else if self.with(Controller::try_next_fit) == Some(true) {
            return true;
        }
        let Some(task) = self.with(|it| it.scheduler.next_task()).flatten() else { return false };
        let solved = task.solve();
        self.with(|controller| controller.scheduler.apply(solved)).is_some()
    }

    pub fn sync_due(&self, now: UnixTime) -> bool {
        let state = self.state.lock();
        state.staged.is_some() || state.active.as_ref().is_some_and(|active| active.sync_due(now))
    }

    /// Returns whether there is a controller to sync.
    pub fn begin_sync(&self) -> bool {
        let State { active, staged, learned, replaced, held_since } = &mut *self.state.lock();
        *held_since = Some(Instant::now());
        match (staged.take(), active.as_mut()) {
            (Some(loaded), Some(controller)) => *replaced = Some(controller.reload(loaded)),
            (Some(loaded), None) => {
                *active = Some(Controller::new(loaded, std::mem::take(learned)))
            }
            (None, _) => {}
        }
        active.as_mut().map(Controller::begin_sync).is_some()
    }

    pub fn sync(&self, job: SlurmJob, run: Option<SlurmRun>, now: UnixTime) -> Option<Edits> {
        let mut state = self.state.lock();
        state.held_since.get_or_insert_with(Instant::now);
        state.active.as_mut().map(|controller| match run {
            Some(run) => controller.sync_run(job, run, now),
            None => controller.sync(job, now),
        })
    }

    /// Whether the caller of a sync is to let go of Slurm's lock for a moment.
    pub fn yields(&self) -> bool {
        let mut state = self.state.lock();
        let yields = state.active.as_mut().is_some_and(Controller::yields);
        if yields {
            state.end_hold();
        }
        yields
    }

    pub fn finish_sync(&self, now: UnixTime) -> bool {
        let mut state = self.state.lock();
        state.held_since.get_or_insert_with(Instant::now);
        let finished = state.active.as_mut().map(|controller| controller.finish_sync(now));
        state.end_hold();
        finished.is_some()
    }

    /// As [`Controller::wait_bound`]. Slurm is to be woken at the bound of a wait that has begun.
    pub fn wait_bound(&self, job: SlurmJob, now: UnixTime) -> Option<(UnixTime, bool)> {
        let mut state = self.state.lock();
        let controller = state.active.as_mut()?;
        let bound = controller.wait_bound(job, now);
        bound.iter().filter(|bound| bound.1).for_each(|bound| controller.wake_at(bound.0));
        bound
    }

    /// Proposes node sets to `accept`, the best first. With the time, the job may wait instead.
    pub fn offer(
        &self,
        job: SlurmJob,
        offer: &SlurmOffer,
        may_wait: Option<UnixTime>,
        mut accept: impl FnMut(&[usize]) -> bool,
    ) -> Reply {
        let started = Instant::now();
        let propose = |controller: &mut Controller| {
            let proposals = controller.propose(job, offer)?;
            let wait = may_wait.and_then(|now| controller.wait(job, &proposals, now));
            controller.metrics.decided(started.elapsed());
            Some((proposals, wait))
        };
        let proposals = match self.with(propose).flatten() {
            None => return Reply::Stock,
            Some((_, Some(edits))) => return Reply::Wait(edits),
            Some((proposals, None)) => proposals,
        };
        let accepted = proposals.indices.iter().position(|indices| accept(indices));
        self.with(|controller| controller.placed(job, proposals, accepted));
        accepted.map_or(Reply::Stock, |_| Reply::Placed)
    }
}

pub(crate) fn metrics_file(files: &Files, state_folder: &Path) -> PathBuf {
    metrics_file_of(&files.config, &files.config_file, state_folder)
}

/// `beside` is any file in the folder of stagger.toml.
pub(crate) fn metrics_file_of(config: &Config, beside: &Path, state_folder: &Path) -> PathBuf {
    match &config.controller.metrics_file {
        Some(file) => beside.with_file_name("").join(file),
        None => state_folder.join(FOLDER).join("metrics.prom"),
    }
}

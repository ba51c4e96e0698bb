//! The core as it lives in slurmctld: the controller behind a lock, and the chores that the worker
//! does for it. No file is touched while that lock is held.

pub mod journal;
mod last_good;
pub mod store;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::Mutex;

use crate::config::{Files, Site};
use crate::controller::{Controller, Learned, SlurmJob, SlurmOffer};
use crate::input::InputError;
use crate::monitoring::Monitor;
use crate::slurm::Release;

/// Inside StateSaveLocation.
pub const FOLDER: &str = "stagger";
/// The least time between two saves of the profiles, writes of the metrics, and looks at the
/// monitoring's folder; or `poll_s`, if that is less.
const CHORE_MS: u64 = 15_000;

#[derive(Default)]
pub struct Service {
    state: Mutex<State>,
    chores: Mutex<Option<Chores>>,
}

#[derive(Default)]
struct State {
    /// `None` before the first sync and after a panic: Slurm then schedules alone.
    active: Option<Controller>,
    /// Loaded, and waiting for a sync to tell it the jobs.
    staged: Option<(Site, Learned)>,
}

impl State {
    fn has_files(&self) -> bool {
        self.active.is_some() || self.staged.is_some()
    }
}

struct Chores {
    files: Files,
    folder: PathBuf,
    metrics: PathBuf,
    monitor: Monitor,
    /// As it was last staged.
    site: Site,
    may_save: bool,
    done_ms: u64,
    /// The chores that failed last time, and have been logged.
    failing: BTreeSet<&'static str>,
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

    /// The files take effect at the next sync. Returns whether they are good.
    pub fn load(
        &self,
        slurm_conf: &Path,
        state_folder: &Path,
        release: Release,
        now_ms: u64,
    ) -> bool {
        let mut chores = self.chores.lock();
        let mut monitor =
            chores.as_mut().map(|chores| std::mem::take(&mut chores.monitor)).unwrap_or_default();
        let folder = state_folder.join(FOLDER);
        let mut with_site = |files: Files| Ok((site(&files, &mut monitor, now_ms)?, files));
        let loaded = Files::load(slurm_conf, Some(release)).and_then(&mut with_site);
        let good = loaded.is_ok();
        let loaded = loaded.map(Some).unwrap_or_else(|error| {
            let in_force = self.state.lock().has_files();
            let kept = if in_force { None } else { last_good::load(&folder, slurm_conf, release) };
            let kept = kept.and_then(|files| with_site(files).ok());
            let outcome = if in_force || kept.is_some() {
                "the last good files stay in force"
            } else {
                "Slurm schedules alone"
            };
            log::error!("{error}; {outcome}");
            kept
        });
        let Some((site, files)) = loaded else {
            chores.iter_mut().for_each(|chores| chores.monitor = std::mem::take(&mut monitor));
            return false;
        };
        let saved = last_good::save(&folder, &files);
        announce(&files);
        let (learned, may_save) = store::open(&folder);
        self.state.lock().staged = Some((site.clone(), learned));
        let metrics = metrics_file(&files, state_folder);
        let fresh = Chores {
            files,
            folder,
            metrics,
            monitor,
            site,
            may_save,
            done_ms: 0,
            failing: BTreeSet::new(),
        };
        chores.insert(fresh).note("a copy of stagger.toml", saved);
        good
    }

    /// Plans one group of jobs in full. Returns whether there was one.
    pub fn work(&self) -> bool {
        let next = |controller: &mut Controller| {
            let mut schedulers = controller.schedulers.iter_mut().enumerate();
            schedulers.find_map(|(at, scheduler)| Some((at, scheduler.as_mut()?.next_task()?)))
        };
        let Some((at, task)) = self.with(next).flatten() else { return false };
        let solved = task.solve();
        let apply = |controller: &mut Controller| {
            if let Some(Some(scheduler)) = controller.schedulers.get_mut(at) {
                scheduler.apply(solved);
            }
        };
        self.with(apply).is_some()
    }

    pub fn sync_due(&self, now_ms: u64) -> bool {
        let state = self.state.lock();
        state.staged.is_some()
            || state.active.as_ref().is_some_and(|active| active.sync_due(now_ms))
    }

    /// Returns whether there is a controller to sync.
    pub fn begin_sync(&self) -> bool {
        let State { active, staged } = &mut *self.state.lock();
        match (staged.take(), active.as_mut()) {
            (Some((site, _)), Some(controller)) => controller.reload(site),
            (Some((site, learned)), None) => *active = Some(Controller::new(site, learned)),
            (None, _) => {}
        }
        active.as_mut().map(Controller::begin_sync).is_some()
    }

    /// Proposes node sets to `accept`, the best first. Returns whether it took one.
    pub fn offer(
        &self,
        job: SlurmJob,
        offer: &SlurmOffer,
        mut accept: impl FnMut(&[usize]) -> bool,
    ) -> bool {
        let started = Instant::now();
        let propose = |controller: &mut Controller| {
            controller
                .propose(job, offer)
                .inspect(|_| controller.metrics.decided(started.elapsed()))
        };
        let Some(proposals) = self.with(propose).flatten() else { return false };
        let accepted = proposals.indices.iter().position(|indices| accept(indices));
        self.with(|controller| controller.placed(proposals, accepted));
        accepted.is_some()
    }

    /// Writes the journal and, now and then, does the other chores.
    pub fn tend(&self, now_ms: u64) {
        let Some(chores) = &mut *self.chores.lock() else { return };
        let decisions =
            self.with(|controller| std::mem::take(&mut controller.decisions)).unwrap_or_default();
        if !decisions.is_empty() {
            chores.note("the journal", journal::append(&chores.folder, decisions));
        }
        let settings = &chores.files.config.controller;
        // Until its first sync there is nothing to say.
        if self.state.lock().staged.is_some() {
            return;
        }
        if now_ms.abs_diff(chores.done_ms) < CHORE_MS.min(1000 * u64::from(settings.poll_s.get())) {
            return;
        }
        chores.done_ms = now_ms;
        let metrics = self.with(|controller| controller.snapshot()).unwrap_or_default();
        // A failure to make the folder shows in the write.
        let _ = store::make(&chores.folder);
        chores
            .note("the metrics", store::replace(&chores.metrics, metrics.text().as_bytes(), 0o644));
        let changed =
            |c: &mut Controller| std::mem::take(&mut c.learned.changed).then(|| c.learned.all());
        if let Some(profiles) = self.with(changed).flatten().filter(|_| chores.may_save)
            && !chores.note("the learned profiles", store::save(&chores.folder, &profiles))
        {
            self.with(|controller| controller.learned.changed = true);
        }
        if chores.files.config.health.folder.is_some()
            && let Ok(site) = site(&chores.files, &mut chores.monitor, now_ms)
            && !site.is_as_healthy_as(&chores.site)
        {
            log::info!("the network's health has changed");
            chores.site = site.clone();
            let State { active, staged } = &mut *self.state.lock();
            match staged {
                Some(staged) => staged.0 = site,
                None => *staged = active.is_some().then(|| (site, Learned::default())),
            }
        }
    }
}

impl Chores {
    /// Logs a failure once, until the chore succeeds again. Returns whether it succeeded.
    fn note(&mut self, chore: &'static str, result: io::Result<()>) -> bool {
        match &result {
            Ok(()) => _ = self.failing.remove(chore),
            Err(error) if self.failing.insert(chore) => {
                log::error!("cannot write {chore}: {error}; scheduling goes on")
            }
            Err(_) => {}
        }
        result.is_ok()
    }
}

pub fn metrics_file(files: &Files, state_folder: &Path) -> PathBuf {
    match &files.config.controller.metrics_file {
        Some(file) => files.config_file.with_file_name("").join(file),
        None => state_folder.join(FOLDER).join("metrics.prom"),
    }
}

fn site(files: &Files, monitor: &mut Monitor, now_ms: u64) -> Result<Site, InputError> {
    files.site(&monitor.refresh(&files.config.health, &files.config_file, now_ms / 1000))
}

fn announce(files: &Files) {
    let config = &files.config;
    let pacing =
        if config.fabric.node_gbps.is_some() { "" } else { "; no capacities, so no pacing" };
    let mode = if config.mode == crate::config::Mode::Observe { ", observing" } else { "" };
    for topology in &files.slurm.topologies {
        match &topology.tree {
            Ok(tree) => {
                let (nodes, switches) = (tree.node_count(), tree.switches.len());
                log::info!(
                    "loaded {nodes} nodes on {switches} switches, policy {}{mode}{pacing}",
                    config.policy
                );
            }
            Err(why) => log::warn!("{why}; its jobs get stock placement"),
        }
    }
}

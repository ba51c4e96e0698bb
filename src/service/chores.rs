//! What the worker writes and reads now and then: the journal, the metrics, the learned profiles,
//! the audit's books and the monitoring's files.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::books::Books;
use super::rewiring::Rewiring;
use super::{Service, forget, journal, store};
use crate::audit;
use crate::base::files;
use crate::base::input::InputError;
use crate::base::time::UnixTime;
use crate::config::Site;
use crate::controller::{Controller, InForce, Metrics};
use crate::import::monitoring::Monitor;
use crate::slurm::site::Files;

/// The least time between two saves of the profiles, writes of the metrics, and looks at the
/// monitoring's folder; or `poll_s`, if that is less.
const CHORES_EVERY: Duration = Duration::from_secs(15);

pub(super) struct Chores {
    pub files: Files,
    pub folder: PathBuf,
    pub monitor: Monitor,
    /// As it was last staged.
    pub site: Site,
    pub may_save: bool,
    pub rewiring: Rewiring,
    metrics: PathBuf,
    measurements: usize,
    rejected: bool,
    done: UnixTime,
    /// The chores that failed last time, and have been logged.
    failing: BTreeSet<&'static str>,
}

/// The site as the monitoring now has it, and the number of measurements that this rests on.
fn measure(
    files: &Files,
    monitor: &mut Monitor,
    now: UnixTime,
) -> Result<(Site, usize), InputError> {
    let measured = monitor.refresh(&files.config.health, &files.config_file, now);
    let unused =
        monitor.check_hosts(files.slurm.topologies.iter().filter_map(|it| it.tree.as_deref().ok()));
    Ok((files.site(&measured)?, measured.len() - unused))
}

/// Leaves metrics that say only why stagger is not at work.
pub(super) fn report_idle(folder: &Path, file: &Path, why: &InForce) {
    let text = Metrics::default().text(why, None);
    let write = |()| files::replace(file, text.as_bytes(), 0o644);
    if let Err(error) = store::make(folder).and_then(write) {
        log::error!("cannot write the metrics: {error}");
    }
}

impl Chores {
    /// It takes the monitor over, unless the files are wrong.
    pub(super) fn new(
        files: Files,
        folder: PathBuf,
        metrics: PathBuf,
        monitor: &mut Monitor,
        now: UnixTime,
    ) -> Result<Self, InputError> {
        let (site, measurements) = measure(&files, monitor, now)?;
        Ok(Self {
            files,
            folder,
            monitor: std::mem::take(monitor),
            site,
            may_save: false,
            rewiring: Rewiring::default(),
            metrics,
            measurements,
            rejected: false,
            done: UnixTime::default(),
            failing: BTreeSet::new(),
        })
    }

    /// Makes the site anew.
    pub(super) fn measure(&mut self, now: UnixTime) -> Result<(), InputError> {
        (self.site, self.measurements) = measure(&self.files, &mut self.monitor, now)?;
        Ok(())
    }

    /// Newer files than these were wrong, which the metrics are to show at once.
    pub(super) fn reject(&mut self) {
        (self.rejected, self.done) = (true, UnixTime::default());
    }

    /// Logs a failure once, until the chore succeeds again. Returns whether it succeeded.
    pub(super) fn note(&mut self, chore: &'static str, result: io::Result<()>) -> bool {
        match &result {
            Ok(()) => _ = self.failing.remove(chore),
            Err(error) if self.failing.insert(chore) => {
                log::error!("cannot write {chore}: {error}; scheduling goes on")
            }
            Err(_) => {}
        }
        result.is_ok()
    }

    fn write_metrics(&mut self, metrics: &Metrics, books: Option<&Books>) {
        let (modes, rejected, measurements) =
            (self.files.modes(), self.rejected, self.measurements);
        let audit = books.map(|books| (&books.audit.totals, &books.snapshot));
        let text = metrics.text(&InForce { modes, rejected, measurements, mismatch: false }, audit);
        self.note("the metrics", files::replace(&self.metrics, text.as_bytes(), 0o644));
    }
}

impl Service {
    /// Writes the journal and, now and then, does the other chores.
    pub fn tend(&self, now: UnixTime) {
        let replaced = self.state.lock().replaced.take();
        drop(replaced);
        let Some(chores) = &mut *self.chores.lock() else { return };
        let decisions =
            self.with(|controller| std::mem::take(&mut controller.decisions)).unwrap_or_default();
        if !decisions.is_empty() {
            chores.note("the journal", journal::append(&chores.folder, decisions));
        }
        let mut books = self.books.lock();
        let books = books.get_or_insert_with(|| Books::open(chores));
        self.audit(books, chores, now);
        let every = CHORES_EVERY.min(chores.files.config.controller.poll_s.seconds());
        // Until its first sync there is nothing to say.
        if self.state.lock().staged.is_some() || now.apart(chores.done) < every {
            return;
        }
        chores.done = now;
        // A failure to make the folder shows in the write.
        let _ = store::make(&chores.folder);
        self.forget_and_save(chores);
        self.balance(books, chores, now);
        books.is_flagged &= !self.follow_health(chores, now);
        let metrics = self.with(|controller| controller.snapshot()).unwrap_or_default();
        chores.write_metrics(&metrics, Some(books));
    }

    /// Has the next sync put the site of `chores` in force, unless Slurm schedules alone.
    pub(super) fn stage(&self, chores: &Chores) {
        self.books.lock().iter_mut().for_each(|books| books.is_flagged = false);
        self.stage_site(&chores.site);
    }

    fn stage_site(&self, site: &Site) {
        let (loaded, mut state) = (site.clone().into(), self.state.lock());
        let unused = if state.has_files() { state.staged.replace(loaded) } else { Some(loaded) };
        drop(state);
        drop(unused);
    }

    /// Stops for good, and leaves metrics that say why.
    pub fn refuse_build(&self) {
        let chores = self.chores.lock().as_ref().map(|it| (it.folder.clone(), it.metrics.clone()));
        self.stop();
        self.give_up();
        if let Some((folder, file)) = chores {
            report_idle(&folder, &file, &InForce { mismatch: true, ..InForce::default() });
        }
    }

    /// Leaves metrics that say that stagger is not at work, and saves what it has learned.
    pub fn stop(&self) {
        let Some(chores) = &mut self.chores.lock().take() else { return };
        self.save_profiles(chores);
        if let Some(books) = &mut self.books.lock().take() {
            let now = books.tended;
            self.audit(books, chores, now);
            books.save(chores, audit::clock_ms(now));
        }
        chores.write_metrics(&Metrics::default(), None);
    }

    fn forget_and_save(&self, chores: &mut Chores) {
        let requests = forget::requests(&chores.folder);
        for (_, request) in &requests {
            let Ok(request) = request.as_ref().inspect_err(|error| log::error!("{error}")) else {
                continue;
            };
            let all = self.with(|controller| controller.learned.all()).unwrap_or_default();
            for profile in all.iter().filter(|profile| request.matches(profile)) {
                self.with(|controller| controller.learned.forget(profile));
            }
        }
        self.save_profiles(chores);
        if self.with(|controller| controller.learned.changed) == Some(false) {
            requests.iter().for_each(|request| _ = std::fs::remove_file(&request.0));
        }
    }

    fn save_profiles(&self, chores: &mut Chores) {
        let changed =
            |c: &mut Controller| std::mem::take(&mut c.learned.changed).then(|| c.learned.all());
        if let Some(profiles) = self.with(changed).flatten().filter(|_| chores.may_save)
            && !chores.note("the learned profiles", store::save(&chores.folder, &profiles))
        {
            self.with(|controller| controller.learned.changed = true);
        }
    }

    /// Returns whether it has staged another site.
    fn follow_health(&self, chores: &mut Chores, now: UnixTime) -> bool {
        if chores.files.config.health.folder.is_some()
            && let Ok((site, measurements)) = measure(&chores.files, &mut chores.monitor, now)
        {
            chores.measurements = measurements;
            if site.cluster.health != chores.site.cluster.health {
                log::info!("the network's health has changed");
                self.stage_site(&site);
                chores.site = site;
                return true;
            }
        }
        false
    }
}

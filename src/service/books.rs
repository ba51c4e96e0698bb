//! The audit as the worker drives it: between the controller on one side and its files on the other.

use std::cell::LazyCell;
use std::io::ErrorKind::NotFound;

use rustc_hash::FxHashSet;

use super::chores::Chores;
use super::{Service, history};
use crate::audit::{self, Audit, Flag, Readings, Record, Snapshot};
use crate::base::time::UnixTime;
use crate::slurm::loss;

/// So many lines wait while the history cannot be written.
const MAX_UNWRITTEN: usize = 10_000;

pub(super) struct Books {
    pub audit: Audit,
    /// As it was last saved.
    pub snapshot: Snapshot,
    unwritten: Vec<Record>,
    /// Whether the scheduler that is in force has the flags.
    pub is_flagged: bool,
    pub tended: UnixTime,
}

impl Books {
    pub(super) fn open(chores: &Chores) -> Self {
        let snapshot = history::load::<Snapshot>(&chores.folder.join(history::SNAPSHOT));
        let snapshot = snapshot.unwrap_or_else(|error| {
            if error.kind() != NotFound {
                log::error!("{error}; running jobs are measured afresh");
            }
            Snapshot::default()
        });
        let audit = Audit::resume(snapshot.clone());
        let snapshot = Snapshot { counters_error: None, ..snapshot };
        Self {
            audit,
            snapshot,
            unwritten: Vec::new(),
            is_flagged: false,
            tended: UnixTime::default(),
        }
    }

    /// The history first: after a crash between the two, a line is there twice and is read once.
    pub(super) fn save(&mut self, chores: &mut Chores, now_ms: u64) {
        self.write_history(chores);
        let fresh = self.audit.snapshot(&chores.site, now_ms);
        announce(&self.snapshot.flags, &fresh.flags);
        self.is_flagged &= fresh.flags == self.snapshot.flags;
        let Snapshot { counted_nodes, counters_error, .. } = std::mem::take(&mut self.snapshot);
        self.snapshot = Snapshot { counted_nodes, counters_error, ..fresh };
        let file = chores.folder.join(history::SNAPSHOT);
        chores.note("the measurements", history::save(&file, &self.snapshot, 0o600));
    }

    fn write_history(&mut self, chores: &mut Chores) {
        self.unwritten.extend(self.audit.take_records());
        let max_bytes = u64::from(chores.files.config.controller.history_mib.get()) << 20;
        let is_written = self.unwritten.is_empty()
            || chores
                .note("the history", history::append(&chores.folder, &self.unwritten, max_bytes));
        self.unwritten.truncate(if is_written { 0 } else { MAX_UNWRITTEN });
    }

    /// `None` if the usual assumption is to stand.
    fn read_counters(&mut self, chores: &Chores, now: UnixTime) -> Option<Readings> {
        let read = || match history::load::<Readings>(&chores.folder.join(history::READINGS)) {
            Err(error) if error.kind() == NotFound => {
                Err("`stagger collect` has not run yet".into())
            }
            readings => readings.map_err(|error| error.to_string())?.usable(audit::clock_ms(now)),
        };
        let found = chores.files.config.prometheus.as_ref().map(|_| read());
        let error = found.as_ref().and_then(|it| it.as_ref().err());
        match (error, &self.snapshot.counters_error) {
            (Some(why), None) => log::warn!(
                "no port counters: {why}; untagged jobs are assumed to send as [placement] background says"
            ),
            (None, Some(_)) if found.is_some() => log::info!("the port counters are in use"),
            _ => {}
        }
        self.snapshot.counters_error = error.cloned();
        self.snapshot.counted_nodes =
            found.as_ref().map(|it| it.as_ref().map_or(0, |it| it.gbps.len()));
        found?.ok()
    }
}

fn announce(before: &[Flag], now: &[Flag]) {
    let names = |flags: &[Flag]| FxHashSet::from_iter(flags.iter().map(|flag| flag.name.clone()));
    let (before, now) = (names(before), names(now));
    for (some, others, words) in [(&now, &before, "flagged"), (&before, &now, "no longer flagged")]
    {
        if !some.is_subset(others) {
            let names = crate::base::input::some_of(itertools::sorted(some.difference(others)));
            log::info!("{words} as slow: {names}; see `stagger status`");
        }
    }
}

impl Service {
    /// Hands the audit what the controller has seen, and the controller what came of it.
    pub(super) fn audit(&self, books: &mut Books, chores: &Chores, now: UnixTime) {
        books.tended = now;
        books.audit.round_ms = 1000 * u64::from(chores.files.config.controller.report_s.get());
        let events = self.with(|controller| std::mem::take(&mut controller.sightings));
        events
            .into_iter()
            .flatten()
            .for_each(|event| books.audit.hear(event, audit::clock_ms(now)));
        let hides_jobs = LazyCell::new(|| {
            let private = chores.files.slurm.setting("PrivateData").unwrap_or_default();
            ["job", "all"].iter().any(|word| private.to_lowercase().contains(word))
        });
        for (id, loss) in std::mem::take(&mut books.audit.losses) {
            let text = loss::text(id, &if *hides_jobs { loss.private() } else { loss });
            self.with(|controller| controller.note_loss(id, text));
        }
        self.flag(books, chores);
    }

    /// What the audit does only now and then.
    pub(super) fn balance(&self, books: &mut Books, chores: &mut Chores, now: UnixTime) {
        let Some(known) = self.with(|controller| controller.job_ids()).flatten() else { return };
        // A job that is not among them has sent its end by now, if it ever will.
        let (known, started) = (FxHashSet::from_iter(known), books.audit.running_ids());
        self.audit(books, chores, now);
        let gone = started.into_iter().filter(|id| !known.contains(id));
        let keep_ms = 1000 * u64::from(chores.files.config.health.max_age_s.get());
        books.audit.tidy(
            gone,
            [books.snapshot.time_ms.min(audit::clock_ms(now)), audit::clock_ms(now)],
            keep_ms,
        );
        let readings = books.read_counters(chores, now);
        for (id, share) in books.audit.count(readings.as_ref()) {
            self.with(|controller| controller.note_traffic(id, share));
        }
        books.save(chores, audit::clock_ms(now));
        self.flag(books, chores);
    }

    fn flag(&self, books: &mut Books, chores: &Chores) {
        if books.is_flagged {
            return;
        }
        let flags = books.audit.flags(&chores.site);
        let cluster = &chores.site.cluster;
        let slow = audit::flagged_links(&cluster.fabric, &flags);
        books.is_flagged = self.with(|controller| controller.flag(cluster, slow)) == Some(true);
    }
}

//! The folder that a site's monitoring fills with measurements of its network.

pub mod forecast;
mod formats;
mod maddash;
mod pscheduler;
mod rows;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

pub use formats::{Sample, read};

use crate::base::files::MAX_FILE_BYTES;
use crate::base::input::{Doubts, Origin, quoted, some_of};
use crate::base::time::UnixTime;
use crate::fabric::{Hosts, Measurement, Metric, Monitoring, Tree};

const MAX_FILES: usize = 20_000;
const MAX_SERIES: usize = 100_000;
/// What one look at the folder reads. The rest waits for the next.
const MAX_LOOK_BYTES: u64 = 256 << 20;
/// The samples that are kept of each path and metric.
const HISTORY: usize = 32;
/// A date with no zone is read as UTC, so it may be this far ahead.
const MAX_AHEAD_S: u64 = 86_400;

/// Remembers what it has read, so that a file that is half written or replaced loses nothing.
#[derive(Default)]
pub struct Monitor {
    folder: PathBuf,
    /// Each file's time and size when it was last read.
    seen: BTreeMap<PathBuf, (SystemTime, u64)>,
    /// Values by whole second.
    series: BTreeMap<([String; 2], Metric), BTreeMap<u64, f64>>,
    /// The warning that stands on each subject, so that it is logged once.
    standing: BTreeMap<&'static str, String>,
}

impl Monitor {
    /// Reads the files that have changed, and forecasts each path that has a fresh sample.
    /// `config_file` is the stagger.toml that `settings` came from.
    pub fn refresh(
        &mut self,
        settings: &Monitoring,
        config_file: &Path,
        now: UnixTime,
    ) -> Vec<Measurement> {
        let Some(folder) = &settings.folder else {
            *self = Self::default();
            return Vec::new();
        };
        self.folder = config_file.with_file_name("").join(folder);
        let now_s = now.0.as_secs();
        let failure = self.scan(now_s).err();
        let (max_age_s, before) = (settings.max_age_s.get(), self.series.len());
        let oldest_s = now_s.saturating_sub(max_age_s.into());
        self.series.retain(|_, values| values.keys().next_back().is_some_and(|&at| at >= oldest_s));
        if let stale @ 1.. = before - self.series.len() {
            log::warn!(
                "{}: {stale} of {before} measurements are older than max_age_s = {max_age_s}; they are left out",
                self.folder.display()
            );
        }
        let warning = match failure {
            Some(error) => Some(format!("{error}; the last good measurements stay in use")),
            None => self.series.is_empty().then(|| "it holds no fresh measurement".into()),
        };
        self.warn_once("folder", warning);
        let forecast = |((ends, metric), values): (&([String; 2], Metric), &BTreeMap<u64, f64>)| {
            let values: Vec<f64> = values.values().copied().collect();
            Measurement { ends: ends.clone(), metric: *metric, value: forecast::next(&values) }
        };
        self.series.iter().map(forecast).collect()
    }

    /// Says which measurements are of no use in any of these trees, and returns how many.
    pub fn check_hosts<'a>(&mut self, trees: impl IntoIterator<Item = &'a Tree>) -> usize {
        let mut unused: Vec<&[String; 2]> = self.series.keys().map(|key| &key.0).collect();
        let mut unknown: BTreeSet<&String> = unused.iter().copied().flatten().collect();
        for hosts in trees.into_iter().take_while(|_| !self.series.is_empty()).map(Hosts::of) {
            unused.retain(|ends| hosts.path(ends).is_none());
            unknown.retain(|name| !hosts.has(name));
        }
        let warning = unused.first().map(|[from, to]| {
            let cause = if unknown.is_empty() {
                format!("there is no path from {} to {}", quoted(from), quoted(to))
            } else {
                format!("no node or leaf is named {}", some_of(&unknown))
            };
            format!("{} of {} measurements are left out: {cause}", unused.len(), self.series.len())
        });
        let count = unused.len();
        self.warn_once("hosts", warning);
        count
    }

    fn warn_once(&mut self, subject: &'static str, warning: Option<String>) {
        let before = self.standing.remove(subject);
        let Some(warning) = warning else { return };
        let line = format!("{}: {warning}", self.folder.display());
        if before.as_ref() != Some(&line) {
            log::warn!("{line}");
        }
        self.standing.insert(subject, line);
    }

    fn scan(&mut self, now_s: u64) -> io::Result<()> {
        let entries = std::fs::read_dir(&self.folder)?.take(MAX_FILES + 1);
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        if paths.len() > MAX_FILES {
            return Err(io::Error::other(format!("more than {MAX_FILES} files")));
        }
        paths.sort();
        let (before, mut changed) = (std::mem::take(&mut self.seen), Vec::new());
        let mut others = Vec::new();
        for path in paths {
            // A file with no such facts fails when it is read, and says why.
            let facts = path.metadata().and_then(|it| Ok((it.modified()?, it.len())));
            let facts = facts.unwrap_or((UNIX_EPOCH, 0));
            if !formats::is_known(&path) {
                others.extend(Some(name(&path)).filter(|name| !name.starts_with('.')));
            } else if before.get(&path) == Some(&facts) {
                self.seen.insert(path, facts);
            } else {
                changed.push((path, facts));
            }
        }
        let others = (!others.is_empty()).then(|| {
            format!("only .csv, .tsv, .json and .jsonl files are read, and not {}", some_of(others))
        });
        self.warn_once("others", others);

        // The oldest first, so that none waits for ever.
        changed.sort_by_key(|(_, (modified, _))| unix_s(*modified));
        let (mut doubts, mut names, mut bytes, mut count) = (Doubts::default(), Vec::new(), 0, 0);
        for (path, (modified, size)) in changed {
            bytes += size.min(MAX_FILE_BYTES);
            if bytes > MAX_LOOK_BYTES {
                let doubt = format!("more than {} MiB of files have changed", MAX_LOOK_BYTES >> 20);
                doubts.add(Origin::file(&path).error(doubt), "this one is not read yet");
                continue;
            }
            match read(&path) {
                Ok((samples, its_doubts)) => {
                    count += samples.len();
                    names.push(name(&path));
                    doubts.merge(its_doubts);
                    for sample in samples {
                        if let Err(cause) = self.keep(sample, unix_s(modified), now_s) {
                            doubts.add_as(
                                cause,
                                Origin::file(&path).error(cause),
                                "one is left out",
                            );
                        }
                    }
                }
                Err(error) => doubts.add(error, "the last good measurements stay in use"),
            }
            self.seen.insert(path, (modified, size));
        }
        if !names.is_empty() {
            log::info!(
                "{}: read {count} measurements from {}",
                self.folder.display(),
                some_of(names)
            );
        }
        doubts.warn();
        Ok(())
    }

    fn keep(&mut self, sample: Sample, written_s: u64, now_s: u64) -> Result<(), &'static str> {
        let Measurement { ends, metric, value } = sample.measurement;
        let (key, time_s) = ((ends, metric), sample.time_s.map_or(written_s, |s| s as u64));
        if sample.time_s.is_some() && time_s > now_s.saturating_add(MAX_AHEAD_S) {
            return Err("a measurement is dated more than a day ahead");
        } else if self.series.len() >= MAX_SERIES && !self.series.contains_key(&key) {
            return Err("there are more than 100000 series of measurements");
        }
        let values = self.series.entry(key).or_default();
        let replaced = values.insert(time_s, value);
        if values.len() > HISTORY {
            values.pop_first();
        }
        match replaced {
            Some(other) if other != value => {
                Err("two values are for the same path and time, and the last counts")
            }
            _ => Ok(()),
        }
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn unix_s(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

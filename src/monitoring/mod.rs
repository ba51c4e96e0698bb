//! The folder that a site's monitoring fills with measurements of its network.

pub mod forecast;
mod formats;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

pub use formats::{Sample, read};

use crate::fabric::{Measurement, Metric, Monitoring};

const MAX_FILES: usize = 20_000;
const MAX_SERIES: usize = 100_000;
/// The samples that are kept of each path and metric.
const HISTORY: usize = 32;

/// Remembers what it has read, so that a file that is half written or replaced loses nothing.
#[derive(Default)]
pub struct Monitor {
    /// Each file's time and size when it was last read.
    seen: BTreeMap<PathBuf, (SystemTime, u64)>,
    /// Values by whole second.
    series: BTreeMap<([String; 2], Metric), BTreeMap<u64, f64>>,
    complained: bool,
}

impl Monitor {
    /// Reads the files that have changed, and forecasts each path that has a fresh sample.
    /// `config_file` is the stagger.toml that `settings` came from.
    pub fn refresh(
        &mut self,
        settings: &Monitoring,
        config_file: &Path,
        now_s: u64,
    ) -> Vec<Measurement> {
        let Some(folder) = &settings.folder else { return Vec::new() };
        let folder = config_file.with_file_name("").join(folder);
        match self.scan(&folder) {
            Err(error) if !std::mem::replace(&mut self.complained, true) => {
                log::warn!("{}: {error}; the last good measurements stay in use", folder.display());
            }
            result => self.complained = result.is_err(),
        }
        let oldest_s = now_s.saturating_sub(settings.max_age_s.get().into());
        self.series.retain(|_, values| values.keys().next_back().is_some_and(|&at| at >= oldest_s));
        let forecast = |((ends, metric), values): (&([String; 2], Metric), &BTreeMap<u64, f64>)| {
            let values: Vec<f64> = values.values().copied().collect();
            Measurement { ends: ends.clone(), metric: *metric, value: forecast::next(&values) }
        };
        self.series.iter().map(forecast).collect()
    }

    fn scan(&mut self, folder: &Path) -> std::io::Result<()> {
        let paths = std::fs::read_dir(folder)?.take(MAX_FILES + 1).map(|entry| Ok(entry?.path()));
        let mut paths = paths.collect::<std::io::Result<Vec<PathBuf>>>()?;
        if paths.len() > MAX_FILES {
            return Err(std::io::Error::other(format!("more than {MAX_FILES} files")));
        }
        paths.sort();
        let before = std::mem::take(&mut self.seen);
        for path in paths.into_iter().filter(|path| formats::is_known(path)) {
            let Ok((modified, size)) = path.metadata().and_then(|m| Ok((m.modified()?, m.len())))
            else {
                continue;
            };
            if before.get(&path) != Some(&(modified, size)) {
                let written_s = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
                match read(&path) {
                    Ok(samples) => {
                        samples.into_iter().for_each(|sample| self.keep(sample, written_s))
                    }
                    Err(error) => log::warn!("{error}; the last good measurements stay in use"),
                }
            }
            self.seen.insert(path, (modified, size));
        }
        Ok(())
    }

    fn keep(&mut self, Sample { measurement, time_s }: Sample, written_s: u64) {
        let key = (measurement.ends, measurement.metric);
        if self.series.len() < MAX_SERIES || self.series.contains_key(&key) {
            let values = self.series.entry(key).or_default();
            values.insert(time_s.map_or(written_s, |time_s| time_s as u64), measurement.value);
            if values.len() > HISTORY {
                values.pop_first();
            }
        }
    }
}

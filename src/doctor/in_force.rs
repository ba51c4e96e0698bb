//! What the controller has loaded, which need not be what the files say now.
//!
//! Its metrics are its own word. Where the caller cannot read them, stagger.toml stands in.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Serialize, Serializer};

use crate::base::clock::now;
use crate::base::files;
use crate::config::{Config, Mode};
use crate::service::{FOLDER, metrics_file_of};
use crate::slurm::queue::LiveSettings;
use crate::slurm::{conf, site};

/// Several rounds of the worker's chores.
const SILENT: Duration = Duration::from_secs(60);
/// How long a controller that has just started may take to write its first metrics.
const START_MS: f64 = 10_000.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Plugin {
    AtWork,
    /// The controller was started without it.
    Off,
    /// It is switched on, and shows no sign of life.
    Stopped,
    #[default]
    Unknown,
}

/// Where the modes come from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    Metrics,
    File,
}

#[derive(Default, Serialize)]
pub(crate) struct InForce {
    pub plugin: Plugin,
    pub source: Option<Source>,
    pub source_file: Option<PathBuf>,
    /// Why the metrics are not the source.
    pub why: Option<String>,
    #[serde(serialize_with = "by_name")]
    pub partitions: BTreeMap<String, Mode>,
    /// The controller refused the files at its last load.
    pub rejected: Option<bool>,
    /// `None` without a `[health]` folder, or without the controller's word.
    pub health_measurements: Option<u64>,
    /// The controller's own copy of stagger.toml, or else this host's.
    #[serde(skip)]
    pub config: Option<Config>,
    #[serde(skip)]
    pub(super) mismatch: bool,
    /// That copy, if it can be read.
    #[serde(skip)]
    pub(super) copy: Option<PathBuf>,
}

fn by_name<S: Serializer>(modes: &BTreeMap<String, Mode>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(modes.iter().map(|(partition, mode)| (partition, mode.to_string())))
}

impl InForce {
    /// For this host's cluster.
    pub(crate) fn find() -> Self {
        match (conf::find(), LiveSettings::ask()) {
            (slurm_conf, Ok(live)) => Self::of(slurm_conf.as_deref(), &live),
            (slurm_conf, Err(error)) => Self::written(slurm_conf.as_deref()).because(error),
        }
    }

    pub(super) fn as_written(slurm_conf: &Path) -> Self {
        Self::written(Some(slurm_conf)).because("the controller was not asked, or did not answer")
    }

    /// Gives a controller that has just started the time to speak.
    pub(super) fn once_started(slurm_conf: &Path, live: &LiveSettings) -> Self {
        let until_ms = (1000.0 * live.started_s() as f64).min(now().ms()) + START_MS;
        loop {
            let found = Self::of(Some(slurm_conf), live);
            if found.plugin != Plugin::Stopped || now().ms() > until_ms {
                return found;
            }
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    fn of(slurm_conf: Option<&Path>, live: &LiveSettings) -> Self {
        let mut folders = live.get("PluginDir").unwrap_or_default().split(':').map(Path::new);
        if !folders.any(super::files::is_ours) {
            let why = "the controller's PluginDir has no folder of stagger's";
            return Self::written(slurm_conf).idle(Plugin::Off, why);
        }
        let state = Path::new(live.get("StateSaveLocation").unwrap_or_default());
        let copy = state.join(FOLDER).join("last-good.toml");
        let mut found = Self::written(slurm_conf);
        if let Ok(config) = site::load_config(&copy) {
            (found.config, found.copy) = (Some(config), Some(copy));
        }
        let unset = Config::default();
        let config = found.config.as_ref().unwrap_or(&unset);
        let file = metrics_file_of(config, slurm_conf.unwrap_or(state), state);
        // Elsewhere, a file that is old or missing says nothing about the controller.
        let seen_here = match config.controller.metrics_file {
            Some(_) => super::process(live).is_some(),
            None => state.join("clustername").exists(),
        };
        let about = |problem: &str| format!("{} {problem}", file.display());
        match fresh(&file, live.started_s()) {
            Ok(text) if sample(&text, "stagger_up") == Some(1) => found.heard(&text, file),
            Ok(text) if sample(&text, "stagger_build_mismatch") == Some(1) => Self {
                mismatch: true,
                ..found
                    .idle(Plugin::Stopped, "it was built from another source than this slurmctld")
            },
            Ok(text) if sample(&text, "stagger_config_rejected") == Some(1) => Self {
                rejected: Some(true),
                ..found.idle(Plugin::Stopped, "it rejected its files, and has no earlier ones")
            },
            Ok(_) => found.idle(Plugin::Stopped, about("says stagger_up 0")),
            Err(Unheard::Unreadable(error)) => {
                found.because(about(&format!("cannot be read: {error}")))
            }
            Err(Unheard::Silent(how)) if seen_here => found.idle(Plugin::Stopped, about(&how)),
            Err(Unheard::Silent(_)) => {
                found.because("the controller's metrics are on another host")
            }
        }
    }

    /// What this host's stagger.toml says. A host may have none, as in configless mode.
    fn written(slurm_conf: Option<&Path>) -> Self {
        let read = |slurm_conf: &Path| {
            let file = slurm_conf.with_file_name("stagger.toml");
            let (config, slurm) =
                (site::load_config(&file).ok()?, conf::settings(slurm_conf, None).ok()?);
            let names = slurm.partition_names();
            Some(Self {
                source: Some(Source::File),
                source_file: Some(file),
                partitions: names.map(|name| (name.to_owned(), config.mode_in(name))).collect(),
                config: Some(config),
                ..Self::default()
            })
        };
        slurm_conf.and_then(read).unwrap_or_default()
    }

    fn because(self, why: impl ToString) -> Self {
        Self { why: Some(why.to_string()), ..self }
    }

    fn idle(self, plugin: Plugin, why: impl ToString) -> Self {
        Self { plugin, config: self.config, ..Self::default() }.because(why)
    }

    fn heard(mut self, metrics: &str, file: PathBuf) -> Self {
        self.plugin = Plugin::AtWork;
        let Some(rejected) = sample(metrics, "stagger_config_rejected") else {
            return self.because("the running plugin is too old to report its modes");
        };
        let monitored = self.config.as_ref().is_some_and(|config| config.health.folder.is_some());
        Self {
            source: Some(Source::Metrics),
            source_file: Some(file),
            partitions: metrics.lines().filter_map(mode).collect(),
            rejected: Some(rejected > 0),
            health_measurements: sample(metrics, "stagger_health_measurements")
                .filter(|&count| monitored || count > 0),
            ..self
        }
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.partitions.values().any(|&mode| mode == Mode::Paused)
    }

    /// A partition that was made with scontrol is in no list, and has the cluster's mode.
    pub(crate) fn mode_in(&self, partition: &str) -> Option<Mode> {
        let listed = self.partitions.get(partition).copied();
        let paused = self.is_paused().then_some(Mode::Paused);
        listed.or(paused).or(self.source.and(self.config.as_ref()).map(|c| c.mode_in(partition)))
    }

    /// Whose word the modes are.
    pub(crate) fn describe(&self) -> String {
        let why = self.why.as_deref().unwrap_or_default();
        let file = self.source_file.as_deref().unwrap_or(Path::new("")).display();
        match (self.plugin, self.source) {
            (Plugin::Off, _) => format!("stagger is switched off: {why}."),
            (Plugin::Stopped, _) => format!("stagger is switched on, but is not at work: {why}."),
            (_, Some(Source::Metrics)) if self.rejected == Some(true) => format!(
                "The controller rejected its latest files. These modes are in force, by its metrics in {file}:"
            ),
            (_, Some(Source::Metrics)) => {
                format!("These modes are in force, by the controller's metrics in {file}:")
            }
            (_, Some(Source::File)) => {
                format!("These modes are from {file}, and the controller's may differ ({why}):")
            }
            (_, None) => {
                format!("The modes are not known: this host has no usable stagger.toml, and {why}.")
            }
        }
    }
}

enum Unheard {
    Unreadable(std::io::Error),
    Silent(String),
}

/// A plugin that Slurm passed over leaves no trace in its configuration, but writes no metrics.
fn fresh(file: &Path, started_s: u64) -> Result<String, Unheard> {
    let read = || Ok((file.metadata()?.modified()?, files::read(file)?));
    let (written, text) = read().map_err(|error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => Unheard::Silent("does not exist".into()),
        _ => Unheard::Unreadable(error),
    })?;
    let age = written.elapsed().unwrap_or_default();
    if written < UNIX_EPOCH + Duration::from_secs(started_s) {
        Err(Unheard::Silent("is from before slurmctld started".into()))
    } else if age > SILENT && sample(&text, "stagger_build_mismatch") != Some(1) {
        Err(Unheard::Silent(format!("was last written {} s ago", age.as_secs())))
    } else {
        Ok(text)
    }
}

fn sample(metrics: &str, name: &str) -> Option<u64> {
    metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

/// From a line such as `stagger_mode{partition="main",mode="active"} 1`.
fn mode(line: &str) -> Option<(String, Mode)> {
    let labels = line.strip_prefix("stagger_mode{partition=")?.strip_suffix("\"} 1")?;
    let (partition, name) = labels.rsplit_once(",mode=\"")?;
    // Prometheus escapes a label as JSON does a string.
    Some((serde_json::from_str(partition).ok()?, name.parse().ok()?))
}

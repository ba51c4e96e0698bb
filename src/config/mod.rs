//! stagger.toml.

mod experiment;
mod jobs;
mod levers;
mod policy;
mod rules;
mod site;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use experiment::Experiment;
pub(crate) use jobs::JobTable;
pub use levers::Levers;
pub(crate) use levers::{Moving, Waiting};
pub use policy::Policy;
pub(crate) use rules::Mode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
pub use site::Cluster;
pub(crate) use site::{Ground, Site, View};
use smart_default::SmartDefault;

use crate::base::bounded::Count;
use crate::base::input::{InputError, Origin};
use crate::fabric::{Capacities, Monitoring};
use crate::message::Class;
use crate::pace::Pacing;
use crate::pace::yielding::Yielding;
use crate::place::Placement;
use crate::place::batch::BatchModel;
use crate::profile::{AUTO, Hardware, Library, Model};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub policy: Policy,
    pub mode: Mode,
    /// Stops stagger in every partition, whatever their modes.
    pub paused: bool,
    pub partitions: BTreeMap<String, rules::Partition>,
    pub rules: Vec<rules::Rule>,
    pub fabric: Capacities,
    pub placement: Placement,
    pub pacing: Pacing,
    pub yielding: Yielding,
    pub waiting: Waiting,
    pub moving: Moving,
    pub controller: Controller,
    pub experiment: Experiment,
    pub health: Monitoring,
    pub prometheus: Option<Prometheus>,
    pub priority: Priority,
    #[serde(rename = "sjf_bco")]
    pub batch: BatchModel,
    /// From the first to be served to the last.
    pub classes: Vec<Class>,
    pub models: Library,
    /// A scenario's; the plugin ignores it and `jobs`.
    pub topology: Option<PathBuf>,
    pub jobs: Vec<toml::Spanned<JobTable>>,
}

/// The `[controller]` table.
#[derive(Clone, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Controller {
    /// How long a slot holds unless it is renewed.
    #[default(Count(300))]
    pub lease_s: Count<86_400>,
    /// How often a job asks for its slot.
    #[default(Count(20))]
    pub poll_s: Count<3600>,
    /// How long a job may hold a slot without ever reporting that it has a gate.
    #[default(Count(900))]
    pub confirm_s: Count<31_536_000>,
    /// How often a job reports its times; 0 for never.
    #[default(Count(300))]
    pub report_s: Count<86_400, 0>,
    /// The most that the history takes in the state folder.
    #[default(Count(256))]
    pub history_mib: Count<65_536>,
    /// Where Prometheus finds the metrics, if not in the state folder; relative to stagger.toml.
    pub metrics_file: Option<PathBuf>,
    /// Thousands of work units for one decision under Slurm's locks, and on the worker.
    #[default(Count(40))]
    pub locked_budget: Count<1_000_000>,
    #[default(Count(5000))]
    pub worker_budget: Count<1_000_000>,
}

/// The `[prometheus]` table, for `stagger collect`.
#[derive(Clone, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Prometheus {
    pub url: String,
    /// These two are relative to stagger.toml.
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// The label that names a node.
    #[default("instance".into())]
    pub node_label: String,
    /// More matchers for every series, such as `cluster="a"`.
    pub selector: String,
    /// The time over which a rate is taken.
    #[default(Count(120))]
    pub window_s: Count<3600>,
}

/// The `[priority]` table, for `site_factor/stagger`.
#[derive(Clone, Copy, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Priority {
    /// Without it, `shortest` under a placer that asks for that, and `fairness` under any other.
    pub rule: Option<PriorityRule>,
    /// The most that is added to a job's priority.
    #[default(Count(1000))]
    pub max: Count<1_000_000_000>,
    /// The wait after which every job has the most.
    #[default(Count(86_400))]
    pub patience_s: Count<31_536_000>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum PriorityRule {
    Fairness,
    Shortest,
    Network,
}

impl Config {
    /// `file` is only named in errors.
    pub fn parse(text: &str, file: &Path) -> Result<Self, InputError> {
        let mut config: Self = parse_toml(text, file)?;
        config.models = config.models.over_built_in();
        config.check().map_err(|cause| Origin::file(file).error(cause))?;
        Ok(config)
    }

    /// For a name that someone has typed, with any settings after it.
    pub fn model(&self, name: &str) -> Result<Arc<Model>, String> {
        self.models.find(name, self.hardware())
    }

    pub(crate) fn hardware(&self) -> Hardware {
        Hardware {
            gpu: self.placement.gpu,
            node_gpus: self.placement.node_gpus.get(),
            nvlink: self.fabric.nvlink,
        }
    }

    fn check(&self) -> Result<(), String> {
        let Self { pacing, controller, .. } = self;
        for rule in self.rules.iter().filter(|rule| !rule.model.eq_ignore_ascii_case(AUTO)) {
            self.model(&rule.model).map_err(|cause| format!("[[rules]]: {cause}"))?;
        }
        let problem = if pacing.slack.get() > pacing.max_padding.get() {
            "[pacing] slack must not exceed max_padding"
        } else if pacing.stragglers.min_ms.get() > pacing.stragglers.max_ms.get() {
            "[pacing] stragglers: min_ms must not exceed max_ms"
        } else if controller.lease_s.get() < 4 * controller.poll_s.get() {
            "[controller] lease_s must be at least 4 times poll_s, or slots lapse between polls"
        } else if self.classes.len() > 8 || self.classes.iter().any(|class| !class.is_sound()) {
            "[[classes]]: at most 8, with dscp below 64 and nccl_sl below 16"
        } else if self.experiment.free_share.get().max(self.experiment.stock_share.get()) > 0.5 {
            "[experiment] free_share and stock_share must not exceed 0.5"
        } else if self.prometheus.as_ref().is_some_and(|it| it.url.is_empty()) {
            "[prometheus] needs a url, such as \"http://prometheus:9090\""
        } else if self.rules.len() > 1000 {
            "[[rules]]: at most 1000"
        } else {
            return Ok(());
        };
        Err(problem.into())
    }
}

fn parse_toml<T: DeserializeOwned>(text: &str, file: &Path) -> Result<T, InputError> {
    toml::from_str(text).map_err(|error| {
        let line = error.span().map(|span| line_at(text, span.start));
        Origin { file: file.to_owned(), line }.error(error.message().replace(char::is_control, " "))
    })
}

pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

//! stagger.toml, and the cluster that it describes together with Slurm's files.

mod policy;
pub mod scenario;

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::Deserialize;

pub use policy::{Placer, Policy, Shifts};

use crate::bounded::Count;
use crate::fabric::{Capacities, Fabric};
use crate::input::{self, InputError, Origin};
use crate::phase::Pacing;
use crate::place::Placement;
use crate::profile::Library;
use crate::slurm::{Release, conf};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub policy: Policy,
    pub fabric: Capacities,
    pub placement: Placement,
    pub pacing: Pacing,
    pub controller: Controller,
    pub models: Library,
    /// A scenario's; the plugin ignores it and `jobs`.
    topology: Option<PathBuf>,
    jobs: Vec<toml::Spanned<scenario::JobTable>>,
}

/// The `[controller]` table.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Controller {
    /// How long a slot holds unless it is renewed.
    pub lease_s: Count<86_400>,
    /// How often a job asks for its slot.
    pub poll_s: Count<3600>,
    /// Thousands of work units for one decision under Slurm's locks, and on the worker.
    pub locked_budget: Count<1_000_000>,
    pub worker_budget: Count<1_000_000>,
}

impl Default for Controller {
    fn default() -> Self {
        Self {
            lease_s: Count(300),
            poll_s: Count(20),
            locked_budget: Count(40),
            worker_budget: Count(5000),
        }
    }
}

impl Config {
    /// `file` is only named in errors.
    pub fn parse(text: &str, file: &Path) -> Result<Self, InputError> {
        let mut config: Self = parse_toml(text, file)?;
        config.check().map_err(|cause| Origin::file(file).error(cause))?;
        config.models = config.models.over_built_in();
        Ok(config)
    }

    /// The stagger.toml beside a slurm.conf. With none there, everything is at its default.
    pub fn beside(slurm_conf: &Path) -> Result<Self, InputError> {
        let file = slurm_conf.with_file_name("stagger.toml");
        match input::read(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Self::parse("", &file),
            text => Self::parse(&text.map_err(|error| Origin::file(&file).error(error))?, &file),
        }
    }

    pub fn load(file: &Path) -> Result<Self, InputError> {
        Self::parse(&input::read(file).map_err(|error| Origin::file(file).error(error))?, file)
    }

    fn check(&self) -> Result<(), &'static str> {
        let Self { pacing, controller, .. } = self;
        if pacing.slack.get() > pacing.max_padding.get() {
            Err("[pacing] slack must not exceed max_padding")
        } else if pacing.stragglers.min_ms.get() > pacing.stragglers.max_ms.get() {
            Err("[pacing] stragglers: min_ms must not exceed max_ms")
        } else if controller.lease_s.get() < 4 * controller.poll_s.get() {
            Err(
                "[controller] lease_s must be at least 4 times poll_s, or slots lapse between polls",
            )
        } else {
            Ok(())
        }
    }
}

fn parse_toml<T: DeserializeOwned>(text: &str, file: &Path) -> Result<T, InputError> {
    toml::from_str(text).map_err(|error| {
        let line = error.span().map(|span| line_at(text, span.start));
        Origin { file: file.to_owned(), line }.error(error.message().replace(char::is_control, " "))
    })
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// Everything that the scheduler knows before any job arrives. It never changes; a reload makes
/// a new one.
#[derive(Debug)]
pub struct Cluster {
    pub fabric: Fabric,
    pub config: Config,
}

impl Cluster {
    pub fn load(slurm_conf: &Path, release: Option<Release>) -> Result<Self, InputError> {
        let config = Config::beside(slurm_conf)?;
        Self::new(
            config,
            &slurm_conf.with_file_name("stagger.toml"),
            conf::load_tree(slurm_conf, release)?,
        )
    }

    /// `file` is where `config` came from.
    pub fn new(config: Config, file: &Path, tree: crate::fabric::Tree) -> Result<Self, InputError> {
        let fabric =
            Fabric::new(tree, &config.fabric).map_err(|cause| Origin::file(file).error(cause))?;
        Ok(Self { fabric, config })
    }
}

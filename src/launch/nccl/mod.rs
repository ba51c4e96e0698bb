//! The launcher's side of the NCCL plugin in `crates/nccl`.

mod accord;
mod loading;
mod watch;

pub(super) use loading::{PLUGIN, lend, variable};
pub(super) use watch::Watch;

use clap::ValueEnum;

use crate::base::input::quoted;

pub(super) const MODE: &str = "STAGGER_NCCL";

/// What the plugin is to do.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Mode {
    /// Find the iterations and count their bytes
    Measure,
    /// Also hold NCCL's sends, for the job's slot and to yield
    Hold,
    /// Do not load it
    Off,
}

impl Mode {
    /// A bad value keeps no command from running.
    pub(super) fn of_variable() -> Option<Self> {
        let text = super::job::variable(MODE)?;
        let warn = |_: &_| {
            log::warn!("{MODE} is {}, not measure, hold or off; it is ignored", quoted(&text))
        };
        Self::from_str(&text, true).inspect_err(warn).ok()
    }

    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

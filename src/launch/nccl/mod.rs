//! The launcher's side of the NCCL plugin in `crates/nccl`.

mod loading;
mod watch;

pub(super) use loading::{PLUGIN, lend, variable};
pub(super) use watch::Watch;

/// What the plugin is to do.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Mode {
    /// Find the iterations and count their bytes
    Measure,
    /// Also hold NCCL's sends, for the job's slot and to yield
    Hold,
    /// Do not load it
    Off,
}

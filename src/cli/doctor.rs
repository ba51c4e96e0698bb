use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::output::{self, Format, plain};
use crate::doctor::{self, Finding, Level, Options};
use crate::slurm::conf;

/// Check the configuration and the live cluster, and say what to do about each finding
///
/// Run it as root on the controller. It exits with 1 if it finds an error.
#[derive(clap::Args)]
pub(super) struct Args {
    /// [default: this cluster's]
    slurm_conf: Option<PathBuf>,
    /// Check only the files, and ask no controller. Naming a slurm.conf implies it
    #[arg(long)]
    offline: bool,
    /// Check the plugins against this program, such as a new slurmctld before the restart
    #[arg(long, value_name = "FILE")]
    slurmctld: Option<PathBuf>,
    /// Also visit the nodes, with one short job on each that has room, for folders, clocks and
    /// the ports of yielding
    #[arg(long, conflicts_with_all = ["offline", "slurm_conf"])]
    nodes: bool,
    /// Visit all nodes with this command instead, such as ssh
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["offline", "slurm_conf"])]
    remote_shell: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn main(args: &Args) -> Result<()> {
    let slurm_conf = args
        .slurm_conf
        .clone()
        .or_else(conf::find)
        .context("no slurm.conf found: name one, or set SLURM_CONF")?;
    let report = doctor::examine(&Options {
        slurm_conf,
        slurmctld: args.slurmctld.clone(),
        live: !args.offline && args.slurm_conf.is_none(),
        visit_nodes: args.nodes || args.remote_shell.is_some(),
        remote_shell: args.remote_shell.clone(),
    });
    args.format.print(&report, |report| {
        let line = |found: &Finding| {
            format!("{:?}: {}\n  {}\n", found.level, plain(&found.problem), plain(&found.advice))
        };
        let findings: String = if report.findings.is_empty() {
            "All is well.\n".into()
        } else {
            report.findings.iter().map(line).collect()
        };
        let Some(in_force) = &report.in_force else { return findings };
        let health = in_force.health_measurements.map(|count| {
            format!("The controller has {count} measurements from the [health] folder in use.\n")
        });
        format!("{findings}\n{}{}", output::modes(in_force), health.unwrap_or_default())
    })?;
    let errors = report.findings.iter().filter(|finding| finding.level == Level::Error).count();
    ensure!(errors == 0, "{errors} of the findings must be put right");
    Ok(())
}

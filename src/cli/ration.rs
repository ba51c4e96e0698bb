use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::site;
use crate::base::bounded::{Gbps, Share};
use crate::launch::job;
use crate::launch::ration::{Ration, Settings};

/// Share a node's link among the tasks on it, from Slurm's prolog and epilog
///
/// It needs root, tc and, for DSCP marks, nft. Slurm drains a node whose prolog fails, so follow
/// it with `|| true` there.
#[derive(clap::Args)]
pub(super) struct Args {
    verb: Verb,
    /// The network device of the training traffic
    #[arg(long)]
    device: String,
    /// Its rate [default: one adapter's part of node_gbps in stagger.toml]
    #[arg(long, value_parser = site::bounded::<Gbps>)]
    gbps: Option<Gbps>,
    /// The share of the link that the task first in line is sure of
    #[arg(long, default_value = "0.95", value_parser = site::bounded::<Share>)]
    coefficient: Share,
    /// Tasks of one job whose weights differ by less get equal shares
    #[arg(long, default_value = "0.1", value_parser = site::bounded::<Share>)]
    threshold: Share,
    #[arg(long, env = "SLURM_JOB_ID", hide = true)]
    job: u32,
    #[arg(long, env = "SLURM_JOB_UID", hide = true)]
    user: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Verb {
    /// In the prolog
    Start,
    /// In the epilog
    Stop,
    #[value(hide = true)]
    Watch,
}

pub(super) fn main(args: &Args) -> Result<()> {
    let plain = |name: &str| {
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    ensure!(plain(&args.device), "--device: {:?} is no device name", args.device);
    let node = job::variable("SLURMD_NODENAME").filter(|name| plain(name)).unwrap_or_default();
    let folder = PathBuf::from(format!("/run/stagger/{node}-{}", args.device));
    let ration = Ration { device: args.device.clone(), folder };
    let settings = || {
        let config = site::config(None)?;
        let gbps = args
            .gbps
            .map(Gbps::get)
            .or(config
                .fabric
                .node_gbps
                .map(Gbps::get)
                .map(|all| all / f64::from(config.fabric.written_adapters())))
            .context("give --gbps, or node_gbps in stagger.toml")?;
        let poll = (!config.classes.is_empty())
            .then(|| Duration::from_secs(config.controller.poll_s.get().into()));
        anyhow::Ok(Settings {
            gbps,
            coefficient: args.coefficient.get(),
            threshold: args.threshold.get(),
            poll,
        })
    };
    match args.verb {
        Verb::Start => {
            let numbers = [
                ("gbps", settings()?.gbps),
                ("coefficient", args.coefficient.get()),
                ("threshold", args.threshold.get()),
            ];
            let mut watcher = Command::new(std::env::current_exe()?);
            watcher.args(["ration", "watch", "--job=0", "--user=0", "--device", &args.device]);
            ration.start(
                args.job,
                args.user,
                watcher.args(numbers.map(|(name, value)| format!("--{name}={value}"))),
            )?;
        }
        Verb::Stop => ration.stop(args.job)?,
        Verb::Watch => ration.watch(&settings()?)?,
    }
    Ok(())
}

//! `stagger run`: prepares the environment and then becomes the command, so that arguments,
//! signals, streams and the exit status need no forwarding. Nothing that goes wrong on the way
//! keeps the command from running.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use stagger_gate::{Notice, SLOT_FILE};

use super::channel::Channel;
use super::ranks::{self, NODE_RANK, ORDERED_NODES};
use super::{companion, follower, hook, job, signals};
use crate::base::clock;
use crate::config;
use crate::slurm::variables;

pub(crate) const SHARE: &str = "STAGGER_SHARE";

pub(crate) struct Options {
    /// A folder that a container and the batch host both see.
    pub share: Option<PathBuf>,
    pub hook: bool,
    pub reorder: bool,
    /// Whether this process began with SIGPIPE ignored, which Rust's runtime hides.
    pub ignores_sigpipe: bool,
}

/// Returns only if the program cannot be started. The process must have one thread.
pub(crate) fn exec(
    program: &OsString,
    arguments: &[OsString],
    options: &Options,
) -> std::io::Error {
    let mut command = Command::new(program);
    command.args(arguments).env_remove(NODE_RANK).env_remove(ORDERED_NODES).env_remove(SLOT_FILE);
    if !job::owns_variables() {
        variables::names().fold(&mut command, Command::env_remove);
    }
    if options.hook {
        let path = hook::python_path()
            .inspect_err(|error| log::warn!("cannot unpack the Python hook: {error}"));
        command.envs(path.map(|path| ("PYTHONPATH", path)));
    }
    for (ours, theirs) in [(variables::IB_TC, "NCCL_IB_TC"), (variables::IB_SL, "NCCL_IB_SL")] {
        command.envs(job::own_variable(ours).map(|value| (theirs, value)));
    }
    if let Some(id) = job::id() {
        let nodes =
            job::nodes().inspect_err(|error| log::warn!("{error}; ranks keep Slurm's order"));
        let nodes = nodes.unwrap_or_default();
        let planned = job::node_rank(&nodes);
        let order = ranks::follow_plan(&nodes, options.reorder);
        command.envs(order.variables);
        let rank = planned.or_else(|| job::variable("SLURM_NODEID")?.parse().ok());
        command.envs(rank.map(|rank| (NODE_RANK, rank.to_string())));
        let share = options.share.as_ref().and_then(|folder| std::path::absolute(folder).ok());
        command.envs(share.as_ref().map(|folder| (SHARE, folder)));
        if rank.unwrap_or(0) == 0 && job::variable("SLURM_LOCALID").is_none_or(|task| task == "0") {
            // The outer one of a pair leaves the ranks to the inner one.
            let outer = share.is_some() && job::variable("SLURM_STEP_NODELIST").is_none();
            if let Some(remark) = order.remark.filter(|_| !outer) {
                log::warn!("{remark}");
            }
            if let Some(misfit) = job::own_variable(variables::MISFIT).filter(|_| !outer) {
                log::warn!("the job runs as model:auto: {misfit}");
            }
            command.envs(lead(id, share).map(|path| (SLOT_FILE, path)));
        }
    }
    if options.ignores_sigpipe {
        signals::ignore_sigpipe_in(&mut command);
    }
    command.exec()
}

fn channel(id: u32, share: Option<PathBuf>) -> Option<Channel> {
    let folder = share.map(|share| share.join(format!("stagger-{id}")));
    let path = job::variable_os("PATH").unwrap_or_default();
    if !std::env::split_paths(&path).any(|folder| folder.join("squeue").is_file()) {
        return folder.filter(|folder| folder.is_dir()).map(Channel::Folder);
    }
    // Only the outer one, in the batch script, serves the folder.
    let folder = folder.filter(|_| job::variable("SLURM_STEP_NODELIST").is_none());
    let made = |folder: &PathBuf| {
        hook::private_folder(folder).inspect_err(|error| log::warn!("--share: {error}")).is_ok()
    };
    Some(Channel::Slurm(folder.filter(made)))
}

/// Starts the follower, and returns the path of its slot file.
fn lead(id: u32, share: Option<PathBuf>) -> Option<String> {
    let defaults = config::Controller::default();
    let until = clock::now() + defaults.lease_s.seconds();
    let lease = variables::lease(job::own_variable, until);
    let lease = lease
        .inspect_err(|error| log::warn!("{error}; the job starts with no slot"))
        .unwrap_or_default();
    let poll_s = job::own_variable(variables::POLL_S).and_then(|text| text.parse::<u32>().ok());
    let channel = channel(id, share);
    // Only the controller sets that variable.
    if channel.is_none() && poll_s.is_some() {
        log::warn!(
            "no squeue here and no folder from --share: the job keeps its first slot until that lapses, and cannot report"
        );
    }
    let poll = Duration::from_secs(poll_s.unwrap_or(defaults.poll_s.get()).max(1).into());
    let node = job::variable("SLURMD_NODENAME");
    let first = Notice { job: id, node, lease, timed: lease.is_some(), ..Notice::default() };
    let made = match &channel {
        Some(Channel::Slurm(folder)) => folder.clone(),
        _ => None,
    };
    let path = companion::spawn(&first, |file, alive| {
        follower::follow(file, &first, channel, poll, alive);
        made.inspect(|folder| _ = std::fs::remove_dir_all(folder));
    });
    path.inspect_err(|error| log::warn!("cannot follow the job's slot: {error}; it runs free")).ok()
}

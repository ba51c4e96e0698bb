//! `stagger run`: prepares the environment and then becomes the command, so that arguments,
//! signals, streams and the exit status need no forwarding. Nothing that goes wrong on the way
//! keeps the command from running.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use super::gate::{Notice, SLOT_FILE};
use super::{follower, job, unix_ms};
use crate::config;
use crate::slurm::variables;

const NODE_RANK: &str = "STAGGER_NODE_RANK";

/// Returns only if the program cannot be started. The process must have one thread.
pub fn exec(program: &OsString, arguments: &[OsString]) -> std::io::Error {
    let mut command = Command::new(program);
    command.args(arguments).env_remove(NODE_RANK).env_remove(SLOT_FILE);
    if !job::owns_variables() {
        variables::names().fold(&mut command, Command::env_remove);
    }
    if let Some(id) = job::id() {
        let nodes =
            job::nodes().inspect_err(|error| log::warn!("{error}; ranks keep Slurm's order"));
        let planned = nodes.ok().and_then(|nodes| job::node_rank(&nodes));
        let rank = planned.or_else(|| job::variable("SLURM_NODEID")?.parse().ok());
        command.envs(rank.map(|rank| (NODE_RANK, rank.to_string())));
        if rank.unwrap_or(0) == 0 && job::variable("SLURM_LOCALID").is_none_or(|task| task == "0") {
            command.envs(lead(id).map(|path| (SLOT_FILE, path)));
        }
    }
    command.exec()
}

/// Starts the follower, and returns the path of its slot file.
fn lead(id: u32) -> Option<String> {
    let defaults = config::Controller::default();
    let lease = variables::lease(
        job::own_variable,
        unix_ms() as u64 + 1000 * u64::from(defaults.lease_s.get()),
    );
    let lease = lease
        .inspect_err(|error| log::warn!("{error}; the job starts with no slot"))
        .unwrap_or_default();
    let poll_s = job::own_variable(variables::POLL_S)
        .and_then(|text| text.parse().ok())
        .unwrap_or(defaults.poll_s.get());
    let path =
        follower::spawn(&Notice { job: id, lease }, Duration::from_secs(poll_s.max(1).into()));
    path.inspect_err(|error| log::warn!("cannot follow the job's slot: {error}; it runs free")).ok()
}

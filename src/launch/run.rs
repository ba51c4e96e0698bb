//! `stagger run`: prepares the environment and then becomes the command, so that arguments,
//! signals, streams and the exit status need no forwarding. Nothing that goes wrong on the way
//! keeps the command from running.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use stagger_gate::tally::{self, Tally};
use stagger_gate::{Notice, SLOT_FILE};

use super::channel::Channel;
use super::follower::Follower;
use super::gate_link::GateLink;
use super::nccl::{self, Mode, Watch};
use super::output::{self, Output};
use super::place::Place;
use super::ranks::{NODE_RANK, ORDERED_NODES};
use super::{companion, hook, job, signals};
use crate::base::clock;
use crate::base::input::quoted;
use crate::config;
use crate::slurm::variables;

pub(crate) const SHARE: &str = "STAGGER_SHARE";
/// A node with NVIDIA's or AMD's driver has one of these.
const GPUS: [&str; 2] = ["/dev/nvidiactl", "/dev/kfd"];

pub(crate) struct Options {
    /// A folder that a container and the batch host both see.
    pub share: Option<PathBuf>,
    pub hook: bool,
    pub reorder: bool,
    pub nccl: Option<Mode>,
    /// Whether this process began with SIGPIPE ignored, which Rust's runtime hides.
    pub ignores_sigpipe: bool,
}

/// Returns only if the program cannot be started. The process must have one thread.
pub(crate) fn exec(program: &OsString, arguments: &[OsString], options: &Options) -> io::Error {
    let mut command = Command::new(program);
    command.args(arguments).env_remove(NODE_RANK).env_remove(ORDERED_NODES).env_remove(SLOT_FILE);
    command.env_remove(tally::KEY);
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
        join(id, Place::find(program, options.reorder), options, &mut command);
    }
    if options.ignores_sigpipe {
        signals::ignore_sigpipe_in(&mut command);
    }
    command.exec()
}

/// Gives the command its part in job `id`.
fn join(id: u32, place: Place, options: &Options, command: &mut Command) {
    command.envs(place.order.variables.iter().cloned());
    let share = options.share.as_ref().and_then(|folder| std::path::absolute(folder).ok());
    command.envs(share.as_ref().map(|folder| (SHARE, folder)));
    let folder = share.map(|share| share.join(format!("stagger-{id}")));
    // The outer one of a pair leaves the ranks, and all that there is to say, to the inner one.
    let is_outer = folder.is_some() && job::variable("SLURM_STEP_NODELIST").is_none();

    // For an inner `stagger run`.
    command.envs(options.nccl.map(|mode| (nccl::MODE, mode.name())));
    let asked = options.nccl.or_else(Mode::of_variable);
    let mode = asked.unwrap_or(if job::owns_variables() { Mode::Measure } else { Mode::Off });
    let loads = mode != Mode::Off && place.on_leaders_node && place.nodes != 1 && !place.spreads;
    let is_expected = asked.is_some() || GPUS.iter().any(|path| Path::new(path).exists());
    let (plugin, of_plugin) =
        if loads { nccl::variable(folder.as_deref(), is_expected) } else { (None, None) };
    let step = job::variable("SLURM_STEP_ID").and_then(|step| step.parse().ok());
    let key = u64::from(id) << 32 | u64::from(step.unwrap_or(u32::MAX));
    if let Some(plugin) = &plugin {
        command.env(nccl::PLUGIN, plugin).env(tally::KEY, key.to_string());
    }
    if !place.leads {
        return;
    }
    let misfit = job::own_variable(variables::MISFIT);
    let misfit = misfit.map(|misfit| format!("the job runs as model:auto: {misfit}"));
    let unknown = variables::unknown_model(id, job::variable).map(|name| {
        let advice = "use model:auto, or a name from `stagger profile list`";
        format!("there is no model {}, so the job runs as if untagged; {advice}", quoted(&name))
    });
    for remark in [unknown, misfit, place.order.remark, of_plugin].iter().flatten() {
        if !is_outer {
            log::warn!("{remark}");
        }
    }
    let watch = |file: &File| {
        let tally = plugin.is_some().then(|| Tally::new(file, key)).transpose()?;
        Ok(tally.map(|tally| Watch::new(tally, mode == Mode::Hold, place.nodes)))
    };
    let advice = output::advice(options.hook, plugin.is_some() && mode == Mode::Measure);
    let advice = (!is_outer && !place.spreads).then_some(advice);
    let path = lead(id, folder, watch, advice, place.order.is_left);
    let path =
        path.inspect_err(|error| log::warn!("cannot follow the job's slot: {error}; it runs free"));
    command.envs(path.map(|path| (SLOT_FILE, path)));
}

fn channel(folder: Option<PathBuf>) -> Option<Channel> {
    let path = job::variable_os("PATH").unwrap_or_default();
    if !std::env::split_paths(&path).any(|folder| folder.join("squeue").is_file()) {
        return folder.filter(|folder| folder.is_dir()).map(Channel::Folder);
    }
    // Only the outer one, in the batch script, serves the folder.
    let folder = folder.filter(|_| job::variable("SLURM_STEP_NODELIST").is_none());
    let made = |folder: &PathBuf| {
        hook::private_folder(folder).inspect_err(|error| log::warn!("--share: {error}")).is_ok()
    };
    Some(Channel::Slurm(folder.filter(made).inspect(|folder| nccl::lend(folder))))
}

/// Starts the follower, and returns the path of its slot file.
fn lead(
    id: u32,
    folder: Option<PathBuf>,
    watch: impl FnOnce(&File) -> io::Result<Option<Watch>>,
    advice: Option<String>,
    unordered: bool,
) -> io::Result<String> {
    let defaults = config::Controller::default();
    let until = clock::now() + defaults.lease_s.seconds();
    let lease = variables::lease(job::own_variable, until);
    let lease = lease
        .inspect_err(|error| log::warn!("{error}; the job starts with no slot"))
        .unwrap_or_default();
    let poll_s = job::own_variable(variables::POLL_S).and_then(|text| text.parse::<u32>().ok());
    let channel = channel(folder);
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
    let file = companion::slot_file(&first)?;
    // These exist before the command does, so that no gate can come too early for them.
    let (gate, watch) = (GateLink::new(&file)?, watch(&file)?);
    companion::spawn(&file, &gate.descriptors(), |command, stream| {
        let output = Output::new(stream, advice, job::own_variable(variables::MODEL).is_some());
        Follower::new(first, &file, gate, watch, output, unordered).follow(channel, poll, command);
        made.inspect(|folder| _ = std::fs::remove_dir_all(folder));
    })
}

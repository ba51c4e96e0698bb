use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::launch::nccl::Mode;
use crate::launch::run::{self, Options, SHARE};

/// Run a command with its node's rank and the job's slot
///
/// It goes between srun and the training command. Ranks follow the planned order, and PyTorch
/// measures itself and keeps to the job's slot, with no change to the script. With no slot, or outside Slurm, the command simply runs.
#[derive(clap::Args)]
pub(super) struct Args {
    /// For a container with no Slurm commands: a folder that it has mounted. Give it to an outer
    /// `stagger run srun ...` in the batch script
    #[arg(long, value_name = "FOLDER", env = SHARE)]
    share: Option<PathBuf>,
    /// Leave PYTHONPATH alone, so that nothing is added to Python
    #[arg(long)]
    no_hook: bool,
    /// Leave SLURM_PROCID, SLURM_NODEID and torchrun's ranks in their usual order
    #[arg(long)]
    keep_ranks: bool,
    /// What stagger's plugin does inside NCCL [default: STAGGER_NCCL, or else measure]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    nccl: Option<Mode>,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub(super) fn main(args: &Args, ignores_sigpipe: bool) -> ExitCode {
    let (program, arguments) = args.command.split_first().expect("clap requires a command");
    let options = Options {
        share: args.share.clone(),
        hook: !args.no_hook,
        reorder: !args.keep_ranks,
        nccl: args.nccl,
        ignores_sigpipe,
    };
    let error = run::exec(program, arguments, &options);
    eprintln!("stagger: cannot run {program:?}: {error}");
    // As a shell does.
    ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 })
}

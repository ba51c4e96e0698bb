use std::ffi::OsString;
use std::process::ExitCode;

/// Run a command with its node's rank and the job's slot
///
/// It goes between srun and the training command. The command gets STAGGER_NODE_RANK, and its gate
/// follows the job's slot as that changes. With no slot, or outside Slurm, the command simply runs.
#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn main(args: &Args) -> ExitCode {
    let (program, arguments) = args.command.split_first().expect("clap requires a command");
    let error = stagger::launch::run::exec(program, arguments);
    eprintln!("stagger: cannot run {program:?}: {error}");
    // As a shell does.
    ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 })
}

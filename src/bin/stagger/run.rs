use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use stagger::launch::run::{self, Options, SHARE};

/// Run a command with its node's rank and the job's slot
///
/// It goes between srun and the training command. Ranks follow the planned order, and PyTorch
/// measures itself and keeps to the job's slot, with no change to the script. With no slot, or outside Slurm, the command simply runs.
#[derive(clap::Args)]
pub struct Args {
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
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

static IGNORES_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so only a constructor sees what was inherited.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_sigpipe;

extern "C" fn note_sigpipe() {
    // SAFETY: zeroes are a valid action, and with no new action the call only reads the old one.
    let handler = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &raw mut action);
        action.sa_sigaction
    };
    IGNORES_SIGPIPE.store(handler == libc::SIG_IGN, Ordering::Relaxed);
}

pub fn main(args: &Args) -> ExitCode {
    let (program, arguments) = args.command.split_first().expect("clap requires a command");
    let options = Options {
        share: args.share.clone(),
        hook: !args.no_hook,
        reorder: !args.keep_ranks,
        ignores_sigpipe: IGNORES_SIGPIPE.load(Ordering::Relaxed),
    };
    let error = run::exec(program, arguments, &options);
    eprintln!("stagger: cannot run {program:?}: {error}");
    // As a shell does.
    ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 })
}

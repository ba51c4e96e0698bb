use std::path::PathBuf;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

/// Write the man pages and the shell completions, for packaging
#[derive(clap::Args)]
pub(super) struct Args {
    folder: PathBuf,
}

pub(super) fn main(args: &Args) -> Result<()> {
    std::fs::create_dir_all(&args.folder)?;
    clap_mangen::generate_to(super::Cli::command(), &args.folder)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut super::Cli::command(), "stagger", &args.folder)?;
    }
    Ok(())
}

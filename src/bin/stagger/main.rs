//! The `stagger` command.

mod hostfile;
mod manual;
mod mimic;
mod output;
mod plan;
mod run;
mod status;
mod topology;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A network-aware scheduler for ML training on Slurm
#[derive(Parser)]
#[command(name = "stagger", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Topology(topology::Args),
    Plan(plan::Args),
    Status(status::Args),
    Run(run::Args),
    Hostfile(hostfile::Args),
    Mimic(mimic::Args),
    #[command(hide = true)]
    Manual(manual::Args),
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("STAGGER_LOG", "warn"))
        .format(|out, record| writeln!(out, "stagger: {}", record.args()))
        .init();
    let result = match Cli::parse().command {
        Command::Topology(args) => topology::main(&args),
        Command::Plan(args) => plan::main(&args),
        Command::Status(args) => status::main(&args),
        Command::Run(args) => return run::main(&args),
        Command::Hostfile(args) => hostfile::main(&args),
        Command::Mimic(args) => mimic::main(&args),
        Command::Manual(args) => manual::main(&args),
    };
    match result {
        Err(error) if !output::reader_left(&error) => {
            eprintln!("stagger: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

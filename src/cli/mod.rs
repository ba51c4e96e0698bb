//! The commands: their flags, and what they print.

mod collect;
mod compare;
mod doctor;
mod explain;
mod hostfile;
mod itinerary;
mod manual;
mod measured;
mod mimic;
mod output;
mod page;
mod plan;
mod probe;
mod profile;
mod ration;
mod replay;
mod report;
mod run;
mod simulate;
mod site;
mod standing;
mod status;
mod timeline;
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
    Run(run::Args),
    Status(status::Args),
    Explain(explain::Args),
    Report(report::Args),
    Profile(profile::Args),
    Hostfile(hostfile::Args),
    Mimic(mimic::Args),
    Topology(topology::Args),
    Plan(plan::Args),
    Simulate(simulate::Args),
    Replay(replay::Args),
    Doctor(doctor::Args),
    Collect(collect::Args),
    Ration(ration::Args),
    #[command(hide = true)]
    Manual(manual::Args),
    #[command(hide = true)]
    Probe(probe::Args),
}

/// `ignores_sigpipe` is whether the process began with that signal ignored.
pub fn main(ignores_sigpipe: bool) -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("STAGGER_LOG", "warn"))
        .format(|out, record| {
            writeln!(out, "stagger: {}", output::plain(&record.args().to_string()))
        })
        .init();
    let result = match Cli::parse().command {
        Command::Run(args) => return run::main(&args, ignores_sigpipe),
        Command::Status(args) => status::main(&args),
        Command::Explain(args) => explain::main(&args),
        Command::Report(args) => report::main(&args),
        Command::Collect(args) => collect::main(&args),
        Command::Profile(args) => profile::main(&args),
        Command::Hostfile(args) => hostfile::main(&args),
        Command::Mimic(args) => mimic::main(&args),
        Command::Topology(args) => topology::main(&args),
        Command::Plan(args) => plan::main(&args),
        Command::Simulate(args) => simulate::main(&args),
        Command::Replay(args) => replay::main(&args),
        Command::Doctor(args) => doctor::main(&args),
        Command::Ration(args) => ration::main(&args),
        Command::Manual(args) => manual::main(&args),
        Command::Probe(args) => probe::main(&args),
    };
    match result {
        Err(error) if !output::reader_left(&error) => {
            eprintln!("stagger: {}", output::plain(&format!("{error:#}")));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

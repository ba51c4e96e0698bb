use anyhow::Result;

/// One node's part when `stagger doctor --nodes` tries the ports of yielding
#[derive(clap::Args)]
pub(super) struct Args {
    other: String,
    #[arg(value_parser = clap::value_parser!(u16).range(1..=65_472))]
    port: u16,
}

pub(super) fn main(args: &Args) -> Result<()> {
    Ok(crate::doctor::notices::probe(&args.other, args.port)?)
}

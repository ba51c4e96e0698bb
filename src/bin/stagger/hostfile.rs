use anyhow::{Result, ensure};
use stagger::launch::job;

use crate::output;

/// Print this job's nodes in rank order, for srun --distribution=arbitrary
///
/// Save it to a file, and name that file in SLURM_HOSTFILE.
#[derive(clap::Args)]
pub struct Args {
    /// How often to list each node
    #[arg(long, value_name = "N", env = "SLURM_NTASKS_PER_NODE", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    tasks_per_node: u16,
}

pub fn main(args: &Args) -> Result<()> {
    let nodes = job::nodes()?;
    ensure!(!nodes.is_empty(), "not in a Slurm job: SLURM_JOB_NODELIST is not set");
    nodes
        .iter()
        .try_for_each(|node| output::print(&format!("{node}\n").repeat(args.tasks_per_node.into())))
}

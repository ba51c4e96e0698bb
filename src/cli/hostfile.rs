use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::output;
use crate::base::hostlist;
use crate::launch::job::{self, counts, variable};

/// Print this job's nodes in rank order, for srun --distribution=arbitrary
///
/// Save it to a file, and name that file in SLURM_HOSTFILE.
#[derive(clap::Args)]
pub(super) struct Args {
    /// How often to list each node [default: once for each of the job's tasks on it]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    tasks_per_node: Option<u16>,
}

pub(super) fn main(args: &Args) -> Result<()> {
    let nodes = job::nodes()?;
    ensure!(!nodes.is_empty(), "not in a Slurm job: SLURM_JOB_NODELIST is not set");
    let tasks = match args.tasks_per_node {
        Some(each) => vec![each; nodes.len()],
        None => tasks(&nodes).context("cannot count the tasks; give --tasks-per-node")?,
    };
    let lines = |(node, tasks): (&String, u16)| format!("{node}\n").repeat(tasks.into());
    nodes.iter().zip(tasks).map(lines).try_for_each(|lines| output::print(&lines))
}

/// The number of tasks on each of these nodes.
fn tasks(nodes: &[String]) -> Result<Vec<u16>> {
    let (list, name) = match variable("SLURM_STEP_NODELIST") {
        Some(list) => (Some(list), "SLURM_STEP_TASKS_PER_NODE"),
        None => (variable("SLURM_JOB_NODELIST"), "SLURM_TASKS_PER_NODE"),
    };
    let each = counts("SLURM_NTASKS_PER_NODE")?.into_iter().max();
    let laid_out = counts(name)?;
    // With no number of tasks asked for, the variable counts CPUs.
    let asked = ["SLURM_NTASKS", "SLURM_NPROCS"].into_iter().find_map(variable);
    let most = laid_out.iter().copied().max();
    if asked.is_none() || most.is_none() || each.is_some() && most > each {
        let total = asked.and_then(|total| total.parse::<usize>().ok());
        if each.is_none() && total > Some(nodes.len()) {
            log::warn!(
                "the tasks on each node are not known, so it is listed once; give --tasks-per-node"
            );
        }
        return Ok(vec![each.unwrap_or(1); nodes.len()]);
    }
    // The counts are in Slurm's order of the nodes, not in rank order.
    let listed = hostlist::expand(&list.unwrap_or_default())?.into_iter().unique().collect_vec();
    let (counted, present) = (laid_out.len(), listed.len());
    ensure!(counted == present, "{name} is for {counted} nodes, and there are {present}");
    let by_node: FxHashMap<String, u16> = listed.into_iter().zip(laid_out).collect();
    Ok(nodes.iter().map(|node| by_node[node]).collect())
}

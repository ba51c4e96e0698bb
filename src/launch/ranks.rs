//! Making a step's ranks follow the planned order of its nodes.
//!
//! Everything here is decided from variables that all nodes of the step share, so that every node
//! is reordered or none is.

use super::job::{self, variable};
use crate::slurm::variables;

pub(super) const NODE_RANK: &str = "STAGGER_NODE_RANK";
/// Set, to the number of nodes, where the Python hook is to reorder torchrun's.
pub(super) const ORDERED_NODES: &str = "STAGGER_ORDERED_NODES";

/// The variables to set, for the node that is `rank` among `nodes`.
pub(super) fn follow_plan(nodes: &[String], rank: usize) -> Vec<(&'static str, String)> {
    let listed =
        variable("SLURM_STEP_NODELIST").and_then(|list| crate::slurm::hostlist::expand(&list).ok());
    // Scripts send everyone to the first node to meet, so rank 0 must stay there.
    let planned = job::own_variable(variables::NODE_ORDER).is_some() && nodes.len() > 2;
    if !planned || listed.is_none_or(|listed| listed.len() != nodes.len() || listed[0] != nodes[0])
    {
        return Vec::new();
    }
    let mut changed = vec![(ORDERED_NODES, nodes.len().to_string())];
    let number = |name| variable(name)?.parse::<usize>().ok();
    let each = variable("SLURM_STEP_TASKS_PER_NODE").and_then(|tasks| {
        tasks.strip_suffix(&format!("(x{})", nodes.len()))?.parse::<usize>().ok()
    });
    let in_blocks = variable("SLURM_DISTRIBUTION")
        .is_none_or(|how| how.starts_with("block") || each == Some(1) && how.starts_with("cyclic"));
    if let (Some(each), Some(local), true) = (each, number("SLURM_LOCALID"), in_blocks) {
        for (name, copy, value) in
            [("SLURM_PROCID", "RANK", rank * each + local), ("SLURM_NODEID", "NODE_RANK", rank)]
        {
            let copied = variable(copy).is_some() && variable(copy) == variable(name);
            changed.extend(
                [name]
                    .into_iter()
                    .chain(copied.then_some(copy))
                    .map(|name| (name, value.to_string())),
            );
        }
    }
    changed
}

//! Making a step's ranks follow the planned order of its nodes.
//!
//! Everything here is decided from variables that all nodes of the step share, so that every node
//! is reordered or none is.

use rustc_hash::FxHashSet;

use super::job::{self, variable};
use crate::base::hostlist;
use crate::slurm::variables;

pub(super) const NODE_RANK: &str = "STAGGER_NODE_RANK";
/// Set, to the number of nodes, where the Python hook is to reorder torchrun's.
pub(super) const ORDERED_NODES: &str = "STAGGER_ORDERED_NODES";

#[derive(Default)]
pub(super) struct Order {
    pub variables: Vec<(&'static str, String)>,
    /// Why the ranks, or some of them, do not follow the plan.
    pub remark: Option<String>,
}

/// `nodes` are those of [`job::nodes`].
pub(super) fn follow_plan(nodes: &[String], reorder: bool) -> Order {
    let list = |text: Option<String>| hostlist::expand(&text?).ok();
    let step = list(variable("SLURM_STEP_NODELIST"));
    let listed = step.clone().or_else(|| list(variable("SLURM_JOB_NODELIST"))).unwrap_or_default();
    let Some(planned) =
        list(job::own_variable(variables::NODE_ORDER)).filter(|_| !nodes.is_empty())
    else {
        return Order::default();
    };
    let planned: FxHashSet<&String> = planned.iter().collect();
    let left = |why: &str| Order {
        variables: Vec::new(),
        remark: Some(format!("ranks keep Slurm's order, not the planned one: {why}")),
    };
    if !nodes.iter().all(|node| planned.contains(node)) {
        return left("the plan does not cover all of these nodes");
    }
    // An arbitrary distribution lists a node once for each task.
    let mut runs = listed.clone();
    runs.dedup();
    let mut order = match job::node_rank(nodes) {
        _ if !reorder => left("--keep-ranks was given"),
        _ if step.is_none() => left("`stagger run` is not inside a step; put it after srun"),
        _ if listed.len() != nodes.len() => left("the step's host file decides"),
        // Scripts send everyone to the first node to meet.
        _ if listed[0] != nodes[0] => left("rank 0 would leave the step's first node"),
        None => left("SLURMD_NODENAME is not among the step's nodes"),
        Some(_) if nodes.len() <= 2 => Order::default(),
        Some(rank) => renumber(nodes.len(), rank),
    };
    // Where Slurm's order is the planned one, nothing is lost.
    order.remark.take_if(|_| runs == nodes);
    order
}

/// For the node that is `rank` among `count`.
fn renumber(count: usize, rank: usize) -> Order {
    let mut variables = vec![(ORDERED_NODES, count.to_string())];
    let each = variable("SLURM_STEP_TASKS_PER_NODE")
        .and_then(|tasks| tasks.strip_suffix(&format!("(x{count})"))?.parse::<usize>().ok());
    let local = variable("SLURM_LOCALID").and_then(|task| task.parse::<usize>().ok());
    let in_blocks = variable("SLURM_DISTRIBUTION")
        .is_none_or(|how| how.starts_with("block") || each == Some(1) && how.starts_with("cyclic"));
    let (Some(each), Some(local), true) = (each, local, in_blocks) else {
        let why = match each {
            None => "the nodes do not all have the same number of tasks",
            Some(_) => "the tasks are not distributed in blocks",
        };
        let remark = format!("SLURM_PROCID keeps Slurm's order, not the planned one: {why}");
        return Order { variables, remark: Some(remark) };
    };
    for (name, copy, value) in
        [("SLURM_PROCID", "RANK", rank * each + local), ("SLURM_NODEID", "NODE_RANK", rank)]
    {
        let copied = variable(copy).is_some() && variable(copy) == variable(name);
        let names = [name].into_iter().chain(copied.then_some(copy));
        variables.extend(names.map(|name| (name, value.to_string())));
    }
    Order { variables, remark: None }
}

//! Making a step's ranks follow the planned order of its nodes.
//!
//! Everything here is decided from variables that all nodes of the step share, so that every node
//! is reordered or none is.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::job::{self, variable};
use crate::base::hostlist;
use crate::slurm::variables::{self, TaskOrder};

pub(super) const NODE_RANK: &str = "STAGGER_NODE_RANK";
/// Set, to the number of nodes, where the Python hook is to reorder torchrun's.
pub(super) const ORDERED_NODES: &str = "STAGGER_ORDERED_NODES";

#[derive(Default)]
pub(super) struct Order {
    pub variables: Vec<(&'static str, String)>,
    /// How the ranks differ from Slurm's tasks, or why some of them do not follow the plan.
    pub remark: Option<String>,
    /// No rank follows the plan.
    pub is_left: bool,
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
        is_left: true,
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
        Some(rank) => renumber(nodes, &listed, rank),
    };
    // Where Slurm's order is the planned one, nothing is lost.
    let (slurms, ours) = task_orders(nodes, &runs);
    order.remark.take_if(|_| runs == nodes && slurms == ours);
    order
}

fn distribution() -> String {
    variable("SLURM_DISTRIBUTION").unwrap_or("block".into())
}

/// The step's nodes in the order of Slurm's tasks, and in that of our ranks. From Slurm 26.05,
/// tasks in blocks follow the topology, while the nodes are still numbered as they are listed.
fn task_orders(nodes: &[String], listed: &[String]) -> (Vec<String>, Vec<String>) {
    let present: FxHashSet<&String> = nodes.iter().collect();
    let within = |list: &str| {
        let mut order = hostlist::expand(list).ok()?;
        order.retain(|node| present.contains(node));
        (order.iter().all_unique() && order.len() == nodes.len()).then_some(order)
    };
    let given = job::own_variable(variables::TASK_ORDER).and_then(|it| TaskOrder::parse(&it));
    let given = given.filter(|_| distribution().starts_with("block"));
    match given.and_then(|it| within(&it.slurms).zip(within(&it.ours))) {
        Some((slurms, ours)) if slurms[0] != ours[0] => (slurms.clone(), slurms),
        orders => orders.unwrap_or_else(|| (listed.to_vec(), nodes.to_vec())),
    }
}

/// For the node that is `rank` among `nodes`. `listed` has the same nodes in Slurm's order.
fn renumber(nodes: &[String], listed: &[String], rank: usize) -> Order {
    let mut variables = vec![(ORDERED_NODES, nodes.len().to_string())];
    let counts = job::counts("SLURM_STEP_TASKS_PER_NODE").ok().filter(|it| it.len() == nodes.len());
    let local = variable("SLURM_LOCALID").and_then(|task| task.parse::<usize>().ok());
    let (how, (by_task, by_rank)) = (distribution(), task_orders(nodes, listed));
    let layout = |order: &[String]| {
        let counts: FxHashMap<&String, u16> = listed.iter().zip(counts.clone()?).collect();
        Tasks::laid_out(order.iter().map(|node| counts[node].into()).collect(), &how)
    };
    if how.starts_with("arbitrary") {
        let remark = "SLURM_PROCID follows the step's host file, which has the planned order if it is from `stagger hostfile`";
        return Order { variables, remark: Some(remark.into()), is_left: false };
    }
    let (Some(ours), Some(slurms), Some(local)) = (layout(&by_rank), layout(&by_task), local)
    else {
        let why = "the tasks are neither in blocks nor dealt evenly; use `srun -m block`";
        let remark = format!("SLURM_PROCID keeps Slurm's order, not the planned one: {why}");
        return Order { variables, remark: Some(remark), is_left: false };
    };
    let planned: FxHashMap<&String, Tasks> = by_rank.iter().zip(ours).collect();
    let own = planned[&nodes[rank]];
    let moves_tasks = by_task != by_rank;
    let task = moves_tasks.then(|| ("SLURM_PROCID", "RANK", own.nth(local)));
    for (name, copy, value) in task.into_iter().chain([("SLURM_NODEID", "NODE_RANK", rank)]) {
        let copied = variable(copy).is_some() && variable(copy) == variable(name);
        let names = [name].into_iter().chain(copied.then_some(copy));
        variables.extend(names.map(|name| (name, value.to_string())));
    }
    let tasks = || (0..own.count).map(|task| own.nth(task)).join(",");
    variables.extend(moves_tasks.then(|| ("SLURM_GTIDS", tasks())));
    // Only the leader prints the map.
    if (rank, local) != (0, 0) || !moves_tasks {
        return Order { variables, ..Order::default() };
    }

    let moved = by_task.iter().zip(slurms).filter(|(node, tasks)| planned[node] != *tasks);
    let map = moved.map(|(node, tasks)| format!("{node} {tasks} -> {}", planned[node])).join("; ");
    let remark = "ranks follow the planned order; Slurm's tasks, as in srun -l, %t and PMI_RANK";
    let remark = Some(format!("{remark}, have become these ranks: {map}"));
    Order { variables, remark, is_left: false }
}

/// The numbers of one node's tasks.
#[derive(Clone, Copy, PartialEq)]
struct Tasks {
    first: usize,
    step: usize,
    count: usize,
}

impl Tasks {
    /// For nodes with these numbers of tasks, under the distribution `how`.
    fn laid_out(counts: Vec<usize>, how: &str) -> Option<Vec<Self>> {
        let dealt = how.starts_with("cyclic") && counts.iter().all_equal();
        let mut next = 0;
        let tasks = |&count: &usize| {
            let (step, taken) = if dealt { (counts.len(), 1) } else { (1, count) };
            next += taken;
            Self { first: next - taken, step, count }
        };
        (dealt || how.starts_with("block")).then(|| counts.iter().map(tasks).collect())
    }

    fn nth(self, task: usize) -> usize {
        self.first + task * self.step
    }
}

impl std::fmt::Display for Tasks {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.step {
            1 if self.count > 1 => write!(to, "{}-{}", self.first, self.nth(self.count - 1)),
            _ => write!(to, "{}", (0..self.count).map(|task| self.nth(task)).join(",")),
        }
    }
}

//! What Slurm offers a job, narrowed to the choices that Slurm's own policy leaves open.
//!
//! Stock cons_tres checks a node set of the right size for resources, but no longer for node
//! weights or packing. So a candidate differs from stock's choice only by swapping idle nodes
//! for other idle nodes of the same weight.

use itertools::Itertools;

use crate::fabric::{NodeId, Tree};

#[derive(Clone, Copy, Debug)]
pub struct OfferedNode {
    pub id: NodeId,
    pub weight: u64,
    pub idle: bool,
    /// Stock chose it.
    pub chosen: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub count: usize,
    /// Every candidate has these.
    pub kept: Vec<NodeId>,
    /// The rest come from these.
    pub free: Vec<NodeId>,
    /// For each of `free`, or for none: the run time that it has been given so far.
    pub worked_s: Vec<f64>,
    /// Stock's choice, if it was asked.
    pub stock: Option<Vec<NodeId>>,
    /// The job's `--switches`.
    pub max_leaves: Option<usize>,
    /// The job's `--segment`, or 0: it takes a multiple of so many nodes from each leaf.
    pub segment: usize,
    /// For a job that asks for GPUs and leaves their nodes open.
    pub gpus: Option<Gpus>,
}

#[derive(Clone, Debug)]
pub struct Gpus {
    pub wanted: u32,
    /// Those with a GPU free, in Slurm's order.
    pub nodes: Vec<GpuNode>,
    pub max_nodes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct GpuNode {
    pub id: NodeId,
    pub free: u32,
    pub total: u32,
    /// The run time, in seconds for each of its GPUs, that it has been given so far.
    pub worked_s: f64,
}

impl GpuNode {
    pub fn is_idle(&self) -> bool {
        self.free == self.total
    }
}

impl Offer {
    /// Any `count` of these nodes will do.
    pub fn plain(count: usize, free: Vec<NodeId>) -> Self {
        Self { count, free, ..Self::default() }
    }

    /// Whether these nodes keep to the job's `--switches` and `--segment`.
    pub(crate) fn allows(&self, tree: &Tree, nodes: &[NodeId]) -> bool {
        let on_leaves = || nodes.iter().counts_by(|&node| tree.home(node));
        self.max_leaves.is_none_or(|limit| on_leaves().len() <= limit)
            && (self.segment <= 1 || on_leaves().values().all(|count| count % self.segment == 0))
    }

    /// Leaves only the free nodes that make whole segments. `None` if stock's own choice is not made
    /// of them, as when a segment is larger than a block.
    pub(crate) fn in_segments(mut self, tree: &Tree, segment: usize) -> Option<Self> {
        self.segment = segment.min(self.count);
        if self.segment <= 1 {
            return Some(self);
        }
        let on_leaves = |nodes: &[NodeId]| nodes.iter().counts_by(|&node| tree.home(node));
        let (kept, mut spare) = (on_leaves(&self.kept), on_leaves(&self.free));
        for (leaf, count) in &mut spare {
            *count = (*count + kept.get(leaf).unwrap_or(&0)) % self.segment;
        }
        self.free.reverse();
        self.free.retain(|&node| {
            let spare = spare.entry(tree.home(node)).or_default();
            std::mem::replace(spare, spare.saturating_sub(1)) == 0
        });
        self.free.reverse();
        let is_whole = on_leaves(self.stock.as_ref()?).values().all(|it| it % self.segment == 0);
        is_whole.then_some(self)
    }

    /// With no node chosen, the job takes the idle nodes of lowest weight. `None` if there is
    /// nothing to choose.
    pub fn new(count: usize, nodes: &[OfferedNode], max_leaves: Option<usize>) -> Option<Self> {
        let ids = |keep: &dyn Fn(&OfferedNode) -> bool| -> Vec<NodeId> {
            nodes.iter().filter(|node| keep(node)).map(|node| node.id).collect()
        };
        let idle = || nodes.iter().filter(|node| node.idle);
        let stock = Some(ids(&|node| node.chosen)).filter(|chosen| !chosen.is_empty());
        let (weight, kept) = match &stock {
            Some(chosen) if chosen.len() != count => return None,
            Some(_) => {
                let weight = idle().filter(|node| node.chosen).map(|node| node.weight).max()?;
                (weight, ids(&|node| node.chosen && (!node.idle || node.weight < weight)))
            }
            None => {
                let mut weights: Vec<u64> = idle().map(|node| node.weight).collect();
                let last = count.checked_sub(1).filter(|&last| last < weights.len())?;
                let weight = *weights.select_nth_unstable(last).1;
                (weight, ids(&|node| node.idle && node.weight < weight))
            }
        };
        Some(Self {
            count,
            kept,
            free: ids(&|node| node.idle && node.weight == weight),
            stock,
            max_leaves,
            ..Self::default()
        })
    }
}

//! From the nodes that Slurm offers to the node sets that it is asked to validate.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::terms::{NoModel, Size, Terms};
use super::{Controller, SlurmJob};
use crate::fabric::NodeId;
use crate::message::Fallback;
use crate::place::{Answer, GpuNode, Gpus, Offer, OfferedNode, Source, Stock};
use crate::scheduler::Placing;
use crate::slurm::tag;

/// The run time of a job with no limit.
pub(super) const UNLIMITED_S: u32 = 86_400;
const MAX_NODE_GPUS: u32 = 64;

#[derive(Clone, Copy, Debug, Default)]
pub struct SlurmNode<'a> {
    pub name: &'a str,
    pub weight: u64,
    pub idle: bool,
    /// Stock chose it.
    pub chosen: bool,
    pub gpus: u32,
    pub free_gpus: u32,
}

pub struct SlurmOffer<'a> {
    pub nodes: &'a [SlurmNode<'a>],
    pub wanted: usize,
    pub max_nodes: usize,
    pub max_leaves: Option<usize>,
}

/// A ranking, and for each candidate up to stock's own, its nodes' places in the offer.
pub struct Proposals {
    pub(super) placing: Placing,
    pub(super) terms: Terms,
    pub indices: Vec<Vec<usize>>,
}

/// What came of the last offer. Slurm starts a job, if at all, right after it has chosen its nodes.
#[derive(Default)]
pub(super) struct LastOffer {
    /// Not the job's id, since a task of an array gets a new one between its offer and its start.
    owner: u64,
    pub placing: Option<Placing>,
    pub fallback: Option<Fallback>,
}

impl LastOffer {
    fn new(job: SlurmJob) -> Self {
        let owner = FxBuildHasher.hash_one((job.user, job.name, job.comment));
        Self { owner, ..Self::default() }
    }

    /// It is empty if it was another job's.
    pub(super) fn take_for(&mut self, job: SlurmJob) -> Self {
        Some(std::mem::take(self)).filter(|it| it.owner == Self::new(job).owner).unwrap_or_default()
    }
}

impl Controller {
    /// Whether it has anything to say about this job's nodes, with or without stock's choice.
    pub fn steers(&mut self, job: SlurmJob, stock_asked: bool) -> bool {
        (self.last_offer.fallback, self.last_drawn) = (None, Some(job.id));
        let policy = self.site.config.policy_for(job.partition);
        let stock = policy.placer.needs().stock;
        let fast =
            stock == Stock::Optional && !policy.observed && self.site.config.placement.fast_path;
        if !policy.observed
            && self.site.config.experiment.leaves_to_stock(job.id)
            && self.model_name(job).is_ok()
        {
            self.fall_back(job, Fallback::Experiment);
            return false;
        }
        if self.site.config.paused || stock == Stock::Stands || !(stock_asked || fast) {
            return false;
        }
        let cause = match self.model_name(job) {
            Err(NoModel::Untagged) => return false,
            Err(NoModel::Unknown(_)) => Fallback::UnknownModel,
            Ok(_) if job.pinned => Fallback::Pinned,
            Ok(_) if self.site.view_in(job.partition).is_none() => Fallback::Topology,
            Ok(_) if !self.is_caught_up() => Fallback::CatchingUp,
            Ok(_) => return true,
        };
        self.fall_back(job, cause);
        false
    }

    /// Counts a job that is left to stock, and notes why in case that it now starts.
    pub fn fall_back(&mut self, job: SlurmJob, cause: Fallback) {
        self.metrics.fallbacks.get_or_create(&[("cause", cause.into())]).inc();
        self.last_offer = LastOffer { fallback: Some(cause), ..LastOffer::new(job) };
    }

    /// `None` if stock's choice stands.
    pub fn propose(&mut self, job: SlurmJob, given: &SlurmOffer) -> Option<Proposals> {
        let name = self.model_name(job).ok().filter(|_| !self.site.config.paused)?;
        self.last_offer = LastOffer::new(job);
        self.rank(job, name, given).inspect_err(|&cause| self.fall_back(job, cause)).ok()
    }

    fn rank(
        &mut self,
        job: SlurmJob,
        name: String,
        given: &SlurmOffer,
    ) -> Result<Proposals, Fallback> {
        let view = self.site.view_in(job.partition).ok_or(Fallback::Topology)?.clone();
        let (cluster, tree) = (&view.cluster, &view.cluster.fabric.tree);
        let mut index_of = vec![usize::MAX; tree.node_count()];
        let known = |(index, node): (usize, &SlurmNode)| {
            let id = view.node(node.name)?;
            let first = std::mem::replace(&mut index_of[id.index()], index) == usize::MAX;
            first.then_some(OfferedNode {
                id,
                weight: node.weight,
                idle: node.idle,
                chosen: node.chosen,
            })
        };
        let offered: Vec<OfferedNode> = given.nodes.iter().enumerate().filter_map(known).collect();
        // Stock may have reasons for a node outside the topology, such as a lower weight.
        let chosen = given.nodes.iter().filter(|node| node.chosen).count();
        if offered.len() < given.nodes.len()
            && (chosen == 0 || offered.iter().filter(|node| node.chosen).count() < chosen)
        {
            return Err(Fallback::NoSwitch);
        }

        let policy = self.site.config.policy_for(job.partition);
        let needs = policy.placer.needs();
        let source = |node: NodeId| &given.nodes[index_of[node.index()]];
        let offer = if job.gpus > 0 && chosen > 0 && needs.gpus && job.segment <= 1 {
            self.gpu_offer(job, given, &offered, source)
        } else {
            let offer = Offer::new(given.wanted, &offered, given.max_leaves);
            let in_segments =
                |it: Offer| it.in_segments(tree, job.segment as usize).ok_or(Fallback::Pinned);
            offer.map(in_segments).transpose()?.map(|offer| {
                let worked = offer.free.iter().filter(|_| needs.worked_time);
                Offer {
                    worked_s: worked.map(|&node| self.worked_s(source(node).name)).collect(),
                    ..offer
                }
            })
        };
        let (offer, any) = offer.zip(offered.first()).ok_or(Fallback::NoChoice)?;
        let size = Size {
            nodes: given.wanted.min(offered.len()),
            gbps: cluster.fabric.node_gbps(&[any.id]),
        };
        let terms = self.terms(job, name, size, None);
        let answer = self.scheduler.under(cluster.clone(), |it| it.offer(terms.request(), &offer));
        if matches!(answer, Answer::Unranked(_)) {
            self.fall_back(job, Fallback::Unranked);
        }
        let candidates = answer.candidates().ok_or(Fallback::NoChoice)?;
        let ours = candidates.iter().take_while(|c| c.source != Source::Stock && !policy.observed);
        let indices =
            ours.map(|c| c.nodes.iter().map(|node| index_of[node.index()]).collect()).collect();
        Ok(Proposals { placing: Placing { offer, candidates, chosen: 0 }, terms, indices })
    }

    /// `accepted` is the first of the proposals that stock took, if any.
    pub fn placed(
        &mut self,
        job: SlurmJob,
        Proposals { mut placing, indices, .. }: Proposals,
        accepted: Option<usize>,
    ) {
        placing.chosen = accepted.unwrap_or(indices.len());
        if accepted.is_none() && !indices.is_empty() {
            self.fall_back(job, Fallback::Refused);
        }
        self.last_offer.placing = (placing.chosen < placing.candidates.len()).then_some(placing);
    }

    /// Only nodes of the one weight that stock chose, and unless the job or its partition says
    /// otherwise, no more of them.
    fn gpu_offer<'a>(
        &self,
        job: SlurmJob,
        given: &SlurmOffer,
        offered: &[OfferedNode],
        source: impl Fn(NodeId) -> &'a SlurmNode<'a>,
    ) -> Option<Offer> {
        let stock: Vec<_> = offered.iter().filter(|node| node.chosen).collect();
        let weight = stock.first()?.weight;
        let gpu_node = |node: &OfferedNode| {
            let &SlurmNode { name, gpus, free_gpus, .. } = source(node.id);
            let usable =
                node.weight == weight && free_gpus > 0 && (1..=MAX_NODE_GPUS).contains(&gpus);
            usable.then(|| GpuNode {
                id: node.id,
                free: free_gpus.min(gpus),
                total: gpus,
                worked_s: self.worked_s(name),
            })
        };
        let spreads = tag::spreads(job.comment)
            || self.site.config.partitions.get(job.partition).is_some_and(|p| p.spread);
        let max_nodes = if spreads { given.max_nodes.max(stock.len()) } else { stock.len() };
        let gpus = Gpus {
            wanted: job.gpus,
            nodes: offered.iter().filter_map(gpu_node).collect(),
            max_nodes,
        };
        let plain = given.max_leaves.is_none() && stock.iter().all(|node| node.weight == weight);
        plain.then(|| Offer {
            stock: Some(stock.iter().map(|node| node.id).collect()),
            gpus: Some(gpus),
            ..Offer::default()
        })
    }

    fn worked_s(&self, node: &str) -> f64 {
        self.worked_s.get(node).copied().unwrap_or(0.0)
    }

    /// Adds a job to the run time that its nodes have been given.
    pub(super) fn book_work(&mut self, job: SlurmJob) {
        if !self.site.config.policy_for(job.partition).placer.needs().worked_time {
            return;
        }
        let Some(nodes) = self.scheduler.job(job.id).map(|it| &it.nodes) else { return };
        let cluster = &self.site.cluster;
        let all_gpus = f64::from(cluster.config.placement.node_gpus.get()) * nodes.len() as f64;
        let share = if job.gpus > 0 { (f64::from(job.gpus) / all_gpus).min(1.0) } else { 1.0 };
        let run_s = job.limit_or_a_day_s();
        for &node in nodes {
            *self.worked_s.entry(cluster.fabric.tree.node_name(node).into()).or_default() +=
                run_s * share;
        }
    }
}

//! The placers that choose by rules of their own, not by a predicted slowdown.

use super::occupancy::CROWD;
use super::{Appraisal, Candidate, Request, Scheduler, Source};
use crate::config::Placer;
use crate::fabric::NodeId;
use crate::place::gpus::{self, Holding, in_an_island};
use crate::place::{self, GpuNode, Gpus, Offer, Pool};

impl Scheduler {
    /// For a job that takes whole nodes, under `zone` or `sjf-bco`.
    pub(super) fn by_rule(&self, placer: Placer, pool: &Pool, offer: &Offer) -> Vec<Candidate> {
        let (tree, config) = (&*self.cluster.fabric.tree, &self.cluster.config);
        if placer == Placer::Zone {
            let limit = config.placement.candidates.get() as usize;
            let sets = place::zones(pool, &self.cluster.health, config.health.zone_level, limit);
            let candidate = |(nodes, cost)| Candidate {
                appraisal: Some(Appraisal { cost, ..Appraisal::default() }),
                ..Candidate::new(nodes, Source::Alternative)
            };
            return sets.into_iter().map(candidate).collect();
        }
        let worked_s = offer.worked_s.iter().copied().chain(std::iter::repeat(0.0));
        let whole = |(&id, worked_s)| GpuNode { id, free: 1, total: 1, worked_s };
        let nodes: Vec<GpuNode> = offer.free.iter().zip(worked_s).map(whole).collect();
        let need = (offer.count - offer.kept.len()) as u32;
        // Any whole node fits as well as another, which leaves the least used.
        let holding = in_an_island(tree, &nodes, |nodes| gpus::least_busy(nodes, need, 1.0));
        let mut chosen = offer.kept.clone();
        chosen.extend(holding.iter().flatten().map(|held| held.0));
        chosen.sort_unstable();
        let sound = chosen.len() == offer.count && tree.in_one_island(&chosen);
        Vec::from_iter(sound.then(|| Candidate::new(chosen, Source::Alternative)))
    }

    /// The candidates of a job that asks for GPUs. Under a placer that goes by nodes, the GPUs
    /// decide which partly used nodes it gets and how many idle ones, and the placer which those are.
    pub(super) fn offer_gpus(&mut self, request: Request, offered: &Gpus) -> Vec<Candidate> {
        let Some(packed) = self.by_gpus(request, offered) else { return Vec::new() };
        let idle = offered.nodes.iter().filter(|node| node.is_idle());
        let mut free: Vec<NodeId> = idle.map(|node| node.id).collect();
        free.sort_unstable();
        let held = packed.nodes.iter().copied().zip(packed.gpus.iter().copied());
        let (on_idle, on_used): (Holding, Holding) =
            held.partition(|held| free.binary_search(&held.0).is_ok());
        let placer = request.policy.placer;
        if placer.goes_by_gpus() || placer == Placer::Slurm || packed.nodes.len() == 1 {
            return vec![packed];
        }
        let offer = Offer {
            kept: on_used.iter().map(|held| held.0).collect(),
            stock: Some(packed.nodes.clone()),
            ..Offer::plain(packed.nodes.len(), free)
        };
        let with_gpus = |candidate: Candidate| {
            let mut counts = on_idle.iter().map(|held| held.1);
            let count = |node: &NodeId| match on_used.binary_search_by_key(node, |held| held.0) {
                Ok(at) => on_used[at].1,
                Err(_) => counts.next().expect("every candidate has as many idle nodes"),
            };
            let gpus = candidate.nodes.iter().map(count).collect();
            let source =
                if candidate.source == Source::Stock { Source::BestFit } else { candidate.source };
            Candidate { gpus, source, ..candidate }
        };
        self.offer(request, &offer).into_iter().map(with_gpus).collect()
    }

    fn by_gpus(&self, request: Request, offered: &Gpus) -> Option<Candidate> {
        let (tree, config) = (&*self.cluster.fabric.tree, &self.cluster.config);
        let &Gpus { wanted, ref nodes, max_nodes } = offered;
        let mut holding = match request.policy.placer {
            Placer::Titan => self.titan(request, offered),
            Placer::SjfBco => {
                in_an_island(tree, nodes, |nodes| config.sjf_bco.place(nodes, wanted))
            }
            _ => gpus::nearest_fit(tree, nodes, wanted),
        }?;
        if request.policy.placer != Placer::Titan {
            holding.sort_unstable();
        }
        let (nodes, gpus): (Vec<_>, _) = holding.into_iter().unzip();
        (nodes.len() <= max_nodes)
            .then(|| Candidate { gpus, ..Candidate::new(nodes, Source::Alternative) })
    }

    /// The bandwidth bound: a job does not span a node whose link has no time left for it.
    fn titan(&self, request: Request, offered: &Gpus) -> Option<Holding> {
        let (fabric, budget) = (&self.cluster.fabric, self.locked_budget());
        let gbps = fabric.node_gbps(&[offered.nodes.first()?.id]);
        let profile = self.profile_at(request.model, 2, gbps);
        let pattern = profile.pattern();
        let holding = place::titan(&fabric.tree, offered, pattern, &budget)?;
        let has_time = |id| {
            let users = self.occupancy.users(fabric.node_link(id)).iter().take(CROWD);
            users.map(|user| user.duty).sum::<f64>() + profile.duty() <= 1.0 + 1e-9
        };
        if holding.len() == 1 || holding.iter().all(|held| has_time(held.0)) {
            return Some(holding);
        }
        let nodes = offered.nodes.iter().filter(|node| has_time(node.id)).copied().collect();
        // No job waits for a better placement.
        place::titan(&fabric.tree, &Gpus { nodes, ..*offered }, pattern, &budget).or(Some(holding))
    }
}

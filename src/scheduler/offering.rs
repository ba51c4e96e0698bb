//! From an offer to its placer's answer.

use super::{Request, Scheduler};
use crate::fabric::NodeId;
use crate::place::gpus::Holding;
use crate::place::{self, Answer, Candidate, Gpus, Offer, Pool, Scene, Settings, Source, Stock};
use crate::profile::Model;

/// An offer and its ranking, of which `chosen` was the first that stock accepted.
#[derive(Clone, Debug)]
pub struct Placing {
    pub offer: Offer,
    pub candidates: Vec<Candidate>,
    pub chosen: usize,
}

impl Scheduler {
    /// As [`Self::offer`], with no regard to slow nodes and links.
    pub(super) fn rank(&mut self, request: Request, offer: &Offer) -> Answer {
        let stock = offer.stock.clone().map(|mut nodes| {
            nodes.sort_unstable();
            Candidate::new(nodes, Source::Stock)
        });
        if let Some(gpus) = &offer.gpus {
            let all: Vec<_> =
                self.offer_gpus(request, gpus).into_iter().flatten().chain(stock).collect();
            return if all.is_empty() { Answer::NoChoice } else { Answer::Ranked(all) };
        }
        let tree = self.cluster.fabric.tree.clone();
        let pool = Pool::new(&tree, offer);
        let best_fit = || Some(Candidate::new(place::best_fit(&pool)?, Source::BestFit));
        match (stock.or_else(best_fit), request.model) {
            (None, _) => Answer::NoChoice,
            (Some(usual), None) => Answer::Ranked(vec![usual]),
            (Some(usual), Some(model)) => {
                request.policy.placer.rank(&mut self.scene(model, request), &pool, usual)
            }
        }
    }

    /// Under a placer that goes by nodes, the GPUs decide which partly used nodes a job gets and
    /// how many idle ones, and the placer which those are.
    fn offer_gpus(&mut self, request: Request, offered: &Gpus) -> Option<Vec<Candidate>> {
        let (placer, background) = (request.policy.placer, self.background());
        let scene = self.scene(request.model.unwrap_or(&background), request);
        let holding = placer.pack(&scene, offered).filter(|it| it.len() <= offered.max_nodes)?;
        let (nodes, gpus): (Vec<_>, _) = holding.iter().copied().unzip();
        if placer.needs().gpus || placer.needs().stock == Stock::Stands || nodes.len() == 1 {
            return Some(vec![Candidate { gpus, ..Candidate::new(nodes, Source::Alternative) }]);
        }
        let idle = offered.nodes.iter().filter(|node| node.is_idle());
        let mut free: Vec<NodeId> = idle.map(|node| node.id).collect();
        free.sort_unstable();
        let (on_idle, on_used): (Holding, Holding) =
            holding.iter().partition(|held| free.binary_search(&held.0).is_ok());
        let offer = Offer {
            kept: on_used.iter().map(|held| held.0).collect(),
            stock: Some(nodes),
            ..Offer::plain(holding.len(), free)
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
        Some(self.rank(request, &offer).candidates()?.into_iter().map(with_gpus).collect())
    }

    fn scene<'a>(&'a mut self, model: &'a Model, request: Request) -> Scene<'a> {
        let config = &self.cluster.config;
        Scene {
            fabric: &self.cluster.fabric,
            health: &self.cluster.health,
            settings: Settings {
                placement: &config.placement,
                pacing: &config.pacing,
                batch: &config.batch,
                zone_level: config.health.zone_level,
                budget: self.locked_budget().left(),
            },
            model,
            team: request.policy.team(),
            orders: self.orders(request),
            segment: request.segment,
            occupancy: &mut self.occupancy,
        }
    }
}

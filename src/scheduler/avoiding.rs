//! Keeping a job off the nodes and uplinks that are flagged as slow, whichever placer ranks its offer.

use super::{Request, Scheduler};
use crate::fabric::{LinkId, NodeId, Pattern, Traffic};
use crate::place::{Answer, Offer, Source, Stock};

impl Scheduler {
    /// Whether a job on these nodes would send over anything that is flagged.
    pub fn is_slow(&self, nodes: &[NodeId]) -> bool {
        let fabric = &self.cluster.fabric;
        let loads = || fabric.loads(nodes, Traffic::whole(Pattern::Ring), 1.0);
        !self.slow.is_empty() && loads().iter().any(|load| self.slow.contains(&load.link))
    }

    /// If the placer's first choice is slow, it is asked again without the slow nodes, and then
    /// without those behind slow uplinks too. Its first answer stays as the last resort.
    pub fn offer(&mut self, request: Request, offer: &Offer) -> Answer {
        let answer = self.rank(request, offer);
        let minds = request.model.is_some() && request.policy.placer.needs().stock != Stock::Stands;
        let usual = match &answer {
            Answer::Ranked(it) | Answer::Unranked(it) if minds && self.is_slow(&it[0].nodes) => it,
            _ => return answer,
        };
        for behind in [false, true] {
            let Some(narrower) = self.without_slow(offer, behind) else { continue };
            let mut better = self.rank(request, &narrower).candidates().unwrap_or_default();
            let tree = &self.cluster.fabric.tree;
            better.retain(|it| !self.is_slow(&it.nodes) && offer.allows(tree, &it.nodes));
            if !better.is_empty() {
                if better.iter().all(|it| it.source != Source::Stock) {
                    better.extend(usual.iter().filter(|it| it.source == Source::Stock).cloned());
                }
                return Answer::Ranked(better);
            }
        }
        answer
    }

    /// `None` if that takes nothing away, or leaves too little.
    fn without_slow(&self, offer: &Offer, behind: bool) -> Option<Offer> {
        let fabric = &self.cluster.fabric;
        let is_sound = |node: NodeId| {
            let mut above = fabric.wires.route(node).iter().map(|step| LinkId(step.0.0));
            let is_behind = behind && above.any(|link| self.slow.contains(&link));
            !is_behind && !self.slow.contains(&fabric.node_link(node))
        };
        let mut rest = offer.clone();
        let mut free = offer.free.iter();
        rest.worked_s.retain(|_| free.next().is_some_and(|&node| is_sound(node)));
        rest.free.retain(|&node| is_sound(node));
        rest.gpus.iter_mut().for_each(|gpus| gpus.nodes.retain(|node| is_sound(node.id)));
        let mut rest =
            if offer.segment > 1 { rest.in_segments(&fabric.tree, offer.segment)? } else { rest };
        rest.stock.take_if(|nodes| self.is_slow(nodes));
        let size = |it: &Offer| it.gpus.as_ref().map_or(it.free.len(), |gpus| gpus.nodes.len());
        (size(&rest) < size(offer) && rest.kept.len() + rest.free.len() >= rest.count)
            .then_some(rest)
    }
}

//! Which running job is worth a restart on other nodes.
//!
//! The caller makes an offer for each of [`Scheduler::movers`], and carries out the [`Move`] that
//! [`Move::beats`] the others.

use itertools::Itertools;

use super::supposing::burden;
use super::{Outlook, Request, Scheduler};
use crate::fabric::NodeId;
use crate::pace::{Job, JobId};
use crate::place::{Offer, Source};

/// The jobs that are looked at in one round.
const MAX_MOVERS: usize = 16;
/// A move must be predicted to save its restart so many times.
const MARGIN: f64 = 2.0;

#[derive(Clone, Debug)]
pub struct Move {
    pub job: JobId,
    /// In Slurm's order.
    pub nodes: Vec<NodeId>,
    /// What the job, its neighbours and later jobs are predicted to save in sum.
    pub saving_s: f64,
    pub restart_s: f64,
    /// How many fewer uplinks it shares there.
    links_freed: isize,
}

impl Move {
    pub fn beats(&self, other: &Self) -> bool {
        let merit =
            |it: &Self| (it.links_freed, it.saving_s - it.restart_s, std::cmp::Reverse(it.job));
        merit(self) > merit(other)
    }
}

impl Scheduler {
    /// The jobs that may move now and cross an uplink, those that share the most first.
    pub fn movers(&self, outlook: &Outlook, now_s: f64) -> Vec<JobId> {
        let ready =
            outlook.stays.iter().filter(|it| it.1.mobility.is_some_and(|it| it.from_s <= now_s));
        let tree = &self.cluster.fabric.tree;
        let crossing = ready.filter_map(|(&id, _)| {
            let job = self.job(id)?;
            let crosses = !job.nodes.iter().map(|&node| tree.home(node)).all_equal();
            crosses.then(|| (std::cmp::Reverse(self.links_shared(job, 1)), job.nodes.len(), id))
        });
        crossing.k_smallest(MAX_MOVERS).map(|entry| entry.2).collect()
    }

    /// The best move of a running job to nodes of `offer`, which may list the job's own as free.
    pub fn plan_move(
        &mut self,
        id: JobId,
        request: Request,
        offer: &Offer,
        (outlook, now_s): (&Outlook, f64),
    ) -> Option<Move> {
        let (stay, job) = (outlook.stays.get(&id)?, self.job(id)?);
        let mobility = stay.mobility.filter(|_| request.policy.placer.itemises_cost())?;
        let left_s = outlook.mean_left_s(stay.limit_s, stay.ran_s(now_s));
        let own: Vec<NodeId> = job.nodes.iter().copied().sorted_unstable().collect();
        let is_own = |node: &NodeId| own.binary_search(node).is_ok();
        let shared = self.links_shared(job, 1) as isize;
        if !self.can_suppose_gone(id) {
            return None;
        }
        self.supposing_gone(&[id], |this| {
            // Every set is appraised against the same free nodes, of which its own are some.
            let free = offer.free.iter().chain(&own).copied().sorted_unstable().dedup().collect();
            let all = Offer {
                stock: Some(own.clone()),
                max_leaves: offer.max_leaves,
                ..Offer::plain(own.len(), free)
            };
            let mut ranking = this.ranking(request, &all);
            let now = burden(ranking.iter().find(|it| it.source == Source::Stock)?)?;
            if mobility.restart_in_place_s > mobility.restart_s {
                let free = offer.free.iter().copied().filter(|node| !is_own(node)).collect();
                let apart = this.ranking(request, &Offer { free, stock: None, ..all.clone() });
                let stock = apart.into_iter().next().map(|best| best.nodes);
                ranking.extend(stock.iter().flat_map(|it| {
                    this.ranking(request, &Offer { stock: Some(it.clone()), ..all.clone() })
                }));
            }
            let offered = |node: &NodeId| offer.free.binary_search(node).is_ok();
            let moves = ranking
                .into_iter()
                .filter(|it| it.nodes != own && it.nodes.iter().all(offered))
                .filter_map(|it| {
                    let in_place = it.nodes.iter().any(is_own);
                    let restart_s =
                        if in_place { mobility.restart_in_place_s } else { mobility.restart_s };
                    let saving_s = (now - burden(&it)?) * (left_s - restart_s).max(0.0);
                    (saving_s > MARGIN * restart_s).then_some(Move {
                        job: id,
                        nodes: it.nodes,
                        saving_s,
                        restart_s,
                        links_freed: 0,
                    })
                });
            let best = moves.reduce(|best, next| if next.beats(&best) { next } else { best })?;
            let there = this.new_job(request, best.nodes.clone());
            Some(Move { links_freed: shared - this.links_shared(&there, 0) as isize, ..best })
        })
    }

    /// A job's links that have other jobs on them. `own` is 1 if it is listed there itself.
    fn links_shared(&self, job: &Job, own: usize) -> usize {
        job.peaks.iter().filter(|load| self.occupancy.users(load.link).len() > own).count()
    }
}

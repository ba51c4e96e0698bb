//! Ranking the node sets that a job could get.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::around::Reach;
use super::{JobId, Request, Scheduler};
use crate::base::budget::Budget;
use crate::config::{Placer, Policy, Shifts};
use crate::fabric::NodeId;
use crate::pace::group::Group;
use crate::pace::{Role, Sharing, cassini, solver};
use crate::place::{self, Offer, Pool, Terrain};
use crate::profile::Demand;

/// The id under which a candidate is tried. Slurm's ids stay far below it.
pub const TRIAL: JobId = JobId::MAX;
/// Pacing needs a gate and a true profile, so only this much of what it promises is counted on.
const PACING_TRUST: f64 = 0.75;
/// Best fit is left only for a cost that is lower by this much.
const WORTH_LEAVING: f64 = 0.005;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Stock,
    BestFit,
    Alternative,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    /// In Slurm's order; under `titan`, in rank order.
    pub nodes: Vec<NodeId>,
    /// On each of them, unless the job takes whole nodes.
    pub gpus: Vec<u32>,
    pub source: Source,
    /// `None` if the budget ran out first or, under `cassini`, if it has a loop.
    pub appraisal: Option<Appraisal>,
}

impl Candidate {
    pub(super) fn new(nodes: Vec<NodeId>, source: Source) -> Self {
        Self { nodes, gpus: Vec::new(), source, appraisal: None }
    }
}

/// Slowdowns are shares of an iteration: 0.1 is one job 10% slower.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Appraisal {
    /// The job's own slowdown and its neighbours', if it runs free.
    pub own: f64,
    pub neighbours: f64,
    /// What pacing is likely to win back.
    pub pacing: f64,
    /// The charge for what it leaves to later jobs.
    pub fragments: f64,
    /// What it is ranked by; under `cassini`, one less its score; under `zone`, its worst
    /// pair's badness.
    pub cost: f64,
    /// The job or its neighbourhood was too large for a prediction. `own` is then the rough price
    /// of the uplinks that it crosses, for itself and its neighbours together.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rough: bool,
}

/// An offer and its ranking, of which `chosen` was the first that stock accepted.
#[derive(Clone, Debug)]
pub struct Placing {
    pub offer: Offer,
    pub candidates: Vec<Candidate>,
    pub chosen: usize,
}

/// The picture with a candidate in it.
struct Trial {
    sharing: Sharing,
    /// What the crowds on its links cost it, and what it costs them.
    crowds: [f64; 2],
}

impl Scheduler {
    /// The candidates for a job, the best first. Empty if it does not fit.
    pub fn offer(&mut self, request: Request, offer: &Offer) -> Vec<Candidate> {
        let Request { model, policy } = request;
        let cluster = self.cluster.clone();
        let stock = offer.stock.clone().map(|mut nodes| {
            nodes.sort_unstable();
            Candidate::new(nodes, Source::Stock)
        });
        if let Some(gpus) = &offer.gpus {
            return self.offer_gpus(request, gpus).into_iter().chain(stock).collect();
        }
        let pool = Pool::new(&cluster.fabric.tree, offer);
        let best_fit = || Some(Candidate::new(place::best_fit(&pool)?, Source::BestFit));
        let Some(first) = stock.or_else(best_fit) else { return Vec::new() };
        // With whole nodes, Titan's objectives leave only the traffic, which best fit keeps low.
        if model.is_none() || matches!(policy.placer, Placer::Slurm | Placer::Titan) {
            return vec![first];
        }
        if matches!(policy.placer, Placer::Zone | Placer::SjfBco) {
            let mut candidates = self.by_rule(policy.placer, &pool, offer);
            candidates.retain(|candidate| pool.within_leaf_limit(&candidate.nodes));
            match candidates.iter_mut().find(|candidate| candidate.nodes == first.nodes) {
                Some(same) => same.source = first.source,
                None => candidates.push(first),
            }
            return candidates;
        }

        let budget = self.locked_budget();
        let limit = cluster.config.placement.candidates.get() as usize;
        let profile = self.profile(model, &first.nodes);
        let terrain = (policy.placer == Placer::Stagger).then(|| self.terrain(&profile, offer));
        let others = match &terrain {
            Some(terrain) => {
                // One search must be affordable, however many switches there are.
                let one_search = 40 * cluster.fabric.tree.switches.len() as u64;
                let budget = Budget::new(one_search.max(budget.left() / 4));
                place::alternatives(&pool, terrain, limit, &budget)
            }
            None => place::other_fits(&pool, limit),
        };
        let others = others
            .into_iter()
            .filter(|nodes| *nodes != first.nodes && pool.within_leaf_limit(nodes));
        let mut candidates = vec![first.clone()];
        candidates
            .extend(others.take(limit - 1).map(|nodes| Candidate::new(nodes, Source::Alternative)));

        match &terrain {
            Some(terrain) => self.appraise_all(request, &mut candidates, &pool, terrain, &budget),
            None => self.score_all(request, &mut candidates),
        }
        let rank = |candidate: &Candidate| {
            let handicap = if candidate.source == Source::Alternative && terrain.is_some() {
                WORTH_LEAVING
            } else {
                0.0
            };
            candidate
                .appraisal
                .map_or(f64::INFINITY, |appraisal| ((appraisal.cost + handicap) * 1e6).round())
        };
        candidates.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        candidates
    }

    /// By predicted iteration times if the budget reaches to the first two candidates, and else by
    /// the terrain's prices. A prediction's work grows with the job's nodes and its neighbours.
    fn appraise_all(
        &mut self,
        request: Request,
        candidates: &mut [Candidate],
        pool: &Pool,
        terrain: &Terrain,
        budget: &Budget,
    ) {
        let charges: Vec<f64> =
            candidates.iter().map(|it| terrain.fragment_charge(pool, &it.nodes)).collect();
        let (mut best, mut compared) = (f64::INFINITY, 0);
        let mut promising = candidates.iter_mut().zip(&charges);
        while let Some((candidate, &fragments)) = promising.find(|it| *it.1 < best) {
            let Some(appraisal) = self.appraise(request, &candidate.nodes, budget) else {
                if compared < 2 {
                    Self::price_all(candidates, &charges, pool, terrain);
                }
                return;
            };
            let cost = appraisal.cost + fragments;
            candidate.appraisal = Some(Appraisal { fragments, cost, ..appraisal });
            (best, compared) = (best.min(cost), compared + 1);
        }
    }

    fn price_all(candidates: &mut [Candidate], charges: &[f64], pool: &Pool, terrain: &Terrain) {
        for (candidate, &fragments) in candidates.iter_mut().zip(charges) {
            let own = terrain.crossing_toll(pool, &candidate.nodes);
            let (cost, rough) = (own + fragments, true);
            candidate.appraisal =
                Some(Appraisal { own, fragments, cost, rough, ..Appraisal::default() });
        }
    }

    /// By CASSINI's score. The published method ranks all its candidates, so each gets a budget of
    /// its own for its rotations.
    fn score_all(&mut self, request: Request, candidates: &mut [Candidate]) {
        let cluster = self.cluster.clone();
        let budget = Budget::new(super::CASSINI_BUDGETS * self.locked_budget().left());
        for candidate in candidates {
            let trial = self.try_out(request, Shifts::Cassini, &candidate.nodes, &budget);
            let Some(Trial { sharing, .. }) = trial else { return };
            let pacing = &cluster.config.pacing;
            if sharing.jobs.iter().all(|job| job.role != Role::Context)
                && budget.afford(cassini::least_work(&sharing, pacing))
                && let Some(shifts) = cassini::solve(&sharing, pacing, &self.locked_budget())
            {
                candidate.appraisal =
                    Some(Appraisal { cost: 1.0 - shifts.score, ..Appraisal::default() });
            }
        }
    }

    /// `None` if the budget does not reach.
    fn appraise(
        &mut self,
        request: Request,
        nodes: &[NodeId],
        budget: &Budget,
    ) -> Option<Appraisal> {
        let Trial { sharing, crowds } = self.try_out(request, Shifts::Stagger, nodes, budget)?;
        let found = self.forecast(sharing, request.policy.shifts == Shifts::Stagger, budget)?;
        let (own, neighbours) = (found.own.max(crowds[0]), found.neighbours + crowds[1]);
        let cost = found.cost + own - found.own + crowds[1];
        Some(Appraisal { own, neighbours, cost, ..found })
    }

    /// A candidate is ranked by its placer's own measure, `shifts`, whoever then shifts the job.
    fn try_out(
        &mut self,
        request: Request,
        shifts: Shifts,
        nodes: &[NodeId],
        budget: &Budget,
    ) -> Option<Trial> {
        let request = Request { policy: Policy { shifts, ..request.policy }, ..request };
        let profile = self.profile(request.model, nodes);
        if !budget.afford(100 + 30 * nodes.len() * profile.bursts.len()) {
            return None;
        }
        // Only the start is worth a search for the best order.
        let order = self.rank_order(request, &profile, nodes, &Budget::new(0));
        let job = self.new_job(request, &profile, order);
        let duty = 1.0 - job.demand.compute_ms() / job.demand.period_ms;
        let costs = job.peaks.iter().filter_map(|it| self.crowd_costs(it.link, it.gbps * duty));
        let crowds = costs.fold([0.0_f64; 2], |all, one| [all[0].max(one[0]), all[1] + one[1]]);

        self.occupancy.insert(TRIAL, job);
        let reach = if shifts == Shifts::Cassini { Reach::CASSINI } else { Reach::NEIGHBOURS };
        let sharing = (self.neighbours(TRIAL) as u64 * 10 < budget.left())
            .then(|| self.occupancy.around(&self.cluster.fabric, TRIAL, reach).1);
        self.occupancy.remove(TRIAL);
        let sharing = sharing?;
        budget.spend(30 * (sharing.jobs.len() + sharing.links.len()));
        Some(Trial { sharing, crowds })
    }

    /// The last job of `sharing` is the new one.
    fn forecast(&self, mut sharing: Sharing, paces: bool, budget: &Budget) -> Option<Appraisal> {
        let pacing = &self.cluster.config.pacing;
        let new = sharing.jobs.len() - 1;
        let demand = sharing.jobs[new].demand.clone();
        let slowdown = |predicted_ms: f64| {
            (predicted_ms - pacing.stragglers.mean_ms()) / demand.ideal_ms - 1.0
        };
        if sharing.links.is_empty() {
            let own = demand.period_ms / demand.ideal_ms - 1.0;
            return Some(Appraisal { own, cost: own, ..Appraisal::default() });
        }
        let focus = (paces && self.cluster.fabric.rated).then_some(new);
        let (with, likely) = solver::outlook(&Group::new(&sharing, pacing, budget)?, focus)?;
        sharing.jobs[new].demand = Arc::new(Demand { bursts: Vec::new(), ..*demand });
        let (without, _) = solver::outlook(&Group::new(&sharing, pacing, budget)?, None)?;

        let own = slowdown(with.outcomes[new].predicted_ms);
        let own_rise = own - slowdown(without.outcomes[new].predicted_ms);
        let (neighbours, pacing) =
            ((with.cost - without.cost - own_rise).max(0.0), PACING_TRUST * (with.cost - likely));
        Some(Appraisal {
            own,
            neighbours,
            pacing,
            cost: (own + neighbours - pacing).max(0.0),
            ..Appraisal::default()
        })
    }
}

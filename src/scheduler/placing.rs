//! Ranking the node sets that a job could get.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::occupancy::{Reach, User};
use super::{JobId, Request, Scheduler};
use crate::budget::Budget;
use crate::config::{Placer, Policy, Shifts};
use crate::fabric::{Link, NodeId};
use crate::phase::group::Group;
use crate::phase::{Role, Sharing, cassini, solver};
use crate::place::{self, Offer, Pool, Terrain, Toll};
use crate::profile::{Demand, Profile};

/// The id under which a candidate is tried. Slurm's ids stay far below it.
const TRIAL: JobId = JobId::MAX;
/// Pacing needs a gate and a true profile, so only this much of what it promises is counted on.
const PACING_TRUST: f64 = 0.75;
/// The part of an uplink's toll that remains where all its jobs could keep step.
const PACED_TOLL: f64 = 0.6;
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
}

/// An offer and its ranking, of which `chosen` was the first that stock accepted.
#[derive(Clone, Debug)]
pub struct Placing {
    pub offer: Offer,
    pub candidates: Vec<Candidate>,
    pub chosen: usize,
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
            return self.by_gpus(request, gpus).into_iter().chain(stock).collect();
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
                place::alternatives(&pool, terrain, limit, &Budget::new(budget.left() / 4))
            }
            None => place::other_fits(&pool, limit),
        };
        let others = others
            .into_iter()
            .filter(|nodes| *nodes != first.nodes && pool.within_leaf_limit(nodes));
        let mut candidates = vec![first.clone()];
        candidates
            .extend(others.take(limit - 1).map(|nodes| Candidate::new(nodes, Source::Alternative)));

        let mut best = f64::INFINITY;
        for candidate in &mut candidates {
            let fragments = terrain
                .as_ref()
                .map_or(0.0, |terrain| terrain.fragment_charge(&pool, &candidate.nodes));
            if budget.is_spent() || fragments >= best {
                continue;
            }
            let profile = self.profile(model, &candidate.nodes);
            candidate.appraisal =
                self.appraise(request, &profile, &candidate.nodes, &budget).map(|appraisal| {
                    best = best.min(appraisal.cost + fragments);
                    Appraisal { fragments, cost: appraisal.cost + fragments, ..appraisal }
                });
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

    fn appraise(
        &mut self,
        request: Request,
        profile: &Profile,
        nodes: &[NodeId],
        budget: &Budget,
    ) -> Option<Appraisal> {
        let cassini = request.policy.placer == Placer::Cassini;
        // A candidate is ranked by its placer's own measure, whoever then shifts the job.
        let shifts = if cassini { Shifts::Cassini } else { Shifts::Stagger };
        let paces = request.policy.shifts == Shifts::Stagger;
        let request = Request { policy: Policy { shifts, ..request.policy }, ..request };
        budget.spend(100 + 30 * nodes.len() * profile.bursts.len());
        // Only the start is worth a search for the best order.
        let job = self.new_job(
            request,
            profile,
            self.rank_order(request, profile, nodes, &Budget::new(0)),
        );
        self.occupancy.insert(TRIAL, job);
        let (_, sharing) = self.occupancy.around(
            &self.cluster.fabric,
            TRIAL,
            if cassini { Reach::CASSINI } else { Reach::NEIGHBOURS },
        );
        self.occupancy.remove(TRIAL);
        budget.spend(30 * (sharing.jobs.len() + sharing.links.len()));

        if !cassini {
            return self.forecast(sharing, paces, budget);
        }
        // The published method ranks all its candidates, so each gets a budget of its own.
        let whole = sharing.jobs.iter().all(|job| job.role != Role::Context);
        let shifts = whole.then(|| {
            cassini::solve(&sharing, &self.cluster.config.pacing, &self.locked_budget())
        })??;
        Some(Appraisal { cost: 1.0 - shifts.score, ..Appraisal::default() })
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
        let (with, likely) = solver::outlook(&Group::new(&sharing, pacing, budget)?, focus);
        sharing.jobs[new].demand = Arc::new(Demand { bursts: Vec::new(), ..*demand });
        let (without, _) = solver::outlook(&Group::new(&sharing, pacing, budget)?, None);

        let own = slowdown(with.outcomes[new].predicted_ms);
        let own_rise = own - slowdown(without.outcomes[new].predicted_ms);
        let (neighbours, pacing) =
            ((with.cost - without.cost - own_rise).max(0.0), PACING_TRUST * (with.cost - likely));
        Some(Appraisal {
            own,
            neighbours,
            pacing,
            fragments: 0.0,
            cost: (own + neighbours - pacing).max(0.0),
        })
    }

    fn terrain(&self, profile: &Profile, offer: &Offer) -> Terrain {
        let (fabric, config) = (&self.cluster.fabric, &self.cluster.config);
        let own = User {
            job: TRIAL,
            gbps: profile.bursts.iter().map(|burst| burst.gbps).fold(0.0, f64::max),
            duty: profile.duty(),
            period_ms: Some(profile.period_ms),
        };
        let fits = |other: &User| {
            let apart = other
                .period_ms
                .map_or(f64::INFINITY, |ms| ms.max(profile.period_ms) / ms.min(profile.period_ms));
            fabric.rated
                && apart * (1.0 + config.pacing.slack.get())
                    <= 1.0 + config.pacing.max_padding.get()
        };
        let toll = |id| {
            let uplink = fabric.uplink(id);
            let Some(link) = fabric.link(uplink) else { return Toll::default() };
            let users = self.occupancy.users(uplink);
            let later = rough_slowdown(link, &own, users.iter());
            // An uplink may be too slow for the job even when it is alone there.
            let narrow = own.duty * (own.gbps / link.gbps - 1.0).max(0.0);
            let room = (link.gbps / f64::from(link.lanes) / own.gbps).clamp(1.0, 16.0) as usize;
            let own_share = if users.iter().all(fits) { PACED_TOLL } else { 1.0 };
            Toll {
                own: later * own_share + narrow,
                later: later + narrow,
                later_with: rough_slowdown(link, &own, users.iter().chain([&own])) + narrow,
                crowded: rough_slowdown(link, &own, std::iter::repeat_n(&own, room)) + narrow,
            }
        };
        // While much of the cluster is free, later jobs can go elsewhere.
        let free = (offer.free.len() + offer.kept.len() - offer.count) as f64
            / fabric.tree.node_count() as f64;
        Terrain {
            tolls: fabric.tree.switch_ids().map(toll).collect(),
            foresight: config.placement.fragment_charge.get() * (1.0 - free).powi(3),
        }
    }
}

/// Roughly what one more job costs itself and a link's users: the chance that just enough of them
/// send at once to overfill it, times the excess.
fn rough_slowdown<'a>(link: &Link, own: &User, users: impl Iterator<Item = &'a User>) -> f64 {
    let capacity = link.gbps / f64::from(link.lanes);
    let (count, fill, duty) = users.fold((0.0, 0.0, 0.0), |sum, user| {
        (
            sum.0 + 1.0,
            sum.1 + (user.gbps / capacity).min(1.0),
            sum.2 + user.duty / f64::from(link.lanes),
        )
    });
    let own_fill = (own.gbps / capacity).min(1.0);
    if own_fill + fill <= 1.0 + 1e-9 {
        return 0.0;
    }
    let (fill, duty) = (fill / count, duty / count);
    let enough = ((1.0 - own_fill) / fill + 1e-9).floor() + 1.0;
    let chance: f64 = (0..enough.min(16.0) as u32)
        .map(|taken| duty * (count - f64::from(taken)) / f64::from(taken + 1))
        .product();
    (1.0 + enough) * own.duty * chance.min(count) * (own_fill + enough * fill - 1.0)
}

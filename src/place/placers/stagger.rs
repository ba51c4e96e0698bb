//! Our own placement: the node set with the least predicted slowdown, for the job and its
//! neighbours together.
//!
//! 1. Price each uplink roughly, and draw the cheapest node sets from those prices.
//! 2. Try each set out, and predict the iteration times around it, with what pacing would win back.
//! 3. Add a charge for the fragments that it leaves to later jobs.

use std::sync::Arc;

use crate::base::budget::Budget;
use crate::fabric::NodeId;
use crate::pace::group::Group;
use crate::pace::{Pacer, Sharing, pacers, solver};
use crate::place::{
    Answer, Appraisal, Candidate, Needs, Placer, Pool, Scene, Stock, Terrain, Trial, alternatives,
    sort_by_cost,
};
use crate::profile::Demand;

/// The pacer whose predictions it goes by.
const PACER: &dyn Pacer = &pacers::stagger::Stagger;
/// Pacing needs a gate and a true profile, so only this much of what it promises is counted on.
const PACING_TRUST: f64 = 0.75;
/// Best fit is left only for a cost that is lower by this much.
const WORTH_LEAVING: f64 = 0.005;

#[derive(Debug)]
pub(crate) struct Stagger;

impl Placer for Stagger {
    fn needs(&self) -> Needs {
        Needs { stock: Stock::Optional, ..Needs::default() }
    }

    fn rank(&self, scene: &mut Scene, pool: &Pool, usual: Candidate) -> Answer {
        let budget = scene.budget();
        let terrain = Terrain::new(scene, &scene.profile(&usual.nodes), pool.offer);
        // One search must be affordable, however many switches there are.
        let one_search = 40 * scene.fabric.tree.switches.len() as u64;
        let search = Budget::new(one_search.max(budget.left() / 4));
        let others = alternatives(pool, &terrain, scene.limit(), &search);
        let mut candidates = pool.short_list(usual, others, scene.limit());
        appraise_all(scene, &mut candidates, pool, &terrain, &budget);
        sort_by_cost(&mut candidates, WORTH_LEAVING);
        Answer::Ranked(candidates)
    }

    fn rule(&self) -> &'static str {
        "The lowest cost wins; best fit keeps a near tie. A cost is the predicted slowdown of this job and\nits neighbours (0.1 is one job 10% slower), less what pacing wins back, plus a charge for the\nfragments that it leaves. A candidate with no cost was skipped, because it could not win or\nthe search had used up its budget."
    }

    fn itemises_cost(&self) -> bool {
        true
    }
}

/// By predicted iteration times if the budget reaches to the first two candidates, and else by
/// the terrain's prices. A prediction's work grows with the job's nodes and its neighbours.
fn appraise_all(
    scene: &mut Scene,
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
        let Some(appraisal) = appraise(scene, &candidate.nodes, budget) else {
            if compared < 2 {
                price_all(candidates, &charges, pool, terrain);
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

/// `None` if the budget does not reach.
fn appraise(scene: &mut Scene, nodes: &[NodeId], budget: &Budget) -> Option<Appraisal> {
    let Trial { sharing, crowds } = scene.try_out(PACER, nodes, budget)?;
    let found = forecast(scene, sharing, budget)?;
    let (own, neighbours) = (found.own.max(crowds.own), found.neighbours + crowds.others);
    let cost = found.cost + own - found.own + crowds.others;
    Some(Appraisal { own, neighbours, cost, ..found })
}

/// The last job of `sharing` is the new one.
fn forecast(scene: &Scene, mut sharing: Sharing, budget: &Budget) -> Option<Appraisal> {
    let pacing = scene.settings.pacing;
    let new = sharing.jobs.len() - 1;
    let demand = sharing.jobs[new].demand.clone();
    let slowdown =
        |predicted_ms: f64| (predicted_ms - pacing.stragglers.mean_ms()) / demand.ideal_ms - 1.0;
    if sharing.links.is_empty() {
        let own = demand.period_ms / demand.ideal_ms - 1.0;
        return Some(Appraisal { own, cost: own, ..Appraisal::default() });
    }
    let paces = scene.team.pacer == PACER;
    let focus = (paces && scene.fabric.rated).then_some(new);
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

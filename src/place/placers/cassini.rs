//! Placement as CASSINI publishes it: of some node sets that fit, the one whose shared links have
//! the best mean score.

use crate::base::budget::Budget;
use crate::pace::ALLOWANCE_BUDGETS;
use crate::pace::pacers::cassini as pacer;
use crate::place::{
    Answer, Appraisal, Candidate, Placer, Pool, Scene, Trial, other_fits, sort_by_cost,
};

#[derive(Debug)]
pub(crate) struct Cassini;

impl Placer for Cassini {
    /// The method ranks all its candidates in full, so each gets a budget of its own for rotations.
    fn rank(&self, scene: &mut Scene, pool: &Pool, usual: Candidate) -> Answer {
        let mut candidates = pool.short_list(usual, other_fits(pool, scene.limit()), scene.limit());
        let allowance = Budget::new(ALLOWANCE_BUDGETS * scene.budget().left());
        let pacing = scene.settings.pacing;
        for candidate in &mut candidates {
            let trial = scene.try_out(&pacer::Cassini, &candidate.nodes, &allowance);
            let Some(Trial { sharing, .. }) = trial else { break };
            if sharing.is_whole()
                && allowance.afford(pacer::least_work(&sharing, pacing))
                && let Some(shifts) = pacer::solve(&sharing, pacing, &scene.budget())
            {
                candidate.appraisal =
                    Some(Appraisal { cost: 1.0 - shifts.score, ..Appraisal::default() });
            }
        }
        if candidates.len() > 1 && candidates.iter().all(|it| it.appraisal.is_none()) {
            return Answer::Unranked(candidates);
        }
        sort_by_cost(&mut candidates, 0.0);
        Answer::Ranked(candidates)
    }

    fn rule(&self) -> &'static str {
        "The lowest cost wins. A cost is one less the mean predicted score of the shared links; a loop has none."
    }
}

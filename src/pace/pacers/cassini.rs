//! Time shifts as CASSINI publishes them.
//!
//! 1. Merge the links that carry the same jobs, so that two jobs across the same two leaves are
//!    not a loop. This step is ours.
//! 2. On each link, turn the jobs on their circle to the best score.
//! 3. Walk the affinity graph to one shift for each job. Give up on a loop.

use std::collections::BTreeMap;

use stagger_gate::Slot;

use crate::base::budget::Budget;
use crate::pace::affinity::Affinity;
use crate::pace::circle::{self, Track};
use crate::pace::{Pacer, Pacing, Problem, Reach, Reason, SharedLink, Sharing, Verdict};

/// A job is put back in step when it is off by more than this share of its period.
const DRIFT: f64 = 0.05;
/// Only compatible jobs must keep their shifts. The paper's lowest such score.
const COMPATIBLE: f64 = 0.9;

#[derive(Debug)]
pub(crate) struct Cassini;

impl Pacer for Cassini {
    /// The method solves a whole connected group at once.
    fn reach(&self, _: Reach) -> Reach {
        Reach { depth: usize::MAX, jobs: 256, every_link: true, unpaced: false }
    }

    fn plan(&self, problem: &Problem, verdicts: &mut [Verdict], budget: &Budget) -> bool {
        let Problem { sharing, pacing, .. } = problem;
        if !problem.rated {
            problem.free(Reason::NoCapacities, verdicts, budget);
            return true;
        } else if !sharing.is_whole() || least_work(sharing, pacing) as u64 > problem.allowance {
            return false;
        }
        let shifts = solve(sharing, pacing, budget);
        problem.free(if shifts.is_some() { Reason::Alone } else { Reason::Loop }, verdicts, budget);
        for (verdict, slot) in verdicts.iter_mut().zip(shifts.iter().flat_map(|it| &it.slots)) {
            let &Some(slot) = slot else { continue };
            (verdict.slot, verdict.reason) = (Some(slot), Reason::Paced);
            // It expects a compatible job to run as if it were alone.
            if slot.late_ms < slot.period_ms {
                verdict.predicted_ms = slot.period_ms.into();
            }
        }
        true
    }
}

pub(crate) struct Shifts {
    /// The mean score of the shared links; 1 if there are none.
    pub score: f64,
    /// For each job; `None` for one that shares no link.
    pub slots: Vec<Option<Slot>>,
}

/// What it takes to lay the jobs on their circles. Only the rotations can be cut short by a budget,
/// so a caller must be able to afford this much.
pub(crate) fn least_work(sharing: &Sharing, pacing: &Pacing) -> usize {
    let seats: usize = sharing.links.iter().map(|shared| shared.jobs.len()).sum();
    seats * (pacing.samples() + circle::DRAWS / 2)
}

/// `None` if the affinity graph has a loop.
pub(crate) fn solve(sharing: &Sharing, pacing: &Pacing, budget: &Budget) -> Option<Shifts> {
    let mut merged: BTreeMap<&[usize], Vec<&SharedLink>> = BTreeMap::new();
    for shared in sharing.links.iter().filter(|shared| shared.jobs.len() > 1) {
        merged.entry(&shared.jobs).or_default().push(shared);
    }

    let tracks: Vec<Track> = sharing.jobs.iter().map(|job| Track::own(&job.demand)).collect();
    let mut affinity = Affinity::new(tracks.iter().map(|track| track.period_ms as f64).collect());
    let mut worst: Vec<Option<f64>> = vec![None; tracks.len()];
    let (mut sum, mut count) = (0.0, 0.0);
    let samples = pacing.samples();
    for (jobs, links) in merged {
        budget.spend(jobs.len() * links.len() * samples);
        let on_link: Vec<Track> = jobs.iter().map(|&job| tracks[job]).collect();
        let best = circle::best_rotations(&on_link, &links, samples, budget);
        for &job in jobs {
            worst[job] = Some(worst[job].map_or(best.score, |score| score.min(best.score)));
        }
        sum += best.score * links.len() as f64;
        count += links.len() as f64;
        affinity.add_link(jobs.iter().copied().zip(best.shifts_ms));
    }

    let slot = |((track, shift_ms), score): ((&Track, f64), Option<f64>)| {
        let period_ms = u32::try_from(track.period_ms).ok()?;
        let drift_ms =
            if score? >= COMPATIBLE { (DRIFT * f64::from(period_ms)) as u32 } else { period_ms };
        let slot = Slot {
            period_ms,
            shift_ms: shift_ms.round() as u32 % period_ms,
            gate_ms: track.demand.gate_ms().round() as u32,
            early_ms: drift_ms,
            late_ms: drift_ms,
        };
        Some(slot).filter(Slot::is_sound)
    };
    let slots = tracks.iter().zip(affinity.shifts()?).zip(worst).map(slot).collect();
    Some(Shifts { score: if count > 0.0 { sum / count } else { 1.0 }, slots })
}

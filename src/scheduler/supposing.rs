//! What a job's place would cost if some running jobs were gone.

use super::{Request, Scheduler};
use crate::pace::JobId;
use crate::place::{Candidate, Offer};

impl Scheduler {
    /// Whether a job is small enough to be taken out of the picture for a moment. The jobs of a
    /// crowd must keep their order.
    pub(super) fn can_suppose_gone(&self, id: JobId) -> bool {
        let in_no_crowd = |job: &crate::pace::Job| {
            job.peaks.iter().all(|load| self.occupancy.crowd(load.link).is_none())
        };
        (self.bulk(id) as u64) < self.locked_budget().left() / 4
            && self.job(id).is_some_and(in_no_crowd)
    }

    pub(super) fn supposing_gone<T>(
        &mut self,
        gone: &[JobId],
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let taken = gone.iter().filter_map(|&id| Some((id, self.occupancy.remove(id)?)));
        let taken: Vec<_> = taken.collect();
        let result = body(self);
        taken.into_iter().for_each(|(id, job)| self.occupancy.insert(id, job));
        result
    }

    /// The best first. It is empty if the job does not fit.
    pub(super) fn ranking(&mut self, request: Request, offer: &Offer) -> Vec<Candidate> {
        self.offer(request, offer).candidates().unwrap_or_default()
    }
}

/// The slowdown that a place is expected to cause, summed over the job and its neighbours. `None`
/// if it was not appraised. The charge for fragments is left out, since later jobs can wait or move
/// too, and counting it removed less slowdown over whole traces.
pub(super) fn burden(candidate: &Candidate) -> Option<f64> {
    candidate.appraisal.map(|appraisal| appraisal.cost - appraisal.fragments)
}

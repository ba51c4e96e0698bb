//! Keeping a job that could start in the queue. The bound of its wait is in its itinerary, so no
//! restart renews it.

use std::time::Duration;

use super::placing::Proposals;
use super::{Controller, Edits, SlurmJob};
use crate::base::time::{UnixTime, iso};
use crate::message::{Itinerary, WaitNote};
use crate::scheduler::Patience;
use crate::slurm::{itinerary, tag};

/// The bounds at which Slurm's schedulers are woken. Any more wait for their next pass.
const MAX_BOUNDS: usize = 1000;

impl Controller {
    /// Until when a job may wait, and whether it has begun to. `None` if it may not, or no longer.
    pub fn wait_bound(&self, job: SlurmJob, now: UnixTime) -> Option<(UnixTime, bool)> {
        let waiting = self.levers(job.partition).waiting;
        if !waiting.is_on() || job.pinned || tag::will_not_wait(job.comment) {
            return None;
        }
        let limit_s = if job.limit_s > 0 { job.limit_s.into() } else { f64::INFINITY };
        let bound = Duration::from_secs_f64(waiting.bound_s(limit_s));
        let begun = itinerary::find(job.system_comment).wait;
        // The settings or its limit may have been lowered since, or the clock set back.
        let until = begun.map_or(now + bound, |it| {
            UnixTime::from_ms(it.until_ms).min(UnixTime::from_ms(it.since_ms).min(now) + bound)
        });
        (now < until).then_some((until, begun.is_some()))
    }

    /// `None` if the job is to start on one of its proposals.
    pub fn wait(&mut self, job: SlurmJob, proposals: &Proposals, now: UnixTime) -> Option<Edits> {
        let (until, begun) = self.wait_bound(job, now)?;
        let Proposals { placing, terms, .. } = proposals;
        let patience = Patience {
            now_s: now.0.as_secs_f64(),
            until_s: until.0.as_secs_f64(),
            limit_s: job.limit_or_a_day_s(),
            pool: job.pool(),
        };
        let view = self.site.view_or_all(job.partition);
        let best = (&placing.offer, placing.candidates.first()?);
        let wait = self
            .scheduler
            .under(view, |it| it.wait(terms.request(), best, &self.outlook, patience))?;
        self.wake_at(until);
        if begun {
            return Some(Edits::default());
        }
        let note = WaitNote {
            since_ms: now.whole_ms(),
            until_ms: until.whole_ms(),
            slowdown: super::publish::rounded(wait.slowdown),
            saving_s: wait.saving_s.ceil() as u32,
        };
        self.metrics.waits += 1;
        log::info!("job {} waits for better nodes, until {} at most", job.id, iso(note.until_ms));
        let trip = Itinerary { wait: Some(note), ..itinerary::find(job.system_comment) };
        Some(Edits::comment(itinerary::replace(job.system_comment, &trip)))
    }

    pub fn wake_at(&mut self, until: UnixTime) {
        if self.bounds.len() < MAX_BOUNDS {
            self.bounds.insert(until);
        }
    }

    /// Whether a wait has reached its bound since the last call.
    pub fn wait_is_over(&mut self, now: UnixTime) -> bool {
        let before = self.bounds.len();
        self.bounds.retain(|&until| now < until);
        self.bounds.len() < before
    }
}

/// The SystemComment of a job that starts, if it has a wait to close.
pub(super) fn ended(job: SlurmJob, now: UnixTime) -> Option<String> {
    let mut trip = itinerary::find(job.system_comment);
    let wait = trip.wait.take()?;
    let waited_ms = now.whole_ms().min(wait.until_ms).saturating_sub(wait.since_ms);
    trip.waited_s = Some(waited_ms.div_ceil(1000) as u32);
    Some(itinerary::replace(job.system_comment, &trip))
}

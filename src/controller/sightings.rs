//! What the controller hands the audit, and what it takes back. The audit's own work is the
//! worker's, so under Slurm's locks a job costs only a copy of what is known of it.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Controller, SlurmJob, request};
use crate::audit::{self, Event, Run, Sighting, Treatment};
use crate::base::time::UnixTime;
use crate::config::Cluster;
use crate::fabric::LinkId;
use crate::message::Fallback;
use crate::pace::JobId;
use crate::slurm::{gres, itinerary, report};

/// Besides two for each job, so many may wait for the worker.
const MAX_WAITING: usize = 4096;
const MAX_NAME_CHARS: usize = 64;

impl Controller {
    /// Does nothing for a job on one node.
    pub(super) fn sight(&mut self, job: SlurmJob, starts: bool, now: UnixTime) -> Option<()> {
        let drawn_as = self.last_drawn.take_if(|_| starts).filter(|&id| id != job.id);
        let tracked = self.jobs.get(&job.id)?;
        let (scheduler, terms) = (&self.scheduler, tracked.terms.as_ref());
        let nodes =
            scheduler.job(job.id).map(|it| it.nodes.len() as u32).filter(|&count| count > 1)?;
        let node_gpus = gres::gpus(job.shape).unwrap_or(self.site.config.placement.node_gpus.get());
        let treatment = match terms {
            None => Treatment::Untagged,
            Some(terms) if terms.policy.observed => Treatment::Observed,
            Some(_) if tracked.fallback == Some(Fallback::Experiment) => Treatment::Control,
            Some(_) => Treatment::Active,
        };
        let trip = terms.map(|_| itinerary::find(job.system_comment)).unwrap_or_default();
        let (has_moved, cut) =
            (trip.passage.is_some(), |text: &str| text.chars().take(MAX_NAME_CHARS).collect());
        let run = Run {
            job: job.id,
            started_ms: audit::clock_ms(now),
            user: job.user,
            account: cut(job.account),
            name: cut(job.name),
            model: terms.map(|it| cut(&it.name)).unwrap_or_default(),
            gpus: if job.gpus > 0 { job.gpus } else { nodes * node_gpus },
            treatment,
            drawn_as,
            queued_s: starts.then_some(job.waited_s),
            waited_s: trip.waited_s.filter(|_| starts && !has_moved).unwrap_or(0),
            restart_s: match starts {
                true => has_moved.then_some(0.0),
                false => trip.moved.filter(|_| tracked.published.is_some()).map(|it| it.restart_s),
            },
        };
        let times = terms.and_then(|it| it.times.as_deref().copied());
        let order = tracked.order.as_deref().filter(|_| !times.is_some_and(|it| it.unordered));
        let sighting = Sighting {
            run,
            cluster: scheduler.cluster().clone(),
            nodes: order.unwrap_or(job.nodes).into(),
            model: terms.map(|it| it.model.clone()),
            yardstick: tracked.yardstick.unwrap_or_default(),
            times,
            predicted_ms: tracked.published.as_ref().map_or(0.0, |it| it.predicted_ms.into()),
        };
        self.tell_audit(Event::Seen(sighting.into()));
        Some(())
    }

    /// `job` has its last report, which no sync may have seen.
    pub(super) fn sight_end(&mut self, id: JobId, job: Option<SlurmJob>) {
        if self.scheduler.job(id).is_some_and(|it| it.nodes.len() > 1) {
            let times =
                job.and_then(|job| report::of_job(id, &[job.comment, job.extra])?.ok()?.times);
            self.tell_audit(Event::Ended(id, times));
        }
    }

    fn tell_audit(&mut self, event: Event) {
        if self.sightings.len() < MAX_WAITING + 2 * self.jobs.len() {
            self.sightings.push(event);
        } else {
            self.metrics.unrecorded += 1;
        }
    }

    /// `None` until it knows them all.
    pub fn job_ids(&self) -> Option<Vec<JobId>> {
        self.is_caught_up().then(|| self.jobs.keys().copied().collect())
    }

    /// The next sync writes `text` into the job's SystemComment.
    pub fn note_loss(&mut self, id: JobId, text: String) {
        self.jobs.entry(id).and_modify(|tracked| tracked.loss = Some(text));
    }

    /// The share of the time for which a job's nodes send, or that it is no longer known.
    pub fn note_traffic(&mut self, id: JobId, share: Option<f64>) {
        let Some(tracked) = self.jobs.get_mut(&id) else { return };
        tracked.traffic = share;
        self.scheduler.report(id, request(tracked));
    }

    /// Returns whether that cluster is in force.
    pub fn flag(&mut self, cluster: &Arc<Cluster>, slow: FxHashSet<LinkId>) -> bool {
        let is_in_force = Arc::ptr_eq(self.scheduler.cluster(), cluster);
        is_in_force.then(|| self.scheduler.slow = slow).is_some()
    }
}

//! What a job is taken to be: its tag or a rule, what was learned before, and its own report.

use std::sync::Arc;

use super::{Controller, SlurmJob, Tracked};
use crate::config::{Policy, Shifts};
use crate::input::quoted;
use crate::phase::Reason;
use crate::profile::{AUTO, Measured, Model};
use crate::scheduler::Request;
use crate::slurm::report::Report;
use crate::slurm::tag;

const MAX_UNKNOWN_MODELS: usize = 1000;

pub(super) struct Terms {
    pub name: String,
    pub model: Arc<Model>,
    pub policy: Policy,
    /// Why it is not to be paced, whatever the policy.
    pub idle: Option<Reason>,
    /// It has reported, and so has a gate.
    pub confirmed: bool,
    /// By its own count.
    pub missed: u32,
}

/// A number of nodes, and the rate of each.
pub(super) type Size = (usize, f64);

impl Terms {
    pub fn request(&self) -> Request<'_> {
        let shifts = if self.idle.is_some() { Shifts::None } else { self.policy.shifts };
        Request { model: Some(&self.model), policy: Policy { shifts, ..self.policy } }
    }
}

impl Controller {
    /// The model of a job's tag, or else of a rule; `None` if there is none or it is unknown.
    pub(super) fn model_name(&mut self, job: SlurmJob) -> Option<String> {
        #[cfg(feature = "fault-injection")]
        assert!(!job.comment.contains("stagger:panic"), "a job's comment asked for it");
        let config = &self.site.config;
        let by_rule = || config.model_by_rule(job.partition, job.account, job.name);
        let name = tag::model(job.comment).or_else(|| by_rule().map(str::to_ascii_lowercase))?;
        if name == AUTO || config.models.get(&name).is_some() {
            return Some(name);
        }
        if self.unknown_models.len() < MAX_UNKNOWN_MODELS
            && self.unknown_models.insert(name.clone())
        {
            log::info!("unknown model {}: its jobs are scheduled as usual", quoted(&name));
        }
        None
    }

    /// `reported` is the job's own profile, which counts before any that was learned.
    pub(super) fn terms(
        &self,
        job: SlurmJob,
        name: String,
        size: Size,
        reported: Option<&Measured>,
    ) -> Terms {
        let config = &self.site.config;
        let known = config.models.get(&name);
        let measured = reported.or_else(|| self.learned.get(job.user, &name, size.0, job.shape));
        let (model, idle) = match (known, measured) {
            // Slots are not moved for a difference that is only the measurement's noise.
            (Some(known), Some(measured)) if measured.resembles(&known.profile(size.0, size.1)) => {
                (known.clone(), None)
            }
            (known, Some(measured)) => {
                (Arc::new(Model::measured(measured, known.map(Arc::as_ref))), None)
            }
            (Some(known), None) => (known.clone(), None),
            (None, None) => (
                Arc::new(Model::background(config.placement.background.get().max(0.1))),
                Some(Reason::Unmeasured),
            ),
        };
        Terms {
            name,
            model,
            policy: config.policy_for(job.partition),
            idle,
            confirmed: false,
            missed: 0,
        }
    }

    /// The terms of a job that runs, with its report heard.
    pub(super) fn running_terms(
        &mut self,
        job: SlurmJob,
        size: Size,
        tracked: &mut Tracked,
        now_ms: u64,
    ) -> Option<Terms> {
        let name = self.model_name(job)?;
        let found = Report::find(job.comment).or_else(|| Report::find(job.extra));
        // A report may be that of a relative, from which the job got its comment.
        let found =
            found.filter(|found| found.as_ref().map_or(true, |report| report.job == job.id));
        if let Some(found) = found.as_ref().filter(|_| tracked.words != super::words(job)) {
            *self
                .metrics
                .reports
                .entry(found.as_ref().err().unwrap_or(&"accepted"))
                .or_default() += 1;
        }
        let report = found.and_then(Result::ok);
        let profile = report.as_ref().and_then(|report| report.profile.as_ref());
        profile.inspect(|profile| {
            self.learned.keep(job.user, &name, size.0, job.shape, profile, now_ms)
        });

        let mut terms = self.terms(job, name, size, profile);
        let confirm_ms = 1000 * u64::from(self.site.config.controller.confirm_s.get());
        match report {
            Some(report) => {
                let before = tracked.terms.as_ref().map_or(0, |terms| terms.missed);
                self.metrics.missed_slots += u64::from(report.missed.saturating_sub(before));
                (terms.missed, terms.confirmed, tracked.unconfirmed_since_ms) =
                    (report.missed, true, None);
                terms.idle = terms.idle.or(report.free.then_some(Reason::RunsFree));
            }
            None if tracked
                .unconfirmed_since_ms
                .is_some_and(|since| now_ms > since + confirm_ms) =>
            {
                terms.idle = Some(Reason::Unconfirmed);
            }
            None => {}
        }
        Some(terms)
    }
}

//! Keeping a job's token up to date, its lease alive, and a record of what changed.

use super::{Controller, Edits, SlurmJob};
use crate::phase::Reason;
use crate::scheduler::{Candidate, JobId, Placing, Source, View};
use crate::slurm::token::{Choice, Lease, LinkNote, Token};

/// The decisions that may wait for the journal. Each holds the nodes that were on offer.
const MAX_WAITING: usize = 256;

pub(super) struct Published {
    /// `None` while the job is only observed.
    text: Option<String>,
    revision: u64,
    until_ms: Option<u64>,
    /// What the journal last said.
    plan: (Option<(u32, u32)>, Reason, bool),
}

/// For the journal.
pub struct Decision {
    pub time_ms: u64,
    pub model: String,
    pub reason: Reason,
    pub view: View,
    pub placing: Option<Placing>,
    /// The job has just started.
    pub first: bool,
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

pub(super) fn choice(placing: &Placing) -> Choice {
    let cost = |candidate: &Candidate| candidate.appraisal.map(|appraisal| rounded(appraisal.cost));
    let chosen = &placing.candidates[placing.chosen];
    let is_best_fit = |candidate: &&Candidate| candidate.source != Source::Alternative;
    Choice {
        candidates: placing.candidates.len(),
        best_fit: is_best_fit(&chosen),
        cost: cost(chosen),
        best_fit_cost: placing.candidates.iter().find(is_best_fit).and_then(cost),
    }
}

/// Takes a job's slot away. It keeps any token that it has, for the rank order.
pub(super) fn withdraw(job: SlurmJob, reason: Reason) -> Edits {
    let freed = |token| {
        Token { lease: None, beat_ms: None, class: None, reason, links: Vec::new(), ..token }.text()
    };
    let text = Token::find(job.system_comment).map(freed);
    text.map(|text| Edits::token(job, Some(&text))).unwrap_or_default()
}

impl Controller {
    /// `None` for an untagged job.
    pub(super) fn token(&self, id: JobId, now_ms: u64) -> Option<Token> {
        let tracked = self.jobs.get(&id)?;
        let (terms, scheduler) =
            (tracked.terms.as_ref()?, self.schedulers[tracked.topology].as_ref()?);
        let (job, fabric, config) =
            (scheduler.job(id)?, &scheduler.cluster().fabric, &self.site.config);
        let note = |link: crate::scheduler::SharedLink| LinkNote {
            name: fabric.link_name(link.id),
            jobs: link.jobs.len(),
            score: link.score.map(rounded),
        };
        let reordered = fabric.tree.resolve(&tracked.nodes).is_ok_and(|nodes| nodes != job.nodes);
        Some(Token {
            job: id,
            model: terms.name.clone(),
            order: reordered.then(|| fabric.tree.hostlist(&job.nodes)),
            lease: job.verdict.slot.map(|slot| Lease { slot, until_ms: now_ms + self.lease_ms() }),
            beat_ms: job.verdict.beat_ms,
            class: job
                .verdict
                .class
                .and_then(|class| config.classes.get(usize::from(class)).copied()),
            poll_s: config.controller.poll_s.get(),
            reason: terms.idle.unwrap_or(job.verdict.reason),
            predicted_ms: job.verdict.predicted_ms.round() as u32,
            unpaced_ms: job.verdict.unpaced_ms.round() as u32,
            links: scheduler.contended_links(id).into_iter().map(note).collect(),
            choice: tracked.choice,
        })
    }

    /// `start` is given for a job that has just started, with how it was placed.
    pub(super) fn publish(
        &mut self,
        job: SlurmJob,
        token: Token,
        start: Option<Option<Placing>>,
        now_ms: u64,
    ) -> Edits {
        let tracked = self.jobs.get_mut(&job.id).expect("it has a token");
        let scheduler = self.schedulers[tracked.topology].as_ref().expect("it has a token");
        let terms = tracked.terms.as_ref().expect("it has a token");
        let observed = terms.policy.observed;
        let slot = token.lease.map(|lease| (lease.slot.period_ms, lease.slot.open_ms()));
        let plan = (slot, token.reason, observed);
        let before = tracked.published.as_ref().map(|published| published.plan);
        let settled = token.reason != Reason::Undecided;
        if (start.is_some() || settled && before != Some(plan))
            && let Some(view) = scheduler.view(job.id)
        {
            if self.decisions.len() == MAX_WAITING {
                self.decisions.pop_front();
                self.metrics.unrecorded += 1;
            }
            let (model, reason, first) = (token.model.clone(), token.reason, start.is_some());
            self.decisions.push_back(Decision {
                time_ms: now_ms,
                model,
                reason,
                view,
                placing: start.flatten(),
                first,
            });
        }
        if slot.is_some() && !terms.confirmed && !observed {
            tracked.unconfirmed_since_ms.get_or_insert(now_ms);
        }
        let text = (!observed).then(|| token.text());
        let edits = text
            .as_ref()
            .map_or_else(|| withdraw(job, Reason::Observed), |text| Edits::token(job, Some(text)));
        let revision = scheduler.job(job.id).map_or(0, |planned| planned.revision);
        let until_ms = token.lease.map(|lease| lease.until_ms);
        let plan = if settled { plan } else { before.unwrap_or(plan) };
        tracked.published = Some(Published { text, revision, until_ms, plan });
        edits
    }

    /// Writes the token again if the plan has changed, a third of the lease has passed, or someone
    /// has overwritten it.
    pub(super) fn refresh(&mut self, job: SlurmJob, now_ms: u64) -> Edits {
        let (lease_ms, tracked) = (self.lease_ms(), &self.jobs[&job.id]);
        let planned =
            self.schedulers[tracked.topology].as_ref().and_then(|scheduler| scheduler.job(job.id));
        let stands = |published: &Published| {
            planned.is_some_and(|planned| planned.revision == published.revision)
                && published
                    .until_ms
                    .is_none_or(|until_ms| until_ms.abs_diff(now_ms + lease_ms) < lease_ms / 3)
                && published.text.as_ref().is_none_or(|text| job.system_comment.contains(text))
        };
        if tracked.terms.is_some() && tracked.published.as_ref().is_some_and(stands) {
            return Edits::default();
        }
        match self.token(job.id, now_ms) {
            Some(token) => self.publish(job, token, None, now_ms),
            None => Edits::token(job, None),
        }
    }
}

impl Published {
    /// A new scheduler counts its revisions afresh.
    pub(super) fn outdate(&mut self) {
        self.revision = u64::MAX;
    }
}

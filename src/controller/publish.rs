//! Keeping a job's token up to date, and its lease alive.

use super::{Controller, Edits, SlurmJob};
use crate::scheduler::JobId;
use crate::slurm::token::{Lease, LinkNote, Token};

const MAX_LINK_NOTES: usize = 8;

pub(super) struct Published {
    text: String,
    revision: u64,
    until_ms: Option<u64>,
}

pub(super) fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

impl Controller {
    /// `None` for an untagged job.
    pub(super) fn token(&self, id: JobId, now_ms: u64) -> Option<Token> {
        let (tracked, job, cluster) =
            (self.jobs.get(&id)?, self.scheduler.job(id)?, self.scheduler.cluster());
        let model = tracked.model.clone()?;
        let mut links: Vec<_> =
            self.scheduler.shared_links(id).filter(|link| link.contended).collect();
        links.sort_by(|a, b| a.score.unwrap_or(1.0).total_cmp(&b.score.unwrap_or(1.0)));
        let note = |link: &crate::scheduler::SharedLink| LinkNote {
            name: cluster.fabric.link_name(link.id),
            jobs: link.jobs.len(),
            score: link.score.map(rounded),
        };
        let tree = &cluster.fabric.tree;
        let reordered = tree.resolve(&tracked.nodes).is_ok_and(|nodes| nodes != job.nodes);
        Some(Token {
            job: id,
            model,
            order: reordered.then(|| tree.hostlist(&job.nodes)),
            lease: job.verdict.slot.map(|slot| Lease { slot, until_ms: now_ms + self.lease_ms() }),
            beat_ms: job.verdict.beat_ms,
            poll_s: cluster.config.controller.poll_s.get(),
            reason: job.verdict.reason,
            predicted_ms: job.verdict.predicted_ms.round() as u32,
            unpaced_ms: job.verdict.unpaced_ms.round() as u32,
            links: links.iter().take(MAX_LINK_NOTES).map(note).collect(),
            choice: tracked.choice,
        })
    }

    pub(super) fn publish(&mut self, job: SlurmJob, token: Token) -> Edits {
        let text = token.text();
        let edits = Edits::token(job, Some(&text));
        if let (Some(tracked), Some(planned)) =
            (self.jobs.get_mut(&job.id), self.scheduler.job(job.id))
        {
            let until_ms = token.lease.map(|lease| lease.until_ms);
            tracked.published = Some(Published { text, revision: planned.revision, until_ms });
        }
        edits
    }

    /// Writes the token again if the plan has changed, a third of the lease has passed, or someone
    /// has overwritten it.
    pub(super) fn refresh(&mut self, job: SlurmJob, now_ms: u64) -> Edits {
        let lease_ms = self.lease_ms();
        let stands = |published: &Published| {
            self.scheduler.job(job.id).is_some_and(|planned| planned.revision == published.revision)
                && published
                    .until_ms
                    .is_none_or(|until_ms| until_ms.abs_diff(now_ms + lease_ms) < lease_ms / 3)
                && job.system_comment.contains(&published.text)
        };
        if self.jobs[&job.id].published.as_ref().is_some_and(stands) {
            return Edits::default();
        }
        self.token(job.id, now_ms).map(|token| self.publish(job, token)).unwrap_or_default()
    }
}

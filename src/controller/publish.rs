//! Keeping a job's token up to date, its lease alive, and a record of what changed.

use stagger_gate::Lease;

use super::{Controller, Edits, SlurmJob};
use crate::base::time::UnixTime;
use crate::config::Policy;
use crate::message::{Choice, LinkNote, Peer, ReportNote, Token, YieldLease};
use crate::pace::{JobId, NoYield, Peers, Reason};
use crate::place::{Candidate, Source};
use crate::scheduler::{Placing, View};
use crate::slurm::token;

/// The decisions that may wait for the journal. Each holds the nodes that were on offer.
const MAX_WAITING: usize = 256;
/// The experiment sets no job free in a controller's first rounds, so a short trial shows the plan.
const FIRST_ROUNDS: u64 = 3;

pub(super) struct Published {
    text: String,
    pub predicted_ms: u32,
    revision: u64,
    until: Option<UnixTime>,
    /// What the journal last said.
    gist: Gist,
}

/// The part of a token whose change is worth a line in the journal.
#[derive(Clone, Copy, PartialEq)]
struct Gist {
    period_ms: Option<u32>,
    open_ms: Option<u32>,
    peers: Option<Peers>,
    reason: Reason,
    no_yield: Option<NoYield>,
    report: Option<ReportNote>,
    observed: bool,
}

/// Why a token is published.
pub(super) enum Occasion {
    /// With how the job was placed, if stagger had a say.
    Start(Option<Placing>),
    Revision,
}

/// For the journal.
pub struct Decision {
    pub time: UnixTime,
    pub token: Token,
    pub policy: Policy,
    pub view: View,
    pub placing: Option<Placing>,
    /// The job has just started.
    pub first: bool,
}

pub(super) fn rounded(value: f64) -> f64 {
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

/// Takes a job's slot or its peers away. It keeps any token that it has, for the rank order.
pub(super) fn withdraw(job: SlurmJob, reason: Reason) -> Edits {
    let freed = |token: Token| Token { links: Vec::new(), report_s: None, ..token }.freed(reason);
    let text = token::find(job.system_comment).map(|token| token::text(&freed(token)));
    text.map(|text| Edits::token(job, Some(&text))).unwrap_or_default()
}

impl Controller {
    /// `None` for an untagged job.
    pub(super) fn token(&self, id: JobId, now: UnixTime) -> Option<Token> {
        let tracked = self.jobs.get(&id)?;
        let (terms, scheduler) = (tracked.terms.as_ref()?, &self.scheduler);
        let (job, fabric, config) =
            (scheduler.job(id)?, &scheduler.cluster().fabric, &self.site.config);
        let note = |link: crate::pace::LinkUse| LinkNote {
            name: fabric.link_name(link.id),
            jobs: link.count,
            score: link.score.map(rounded),
        };
        let until_ms = (now + self.lease()).whole_ms();
        let peer = |id: JobId| {
            let node = fabric.tree.node_name(*scheduler.job(id)?.nodes.first()?).to_owned();
            Some(Peer { job: id, node, port: config.yielding.port_of(id) })
        };
        let yielding = || YieldLease {
            port: config.yielding.port_of(id),
            peers: job.verdict.peer_jobs().filter_map(peer).collect(),
            free_stretch: job.verdict.peers.map_or(1.0, |peers| rounded(peers.free_stretch)),
            until_ms,
        };
        Some(Token {
            job: id,
            model: terms.name.clone(),
            misfit: terms.misfit.clone(),
            adapters: job.nodes.first().map(|&node| fabric.adapters(node)).filter(|&it| it > 1),
            order: tracked.order.clone(),
            lease: job.verdict.slot.map(|slot| Lease { slot, until_ms }),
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
            fallback: tracked.fallback,
            report: terms.note,
            yielding: job.unled.is_some().then(yielding),
            no_yield: terms.no_yield.or(job.verdict.no_yield),
            report_s: Some(config.controller.report_s.get()).filter(|&seconds| seconds > 0),
            free_ms: self.next_free_ms(now).filter(|_| job.verdict.takes_turns()),
        })
    }

    /// The free period that is under way, or else the next.
    fn next_free_ms(&self, now: UnixTime) -> Option<[u64; 2]> {
        let round_ms = 1000 * u64::from(self.site.config.controller.report_s.get());
        let first = self.began?.whole_ms().checked_div(round_ms)? + 1 + FIRST_ROUNDS;
        let free = self.site.config.experiment.next_free(first.max(now.whole_ms() / round_ms))?;
        Some([free, free + 1].map(|round| round.saturating_mul(round_ms)))
    }

    pub(super) fn publish(
        &mut self,
        job: SlurmJob,
        token: Token,
        occasion: Occasion,
        now: UnixTime,
    ) -> Edits {
        let tracked = self.jobs.get_mut(&job.id).expect("it has a token");
        let scheduler = &self.scheduler;
        let terms = tracked.terms.as_ref().expect("it has a token");
        let observed = terms.policy.observed;
        let slot = token.lease.map(|lease| lease.slot);
        let gist = Gist {
            period_ms: slot.map(|slot| slot.period_ms),
            open_ms: slot.map(|slot| slot.open_ms()),
            peers: scheduler.job(job.id).and_then(|job| job.verdict.peers),
            reason: token.reason,
            no_yield: token.no_yield,
            report: token.report,
            observed,
        };
        let before = tracked.published.as_ref().map(|published| published.gist);
        let settled = token.reason != Reason::Undecided;
        let (first, placing) = match occasion {
            Occasion::Start(placing) => (true, placing),
            Occasion::Revision => (false, None),
        };
        if (first || settled && before != Some(gist))
            && let Some(view) = scheduler.view(job.id)
        {
            if self.decisions.len() == MAX_WAITING {
                self.decisions.pop_front();
                self.metrics.unrecorded += 1;
            }
            self.decisions.push_back(Decision {
                time: now,
                token: token.clone(),
                policy: terms.request().policy,
                view,
                first,
                placing,
            });
        }
        if (slot.is_some() || gist.peers.is_some()) && !terms.confirmed && !observed {
            tracked.unconfirmed_since.get_or_insert(now);
        }
        // An observed job learns only that it is to report.
        let token = match observed {
            true => Token { predicted_ms: token.unpaced_ms, ..token.freed(Reason::Observed) },
            false => token,
        };
        let (text, predicted_ms) = (token::text(&token), token.predicted_ms);
        let edits = Edits::token(job, Some(&text));
        let revision = scheduler.revision_of(job.id).unwrap_or(0);
        let until = token.until_ms().map(UnixTime::from_ms);
        let gist = if settled { gist } else { before.unwrap_or(gist) };
        tracked.published = Some(Published { text, predicted_ms, revision, until, gist });
        edits
    }

    /// False if the plan has changed, a third of the lease has passed, or someone has overwritten
    /// the token.
    pub(super) fn is_published(&self, job: SlurmJob, now: UnixTime) -> bool {
        let (lease, tracked) = (self.lease(), &self.jobs[&job.id]);
        if tracked.terms.is_none() {
            return !token::is_in(job.system_comment);
        }
        let planned_revision = self.scheduler.revision_of(job.id);
        let is_young = |until: UnixTime| until.apart(now + lease) < lease / 3;
        // While the jobs are still being adopted, each one changes its neighbours again.
        let is_current = |revision| !self.is_caught_up() || Some(revision) == planned_revision;
        tracked.published.as_ref().is_some_and(|published| {
            is_current(published.revision)
                && published.until.is_none_or(is_young)
                && (job.system_comment.ends_with(&published.text)
                    || job.system_comment.contains(&published.text))
        })
    }
}

//! A decision with its inputs, by name: what `stagger explain` shows, and a line of the journal.

use serde::{Deserialize, Serialize};
use stagger_gate::Slot;

use super::{Neighbour, Placing, View};
use crate::config::Policy;
use crate::message::{Fallback, ReportNote};
use crate::pace::{JobId, LinkUse, NoYield, Reason};
use crate::place::{Appraisal, Source};
use crate::profile::MeasuredBurst;

/// A longer hostlist is cut, so that a line of the journal stays small.
const MAX_LIST_BYTES: usize = 4096;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Explanation {
    pub job: String,
    pub model: String,
    pub policy: String,
    /// Nothing of this took effect.
    pub observed: bool,
    /// In rank order.
    pub nodes: String,
    pub period_ms: f64,
    pub slot: Option<Slot>,
    pub reason: Reason,
    pub predicted_ms: f64,
    pub unpaced_ms: f64,
    /// `None` if its nodes were given, or if this only revises its slot.
    pub placement: Option<Placement>,
    pub links: Vec<Link>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Fallback>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<ReportNote>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub yields_with: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_yield: Option<NoYield>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Placement {
    /// The nodes that it had to keep, and those that it could choose from.
    pub kept: String,
    pub free: String,
    /// The best first.
    pub candidates: Vec<Candidate>,
    /// Slurm refused those before it.
    pub chosen: usize,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Candidate {
    pub nodes: String,
    pub source: Source,
    pub appraisal: Option<Appraisal>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Link {
    pub name: String,
    pub gbps: f64,
    pub score: Option<f64>,
    pub jobs: Vec<User>,
}

/// A job on a link.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct User {
    pub job: String,
    pub tagged: bool,
    pub period_ms: f64,
    pub slot: Option<Slot>,
    pub bursts: Vec<MeasuredBurst>,
}

impl User {
    /// The period that it keeps to: its slot's, or else its own.
    pub(crate) fn pace_ms(&self) -> f64 {
        self.slot.map_or(self.period_ms, |slot| slot.period_ms.into())
    }

    pub(crate) fn shift_ms(&self) -> f64 {
        self.slot.map_or(0.0, |slot| slot.shift_ms.into())
    }
}

impl Explanation {
    pub(crate) fn new(
        view: &View,
        model: &str,
        policy: Policy,
        placing: Option<&Placing>,
        name: impl Fn(JobId) -> String,
    ) -> Self {
        let (fabric, job) = (&view.cluster.fabric, &view.job);
        let list = |nodes: &[_]| {
            let mut list = fabric.tree.hostlist(nodes);
            if list.len() > MAX_LIST_BYTES {
                list = list.chars().take(MAX_LIST_BYTES / 4).chain("...".chars()).collect();
            }
            list
        };
        let placement = |Placing { offer, candidates, chosen }: &Placing| {
            let with_gpus: Option<Vec<_>> =
                offer.gpus.as_ref().map(|gpus| gpus.nodes.iter().map(|node| node.id).collect());
            let candidate = |c: &crate::place::Candidate| Candidate {
                nodes: list(&c.nodes),
                source: c.source,
                appraisal: c.appraisal,
            };
            Placement {
                kept: list(&offer.kept),
                free: list(with_gpus.as_ref().unwrap_or(&offer.free)),
                candidates: candidates.iter().map(candidate).collect(),
                chosen: *chosen,
            }
        };
        let link = |(link, jobs): &(LinkUse, Vec<Neighbour>)| {
            let share = fabric.share_by_name(link.id);
            let user = |other: &Neighbour| {
                let bursts = other.demand.bursts.iter().filter_map(|burst| {
                    let (start_ms, length_ms) = (burst.start_ms, burst.length_ms);
                    Some(MeasuredBurst {
                        start_ms,
                        length_ms,
                        gbps: share * burst.load(link.id)?.gbps,
                        among: None,
                    })
                });
                let (period_ms, slot) = (other.demand.period_ms, other.verdict.slot);
                User {
                    job: name(other.id),
                    tagged: other.tagged,
                    period_ms,
                    slot,
                    bursts: bursts.collect(),
                }
            };
            let gbps = fabric.link(link.id).map_or(0.0, |link| share * link.gbps);
            let rail = |name| Link {
                name,
                gbps,
                score: link.score,
                jobs: jobs.iter().map(user).collect(),
            };
            Vec::from_iter(fabric.link_names(link.id).into_iter().map(rail))
        };
        Self {
            job: name(view.id),
            model: model.to_owned(),
            policy: policy.to_string(),
            observed: policy.observed,
            nodes: list(&job.nodes),
            period_ms: job.demand.period_ms,
            slot: job.verdict.slot,
            reason: job.verdict.reason,
            predicted_ms: job.verdict.predicted_ms,
            unpaced_ms: job.verdict.unpaced_ms,
            placement: placing.map(placement),
            links: view.links.iter().flat_map(link).collect(),
            fallback: None,
            report: None,
            yields_with: job.verdict.peer_jobs().map(&name).collect(),
            no_yield: job.verdict.no_yield,
        }
    }
}

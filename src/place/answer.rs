//! The node sets that a job could get, and what each would cost.

use serde::{Deserialize, Serialize};

use crate::fabric::NodeId;

/// What the scheduler says to an offer.
#[derive(Clone, Debug)]
pub enum Answer {
    /// One candidate or more, the best first.
    Ranked(Vec<Candidate>),
    /// The placer could tell none of them from another, so Slurm's own choice comes first.
    Unranked(Vec<Candidate>),
    /// The job does not fit.
    NoChoice,
}

impl Answer {
    pub fn candidates(self) -> Option<Vec<Candidate>> {
        match self {
            Self::Ranked(candidates) | Self::Unranked(candidates) => Some(candidates),
            Self::NoChoice => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Stock,
    BestFit,
    Alternative,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    /// In Slurm's order; in rank order if the placer has chosen that.
    pub nodes: Vec<NodeId>,
    /// On each of them, unless the job takes whole nodes.
    pub gpus: Vec<u32>,
    pub source: Source,
    /// `None` if the budget ran out first, or the placer has no cost for it.
    pub appraisal: Option<Appraisal>,
}

impl Candidate {
    pub fn new(nodes: Vec<NodeId>, source: Source) -> Self {
        Self { nodes, gpus: Vec::new(), source, appraisal: None }
    }
}

/// Slowdowns are shares of an iteration: 0.1 is one job 10% slower.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Appraisal {
    /// The job's own slowdown and its neighbours', if it runs free.
    pub own: f64,
    pub neighbours: f64,
    /// What pacing is likely to win back.
    pub pacing: f64,
    /// The charge for what it leaves to later jobs.
    pub fragments: f64,
    /// What it is ranked by. Each placer has its own measure.
    pub cost: f64,
    /// The job or its neighbourhood was too large for a prediction. `own` is then the rough price
    /// of the uplinks that it crosses, for itself and its neighbours together.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rough: bool,
}

/// The cheapest first, and those with no cost last. Alternatives must win by `handicap`.
pub(super) fn sort_by_cost(candidates: &mut [Candidate], handicap: f64) {
    let key = |candidate: &Candidate| {
        let handicap = if candidate.source == Source::Alternative { handicap } else { 0.0 };
        candidate.appraisal.map_or(f64::INFINITY, |it| ((it.cost + handicap) * 1e6).round())
    };
    candidates.sort_by(|a, b| key(a).total_cmp(&key(b)));
}

//! What a pacer decides for one job, and why.

use serde::{Deserialize, Serialize};
use stagger_gate::Slot;

/// What the planner last said about a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub slot: Option<Slot>,
    /// The beat of its slot, if its pacer has beats.
    pub beat_ms: Option<u32>,
    pub reason: Reason,
    pub predicted_ms: f64,
    /// The prediction if no one were paced.
    pub unpaced_ms: f64,
    /// For a job that contends without taking turns: its traffic class, of which 0 goes first.
    pub class: Option<u8>,
}

impl Verdict {
    pub fn free(reason: Reason, unpaced_ms: f64) -> Self {
        Self {
            slot: None,
            beat_ms: None,
            reason,
            predicted_ms: unpaced_ms,
            unpaced_ms,
            class: None,
        }
    }
}

/// Why a job is paced or is not.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Paced,
    Alone,
    NoCapacities,
    Periods,
    NoGain,
    Loop,
    Policy,
    Lapsed,
    Unmeasured,
    Unconfirmed,
    RunsFree,
    Observed,
    Paused,
    Crowded,
    #[default]
    #[serde(other)]
    Undecided,
}

impl Reason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Paced => "it takes turns with its neighbours",
            Self::Alone => "no other job contends for its links",
            Self::NoCapacities => "stagger.toml gives no capacities",
            Self::Periods => "no neighbour that can be paced has a period that fits its own",
            Self::NoGain => "taking turns would not make it and its neighbours faster",
            Self::Loop => "its affinity graph has a loop, which the policy cannot solve",
            Self::Policy => "it has no tag, or the policy does not pace",
            Self::Lapsed => "its slot has lapsed: the controller no longer renews it",
            Self::Unmeasured => "it has not yet reported its profile",
            Self::Unconfirmed => "it never reported that it has a gate; is it under `stagger run`?",
            Self::RunsFree => "it found that pacing did not pay",
            Self::Observed => "stagger only observes its partition",
            Self::Paused => "the admin has paused stagger",
            Self::Crowded => "too many jobs share its links for turns to be planned",
            Self::Undecided => "the planner has not finished with it",
        }
    }
}

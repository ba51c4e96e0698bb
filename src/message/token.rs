//! What the controller tells a job.

use serde::{Deserialize, Serialize};
use stagger_gate::Lease;

use super::{Fallback, ReportNote};
use crate::pace::{NoYield, Reason};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Token {
    pub job: u32,
    pub model: String,
    /// Why it runs as `auto` although its tag names a transformer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub misfit: Option<String>,
    /// How many its first node sends on, if several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adapters: Option<u32>,
    /// The nodes in rank order, where that is not Slurm's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beat_ms: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
    pub poll_s: u32,
    pub reason: Reason,
    pub predicted_ms: u32,
    pub unpaced_ms: u32,
    /// The links that it contends for, the worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<LinkNote>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Fallback>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<ReportNote>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yielding: Option<YieldLease>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_yield: Option<NoYield>,
    /// How often it is to report its times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_s: Option<u32>,
    /// From when and until when the experiment next has all jobs run free, in Unix time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub free_ms: Option<[u64; 2]>,
}

impl Token {
    /// With no slot and no peers. The rank order stays, since the job runs in it.
    pub(crate) fn freed(self, reason: Reason) -> Self {
        let (lease, beat_ms, class, yielding, no_yield, free_ms) = Default::default();
        Self { lease, beat_ms, class, yielding, no_yield, free_ms, reason, ..self }
    }

    /// When its slot lapses, and its leave to yield.
    pub fn until_ms(&self) -> Option<u64> {
        self.lease.map(|lease| lease.until_ms).or(self.yielding.as_ref().map(|it| it.until_ms))
    }
}

/// Whom a job yields with, and until when. Only here does a job learn of another. A job that may
/// yield has one even with no peers, so that it hears a new neighbour.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct YieldLease {
    /// Where its own leader listens.
    pub port: u16,
    pub peers: Vec<Peer>,
    /// The predicted factor on its sending time if no one yields.
    pub free_stretch: f64,
    pub until_ms: u64,
}

/// A neighbour's leader.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Peer {
    pub job: u32,
    pub node: String,
    pub port: u16,
}

/// A traffic class, as a `[[classes]]` table of stagger.toml gives it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    pub dscp: u8,
    /// For `NCCL_IB_TC`; without it, the DSCP value followed by the two bits that allow ECN.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nccl_tc: Option<u8>,
    /// For `NCCL_IB_SL`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nccl_sl: Option<u8>,
}

impl Class {
    pub fn is_sound(&self) -> bool {
        self.dscp < 64 && self.nccl_sl.is_none_or(|level| level < 16)
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct LinkNote {
    pub name: String,
    /// How many jobs are on it. Which they are is not this job's to know.
    pub jobs: usize,
    pub score: Option<f64>,
}

/// How its nodes were chosen.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Choice {
    pub candidates: usize,
    pub best_fit: bool,
    pub cost: Option<f64>,
    pub best_fit_cost: Option<f64>,
}

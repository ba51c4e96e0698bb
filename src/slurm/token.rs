//! A running job's record, kept in its SystemComment as `stagger:v1:{JSON}`.
//!
//! Slurm saves it with the job, so slots outlive a restart, and the launcher reads it to follow
//! them. Other plugins write to the same field: only the token itself is ever touched. A later
//! release may add keys to version 1, but not change or drop one.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use super::notes::{Fallback, ReportNote};
use crate::phase::{Reason, Slot};

const MARK: &str = "stagger:v1:";

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Token {
    pub job: u32,
    pub model: String,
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

/// A slot, and the Unix time at which it lapses.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Lease {
    #[serde(flatten)]
    pub slot: Slot,
    pub until_ms: u64,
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

impl Token {
    pub fn find(comment: &str) -> Option<Self> {
        serde_json::from_str(&comment[span(comment, MARK)?][MARK.len()..]).ok()
    }

    pub fn text(&self) -> String {
        format!("{MARK}{}", serde_json::to_string(self).expect("a token has no map with odd keys"))
    }
}

/// Where `mark` and the JSON object after it are. No object reaches past the next mark, so that a
/// comment full of marks takes linear time.
pub(super) fn span(comment: &str, mark: &str) -> Option<Range<usize>> {
    let starts = comment.match_indices(mark).map(|found| found.0);
    starts.zip(comment.split(mark).skip(1)).find_map(|(start, json)| {
        let mut values =
            serde_json::Deserializer::from_str(json).into_iter::<serde::de::IgnoredAny>();
        values.next().filter(|_| json.starts_with('{'))?.ok()?;
        Some(start..start + mark.len() + values.byte_offset())
    })
}

pub fn is_in(comment: &str) -> bool {
    span(comment, MARK).is_some()
}

/// A comment with its token replaced by `text`, or removed.
pub fn replace(comment: &str, text: Option<&str>) -> String {
    match (span(comment, MARK), text) {
        (Some(at), Some(text)) => [&comment[..at.start], text, &comment[at.end..]].concat(),
        (Some(at), None) => {
            let before = &comment[..at.start];
            [before.strip_suffix(' ').unwrap_or(before), &comment[at.end..]].concat()
        }
        (None, Some(text)) if comment.is_empty() => text.to_owned(),
        (None, Some(text)) => format!("{comment} {text}"),
        (None, None) => comment.to_owned(),
    }
}

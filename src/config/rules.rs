//! What the admin says about partitions, and about jobs that carry no tag.

use serde::Deserialize;

use super::{Config, Moving, Policy, Waiting};

#[derive(
    Clone, Copy, Debug, Default, Deserialize, PartialEq, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    #[default]
    Active,
    /// Decide, record, and change nothing.
    Observe,
    /// Do nothing at all. Only the key `paused` says so, since no partition may override it.
    #[serde(skip_deserializing)]
    Paused,
}

/// A `[partitions.NAME]` table. What it leaves out is as for the cluster.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    policy: Option<Policy>,
    mode: Option<Mode>,
    /// Whether a job that asks for GPUs may get more nodes than stock would give it.
    #[serde(default)]
    pub spread: bool,
    yielding: Option<Switch>,
    #[serde(default)]
    pub(super) waiting: Waiting,
    #[serde(default)]
    pub(super) moving: Moving,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Switch {
    enabled: bool,
}

/// A `[[rules]]` table: the model of the jobs that match all its patterns.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    partition: Option<String>,
    account: Option<String>,
    name: Option<String>,
    pub model: String,
}

impl Config {
    pub fn mode_in(&self, partition: &str) -> Mode {
        let own = self.partitions.get(partition).and_then(|own| own.mode);
        if self.paused { Mode::Paused } else { own.unwrap_or(self.mode) }
    }

    pub fn policy_for(&self, partition: &str) -> Policy {
        let own = self.partitions.get(partition).and_then(|own| own.policy);
        let (observed, yields) =
            (self.mode_in(partition) != Mode::Active, self.yields_in(partition));
        Policy { observed, yields, ..own.unwrap_or(self.policy) }
    }

    /// A policy for a scenario, which has no partitions.
    pub fn completed(&self, policy: Policy) -> Policy {
        Policy { yields: self.yielding.enabled, ..policy }
    }

    pub fn yields_in(&self, partition: &str) -> bool {
        let own = self.partitions.get(partition).and_then(|own| own.yielding);
        own.map_or(self.yielding.enabled, |own| own.enabled)
    }

    pub fn yields_anywhere(&self) -> bool {
        self.yielding.enabled || self.partitions.keys().any(|name| self.yields_in(name))
    }

    /// By the first rule that matches.
    pub fn model_by_rule(&self, partition: &str, account: &str, name: &str) -> Option<&str> {
        let fits =
            |pattern: &Option<String>, text| pattern.as_ref().is_none_or(|p| matches(p, text));
        let applies = |rule: &&Rule| {
            fits(&rule.partition, partition)
                && fits(&rule.account, account)
                && fits(&rule.name, name)
        };
        self.rules.iter().find(applies).map(|rule| rule.model.as_str())
    }
}

/// `*` stands for any text. It takes linear time, since the text is a user's.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    let after = |text: &'_ str, part: &str| text.find(part).map(|at| at + part.len());
    let mut parts = middle.split('*');
    inside.is_some_and(|text| {
        parts.try_fold(0, |at, part| Some(at + after(&text[at..], part)?)).is_some()
    })
}

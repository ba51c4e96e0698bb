//! One job, as the audit follows it.

use std::sync::Arc;

use super::footprint::Footprint;
use super::record::{Account, Run, Spell};
use crate::config::Cluster;
use crate::message::{Loss, Times};
use crate::profile::{Model, Yardstick};

const SHORTEST_LAP_MS: f64 = 0.1;

/// What the controller knows of a job, whenever that has changed.
pub struct Sighting {
    /// `started_ms` is now, and `queued_s` is known only at a start.
    pub run: Run,
    pub cluster: Arc<Cluster>,
    /// In the order that its ranks really have.
    pub nodes: String,
    pub model: Option<Arc<Model>>,
    pub yardstick: Yardstick,
    pub times: Option<Times>,
    pub predicted_ms: f64,
}

#[derive(Default)]
pub(super) struct Running {
    pub account: Account,
    pub footprint: Footprint,
    pub yardstick: Yardstick,
    pub predicted_ms: f64,
    /// The mean rate of a node, from the best source to the worst.
    pub reported_gbps: Option<f64>,
    pub counted_gbps: Option<f64>,
    pub assumed_gbps: f64,
    /// The share of the time for which the scheduler was told that it sends.
    pub told: Option<f64>,
    pub fell_short: bool,
    /// It stays a while, for the neighbours that have yet to report.
    pub ended_ms: Option<u64>,
}

impl Running {
    pub(super) fn run(&self) -> &Run {
        &self.account.open.run
    }

    pub(super) fn mean_gbps(&self) -> Option<f64> {
        self.reported_gbps.or(self.counted_gbps)
    }

    /// The share of that time for which it ran, if any.
    pub(super) fn overlap(&self, from_ms: u64, to_ms: u64) -> Option<f64> {
        let (start_ms, end_ms) = (self.run().started_ms, self.ended_ms.unwrap_or(u64::MAX));
        let both_ms = end_ms.min(to_ms).checked_sub(start_ms.max(from_ms)).filter(|&ms| ms > 0)?;
        Some(both_ms as f64 / (to_ms - from_ms) as f64)
    }

    /// Takes a report. Returns the one before it, unless what lies between them is not of this run.
    pub(super) fn advance(&mut self, now: Times, now_ms: u64, slack_ms: u64) -> Option<Times> {
        let last = self.account.times.replace(now);
        let start = Times { since_ms: now.since_ms, ..Times::default() };
        let before = last.filter(|last| last.since_ms == now.since_ms).unwrap_or(start);
        let booked_ms = self.account.whole.all.1 + now.all.1 - before.all.1;
        let ran_ms = now_ms.saturating_sub(self.run().started_ms);
        let is_new =
            now.all.0 > before.all.0 && (now.all - before.all).mean_ms() >= Some(SHORTEST_LAP_MS);
        let is_within = before.until_ms().saturating_add(slack_ms) >= self.run().started_ms
            && now.until_ms() <= now_ms + slack_ms
            && booked_ms <= (ran_ms + slack_ms) as f64;
        (is_new && is_within).then_some(before)
    }

    pub(super) fn book(&mut self, loss: &Loss) {
        self.account.whole.add(loss);
        self.account.open.loss.add(loss);
    }

    /// What has not been written yet. An untagged job has no history.
    pub(super) fn close_spell(&mut self, to_ms: u64, last: bool) -> Option<Spell> {
        let next = Spell { run: self.run().clone(), from_ms: to_ms, ..Spell::default() };
        let spell = Spell { to_ms, last, ..std::mem::replace(&mut self.account.open, next) };
        spell.run.is_tagged().then_some(spell)
    }
}

//! What a job's own clock says. Its sums only grow, so a report that is lost costs nothing, and the
//! difference of any two describes the time between them.

use std::ops::{AddAssign, Sub};

use serde::{Deserialize, Serialize};

/// So many iterations, and their milliseconds together. As a list it is short enough for a comment.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Laps(pub f64, pub f64);

/// An iteration's longest silence on the network, which is taken for computing, and all the rest
/// of it but for any hold, which is its exchange.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(from = "[f64; 3]", into = "[f64; 3]")]
pub struct Split {
    pub quiet_ms: f64,
    pub exchange_ms: f64,
    /// What the leader's node sent.
    pub megabits: f64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Times {
    /// The Unix time from which the sums count. A new step begins anew.
    pub since_ms: u64,
    pub all: Laps,
    /// At the gate, and between pieces.
    pub held_ms: f64,
    /// The mean since the last periodic report, and the 99th percentile of all.
    pub recent_ms: f64,
    pub tail_ms: f64,
    /// While it had turns to take: the laps as planned, and those that the experiment set free.
    pub paced: Laps,
    pub free: Laps,
    /// The laps in which the counters were read, and their sum.
    pub sampled: f64,
    pub sum: Split,
    /// The best of the whole run, and the best exchange since the last periodic report.
    pub best: Split,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lately_ms: Option<f64>,
    /// Its ranks are in Slurm's order, whatever was planned.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unordered: bool,
}

impl Laps {
    pub fn mean_ms(self) -> Option<f64> {
        (self.0 > 0.0).then(|| self.1 / self.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0 == 0.0
    }
}

impl AddAssign for Laps {
    fn add_assign(&mut self, other: Self) {
        *self = Self(self.0 + other.0, self.1 + other.1);
    }
}

impl Sub for Laps {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self((self.0 - other.0).max(0.0), (self.1 - other.1).max(0.0))
    }
}

impl Split {
    pub(crate) fn zip(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        let (own, other) = (<[f64; 3]>::from(self), <[f64; 3]>::from(other));
        std::array::from_fn(|at| join(own[at], other[at])).into()
    }

    pub(crate) fn map(self, change: impl Fn(f64) -> f64) -> Self {
        <[f64; 3]>::from(self).map(change).into()
    }
}

impl From<[f64; 3]> for Split {
    fn from([quiet_ms, exchange_ms, megabits]: [f64; 3]) -> Self {
        Self { quiet_ms, exchange_ms, megabits }
    }
}

impl From<Split> for [f64; 3] {
    fn from(split: Split) -> Self {
        [split.quiet_ms, split.exchange_ms, split.megabits]
    }
}

impl Times {
    pub fn until_ms(&self) -> u64 {
        self.since_ms.saturating_add(self.all.1 as u64)
    }

    pub(crate) fn is_sound(&self) -> bool {
        let laps = [self.all, self.paced, self.free].map(|laps| [laps.0, laps.1]);
        let splits = [self.sum, self.best].map(<[f64; 3]>::from);
        let rest = [self.held_ms, self.recent_ms, self.tail_ms, self.sampled];
        let mut numbers = laps.as_flattened().iter().chain(splits.as_flattened()).chain(&rest);
        numbers.all(|number| (0.0..1e15).contains(number))
            && self.lately_ms.is_none_or(|ms| (0.0..1e15).contains(&ms))
            && [self.all.0, self.paced.0, self.free.0, self.sampled]
                .iter()
                .all(|it| it.fract() == 0.0)
            && self.all.0 >= 1.0
            && self.all.1 > 0.0
    }
}

//! Yielding, waiting and moving: what the admin allows, in the cluster and in each partition.

use serde::Deserialize;

use super::Config;
use crate::base::bounded::{Count, Seconds, Share};

/// A `[waiting]` table. Either key switches waiting on, and 0 in either switches it off.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiting {
    max_share: Option<Share>,
    max_s: Option<Seconds>,
}

impl Waiting {
    const USUAL_SHARE: f64 = 0.15;
    const USUAL_S: f64 = 3600.0;
    pub const USUAL: Self = Self { max_share: Some(Share(Self::USUAL_SHARE)), max_s: None };

    pub fn is_on(self) -> bool {
        self.bound_s(1.0) > 0.0
    }

    /// The share of a job's time limit, and the seconds, that it may wait at most.
    pub fn bounds(self) -> (f64, f64) {
        let share = if self.max_s.is_some() { Self::USUAL_SHARE } else { 0.0 };
        (self.max_share.map_or(share, Share::get), self.max_s.map_or(Self::USUAL_S, Seconds::get))
    }

    /// The longest that a job with this time limit may wait.
    pub fn bound_s(self, limit_s: f64) -> f64 {
        let (share, max_s) = self.bounds();
        max_s.min(share * limit_s)
    }

    fn or(self, other: Self) -> Self {
        Self { max_share: self.max_share.or(other.max_share), max_s: self.max_s.or(other.max_s) }
    }
}

/// A `[moving]` table.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Moving {
    enabled: Option<bool>,
    restart_s: Option<Seconds>,
    max_per_job: Option<Count<100>>,
    max_at_once: Option<Count<64>>,
}

impl Moving {
    pub fn is_on(self) -> bool {
        self.enabled == Some(true)
    }

    /// From the signal to the first iteration on the new nodes, until that has been measured.
    pub fn restart_s(self) -> f64 {
        self.restart_s.map_or(300.0, Seconds::get)
    }

    pub fn max_per_job(self) -> u32 {
        self.max_per_job.map_or(3, Count::get)
    }

    pub fn max_at_once(self) -> usize {
        self.max_at_once.map_or(4, Count::get) as usize
    }

    fn or(self, other: Self) -> Self {
        Self {
            enabled: self.enabled.or(other.enabled),
            restart_s: self.restart_s.or(other.restart_s),
            max_per_job: self.max_per_job.or(other.max_per_job),
            max_at_once: self.max_at_once.or(other.max_at_once),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Levers {
    pub yields: bool,
    pub waiting: Waiting,
    pub moving: Moving,
}

impl Levers {
    /// Whether anything depends on when jobs will end.
    pub fn look_ahead(self) -> bool {
        self.waiting.is_on() || self.moving.is_on()
    }
}

impl Config {
    /// Those of a scenario, and of a partition that has no table.
    pub fn levers(&self) -> Levers {
        Levers { yields: self.yielding.enabled, waiting: self.waiting, moving: self.moving }
    }

    pub fn levers_in(&self, partition: &str) -> Levers {
        let Some(own) = self.partitions.get(partition) else { return self.levers() };
        Levers {
            yields: self.yields_in(partition),
            waiting: own.waiting.or(self.waiting),
            moving: own.moving.or(self.moving),
        }
    }
}

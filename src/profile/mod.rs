//! What a model sends and when, and what that asks of the links once it is placed.

pub(crate) mod activity;
mod attribution;
mod demand;
mod library;
mod makeup;
mod measured;
mod model;
pub(crate) mod noise;
pub(crate) mod throughput;
mod transformer;

pub use demand::{Demand, LinkBurst};
pub(crate) use library::{AUTO, Library, bare};
pub(crate) use makeup::{Makeup, SLOW, Yardstick};
pub use measured::{Among, Measured};
pub(crate) use measured::{MAX_REPORTED_BURSTS, MeasuredBurst};
pub use model::Model;
pub use noise::Stragglers;
pub(crate) use transformer::settings::is_setting;
pub(crate) use transformer::{Gpu, Hardware, Sent};

use crate::fabric::{Pattern, Traffic};

/// The pieces in which a burst is sent, unless its model says otherwise.
const PIECES: u32 = 8;

/// One iteration of a job of a known size, on a network that keeps up with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub period_ms: f64,
    /// The standard deviation of compute time, as a share of it.
    pub jitter: f64,
    /// Of each burst. A job can yield only between them.
    pub pieces: u32,
    /// In order of time; they do not overlap.
    pub bursts: Vec<Burst>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Burst {
    pub start_ms: f64,
    pub length_ms: f64,
    pub gbps: f64,
    pub traffic: Traffic,
}

impl Profile {
    /// The share of the time for which it sends.
    pub fn duty(&self) -> f64 {
        self.bursts.iter().map(|burst| burst.length_ms).sum::<f64>() / self.period_ms
    }

    /// That of the burst that sends most.
    pub fn pattern(&self) -> Pattern {
        let heaviest = self
            .bursts
            .iter()
            .max_by(|a, b| (a.length_ms * a.gbps).total_cmp(&(b.length_ms * b.gbps)));
        heaviest.map_or(Pattern::Ring, |burst| burst.traffic.pattern)
    }

    /// The compute time before each burst, and after the last.
    pub fn gaps_ms(&self) -> Vec<f64> {
        let starts = self.bursts.iter().map(|burst| burst.start_ms).chain([self.period_ms]);
        let ends = [0.0]
            .into_iter()
            .chain(self.bursts.iter().map(|burst| burst.start_ms + burst.length_ms));
        starts.zip(ends).map(|(start, end)| (start - end).max(0.0)).collect()
    }
}

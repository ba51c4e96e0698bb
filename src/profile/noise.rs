//! Jitter and stragglers, drawn from a seed, for the stand-in trainer and the simulator.

use serde::Deserialize;
use smart_default::SmartDefault;

use crate::base::bounded::{Millis, Share};

/// In `share` of its iterations a job is held up, for a time spread evenly over a range.
#[derive(Clone, Copy, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Stragglers {
    #[default(Share(0.02))]
    pub share: Share,
    #[default(Millis(20.0))]
    pub min_ms: Millis,
    #[default(Millis(200.0))]
    pub max_ms: Millis,
}

impl Stragglers {
    /// What they add to the mean iteration of a job that runs free.
    pub fn mean_ms(&self) -> f64 {
        self.share.get() * (self.min_ms.get() + self.max_ms.get()) / 2.0
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Noise {
    random: fastrand::Rng,
    jitter: f64,
    stragglers: Stragglers,
}

impl Noise {
    pub(crate) fn new(seed: u64, jitter: f64, stragglers: Stragglers) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), jitter, stragglers }
    }

    /// Uniform from 0 to 1.
    pub(crate) fn phase(&mut self) -> f64 {
        self.random.f64()
    }

    /// One iteration's compute times, given their means. They are all faster or all slower by the
    /// same factor, and a straggler holds up one of them.
    pub(crate) fn iteration<'a>(
        &mut self,
        gaps_ms: &'a [f64],
    ) -> impl Iterator<Item = f64> + use<'a> {
        let (radius, angle) =
            ((-2.0 * (1.0 - self.phase()).ln()).sqrt(), std::f64::consts::TAU * self.phase());
        let factor = (1.0 + self.jitter * radius * angle.cos()).max(0.0);
        let Stragglers { share, min_ms, max_ms } = self.stragglers;
        let mut delay_ms = 0.0;
        let mut until_ms = 0.0;
        if self.phase() < share.get() {
            delay_ms = min_ms.get() + self.phase() * (max_ms.get() - min_ms.get());
            until_ms = self.phase() * gaps_ms.iter().sum::<f64>();
        }
        gaps_ms.iter().map(move |gap_ms| {
            until_ms -= gap_ms;
            gap_ms * factor + if until_ms <= 0.0 { std::mem::take(&mut delay_ms) } else { 0.0 }
        })
    }
}

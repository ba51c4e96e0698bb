//! Whether yielding pays a job. It believes no neighbour, only the job's own times.
//!
//! 1. Now and then the job runs a free lap, in which it neither announces nor holds back. The more
//!    it has held back, the more of them it wants.
//! 2. The planner has predicted what sending takes in such a lap. That stands as long as it is
//!    within the standard error of their mean.
//! 3. What its other laps take beyond that, less an allowance, adds up to a debt. A debt moves the
//!    job up in rank, so among honest neighbours it stays small.
//! 4. If it grows all the same, the job runs free until the allowance has paid it off. So in the
//!    long run a job loses little more than the allowance, whatever its neighbours do.

use std::collections::VecDeque;

use crate::base::stats::mean;
use crate::pace::yielding::precedence::ALLOWANCE;

const KEPT_LAPS: usize = 512;
/// In periods.
const MAX_DEBT: f64 = 1.25;
/// Holding back for less than this share of the time is too cheap to need checking.
const NEGLIGIBLE: f64 = 0.02;
/// The free laps that it wants after a period of holding back. Each doubling adds one.
const FIRST_CHECKS: f64 = 2.0;
/// Yielding has failed if most of so many laps had to be free.
const FAILING_LAPS: usize = 128;

#[derive(Clone, Copy, Debug)]
pub(super) struct Lap {
    /// Its pieces' times, with the holds before them.
    pub sending_ms: f64,
    /// `None` for a free lap.
    pub held_ms: Option<f64>,
}

#[derive(Default)]
pub(super) struct Account {
    laps: VecDeque<Lap>,
    /// In periods.
    pub debt: f64,
    is_unchecked: bool,
}

impl Account {
    /// `predicted_ms` is for the sending of a free lap.
    pub(super) fn book(&mut self, lap: Lap, period_ms: f64, predicted_ms: f64) {
        if self.laps.len() == KEPT_LAPS {
            self.laps.pop_front();
        }
        self.laps.push_back(lap);
        let free = self.laps.iter().filter(|lap| lap.held_ms.is_none());
        let free: Vec<f64> = free.map(|lap| lap.sending_ms).collect();
        let free_ms = likeliest(&free, predicted_ms);

        // Yielding cannot have cost more than the holds, whatever else has slowed the job.
        let (mut lost, mut held, mut all_held) = (0.0_f64, 0.0_f64, 0.0);
        for lap in &self.laps {
            let over_ms = lap.held_ms.map_or(0.0, |_| lap.sending_ms - free_ms);
            let hold = lap.held_ms.unwrap_or(0.0) / period_ms;
            lost = (lost + over_ms / period_ms - ALLOWANCE).max(0.0);
            held = (held + hold - ALLOWANCE).max(0.0);
            all_held += hold - NEGLIGIBLE;
        }
        self.debt = lost.min(held);
        let checks = FIRST_CHECKS + all_held.max(0.0).log2();
        self.is_unchecked = lap.held_ms.is_some() && free.len() as f64 + 1.0 <= checks;
    }

    pub(super) fn allows_yielding(&self) -> bool {
        self.debt < MAX_DEBT && !self.is_unchecked
    }

    pub(super) fn has_failed(&self) -> bool {
        let recent = self.laps.iter().rev().take(FAILING_LAPS);
        recent.filter(|lap| lap.held_ms.is_none()).count() > FAILING_LAPS * 3 / 4
    }
}

fn likeliest(measured_ms: &[f64], predicted_ms: f64) -> f64 {
    let (count, mean_ms) = (measured_ms.len() as f64, mean(measured_ms.iter().copied()));
    if count < FIRST_CHECKS {
        return predicted_ms;
    }
    let squares: f64 = measured_ms.iter().map(|ms| (ms - mean_ms).powi(2)).sum();
    let error_ms = (squares / (count - 1.0) / count).sqrt();
    predicted_ms.max(mean_ms - error_ms).min(mean_ms + error_ms)
}

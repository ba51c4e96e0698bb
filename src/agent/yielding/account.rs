//! Whether yielding pays a job. It believes no neighbour, only the job's own times.
//!
//! 1. Now and then the job runs a free lap, in which it neither announces nor holds back. They come
//!    sooner the more it holds back, and the more of them have met no one.
//! 2. The planner has predicted what sending takes in such a lap. That stands as long as it is
//!    within the error of their mean.
//! 3. What its other laps take beyond that, less an allowance, adds up to a debt. A debt moves the
//!    job up in rank, so among honest neighbours it stays small.
//! 4. If it grows all the same, the job runs free until the allowance has paid it off. So in the
//!    long run a job loses little more than the allowance, whatever its neighbours do.

use std::collections::VecDeque;

use crate::base::stats::mean;
use crate::pace::yielding::precedence::{ALLOWANCE, MAX_DEBT};

const KEPT_LAPS: usize = 512;
/// Holding back for less than this share of the time is too cheap to need checking.
const NEGLIGIBLE: f64 = 0.02;
/// The periods of holding back from one free lap to the next. Each upsets the turns that the jobs
/// have fallen into.
const SPACING: std::ops::RangeInclusive<f64> = 2.5..=12.0;
/// The last free laps, and by how many standard errors they may differ from the prediction.
const KEPT_FREE_LAPS: usize = 8;
const ERRORS: f64 = 1.5;
/// With more free laps than that, the prediction may exceed their mean by this share of a period.
const TRUST: f64 = 0.01;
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
    /// The debt before the first of these laps.
    opening: f64,
    /// In periods of holding back: from the last free lap to the next, and what is left of that.
    spacing: f64,
    until_check: f64,
}

impl Account {
    /// With other peers, the times so far say nothing. The debt stays, or a neighbour that came and
    /// went could run it up again and again.
    pub(super) fn reopen(&mut self) {
        let debt = self.debt.min(2.0 * MAX_DEBT);
        *self = Self { debt, opening: debt, ..Self::default() };
    }

    /// `own_ms` is a lap's sending with no contention, and `predicted_ms` that of a free lap.
    pub(super) fn book(&mut self, lap: Lap, period_ms: f64, own_ms: f64, predicted_ms: f64) {
        if self.laps.len() == KEPT_LAPS {
            self.laps.pop_front();
            self.opening = 0.0;
        }
        self.laps.push_back(lap);
        match lap.held_ms {
            Some(held_ms) => self.until_check -= (held_ms / period_ms - NEGLIGIBLE).max(0.0),
            None => {
                let met_no_one = lap.sending_ms - own_ms < (predicted_ms - own_ms) / 4.0;
                let spacing = self.spacing * if met_no_one { 0.5 } else { 4.0 };
                self.spacing = spacing.clamp(*SPACING.start(), *SPACING.end());
                self.until_check = self.spacing;
            }
        }
        let free = self.laps.iter().rev().filter(|lap| lap.held_ms.is_none());
        let free: Vec<f64> = free.map(|lap| lap.sending_ms).collect();
        let (recent, older) = free.split_at(free.len().min(KEPT_FREE_LAPS));
        let mut free_ms = likeliest(recent, predicted_ms);
        if !older.is_empty() {
            // The prediction rests on what the neighbours report, so it must not count for ever.
            free_ms = free_ms.min(mean(free.iter().copied()) + TRUST * period_ms);
        }

        // Yielding cannot have cost more than the holds, whatever else has slowed the job.
        let (mut lost, mut held) = (self.opening, self.opening);
        for lap in &self.laps {
            let over_ms = lap.held_ms.map_or(0.0, |_| lap.sending_ms - free_ms);
            lost = (lost + over_ms / period_ms - ALLOWANCE).max(0.0);
            held = (held + lap.held_ms.unwrap_or(0.0) / period_ms - ALLOWANCE).max(0.0);
        }
        self.debt = lost.min(held);
    }

    pub(super) fn allows_yielding(&self) -> bool {
        self.debt < MAX_DEBT && self.until_check >= 0.0
    }

    pub(super) fn has_failed(&self) -> bool {
        let recent = self.laps.iter().rev().take(FAILING_LAPS);
        recent.filter(|lap| lap.held_ms.is_none()).count() > FAILING_LAPS * 3 / 4
    }
}

fn likeliest(measured_ms: &[f64], predicted_ms: f64) -> f64 {
    let (count, mean_ms) = (measured_ms.len() as f64, mean(measured_ms.iter().copied()));
    if count < 2.0 {
        return predicted_ms;
    }
    let squares: f64 = measured_ms.iter().map(|ms| (ms - mean_ms).powi(2)).sum();
    let error_ms = ERRORS * (squares / (count - 1.0) / count).sqrt();
    predicted_ms.max(mean_ms - error_ms).min(mean_ms + error_ms)
}

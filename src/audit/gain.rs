//! What stagger gave back, from the two experiments, with 95% intervals.
//!
//! Both compare lost time as a share of work, which is a ratio of two sums over independent units.
//! The units are jobs for the controls. For the free periods they are stretches of time, since
//! neighbours run free together. Units differ vastly in size, so the error is the jackknife's, and
//! their number is counted as Kish does.

use itertools::Itertools;
use serde::Serialize;

use crate::base::stats::student_t;

/// Fewer units, by their effective number, give no interval.
const MIN_UNITS: f64 = 5.0;
const STRETCHES: f64 = 20.0;

/// In GPU-hours.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Unit {
    pub work: f64,
    pub lost: f64,
    /// The part of `lost` that was due to its rank order.
    pub order: f64,
}

/// A value, its variance, and the effective number of units behind it.
#[derive(Clone, Copy)]
struct Estimate {
    value: f64,
    variance: f64,
    units: f64,
}

/// In GPU-hours.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum Gain {
    Measured {
        gpu_hours: f64,
        low: f64,
        high: f64,
        /// If the interval includes 0: how much longer it should take until it does not.
        more_hours: Option<f64>,
    },
    TooFew {
        units: f64,
        needed: f64,
        /// `None` if there is nothing yet to go by.
        more_hours: Option<f64>,
    },
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Gains {
    pub total: Gain,
    pub nodes: Gain,
    pub order: Gain,
    pub turns: Gain,
}

#[derive(Default)]
pub(super) struct Trial {
    pub active: Vec<Unit>,
    pub controls: Vec<Unit>,
    /// Each with its time: free laps, against as many paced laps of the same job and spell.
    pub free: Vec<(u64, Unit)>,
    pub paced_gpu_hours: f64,
}

impl Estimate {
    fn ratio(units: &[Unit], lost: fn(&Unit) -> f64) -> Self {
        let sum = |value: &dyn Fn(&Unit) -> f64| units.iter().map(value).sum::<f64>();
        let (work, squares) = (sum(&|it| it.work), sum(&|it| it.work * it.work));
        if squares <= 0.0 {
            return Self { value: 0.0, variance: 0.0, units: 0.0 };
        }
        let value = sum(&lost) / work;
        let variance =
            sum(&|it| ((lost(it) - value * it.work) / (work - it.work).max(1e-9)).powi(2));
        Self { value, variance, units: work * work / squares }
    }

    fn less(self, other: Self) -> Self {
        let (value, variance) = (self.value - other.value, self.variance + other.variance);
        Self { value, variance, units: self.units.min(other.units) }
    }

    fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, variance: self.variance * factor * factor, ..self }
    }

    /// `hours` is the time that the data took to gather.
    fn gain(self, hours: f64) -> Gain {
        let Self { value, variance, units } = self;
        if units < MIN_UNITS {
            let more_hours = (units > 0.0).then(|| hours * (MIN_UNITS / units - 1.0));
            return Gain::TooFew { units, needed: MIN_UNITS, more_hours };
        }
        let margin = student_t(units as usize - 1) * variance.sqrt();
        let is_unclear = value != 0.0 && margin > value.abs();
        let more_hours = is_unclear.then(|| hours * ((margin / value).powi(2) - 1.0));
        Gain::Measured { gpu_hours: value, low: value - margin, high: value + margin, more_hours }
    }
}

impl Trial {
    pub(super) fn gains(&self, hours: f64) -> Gains {
        let work: f64 = self.active.iter().map(|it| it.work).sum();
        let saved = |lost: fn(&Unit) -> f64| {
            Estimate::ratio(&self.controls, lost)
                .less(Estimate::ratio(&self.active, lost))
                .times(work)
        };
        let turns = match self.paced_gpu_hours {
            // No job took turns, which gave nothing back for certain.
            0.0 => {
                Estimate { value: 0.0, variance: 0.0, units: self.active.len() as f64 * MIN_UNITS }
            }
            paced => Estimate::ratio(&self.stretches(), |it| it.lost).times(paced),
        };
        Gains {
            total: saved(|it| it.lost).gain(hours),
            nodes: saved(|it| it.lost - it.order).less(turns).gain(hours),
            order: saved(|it| it.order).gain(hours),
            turns: turns.gain(hours),
        }
    }

    fn stretches(&self) -> Vec<Unit> {
        let (first_ms, last_ms) =
            self.free.iter().map(|it| it.0).minmax().into_option().unwrap_or_default();
        let mut stretches = vec![Unit::default(); STRETCHES as usize];
        for (at_ms, unit) in &self.free {
            let share = (at_ms - first_ms) as f64 / (last_ms - first_ms + 1) as f64;
            let sum = &mut stretches[(share * STRETCHES) as usize];
            (sum.work, sum.lost) = (sum.work + unit.work, sum.lost + unit.lost);
        }
        stretches
    }
}

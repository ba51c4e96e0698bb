//! What stagger gave back, from the two experiments, with 95% intervals.
//!
//! Both compare lost time as a share of work, which is a ratio of two sums over independent units.
//! The units are jobs, or whole arrays, for the controls.
//! For the free periods they are stretches of time, since
//! neighbours run free together. Units differ vastly in size, so the error is the jackknife's, and
//! their number is counted as Kish does.
//!
//! A control job has stagger's jobs for neighbours, which disturb it less than Slurm's would. So the
//! plain difference understates the gain, by a third on a busy fabric, and no sample says by how much.
//!
//! - At the least, a job loses the same whoever its neighbours are. That is the plain difference.
//! - At the most, all that the controls lose more to neighbours is due to the few that are controls.
//! - The estimate lies between. What two jobs cost each other goes with the product of their loads,
//!   so controls that lose k times the mean would lose k times that among their own kind.
//!
//! The interval reaches from the lower limit of the least to the upper limit of the most.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use itertools::Itertools;
use serde::Serialize;

use crate::base::stats::student_t;
use crate::pace::JobId;

/// Fewer units, by their effective number, give no interval.
const MIN_UNITS: f64 = 5.0;
const STRETCHES: f64 = 20.0;

/// In GPU-hours.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Unit {
    pub work: f64,
    pub lost: f64,
    /// The parts of `lost` that were due to its rank order, and to its neighbours.
    pub order: f64,
    pub shared: f64,
}

impl AddAssign for Unit {
    fn add_assign(&mut self, other: Self) {
        self.work += other.work;
        self.lost += other.lost;
        self.order += other.order;
        self.shared += other.shared;
    }
}

/// A value, how far its interval reaches to each side, and the effective number of units behind it.
#[derive(Clone, Copy, Default)]
struct Estimate {
    value: f64,
    below: f64,
    above: f64,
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
    /// By draw.
    pub active: BTreeMap<JobId, Unit>,
    pub controls: BTreeMap<JobId, Unit>,
    /// Each with its time: free laps, against as many paced laps of the same job and spell.
    pub free: Vec<(u64, Unit)>,
    pub paced_gpu_hours: f64,
}

impl Estimate {
    fn ratio(units: &[Unit], lost: impl Fn(&Unit) -> f64) -> Self {
        let sum = |value: &dyn Fn(&Unit) -> f64| units.iter().map(value).sum::<f64>();
        let (work, squares) = (sum(&|it| it.work), sum(&|it| it.work * it.work));
        if squares <= 0.0 {
            return Self::default();
        }
        let (value, units) = (sum(&lost) / work, work * work / squares);
        let variance =
            sum(&|it| ((lost(it) - value * it.work) / (work - it.work).max(1e-9)).powi(2));
        let margin = student_t((units as usize).max(2) - 1) * variance.sqrt();
        Self { value, below: margin, above: margin, units }
    }

    /// As a forecast for other units, whose work its own is `share` of. Losses have a long tail, and a sample
    /// that misses it looks both low and certain. So the interval is that of the logarithm.
    fn forecast(self, share: f64) -> Self {
        let (value, margin) = (self.value, self.above * (1.0 + share).sqrt());
        let factor = if value > margin / 3.0 { (margin / value).exp() } else { return self };
        Self { below: value - value / factor, above: value * factor - value, ..self }
    }

    fn less(self, other: Self) -> Self {
        Self {
            value: self.value - other.value,
            below: self.below.hypot(other.above),
            above: self.above.hypot(other.below),
            units: self.units.min(other.units),
        }
    }

    fn times(self, factor: f64) -> Self {
        let [value, below, above] = [self.value, self.below, self.above].map(|it| it * factor);
        Self { value, below, above, ..self }
    }

    /// `hours` is the time that the data took to gather.
    fn gain([least, likely, most]: [Self; 3], hours: f64) -> Gain {
        let Self { value, units, .. } = likely;
        if units < MIN_UNITS {
            let more_hours = (units > 0.0).then(|| hours * (MIN_UNITS / units - 1.0));
            return Gain::TooFew { units, needed: MIN_UNITS, more_hours };
        }
        let low = (least.value - least.below).min(value - likely.below);
        let high =
            [least, likely, most].map(|it| it.value + it.above).into_iter().fold(low, f64::max);
        let margin = if value > 0.0 { value - low } else { high - value };
        let is_unclear = value != 0.0 && margin > value.abs();
        let more_hours = is_unclear.then(|| hours * ((margin / value).powi(2) - 1.0));
        Gain::Measured { gpu_hours: value, low, high, more_hours }
    }
}

impl Trial {
    pub(super) fn gains(&self, hours: f64) -> Gains {
        let turns = match self.paced_gpu_hours {
            // No job took turns, which gave nothing back for certain.
            0.0 => Estimate { units: MIN_UNITS * self.active.len() as f64, ..Estimate::default() },
            paced => Estimate::ratio(&self.stretches(), |it| it.lost).times(paced),
        };
        let rest = self.saved(|it| it.lost - it.order).map(|it| it.less(turns));
        let [order, ..] = self.saved(|it| it.order);
        let all = [self.saved(|it| it.lost), rest, [order; 3], [turns; 3]];
        let [total, nodes, order, turns] = all.map(|it| Estimate::gain(it, hours));
        Gains { total, nodes, order, turns }
    }

    /// How much more the active jobs would have lost under Slurm: at the least, likely, and at the most.
    fn saved(&self, lost: fn(&Unit) -> f64) -> [Estimate; 3] {
        let arms = [&self.controls, &self.active].map(|arm| Vec::from_iter(arm.values().copied()));
        let arms = arms.each_ref();
        let [control_work, work] = arms.map(|arm| arm.iter().map(|it| it.work).sum::<f64>());
        let [controls, active] = arms.map(|arm| Estimate::ratio(arm, |it| it.shared).value);
        let share = (control_work / (control_work + work)).max(1e-9);
        let mean = share * controls + (1.0 - share) * active;
        let k = if mean > 0.0 { controls / mean } else { 1.0 };
        // The derivatives of (k - 1) * controls, by which it is a sum over jobs again.
        let likely = [2.0 * k - share * k * k - 1.0, (1.0 - share) * k * k];
        [[0.0; 2], likely, [1.0 / share - 1.0; 2]].map(|slopes| {
            let arm = |at: usize| Estimate::ratio(arms[at], |it| lost(it) + slopes[at] * it.shared);
            arm(0).forecast(control_work / work.max(1e-9)).less(arm(1)).times(work)
        })
    }

    fn stretches(&self) -> Vec<Unit> {
        let (first_ms, last_ms) =
            self.free.iter().map(|it| it.0).minmax().into_option().unwrap_or_default();
        let mut stretches = vec![Unit::default(); STRETCHES as usize];
        for (at_ms, unit) in &self.free {
            let share = (at_ms - first_ms) as f64 / (last_ms - first_ms + 1) as f64;
            stretches[(share * STRETCHES) as usize % STRETCHES as usize] += *unit;
        }
        stretches
    }
}

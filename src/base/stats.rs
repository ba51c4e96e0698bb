//! Means, tails and distributions of measurements.

use itertools::Itertools;

/// Counts of positive values, in bins that are 1% wide.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    bins: std::collections::BTreeMap<i32, f64>,
    count: f64,
    sum: f64,
}

impl Histogram {
    pub fn add(&mut self, value: f64, count: f64) {
        *self.bins.entry((value.ln() * 100.0).round() as i32).or_default() += count;
        self.count += count;
        self.sum += value * count;
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count.max(f64::MIN_POSITIVE)
    }

    /// Each value, ascending, with the share of all that do not exceed it.
    pub fn cumulative(&self) -> impl Iterator<Item = (f64, f64)> {
        self.bins.iter().scan(0.0, |below, (&bin, count)| {
            *below += count;
            Some(((f64::from(bin) / 100.0).exp(), *below / self.count))
        })
    }

    pub fn quantile(&self, share: f64) -> f64 {
        self.cumulative().find(|point| point.1 >= share).map_or(0.0, |point| point.0)
    }
}

/// The mean of some numbers, or 0.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) =
        values.into_iter().fold((0.0, 0.0), |(n, sum), value| (n + 1.0, sum + value));
    sum / f64::max(count, 1.0)
}

/// The value that this share of them is below, or 0. Reorders `values`.
pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((share * last as f64).round() as usize, f64::total_cmp).1
}

/// The least value that 99% of them do not exceed, or 0. Reorders `values`.
pub(crate) fn p99(values: &mut [f64]) -> f64 {
    let Some(rank) = (values.len() * 99).div_ceil(100).checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

pub fn median(values: &mut [f64]) -> f64 {
    quantile(values, 0.5)
}

/// The most common value, and of several such the greatest.
pub(crate) fn usual<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let counted = values.into_iter().sorted_unstable().dedup_with_count();
    counted.max_by_key(|counted| counted.0).map(|counted| counted.1)
}

/// The same for numbers that are not negative, which sort as their bits do.
pub(crate) fn usual_rate(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    usual(values.into_iter().map(f64::to_bits)).map(f64::from_bits)
}

/// The 97.5th percentile of Student's t. Past the table, its series is right to three digits.
pub(crate) fn student_t(freedom: usize) -> f64 {
    let inverse = 1.0 / freedom as f64;
    let series = 1.96 + inverse * (2.372 + inverse * (2.822 + inverse * 2.556));
    [12.706, 4.303, 3.182, 2.776].get(freedom - 1).copied().unwrap_or(series)
}

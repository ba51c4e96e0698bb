//! The mean and the tail of some measurements.

#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub mean: f64,
    /// The least value that 99% of them do not exceed.
    pub p99: f64,
}

impl Summary {
    /// Reorders `values`. Of none, both are 0.
    pub fn of(values: &mut [f64]) -> Self {
        let Some(rank) = (values.len() * 99).div_ceil(100).checked_sub(1) else {
            return Self::default();
        };
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        Self { mean, p99: *values.select_nth_unstable_by(rank, f64::total_cmp).1 }
    }
}

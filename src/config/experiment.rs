//! The experiment by which the gain is measured: who goes without stagger, and when.

use serde::Deserialize;
use smart_default::SmartDefault;

use crate::base::bounded::{Count, Share};

/// The `[experiment]` table.
#[derive(Clone, Copy, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Experiment {
    /// Of the periods between reports, in which no job takes turns.
    #[default(Share(0.04))]
    pub free_share: Share,
    /// Of the tagged jobs, which get stock Slurm's nodes and order, and take no turns.
    #[default(Share(0.0))]
    pub stock_share: Share,
    #[default(Count(1))]
    pub seed: Count<{ u32::MAX }, 0>,
}

impl Experiment {
    fn draw(self, number: u64) -> fastrand::Rng {
        let salt = fastrand::Rng::with_seed(self.seed.get().into()).u64(..);
        fastrand::Rng::with_seed(fastrand::Rng::with_seed(number).u64(..) ^ salt)
    }

    pub fn leaves_to_stock(self, job: u32) -> bool {
        self.draw(job.into()).f64() < self.stock_share.get()
    }

    /// The number of the first free period from `period` on. Each run of periods has exactly one.
    pub fn next_free(self, period: u64) -> Option<u64> {
        let run =
            Some(self.free_share.get()).filter(|&share| share >= 1e-6)?.recip().round() as u64;
        let of_run = |number: u64| number * run + self.draw(number).u64(..run);
        Some(of_run(period / run)).filter(|&free| free >= period).or(Some(of_run(period / run + 1)))
    }
}

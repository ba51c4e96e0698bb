//! When the running jobs should end.
//!
//! Slurm knows only their time limits, which overstate. So the shares of their limits that the last
//! jobs used are kept, and a job is taken to end like one of those that lasted longer than it has.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::base::stats::mean;
use crate::pace::JobId;

const REMEMBERED: usize = 64;
/// Stand-ins until jobs have ended, which the first real ones replace.
const GUESSES: [f64; 6] = [0.3, 0.45, 0.6, 0.7, 0.85, 1.0];

/// A job that ends within so many seconds, and so small a share of its limit, never got going. A few
/// of those must not make all other jobs look short.
const FALSE_START: (f64, f64) = (120.0, 0.01);

/// One run of one job. Times are in seconds, by the caller's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stay {
    pub since_s: f64,
    /// How long it ran before it was moved.
    pub earlier_s: f64,
    pub limit_s: f64,
    /// Only jobs of the same pool, such as a partition, can use the nodes that it leaves.
    pub pool: u64,
    /// `None` unless it may be moved.
    pub mobility: Option<Mobility>,
}

#[derive(Clone, Copy, Debug)]
pub struct Mobility {
    /// Before this, it may not be ready for a signal.
    pub from_s: f64,
    pub restart_s: f64,
    /// What a restart takes if the job keeps one of its nodes.
    pub restart_in_place_s: f64,
}

impl Stay {
    pub fn ran_s(&self, now_s: f64) -> f64 {
        self.earlier_s + (now_s - self.since_s).max(0.0)
    }
}

pub struct Outlook {
    pub stays: FxHashMap<JobId, Stay>,
    /// The oldest first, and the same in ascending order.
    recent: VecDeque<f64>,
    shares: Vec<f64>,
    guesses: usize,
}

impl Default for Outlook {
    fn default() -> Self {
        let (recent, shares) = (GUESSES.into(), GUESSES.into());
        Self { stays: FxHashMap::default(), recent, shares, guesses: GUESSES.len() }
    }
}

impl Outlook {
    /// A job has ended for good.
    pub fn learn(&mut self, id: JobId, now_s: f64) {
        let Some(stay) = self.stays.remove(&id).filter(|stay| stay.limit_s > 0.0) else { return };
        if stay.ran_s(now_s) < FALSE_START.0.min(FALSE_START.1 * stay.limit_s) {
            return;
        }
        if self.guesses > 0 || self.recent.len() == REMEMBERED {
            self.recent.pop_front();
            self.guesses = self.guesses.saturating_sub(1);
        }
        self.recent.push_back((stay.ran_s(now_s) / stay.limit_s).min(1.0));
        self.shares = self.recent.iter().copied().collect();
        self.shares.sort_by(f64::total_cmp);
    }

    /// The time that a job has left, which it stays below with this chance.
    pub(super) fn left_s(&self, limit_s: f64, ran_s: f64, chance: f64) -> f64 {
        let longer = &self.shares[self.shares.partition_point(|share| share * limit_s <= ran_s)..];
        match longer.get((chance * longer.len() as f64) as usize) {
            Some(share) => share * limit_s - ran_s,
            None => chance * (limit_s - ran_s).max(0.0),
        }
    }

    pub(super) fn mean_left_s(&self, limit_s: f64, ran_s: f64) -> f64 {
        mean([0.1, 0.3, 0.5, 0.7, 0.9].map(|chance| self.left_s(limit_s, ran_s, chance)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_that_never_got_going_teach_nothing() {
        let left_after_jobs_of = |ran_s| {
            let mut outlook = Outlook::default();
            for id in 0..10 {
                outlook.stays.insert(id, Stay { limit_s: 36_000.0, ..Stay::default() });
                outlook.learn(id, ran_s);
            }
            outlook.left_s(1000.0, 0.0, 0.5).round()
        };
        assert_eq!([3.0, 180.0].map(left_after_jobs_of), [700.0, 5.0]);
    }
}

//! A limit on a decision's work. It counts steps, not time, so that a decision replays exactly.

use std::cell::Cell;

/// A unit is one step of an inner loop: some ten nanoseconds.
#[derive(Debug)]
pub struct Budget(Cell<u64>);

impl Budget {
    pub fn new(units: u64) -> Self {
        Self(Cell::new(units))
    }

    pub fn unlimited() -> Self {
        Self::new(u64::MAX)
    }

    pub fn spend(&self, units: usize) {
        self.0.set(self.0.get().saturating_sub(units as u64));
    }

    /// Spends `units` if there are that many.
    pub fn afford(&self, units: usize) -> bool {
        let enough = self.left() >= units as u64;
        if enough {
            self.spend(units);
        }
        enough
    }

    pub fn left(&self) -> u64 {
        self.0.get()
    }

    pub fn is_spent(&self) -> bool {
        self.left() == 0
    }
}

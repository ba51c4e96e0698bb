//! A limit on a decision's work. It counts steps, not time, so that a decision replays exactly.

use std::cell::Cell;

/// A unit is one step of an inner loop: some ten nanoseconds.
///
/// A search stops once the budget is spent, and may finish the step that it is in. Should even that
/// cost as much again, the budget is overdrawn: inner loops then return at once, with results that
/// mean nothing, and whoever called them must throw those away.
#[derive(Debug)]
pub struct Budget {
    units: u64,
    spent: Cell<u64>,
}

impl Budget {
    pub fn new(units: u64) -> Self {
        Self { units, spent: Cell::new(0) }
    }

    pub fn unlimited() -> Self {
        Self::new(u64::MAX)
    }

    pub fn spend(&self, units: usize) {
        self.spent.set(self.spent.get().saturating_add(units as u64));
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
        self.units.saturating_sub(self.spent.get())
    }

    pub fn is_spent(&self) -> bool {
        self.spent.get() >= self.units
    }

    pub fn is_overdrawn(&self) -> bool {
        self.spent.get() / 2 > self.units
    }
}

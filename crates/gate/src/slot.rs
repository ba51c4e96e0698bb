//! A slot, and the rule by which a gate keeps to it.

use serde::{Deserialize, Serialize};

pub const MAX_PERIOD_MS: u32 = 3_600_000;

/// Iterations start at Unix time `shift_ms + k * period_ms`, and the gate opens `gate_ms` later.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Slot {
    pub period_ms: u32,
    pub shift_ms: u32,
    pub gate_ms: u32,
    /// How long before an opening a job may already go.
    pub early_ms: u32,
    /// How long after an opening a job may still go.
    pub late_ms: u32,
}

impl Slot {
    /// Whether a gate can follow it. A slot that was read from outside must be checked.
    pub fn is_sound(&self) -> bool {
        (1..=MAX_PERIOD_MS).contains(&self.period_ms)
    }

    /// Whether a job may drift around its opening. Such a slot is kept to, whether it fits or not.
    pub fn allows_drift(&self) -> bool {
        self.early_ms > 0
    }

    /// When in each period the gate opens.
    pub fn open_ms(&self) -> u32 {
        ((u64::from(self.shift_ms) + u64::from(self.gate_ms)) % u64::from(self.period_ms)) as u32
    }

    pub fn opens_with(&self, other: &Self) -> bool {
        self.period_ms == other.period_ms && self.open_ms() == other.open_ms()
    }
}

/// A slot, and the Unix time at which it lapses.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Lease {
    #[serde(flatten)]
    pub slot: Slot,
    pub until_ms: u64,
}

/// What a gate remembers from one iteration to the next. The launcher and the simulator share it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Turns {
    followed: Option<Slot>,
    /// The number of the last turn that was taken in it.
    turn: f64,
    /// How often a turn went by unused. A long pause counts once.
    pub missed: u64,
}

impl Turns {
    /// As they stand after a job was let through this slot at `released_ms`.
    pub fn after(slot: Slot, released_ms: f64) -> Self {
        // Half a millisecond covers any rounding of the time.
        let since_ms = released_ms - f64::from(slot.open_ms()) + f64::from(slot.early_ms) + 0.5;
        let turn = (since_ms / f64::from(slot.period_ms)).floor();
        Self { followed: Some(slot), turn, missed: 0 }
    }

    /// When a job that reaches the gate at `now_ms` may pass.
    ///
    /// A late job goes at once only inside its own free gap, and otherwise waits for its next
    /// turn: a job that caught up gradually would collide with its neighbour all the way.
    pub fn release(&mut self, slot: &Slot, now_ms: f64) -> f64 {
        let (period, open) = (f64::from(slot.period_ms), f64::from(slot.open_ms()));
        let previous = self.followed.filter(|last| last.opens_with(slot)).map(|_| self.turn);
        let passed = ((now_ms - open) / period).floor();
        let late_by = now_ms - open - passed * period;

        let (turn, at_once) = match previous {
            Some(taken) if taken != passed && late_by <= f64::from(slot.late_ms) => (passed, true),
            Some(_) => (passed + 1.0, period - late_by <= f64::from(slot.early_ms)),
            // A new slot starts with an exact shift.
            None => (passed + 1.0, false),
        };
        self.missed += u64::from(previous.is_some_and(|taken| turn - taken > 1.0));
        (self.followed, self.turn) = (Some(*slot), turn);
        if at_once { now_ms } else { open + turn * period }
    }

    /// The same for a job that may have no slot. The turns meanwhile do not count as missed.
    pub fn pass(&mut self, slot: Option<Slot>, now_ms: f64) -> f64 {
        self.followed = self.followed.filter(|_| slot.is_some());
        slot.map_or(now_ms, |slot| self.release(&slot, now_ms).max(now_ms))
    }
}

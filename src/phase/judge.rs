//! The closed loop around a gate: it closes only on a slot that fits, and opens again when pacing
//! does not pay. The launcher and the simulator share it.

use super::Slot;

/// The iterations that a job runs free before its gate may close.
pub const FIRST_LAPS: u32 = 8;
/// A slot is no fit if it is this many times the job's own period. No plan pads that much.
const TOO_LONG: f64 = 1.25;
/// The loss, in periods, at which the gate opens. A straggler costs one, and is soon made up for.
const PATIENCE: f64 = 6.0;
/// The iterations before the same slot is tried again; it doubles each time.
const FIRST_REST: u32 = 64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Judge {
    /// The period and opening that the gate is closed on, or was last.
    slot: Option<(u32, u32)>,
    closed: bool,
    free_laps: u32,
    /// A moving mean of the iterations that ran free.
    free_ms: f64,
    /// What pacing has lost since it was last ahead.
    behind_ms: f64,
    rest: u32,
    failures: u32,
}

impl Judge {
    /// One more iteration has taken `iteration_ms`, waiting included. `own_ms` is the best guess
    /// at the job's period with no contention, and `unpaced_ms` the planner's at it with no pacing.
    pub fn observe(&mut self, slot: Option<Slot>, iteration_ms: f64, own_ms: f64, unpaced_ms: f64) {
        let place = slot.map(|slot| (slot.period_ms, slot.open_ms()));
        let period_ms = slot.map_or(0.0, |slot| f64::from(slot.period_ms));
        if !self.closed {
            self.free_laps = self.free_laps.saturating_add(1);
            // A pause for a checkpoint says nothing about the network.
            self.free_ms +=
                (iteration_ms.min(3.0 * own_ms) - self.free_ms) / f64::from(self.free_laps.min(64));
            self.rest = self.rest.saturating_sub(1);
        } else if place == self.slot {
            // A few free iterations may all have been lucky, so the planner's figure counts too.
            let loss_ms = (iteration_ms - self.free_ms.max(unpaced_ms)).min(period_ms);
            self.behind_ms = (self.behind_ms + loss_ms).max(0.0);
        }
        if place != self.slot {
            (self.slot, self.rest, self.behind_ms) = (place, 0, 0.0);
        }
        if self.behind_ms > PATIENCE * period_ms {
            (self.rest, self.behind_ms) = (FIRST_REST << self.failures.min(16), 0.0);
            self.failures += 1;
        }
        // Once closed, its real cost decides, not an estimate that wavers around the period.
        let fits = own_ms * TOO_LONG >= period_ms && (own_ms <= period_ms || self.closed);
        self.closed = slot.is_some() && fits && self.free_laps >= FIRST_LAPS && self.rest == 0;
    }

    /// The slot that the gate is to keep to. CASSINI's, which let a job drift, have no such loop.
    pub fn allow(&self, slot: Option<Slot>) -> Option<Slot> {
        slot.filter(|slot| self.closed || slot.early_ms > 0)
    }
}

//! The nodes' port counters, as `stagger collect` leaves them for the controller.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Readings are used for so many times their window, or for this long if that is longer.
const FRESH_WINDOWS: u64 = 3;
const FRESH_MS: u64 = 90_000;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Readings {
    pub time_ms: u64,
    pub window_s: u32,
    /// By node: what it sent or received over the window, whichever is more.
    pub gbps: BTreeMap<String, f64>,
    pub slow_ports: BTreeMap<String, SlowPort>,
    /// Why there are none.
    pub error: Option<String>,
}

/// The speed of a node's ports together, and that of the nodes like it.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct SlowPort {
    pub gbps: f64,
    pub due_gbps: f64,
}

impl Readings {
    pub(super) fn since_ms(&self) -> u64 {
        self.time_ms.saturating_sub(1000 * u64::from(self.window_s))
    }

    /// Itself, or why it is of no use.
    pub(crate) fn usable(self, now_ms: u64) -> Result<Self, String> {
        let fresh_ms = FRESH_MS.max(1000 * FRESH_WINDOWS * u64::from(self.window_s));
        if now_ms.abs_diff(self.time_ms) > fresh_ms {
            let last = crate::base::time::iso(self.time_ms);
            return Err(format!("`stagger collect` last ran at {last}; is its timer on?"));
        }
        self.error.clone().map_or(Ok(self), Err)
    }
}

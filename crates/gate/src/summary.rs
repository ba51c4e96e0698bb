//! What a gate says of its job at the end.

use std::fmt;
use std::time::Duration;

#[derive(Debug)]
pub struct Summary {
    pub iterations: u64,
    pub mean_ms: f64,
    pub waited: Duration,
    pub missed: u64,
    pub yielded: Duration,
}

impl fmt::Display for Summary {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { iterations, mean_ms, waited, missed, yielded } = self;
        write!(to, "{iterations} iterations, mean {mean_ms:.1} ms, ")?;
        write!(to, "waited {:.1} s, missed {missed} slots", waited.as_secs_f64())?;
        if !yielded.is_zero() {
            write!(to, ", yielded {:.1} s", yielded.as_secs_f64())?;
        }
        Ok(())
    }
}

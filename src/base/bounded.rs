//! Numbers from a file, checked as they are read, so that an error can point at the line.

use std::time::Duration;

use serde::{Deserialize, Serialize};

macro_rules! bounded {
    ($(#[$doc:meta])* $name:ident, $range:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
        #[serde(try_from = "f64")]
        pub struct $name(pub(crate) f64);

        impl $name {
            pub fn get(self) -> f64 {
                self.0
            }
        }

        impl TryFrom<f64> for $name {
            type Error = String;

            fn try_from(value: f64) -> Result<Self, String> {
                let range = $range;
                if range.contains(&value) {
                    Ok(Self(value))
                } else {
                    Err(format!("{value} is not between {} and {}", range.start(), range.end()))
                }
            }
        }
    };
}

bounded!(
    /// Gigabits a second.
    Gbps, 1e-6..=1e7
);
bounded!(
    /// Milliseconds, up to an hour.
    Millis, 0.0..=3.6e6
);
bounded!(Seconds, 0.0..=1e9);
bounded!(Megabytes, 0.001..=1e7);
bounded!(
    /// A part of a whole.
    Share, 0.0..=1.0
);
bounded!(Ratio, 0.01..=1e4);
bounded!(Degrees, 0.1..=90.0);

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(try_from = "i64")]
pub struct Count<const MAX: u32, const MIN: u32 = 1>(pub(crate) u32);

impl<const MAX: u32, const MIN: u32> Count<MAX, MIN> {
    pub fn get(self) -> u32 {
        self.0
    }

    pub fn seconds(self) -> Duration {
        Duration::from_secs(self.0.into())
    }
}

impl<const MAX: u32, const MIN: u32> TryFrom<i64> for Count<MAX, MIN> {
    type Error = String;

    fn try_from(value: i64) -> Result<Self, String> {
        let count = u32::try_from(value).ok().filter(|count| (MIN..=MAX).contains(count));
        count.map(Self).ok_or_else(|| format!("{value} is not between {MIN} and {MAX}"))
    }
}

//! Moments, and dates as exports spell them.

use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::input::quoted;

const SPELLINGS: [&str; 14] = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%d %H:%M",
    "%Y/%m/%d %H:%M:%S",
    "%Y/%m/%d %H:%M",
    "%d.%m.%Y %H:%M:%S",
    "%d.%m.%Y %H:%M",
    "%a %b %e %H:%M:%S %Y",
    "%d %b %Y %H:%M:%S",
    "%b %d %Y %H:%M:%S",
    "%d-%b-%Y %H:%M:%S",
    "%Y-%m-%d %I:%M:%S %p",
    "%b %d, %Y %I:%M:%S %p",
    "%b %d, %Y %I:%M %p",
    COMPACT,
];
/// As Unix milliseconds, such a number would be centuries ahead.
const COMPACT: &str = "%Y%m%d%H%M%S";

/// From here on a number is no count of seconds, which would be past the year 5000.
pub(crate) const MAX_UNIX_S: f64 = 1e11;

/// A moment by the clock that the controller and the nodes share. That clock may be set back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnixTime(pub Duration);

impl UnixTime {
    pub fn from_ms(ms: u64) -> Self {
        Self(Duration::from_millis(ms))
    }

    /// For stored formats, which count whole milliseconds.
    pub fn whole_ms(self) -> u64 {
        self.0.as_millis().try_into().unwrap_or(u64::MAX)
    }

    /// For arithmetic on phases.
    pub fn ms(self) -> f64 {
        self.0.as_secs_f64() * 1000.0
    }

    /// The time between the two, whichever is first, so that no timer waits for a clock to catch up.
    pub fn apart(self, other: Self) -> Duration {
        self.0.abs_diff(other.0)
    }
}

impl Add<Duration> for UnixTime {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time))
    }
}

/// Unix seconds, from a date or from Unix time in any unit down to nanoseconds. A date with no zone
/// is read as UTC.
pub fn unix_s(text: &str) -> Result<f64, String> {
    let text = text.strip_suffix(" UTC").unwrap_or(text);
    if let Ok(count) = text.replacen(',', ".", 1).parse::<f64>()
        && !(text.len() == 14 && DateTime::strptime(COMPACT, text).is_ok())
        && let Some(seconds) = [1.0, 1e3, 1e6, 1e9]
            .map(|unit| count / unit)
            .into_iter()
            .find(|seconds| (0.0..MAX_UNIX_S).contains(seconds))
    {
        if (30_000.0..70_000.0).contains(&seconds) {
            return Err(format!(
                "{text} looks like a spreadsheet's count of days; save it as a date"
            ));
        }
        return Ok(seconds);
    }
    let civil = || {
        let spelt =
            || SPELLINGS.iter().find_map(|spelling| DateTime::strptime(spelling, text).ok());
        TimeZone::UTC.to_timestamp(text.parse().ok().or_else(spelt)?).ok()
    };
    match text.parse::<Timestamp>().ok().or_else(civil) {
        Some(time) => Ok(time.as_duration().as_secs_f64()),
        None if text.matches('/').count() == 2 => Err(format!(
            "{} may have its day or its month first; write the year first",
            quoted(text)
        )),
        None => Err(format!("{} is not a time such as 2026-09-04T18:52:13", quoted(text))),
    }
}

pub(crate) fn iso(unix_ms: u64) -> String {
    Timestamp::from_second((unix_ms / 1000) as i64).unwrap_or_default().to_string()
}

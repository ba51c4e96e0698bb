//! Moments, and dates as exports spell them.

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

pub fn iso(unix_ms: u64) -> String {
    Timestamp::from_second((unix_ms / 1000) as i64).unwrap_or_default().to_string()
}

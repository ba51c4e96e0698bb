//! The clock, apart from [`super::time`] so that a room that decides cannot reach it.

use super::time::UnixTime;

pub(crate) fn now() -> UnixTime {
    UnixTime(std::time::UNIX_EPOCH.elapsed().unwrap_or_default())
}

//! The announcements that are on their way between leaders. Some are late, and some are lost.

use std::collections::BTreeMap;

use smart_default::SmartDefault;

use crate::message::Announcement;
use crate::pace::JobId;

#[derive(SmartDefault)]
pub struct Post {
    /// The shares that never arrive, and that wait in a full queue.
    #[default(0.01)]
    pub lost: f64,
    #[default(0.05)]
    pub late: f64,
    #[default(fastrand::Rng::with_seed(0))]
    random: fastrand::Rng,
    /// By arrival, as its bits, and then in the order of sending.
    letters: BTreeMap<(u64, u64), (JobId, Announcement)>,
    sent: u64,
}

/// From one gate to another, through two followers; and the most that a queue adds.
const USUAL_MS: f64 = 0.2;
const QUEUE_MS: f64 = 5.0;

impl Post {
    pub(super) fn send(&mut self, now_ms: f64, to: JobId, word: Announcement) {
        let (fate, share) = (self.random.f64(), self.random.f64());
        let delay_ms =
            USUAL_MS * (0.5 + share) + if fate > 1.0 - self.late { QUEUE_MS * share } else { 0.0 };
        if fate >= self.lost {
            self.sent += 1;
            self.letters.insert(((now_ms + delay_ms).to_bits(), self.sent), (to, word));
        }
    }

    pub(super) fn next_ms(&self) -> f64 {
        self.letters.first_key_value().map_or(f64::INFINITY, |(key, _)| f64::from_bits(key.0))
    }

    /// The next one, with its time, if it arrives by `until_ms`.
    pub(super) fn take(&mut self, until_ms: f64) -> Option<(f64, JobId, Announcement)> {
        let first =
            self.letters.first_entry().filter(|it| f64::from_bits(it.key().0) <= until_ms)?;
        let ((bits, _), (to, word)) = first.remove_entry();
        Some((f64::from_bits(bits), to, word))
    }
}

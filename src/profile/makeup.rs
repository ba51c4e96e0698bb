//! What a job is known to have reached before, to hold its present times against.

use super::Profile;

/// An exchange at less than this share of the known rate is slow for a reason.
pub(crate) const SLOW: f64 = 0.6;

/// One iteration, in the parts that a job's clock and its node's counters can tell apart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Makeup {
    /// Its longest time without a burst, and all the shorter ones.
    pub quiet_ms: f64,
    pub gaps_ms: f64,
    pub sending_ms: f64,
    pub megabits: f64,
}

impl Makeup {
    pub fn of(profile: &Profile) -> Self {
        let mut sending = profile.clone();
        sending.bursts.retain(|burst| burst.gbps > 0.0);
        let mut gaps_ms = sending.gaps_ms();
        // The end of one iteration and the start of the next are one silence.
        if let [first_ms, .., last_ms] = &mut gaps_ms[..] {
            *first_ms += std::mem::take(last_ms);
        }
        let quiet_ms = gaps_ms.iter().copied().fold(0.0, f64::max);
        Self {
            quiet_ms,
            gaps_ms: gaps_ms.iter().sum::<f64>() - quiet_ms,
            sending_ms: sending.duty() * sending.period_ms,
            megabits: sending.bursts.iter().map(|burst| burst.gbps * burst.length_ms).sum(),
        }
    }

    pub fn exchange_ms(self) -> f64 {
        self.sending_ms + self.gaps_ms
    }
}

/// What there is to go by when a job starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Yardstick {
    /// The profile of its owner's last job of the same shape.
    pub learned: Option<Makeup>,
    /// Its tag's, if that was measured, and if it is only an estimate.
    pub stated: Option<Makeup>,
    pub estimated: Option<Makeup>,
}

impl Yardstick {
    /// The quickest that is of the same work. An estimate must also have the computing right.
    pub fn fitting(&self, megabits: f64, quiet_ms: f64) -> Option<Makeup> {
        let is_right = |it: &Makeup| (it.quiet_ms - quiet_ms).abs() <= 0.1 * it.quiet_ms;
        [self.learned, self.stated, self.estimated.filter(is_right)]
            .into_iter()
            .flatten()
            .filter(|it| it.megabits > 0.0 && (it.megabits - megabits).abs() <= 0.2 * it.megabits)
            .min_by(|a, b| a.exchange_ms().total_cmp(&b.exchange_ms()))
    }

    pub fn finds_slow(&self, now: Makeup) -> bool {
        self.fitting(now.megabits, now.quiet_ms)
            .is_some_and(|known| now.exchange_ms() - known.gaps_ms > known.sending_ms / SLOW)
    }
}

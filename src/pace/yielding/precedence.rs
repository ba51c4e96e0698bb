//! Who goes first. A job's agent and the planner's rehearsal both rank by this.
//!
//! The job that has least left to send goes first, as that shortens the sum of the waits, and a
//! wait counts for more in a short period. By itself that would starve long jobs. So a job also
//! moves up with its slowdown, and steeply with its debt: the time that it has lost against running
//! free.

/// A job may be this much slower than running free before it runs into debt.
pub(crate) const ALLOWANCE: f64 = 0.015;
/// The weight of the last iteration in a job's slowdown.
const RECENT: f64 = 0.3;
const SLOWDOWN_POWER: f64 = 4.0;
/// By how much a debt of one period lowers the rank, which is a logarithm.
const DEBT_POWER: f64 = 4.0;
/// A job that is sending is interrupted only by one that ranks this far ahead of it, since the two
/// then share the link for the rest of a piece.
const HEAD_START: f64 = 0.3;

/// How a job has fared.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Precedence {
    /// With the network to itself.
    pub period_ms: f64,
    /// What its iterations have lately been delayed by, and its debt; both in periods.
    pub delay: f64,
    pub debt: f64,
}

impl Precedence {
    pub(crate) fn note_lap(&mut self, delay_ms: f64) {
        self.delay += RECENT * (delay_ms / self.period_ms - self.delay);
    }

    /// With so much of a burst left to send, in an iteration that is so late already.
    pub(crate) fn rank(&self, left_ms: f64, delay_ms: f64) -> f64 {
        let slowdown = 1.0 + self.delay.max(delay_ms / self.period_ms).max(0.0);
        (left_ms.max(1e-3) * self.period_ms).ln()
            - SLOWDOWN_POWER * slowdown.ln()
            - DEBT_POWER * self.debt
    }
}

/// Whether a job holds back for a neighbour that is sending.
pub(crate) fn gives_way(own_rank: f64, senders_rank: f64) -> bool {
    senders_rank < own_rank + HEAD_START
}

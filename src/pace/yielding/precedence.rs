//! Who goes first. A job's agent and the planner's rehearsal both rank by this.
//!
//! The job that has least left to send goes first, as that shortens the sum of the waits. So does
//! the one with the shorter period: it then draws away from the other, where the opposite order
//! would have them meet again at once. By itself that would starve long jobs. So a job moves up
//! steeply with its debt: the time that it has lost against running free.

/// A job may be this much slower than running free before it runs into debt.
pub(crate) const ALLOWANCE: f64 = 0.015;
/// With a debt of so many periods it runs free: it neither announces nor holds back.
pub(crate) const MAX_DEBT: f64 = 1.25;
const PERIOD_POWER: f64 = 2.0;
/// By how much a debt of one period lowers the rank, which is a logarithm.
const DEBT_POWER: f64 = 3.0;
/// A job that is sending is interrupted only by one that ranks this far ahead of it, since the two
/// then share the link for the rest of a piece.
const HEAD_START: f64 = 0.3;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Precedence {
    /// With the network to itself.
    pub period_ms: f64,
    /// In periods.
    pub debt: f64,
}

impl Precedence {
    /// With so much of a burst left to send.
    pub(crate) fn rank(&self, left_ms: f64) -> f64 {
        left_ms.max(1e-3).ln() + PERIOD_POWER * self.period_ms.ln() - DEBT_POWER * self.debt
    }
}

/// Whether a job holds back for a neighbour that is sending.
pub(crate) fn gives_way(own_rank: f64, senders_rank: f64) -> bool {
    senders_rank < own_rank + HEAD_START
}

//! Where the time between two reports went.
//!
//! The job has measured how long it sent for in a mean iteration. That time is built up in steps:
//!
//! 1. its best: the quickest that it or an earlier job like it has sent the same bytes;
//! 2. what its uplinks allow in the best order, which is `narrow`;
//! 3. what they allow in its real order, which is `order`;
//! 4. its quickest lately, if that is far slower than any neighbour could make it, which is `slow`;
//! 5. the rest, which is `shared` as far as its neighbours' traffic can account for it.
//!
//! A job that a link held back in every iteration has never shown its best. That is then worked out
//! from the link's capacity.

use super::footprint::Footprint;
use super::neighbours::Company;
use crate::message::{Blame, Cause, Laps, Loss, Places, Split, Times};
use crate::profile::{SLOW, Yardstick};

/// Two measurements of the same thing may differ by this factor.
const NOISE: f64 = 1.15;
/// A job runs at a link's limit if it is within this factor of it.
const AT_LIMIT: f64 = 1.25;
/// With nothing to compare it with, a job may be slow if it sends at less than this share of what
/// its links allow, for more than this share of its time.
const DOUBTFUL: f64 = 0.35;
/// A loss below this share of an iteration flags nothing.
pub(crate) const NOTABLE: f64 = 0.05;

pub(super) struct Ladder<'a> {
    footprint: &'a Footprint,
    /// With no cause yet.
    loss: Loss,
    megabits: f64,
    /// In one iteration.
    sending_ms: f64,
    lately_ms: Option<f64>,
    steps_ms: [f64; 3],
}

impl<'a> Ladder<'a> {
    /// `port_gbps` is the slowest port that is known among its nodes.
    pub(super) fn new(
        (before, now): (&Times, &Times),
        footprint: &'a Footprint,
        yardstick: &Yardstick,
        port_gbps: f64,
    ) -> Self {
        let all = now.all - before.all;
        let mean = |sum: Split, count: f64| (count > 0.0).then(|| sum.map(|sum| sum / count));
        let recent =
            mean(now.sum.zip(before.sum, |a, b| (a - b).max(0.0)), now.sampled - before.sampled);
        let usual = Split { quiet_ms: all.1 / all.0, ..Split::default() };
        let Split { quiet_ms, exchange_ms, megabits } =
            recent.or(mean(now.sum, now.sampled)).unwrap_or(usual);
        let own = if now.best == Split::default() {
            Split { quiet_ms, exchange_ms, megabits }
        } else {
            now.best
        };

        // A run that was slower than this one says nothing of it, not even of its computing.
        let known = yardstick.fitting(megabits, own.quiet_ms);
        let is_compared = known.is_some();
        let known = known.filter(|it| it.exchange_ms() <= NOISE * own.exchange_ms);
        let better = |own_ms: f64, known_ms: Option<f64>| known_ms.filter(|ms| NOISE * ms < own_ms);
        // A slow link goes on sending what it was handed while the job already computes.
        let hidden_ms = known
            .filter(|it| NOISE * it.exchange_ms() < own.exchange_ms)
            .map_or(0.0, |it| (it.quiet_ms - own.quiet_ms).max(0.0));
        let best_quiet_ms =
            better(own.quiet_ms, known.map(|it| it.quiet_ms)).unwrap_or(own.quiet_ms);
        // The shorter silences are computing too, and grow as the longest does.
        let best_gaps_ms =
            (known.unwrap_or(footprint.makeup).gaps_ms + hidden_ms).min(0.9 * own.exchange_ms);
        let gaps_ms = best_gaps_ms * (quiet_ms / best_quiet_ms.max(1.0)).max(1.0);
        let sending_ms = (exchange_ms - gaps_ms).max(0.0);

        let own_ms = own.exchange_ms - best_gaps_ms;
        let limit_gbps = footprint.limit_gbps.min(port_gbps);
        let is_stated = Yardstick { stated: yardstick.stated, ..Yardstick::default() }
            .fitting(megabits, own.quiet_ms)
            .is_some();
        let is_held = !is_stated && own_ms <= AT_LIMIT * megabits / limit_gbps;
        let unheld_ms = (own_ms * limit_gbps).max(megabits) / footprint.node_gbps;
        let own_ms = if is_held { unheld_ms.min(own_ms) } else { own_ms };
        let best_ms = better(own_ms, known.map(|it| it.sending_ms)).unwrap_or(own_ms);
        let overhead = (best_ms * footprint.node_gbps / megabits.max(1e-9)).clamp(1.0, NOISE);
        let at = |gbps: f64| {
            if NOISE * gbps < footprint.node_gbps { overhead * megabits / gbps } else { 0.0 }
        };
        let best_ms = best_ms.min(sending_ms);
        let step = |gbps: f64| at(gbps).max(best_ms).min(sending_ms);

        let held_ms = (now.held_ms - before.held_ms).clamp(0.0, all.1);
        // Each of the three sums is rounded by itself.
        let within = |laps: Laps| {
            Some(laps).filter(|it| it.0 <= all.0 && it.1 <= all.1 + 2.0).unwrap_or_default()
        };
        let loss = Loss {
            all,
            held_ms,
            best_ms: (all.0 * (best_quiet_ms + best_gaps_ms + best_ms)).min(all.1 - held_ms),
            paced: within(now.paced - before.paced),
            free: within(now.free - before.free),
            recent_ms: now.recent_ms,
            tail_ms: now.tail_ms,
            doubt: Some([megabits / own_ms, limit_gbps].map(|gbps| (gbps * 100.0).round() / 100.0))
                .filter(|_| {
                    !is_compared
                        && megabits > 0.0
                        && own_ms > megabits / limit_gbps / DOUBTFUL
                        && own_ms * all.0 > DOUBTFUL * all.1
                }),
            ..Loss::default()
        };
        let lately_ms =
            now.lately_ms.map(|ms| ms - gaps_ms).filter(|&ms| ms > 0.0 && megabits > 0.0);
        let steps_ms = [best_ms, step(footprint.ordered_gbps), step(footprint.limit_gbps)];
        Self { footprint, loss, megabits, sending_ms, lately_ms, steps_ms }
    }

    /// The job may claim anything, and no node sends faster than its link.
    fn rate(&self, ms: f64) -> f64 {
        (self.megabits / ms).min(self.footprint.node_gbps)
    }

    pub(super) fn mean_gbps(&self) -> Option<f64> {
        let Laps(laps, ms) = self.loss.all;
        (self.megabits > 0.0).then(|| self.rate(ms / laps))
    }

    /// The rate of its quickest exchanges lately.
    pub(super) fn gbps(&self) -> Option<f64> {
        self.lately_ms.map(|ms| self.rate(ms))
    }

    /// The rate that it should reach, if even those fall far short of it.
    pub(super) fn shortfall(&self) -> Option<f64> {
        let (lately_ms, due_ms, Laps(laps, ms)) =
            (self.lately_ms?, self.steps_ms[2], self.loss.all);
        (due_ms > 0.0 && lately_ms > due_ms / SLOW && lately_ms - due_ms > NOTABLE * ms / laps)
            .then(|| self.rate(due_ms))
    }

    /// `slow` has the parts that may have caused a shortfall.
    pub(super) fn loss(self, company: &Company, slow: Option<Places>) -> Loss {
        let ([best_ms, narrow_ms, order_ms], mut loss) = (self.steps_ms, self.loss);
        let slow_ms =
            slow.as_ref().and(self.lately_ms).unwrap_or(0.0).max(order_ms).min(self.sending_ms);
        let Laps(laps, all_ms) = loss.all;
        let rest_ms = laps * (self.sending_ms - slow_ms);
        let shared_ms = rest_ms.min(company.most_taken() * all_ms);
        let (more_slow_ms, unexplained_ms) =
            if slow.is_some() { (rest_ms - shared_ms, 0.0) } else { (0.0, rest_ms - shared_ms) };
        let mut causes = company.causes(shared_ms + loss.held_ms);
        causes.extend([
            Cause::new(Blame::Narrow, laps * (narrow_ms - best_ms), self.footprint.tightest()),
            Cause::new(Blame::Order, laps * (order_ms - narrow_ms), self.footprint.tightest()),
            Cause::new(
                Blame::Slow,
                laps * (slow_ms - order_ms) + more_slow_ms,
                slow.unwrap_or_default(),
            ),
            Cause::new(Blame::Unexplained, unexplained_ms, Places::default()),
        ]);
        // The laps in which the counters were read may have been slower than the rest.
        let scale = ((all_ms - loss.best_ms) / causes.iter().map(|it| it.ms).sum::<f64>()).min(1.0);
        causes.iter_mut().for_each(|cause| cause.ms = (cause.ms * scale).round());
        causes.retain(|cause| cause.ms > 0.0);
        (loss.best_ms, loss.causes) = (loss.best_ms.round(), causes);
        loss
    }
}

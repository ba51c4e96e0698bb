//! The predicted iteration time of one job.
//!
//! Jobs that do not keep step meet at random: each rival is sending for some share of the time,
//! and a burst is stretched by the expectation over who is. A paced job takes its slot's period,
//! and one period more for each turn that it misses.

use super::Timing;
use super::group::{Group, Mask, Rival};
use crate::profile::Stragglers;

/// Beyond this many combinations of rivals, this many are sampled.
const MAX_ENCOUNTERS: usize = 128;

/// The chance that a job is slower than its profile says, and by what share. Without it, a plan
/// would leave one job no margin for the sake of a trifle to another.
const SLOWER_CHANCE: f64 = 0.15;
const SLOWER_SHARE: f64 = 0.025;

/// Who may be sending when a burst starts, among the rivals that keep no step with it, and the
/// chance of each set.
pub(super) fn encounters(
    group: &Group,
    timings: &[Option<Timing>],
    job: usize,
    burst: usize,
) -> Vec<(Mask, f64)> {
    if group.budget.is_overdrawn() {
        return Vec::new();
    }
    let beat = |job: usize| timings[job].map(|timing| timing.beat_ms);
    let rivals = group.contests[job][burst].rivals.iter().enumerate();
    let loose = rivals.filter(|(_, rival)| beat(job).is_none() || beat(rival.job) != beat(job));
    let sending = |(bit, &Rival { job: other, burst }): (usize, &Rival)| {
        let demand = group.demand(other);
        let length_ms = demand.bursts[burst].length_ms;
        let share = match timings[other] {
            Some(timing) => length_ms / f64::from(timing.period_ms).max(demand.period_ms),
            None => {
                let (crowding, compute_ms) = (group.crowding[other], demand.compute_ms());
                length_ms * crowding / (compute_ms + (demand.period_ms - compute_ms) * crowding)
            }
        };
        (other, 1 << bit, share)
    };
    let loose: Vec<(usize, Mask, f64)> = loose.map(sending).collect();
    // One job's bursts exclude each other.
    let by_job = || loose.chunk_by(|a, b| a.0 == b.0);

    if by_job().fold(1_usize, |count, bursts| count.saturating_mul(bursts.len() + 1))
        > MAX_ENCOUNTERS
    {
        group.budget.spend(MAX_ENCOUNTERS * loose.len() / 4);
        let mut sets = vec![(0, 1.0 / MAX_ENCOUNTERS as f64); MAX_ENCOUNTERS];
        let mut shuffler = fastrand::Rng::with_seed(0);
        for bursts in by_job() {
            let mut from = 0.0;
            for &(_, bit, share) in bursts {
                let index = |share: f64| {
                    ((share * MAX_ENCOUNTERS as f64).round() as usize).min(MAX_ENCOUNTERS)
                };
                sets[index(from)..index(from + share).max(index(from))]
                    .iter_mut()
                    .for_each(|set| set.0 |= bit);
                from += share;
            }
            shuffler.shuffle(&mut sets);
        }
        return sets;
    }
    let mut sets = vec![(0, 1.0)];
    for bursts in by_job() {
        let idle = 1.0 - bursts.iter().map(|burst| burst.2).sum::<f64>();
        for at in 0..sets.len() {
            let (mask, chance) = sets[at];
            sets.extend(bursts.iter().map(|&(_, bit, share)| (mask | bit, chance * share)));
            sets[at].1 *= idle.max(0.0);
        }
    }
    group.budget.spend(10 + sets.len());
    sets
}

pub fn unpaced_ms(group: &Group, timings: &[Option<Timing>], job: usize) -> f64 {
    let demand = group.demand(job);
    let delay_ms = |(at, contest): (usize, &super::group::Contest)| {
        let sets = encounters(group, timings, job, at).into_iter();
        let extra: f64 =
            sets.map(|(mask, chance)| chance * (contest.stretch(mask, group.budget) - 1.0)).sum();
        demand.bursts[at].length_ms * extra
    };
    let delay_ms: f64 = group.contests[job].iter().enumerate().map(delay_ms).sum();
    demand.period_ms + delay_ms + group.pacing.stragglers.mean_ms()
}

/// A job's time from one gate to the next, if it never waited.
#[derive(Clone, Copy, Debug)]
pub struct Lap {
    pub mean_ms: f64,
    pub deviation_ms: f64,
}

/// The mean iteration time in a slot of `period_ms` that may be entered up to `late_ms` late.
pub fn paced_ms(lap: Lap, period_ms: f64, late_ms: f64, stragglers: &Stragglers) -> f64 {
    let slack_ms = period_ms - lap.mean_ms;
    let to_jitter =
        |slack_ms: f64| missed_to_jitter(slack_ms / lap.deviation_ms, late_ms / lap.deviation_ms);
    let missed = (1.0 - SLOWER_CHANCE) * to_jitter(slack_ms)
        + SLOWER_CHANCE * to_jitter(slack_ms - SLOWER_SHARE * lap.mean_ms)
        + missed_to_stragglers(stragglers, period_ms, slack_ms + late_ms);
    (period_ms * (1.0 + missed)).max(lap.mean_ms + stragglers.mean_ms())
}

/// Turns missed in each iteration; the arguments are in standard deviations.
///
/// Lateness is a random walk that slack pulls back to zero, which is a CUSUM chart. Siegmund's
/// formula gives its run length, except for a narrow margin, where one step decides.
fn missed_to_jitter(slack: f64, margin: f64) -> f64 {
    if margin < 1.0 {
        return normal_tail(slack + margin) * (1.0 + 0.3 * margin);
    }
    let reach = margin + 1.166;
    let exponent = 2.0 * slack * reach;
    if exponent.abs() < 1e-4 {
        1.0 / (reach * reach)
    } else {
        2.0 * slack * slack / (exponent.min(700.0).exp() - exponent - 1.0)
    }
}

/// Page's logistic form, good to 0.0002.
fn normal_tail(x: f64) -> f64 {
    1.0 / (1.0 + (1.5976 * x + 0.070_566 * x * x * x).min(700.0).exp())
}

fn missed_to_stragglers(stragglers: &Stragglers, period_ms: f64, spare_ms: f64) -> f64 {
    // The integral, up to a delay, of the number of turns that such a delay costs.
    let integral = |delay_ms: f64| {
        let over_ms = (delay_ms - spare_ms).max(0.0);
        let whole = (over_ms / period_ms).floor();
        (whole + 1.0) * (over_ms - whole * period_ms / 2.0)
    };
    let low = stragglers.min_ms.get();
    let high = stragglers.max_ms.get().max(low + 1e-3);
    stragglers.share.get() * (integral(high) - integral(low)) / (high - low)
}

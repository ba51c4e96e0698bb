//! A running job's own profile, from its gate's times and its node's byte counters.
//!
//! Contention stretches a job's bursts, and a node that waits for a slower one looks as if it were
//! computing. Neither ever shortens an iteration, so the profile comes from the short ones. To err
//! on that side is safe: the job gets a slot, in which it can measure itself undisturbed.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::base::stats::{median, quantile};
use crate::message::Split;
use crate::profile::activity::{self, Stretch, deviation};
use crate::profile::{Among, MAX_REPORTED_BURSTS, Measured, MeasuredBurst};

pub(crate) const KEPT_LAPS: usize = 48;
const MAX_STRETCHES: usize = 100_000;
/// Bursts within this factor of the shortest met no contention.
const CLEAN: f64 = 1.1;
/// So many laps that met none are enough to go by.
const CLEAN_LAPS: usize = 8;
/// Bursts below this share of the highest rate that was seen met contention too.
const FULL: f64 = 0.7;
/// The job has changed when so many laps in a row differ from the rest by this share.
const CHANGED_LAPS: usize = 5;
const CHANGE: f64 = 0.2;
/// Once all laps are kept, one more hardly moves the estimate. It is then renewed after so many.
const STALE_LAPS: usize = 8;
/// A node that sends at less than this share of its highest rate is silent.
const SILENT: f64 = 0.04;
/// Less than this in an iteration is not training traffic.
const MIN_MEGABITS: f64 = 0.5;

struct Lap {
    /// From the opening of the gate to the next arrival at it.
    length_ms: f64,
    busy_ms: f64,
    /// The highest rate that it kept up for a fifth of its sending.
    peak_gbps: f64,
    bursts: Vec<MeasuredBurst>,
}

impl Lap {
    fn compute_ms(&self) -> f64 {
        self.length_ms - self.busy_ms
    }

    fn megabits(&self) -> f64 {
        self.bursts.iter().map(|burst| burst.gbps * burst.length_ms).sum()
    }
}

#[derive(Default)]
pub struct Meter {
    stretches: VecDeque<Stretch>,
    /// The same traffic by its groups, where they are known.
    groups: VecDeque<(Among, Stretch)>,
    laps: VecDeque<Lap>,
    stale_laps: usize,
    pub estimate: Estimate,
}

#[derive(Default)]
pub struct Estimate {
    /// `None` if the counters showed nothing in most laps.
    pub profile: Option<Measured>,
    /// The period with no contention.
    pub own_ms: f64,
    /// More laps would add little. Jobs that start together collide for dozens in a row.
    pub settled: bool,
    /// Too few laps met no contention, so its bursts may be too long.
    pub rough: bool,
}

impl Meter {
    pub fn sent(&mut self, stretch: Stretch) {
        if self.stretches.len() == MAX_STRETCHES {
            self.stretches.pop_front();
        }
        self.stretches.push_back(stretch);
    }

    pub fn sent_among(&mut self, among: Among, stretch: Stretch) {
        if self.groups.len() == MAX_STRETCHES {
            self.groups.pop_front();
        }
        self.groups.push_back((among, stretch));
    }

    /// The groups that sent most between these times.
    fn busiest(&self, from_ms: f64, to_ms: f64) -> Option<Among> {
        let within = self.groups.iter().filter(|(_, it)| it.to_ms > from_ms && it.from_ms < to_ms);
        let mut sums = FxHashMap::<Among, f64>::default();
        for (among, it) in within {
            *sums.entry(*among).or_default() += it.gbps * (it.to_ms - it.from_ms);
        }
        sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(among, _)| among)
    }

    pub fn laps(&self) -> usize {
        self.laps.len()
    }

    /// One lap by its longest silence. A node that waits for a slower one falls silent within a
    /// burst too, but only for a moment.
    pub fn split(&self, from_ms: f64, to_ms: f64) -> Split {
        let within = || self.stretches.iter().filter(|it| it.to_ms > from_ms && it.to_ms <= to_ms);
        let megabits: f64 = within().map(|it| it.gbps * (it.to_ms - it.from_ms)).sum();
        let silent_gbps = SILENT * within().map(|it| it.gbps).fold(0.0, f64::max);
        let mut busy = within().filter(|it| it.gbps > silent_gbps && megabits >= MIN_MEGABITS);
        let Some(first) = busy.next() else {
            return Split { quiet_ms: to_ms - from_ms, ..Split::default() };
        };
        let (longest_ms, ended_ms) = busy
            .fold((0.0_f64, first.to_ms), |(longest_ms, end_ms), it| {
                (longest_ms.max(it.from_ms - end_ms), it.to_ms)
            });
        let quiet_ms = longest_ms.max(to_ms - ended_ms + (first.from_ms - from_ms).max(0.0));
        Split { quiet_ms, exchange_ms: to_ms - from_ms - quiet_ms, megabits }
    }

    pub fn forget_before(&mut self, ms: f64) {
        self.stretches.retain(|stretch| stretch.to_ms > ms);
        self.groups.retain(|(_, stretch)| stretch.to_ms > ms);
    }

    /// Returns whether the estimate was renewed.
    pub fn lap(&mut self, from_ms: f64, to_ms: f64) -> bool {
        self.forget_before(from_ms);
        let relative =
            |s: &Stretch| Stretch { from_ms: s.from_ms - from_ms, to_ms: s.to_ms - from_ms, ..*s };
        // The sample in which the lap ends holds the start of the next one's burst.
        let within: Vec<Stretch> =
            self.stretches.iter().filter(|s| s.to_ms <= to_ms).map(relative).collect();
        let length_ms = to_ms - from_ms;
        let mut bursts = activity::bursts(&within, 0.04 * length_ms, MAX_REPORTED_BURSTS);
        let megabits = |burst: &MeasuredBurst| burst.gbps * burst.length_ms;
        let all: f64 = bursts.iter().map(megabits).sum();
        bursts.retain(|burst| all >= MIN_MEGABITS && megabits(burst) >= 0.02 * all);
        for burst in &mut bursts {
            burst.start_ms = burst.start_ms.max(0.0);
            let start_ms = from_ms + burst.start_ms;
            burst.among = self.busiest(start_ms, start_ms + burst.length_ms);
        }
        let busy_ms = bursts.iter().map(|burst| burst.length_ms).sum::<f64>().min(length_ms);
        let width = ((0.2 * busy_ms / length_ms * within.len() as f64) as usize).max(4);
        let rate = |window: &[Stretch]| {
            let bits: f64 = window.iter().map(|s| s.gbps * (s.to_ms - s.from_ms)).sum();
            bits / (window[width - 1].to_ms - window[0].from_ms)
        };
        let peak_gbps = within.windows(width).map(rate).fold(0.0, f64::max);
        self.laps.push_back(Lap { length_ms, busy_ms, peak_gbps, bursts });

        let mut computes_ms: Vec<f64> = self.laps.iter().map(Lap::compute_ms).collect();
        let older = computes_ms.len().saturating_sub(CHANGED_LAPS);
        let (before, recent) = computes_ms.split_at_mut(older);
        let usual_ms = median(before);
        let changed = older > 0
            && recent.iter().all(|ms| (ms - usual_ms).abs() > CHANGE * (usual_ms + busy_ms));
        self.laps.drain(..if changed { older } else { self.laps.len().saturating_sub(KEPT_LAPS) });
        let is_due = self.laps.len() < KEPT_LAPS || self.stale_laps == 0;
        self.stale_laps =
            if self.laps.len() < KEPT_LAPS { 0 } else { (self.stale_laps + 1) % STALE_LAPS };
        if is_due {
            self.estimate = self.estimate();
        }
        is_due
    }

    fn estimate(&self) -> Estimate {
        let usual = median(&mut self.each(Lap::megabits));
        let whole = |lap: &&Lap| usual > 0.0 && lap.megabits() > 0.8 * usual;
        let mut laps: Vec<&Lap> = self.laps.iter().filter(whole).collect();
        laps.sort_by(|a, b| a.busy_ms.total_cmp(&b.busy_ms));
        let clean = &laps[..laps.partition_point(|lap| lap.busy_ms <= CLEAN * laps[0].busy_ms)];

        let profile = self.profile(&laps, clean);
        let shortest = || quantile(&mut self.each(|lap| lap.length_ms), 0.25);
        let undisturbed = |lap: &&Lap| clean.len() >= CLEAN_LAPS && self.fill(lap) >= FULL;
        let rough = !laps.get(clean.len() / 2).is_none_or(undisturbed);
        Estimate {
            own_ms: profile.as_ref().map_or_else(shortest, |profile| profile.period_ms),
            settled: self.laps.len() == KEPT_LAPS || !rough,
            rough,
            profile,
        }
    }

    fn each(&self, value: fn(&Lap) -> f64) -> Vec<f64> {
        self.laps.iter().map(value).collect()
    }

    fn fill(&self, lap: &Lap) -> f64 {
        lap.megabits() / lap.busy_ms / quantile(&mut self.each(|lap| lap.peak_gbps), 0.8)
    }

    /// `laps` sent as much as usual, and are in order of the time that it took. The `clean` ones
    /// were about as quick as the first.
    fn profile(&self, laps: &[&Lap], clean: &[&Lap]) -> Option<Measured> {
        let trusted = if clean.len() >= CLEAN_LAPS { clean } else { laps };
        let mut computes_ms = without_waits(trusted.iter().map(|lap| lap.compute_ms()).collect());
        let prompt: Vec<_> =
            clean.iter().filter(|lap| computes_ms.contains(&lap.compute_ms())).collect();
        let typical = prompt.get(prompt.len() / 2).copied().or(clean.first())?;
        let fill = self.fill(typical);
        let squeeze = if fill < FULL { fill / 0.9 } else { 1.0 };
        let compute_ms = median(&mut computes_ms);
        let (mut free_from_ms, mut now_ms) = (0.0, 0.0);
        let burst = |burst: &MeasuredBurst| {
            let gap_ms = (burst.start_ms - free_from_ms).max(0.0) * compute_ms
                / typical.compute_ms().max(1e-9);
            let (start_ms, length_ms) = (now_ms + gap_ms, burst.length_ms * squeeze);
            (free_from_ms, now_ms) = (burst.start_ms + burst.length_ms, start_ms + length_ms);
            MeasuredBurst { start_ms, length_ms, gbps: burst.gbps / squeeze, ..*burst }
        };
        let bursts = typical.bursts.iter().map(burst).collect();
        let busy_deviation = deviation(&clean.iter().map(|lap| lap.busy_ms).collect::<Vec<_>>());
        let jitter = deviation(&computes_ms).hypot(busy_deviation) / compute_ms.max(1e-9);
        let period_ms = compute_ms + typical.busy_ms * squeeze;
        Some(Measured { period_ms, jitter, bursts }.rounded()).filter(Measured::is_sound)
    }
}

/// Drops the times that lie further up than the spread of the shortest third explains.
fn without_waits(mut times_ms: Vec<f64>) -> Vec<f64> {
    // A normal distribution has 1.26 deviations between these two, and 99% within 2.7 more.
    let [low_ms, third_ms] = [0.05, 0.35].map(|share| quantile(&mut times_ms, share));
    let deviation_ms = ((third_ms - low_ms) / 1.26).max(0.01 * third_ms);
    times_ms.retain(|&ms| ms <= third_ms + 2.7 * deviation_ms);
    times_ms
}

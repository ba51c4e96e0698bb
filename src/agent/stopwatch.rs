//! The job's real times, and when to report them.
//!
//! A report is an update of the job, and any update can end a pass of Slurm's backfill. So all jobs
//! report at the same moments by the clock: that disturbs backfill once in a period, however many
//! jobs there are, and neighbours then describe the same stretch of time.

use std::collections::VecDeque;

use crate::base::stats::{Histogram, median, quantile};
use crate::message::{Laps, Split, Times};

/// The reports of one round are spread over this share of the period.
const SPREAD: f64 = 0.05;
/// The counters are read for so many laps before a report.
const SAMPLED_LAPS: f64 = 20.0;
const MAX_SAMPLES: usize = 1024;
/// Fewer say nothing of the job's best.
const MIN_SAMPLES: usize = 5;
/// Exchanges within this factor of the quickest tenth met no contention.
const CLEAN: f64 = 1.1;
/// A job that sends this share more or less has changed, and its old best no longer counts.
const CHANGE: f64 = 0.2;

/// The part that a lap has in the experiment.
#[derive(Clone, Copy)]
pub(super) enum Arm {
    Paced,
    Free,
}

#[derive(Default)]
pub(super) struct Stopwatch {
    times: Times,
    lengths: Histogram,
    /// Since the last periodic report.
    recent: Laps,
    /// The last few, and how many of them are recent.
    samples: VecDeque<Split>,
    fresh: usize,
    /// 0 while the controller wants no times.
    every_ms: f64,
    due_ms: Option<f64>,
}

impl Stopwatch {
    pub(super) fn follow(&mut self, every_s: Option<u32>) {
        let every_ms = 1000.0 * f64::from(every_s.unwrap_or(0));
        if std::mem::replace(&mut self.every_ms, every_ms) != every_ms {
            self.due_ms = None;
        }
    }

    pub(super) fn restart(&mut self) {
        *self = Self { every_ms: self.every_ms, ..Self::default() };
    }

    /// `laps` began at `from_ms`. They are several only if they are quicker than the pulse is felt.
    pub(super) fn add(&mut self, from_ms: f64, laps: Laps, held_ms: f64, arm: Option<Arm>) {
        if self.times.all.is_empty() {
            self.times.since_ms = from_ms as u64;
        }
        self.times.all += laps;
        self.times.held_ms += held_ms;
        self.recent += laps;
        self.lengths.add(laps.1 / laps.0, laps.0);
        match arm {
            Some(Arm::Paced) => self.times.paced += laps,
            Some(Arm::Free) => self.times.free += laps,
            None => {}
        }
    }

    pub(super) fn is_on(&self) -> bool {
        self.every_ms > 0.0
    }

    pub(super) fn sample(&mut self, split: Split) {
        self.times.sum = self.times.sum.zip(split, |sum, one| sum + one);
        self.times.sampled += 1.0;
        self.fresh = MAX_SAMPLES.min(self.fresh + 1);
        self.samples.push_front(split);
        self.samples.truncate(self.fresh.max(MIN_SAMPLES));
    }

    pub(super) fn wants_samples(&self, now_ms: f64) -> bool {
        let lap_ms = self.times.all.mean_ms().unwrap_or(0.0);
        self.due_ms.is_some_and(|due_ms| now_ms + SAMPLED_LAPS * lap_ms >= due_ms)
    }

    /// The periodic report, if it is due.
    pub(super) fn round(&mut self, job: u32, now_ms: f64) -> Option<Times> {
        if !self.is_on() {
            return None;
        }
        let offset_ms = SPREAD * self.every_ms * fastrand::Rng::with_seed(job.into()).f64();
        let round = ((now_ms - offset_ms) / self.every_ms).floor();
        let next_ms = (round + 1.0) * self.every_ms + offset_ms;
        self.due_ms.replace(next_ms).filter(|&due_ms| now_ms >= due_ms)?;
        // A job that has only just begun has its first profile to report, and that goes first.
        let times = self.read().filter(|times| times.all.1 >= self.every_ms / 2.0)?;
        (self.times.best, self.recent, self.fresh) = (times.best, Laps::default(), 0);
        Some(times)
    }

    pub(super) fn read(&self) -> Option<Times> {
        let recent_ms = self.recent.mean_ms().filter(|_| self.is_on())?;
        let (lately, before) = (self.lately(), self.times.best);
        let is_same = |now: Split| (now.megabits - before.megabits).abs() <= CHANGE * now.megabits;
        let best = match lately {
            Some(now) if is_same(now) && before != Split::default() => now.zip(before, f64::min),
            now => now.unwrap_or(before),
        };
        let tenths = |ms: f64| (ms * 10.0).round() / 10.0;
        let whole = |laps: Laps| Laps(laps.0, laps.1.round());
        Some(Times {
            all: whole(self.times.all),
            paced: whole(self.times.paced),
            free: whole(self.times.free),
            held_ms: self.times.held_ms.round(),
            recent_ms: tenths(recent_ms),
            tail_ms: tenths(self.lengths.quantile(0.99)),
            sum: self.times.sum.map(f64::round),
            best: best.map(tenths),
            lately_ms: lately.map(|it| tenths(it.exchange_ms)),
            ..self.times
        })
    }

    /// An undisturbed lap, by those since the last periodic report, or else by the last few.
    fn lately(&self) -> Option<Split> {
        let megabits = median(&mut Vec::from_iter(self.samples.iter().map(|it| it.megabits)));
        let whole = self.samples.iter().filter(|it| it.megabits >= (1.0 - CHANGE) * megabits);
        let (mut quiets_ms, mut exchanges_ms): (Vec<_>, Vec<_>) =
            whole.map(|it| (it.quiet_ms, it.exchange_ms)).unzip();
        let clean_ms = CLEAN * quantile(&mut exchanges_ms, 0.1);
        exchanges_ms.retain(|&ms| ms <= clean_ms);
        let (quiet_ms, exchange_ms) = (median(&mut quiets_ms), median(&mut exchanges_ms));
        (self.samples.len() >= MIN_SAMPLES).then_some(Split { quiet_ms, exchange_ms, megabits })
    }
}

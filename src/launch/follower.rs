//! What the leader's companion does: it follows the slot, measures the job, decides whether the
//! gate is closed, and reports. So a gate needs nothing but the slot file, in any language.

use std::fs::File;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use super::channel::{Channel, News};
use super::counters::Counters;
use super::slot_file::{Notice, Pulse};
use crate::phase::judge::{FIRST_LAPS, Judge};
use crate::profile::meter::{KEPT_LAPS, Meter};
use crate::slurm::report::Report;
use crate::time::now_ms;

const SAMPLE_EVERY: Duration = Duration::from_millis(4);
const WATCH_EVERY: Duration = Duration::from_millis(20);
const REPORT_EVERY: Duration = Duration::from_secs(60);
/// How long a job stands by its word that pacing does not pay.
const STAY_FREE: Duration = Duration::from_secs(1800);
/// The laps that a report rests on, and that a slot gets to prove itself in.
const MEASURED_LAPS: u32 = FIRST_LAPS + 4;
/// A period that was measured wholly in a slot is so exact that this difference is news.
const EXACT: f64 = 0.015;

struct Follower {
    notice: Notice,
    unpaced_ms: f64,
    tagged: bool,
    pulse: Pulse,
    lap_ms: f64,
    judge: Judge,
    meter: Meter,
    /// The laps in a row that were measured, that kept to a slot, and that left one unused.
    timed_laps: u32,
    closed_laps: u32,
    open_laps: u32,
    reports: Sender<Report>,
    reported: Option<Report>,
    /// When a report was last considered, and when the job last said that it runs free.
    checked: Option<Instant>,
    free_since: Option<Instant>,
}

/// With no channel, the first lease is all there is.
pub(super) fn follow(
    file: &File,
    first: &Notice,
    channel: Option<Channel>,
    poll: Duration,
    alive: &dyn Fn() -> bool,
) {
    let ((reports, outbox), (inbox, news)) = (mpsc::channel(), mpsc::channel());
    if let Some(channel) = channel {
        let job = first.job;
        std::thread::spawn(move || channel.serve(job, poll, &outbox, &inbox));
    }
    let mut follower = Follower {
        notice: first.clone(),
        unpaced_ms: 0.0,
        tagged: false,
        pulse: Pulse::default(),
        lap_ms: 0.0,
        judge: Judge::default(),
        meter: Meter::default(),
        timed_laps: 0,
        closed_laps: 0,
        open_laps: 0,
        reports,
        reported: None,
        checked: None,
        free_since: None,
    };
    let (mut counters, mut written) = (Counters::open(), first.clone());
    while alive() {
        news.try_iter().for_each(|news| follower.hear(news));
        let measuring = follower.notice.timed && follower.pulse.count > 0.0;
        if !measuring {
            counters.pause();
        } else if let Some(stretch) = counters.sample(now_ms()) {
            follower.meter.sent(stretch);
        }
        if let Some(pulse) = Pulse::read(file).filter(|pulse| pulse.count != follower.pulse.count) {
            follower.step(pulse);
        }
        follower.decide();
        if follower.notice != written && follower.notice.write(file).is_ok() {
            written = follower.notice.clone();
        }
        let coarse = Duration::from_secs_f64(follower.lap_ms.min(40_000.0) / 400_000.0);
        std::thread::sleep(if measuring { SAMPLE_EVERY.max(coarse) } else { WATCH_EVERY });
    }
}

impl Follower {
    fn hear(&mut self, news: News) {
        match news {
            News::Token(token) => {
                self.tagged = token.is_some();
                self.unpaced_ms = token.as_ref().map_or(0.0, |token| token.unpaced_ms.into());
                self.notice.lease = token.and_then(|token| token.lease);
            }
            News::Say(text) => self.notice.say = Some(text),
        }
    }

    fn slot(&self) -> Option<crate::phase::Slot> {
        self.notice.lease.filter(|lease| now_ms() < lease.until_ms as f64).map(|lease| lease.slot)
    }

    fn step(&mut self, pulse: Pulse) {
        let last = std::mem::replace(&mut self.pulse, pulse);
        // The clock may have been set back, or a pulse missed.
        if last.count == 0.0
            || pulse.count != last.count + 1.0
            || pulse.arrived_ms <= last.released_ms
            || !self.notice.timed
        {
            return;
        }
        // The first lap of a watch began before the counters were read.
        self.timed_laps += 1;
        if self.timed_laps > 1 {
            self.meter.lap(last.released_ms, pulse.arrived_ms);
        }
        let own_ms = if self.meter.laps() > 0 {
            self.meter.own_ms()
        } else {
            pulse.arrived_ms - last.released_ms
        };
        self.lap_ms = own_ms;
        self.judge.observe(
            self.slot(),
            pulse.arrived_ms - last.arrived_ms,
            own_ms,
            self.unpaced_ms,
        );
        let unused = self.slot().is_some() && self.judge.allow(self.slot()).is_none();
        self.open_laps = if unused { self.open_laps + 1 } else { 0 };
        let closed = self.judge.allow(self.slot()).is_some();
        self.closed_laps = if closed { self.closed_laps + 1 } else { 0 };
        // The laps in a slot meet no contention, so a job that has begun one waits for them.
        if self.is_due()
            && !(1..=2 * MEASURED_LAPS).contains(&self.closed_laps)
            && self.timed_laps > MEASURED_LAPS
            && self.meter.laps() >= MEASURED_LAPS as usize
            && self.meter.is_settled()
        {
            self.report();
        }
    }

    fn is_due(&self) -> bool {
        self.tagged && self.checked.is_none_or(|checked| checked.elapsed() >= REPORT_EVERY)
    }

    /// A job with no slot is measured only when a report is due.
    fn decide(&mut self) {
        self.notice.closed = self.judge.allow(self.slot()).is_some();
        self.notice.timed = self.slot().is_some() || self.is_due();
        if !self.notice.timed {
            self.timed_laps = 0;
        }
    }

    fn report(&mut self) {
        let profile = self.meter.profile();
        let same = |last: &Report| match (&profile, &last.profile) {
            (Some(now), Some(then)) => {
                let refined = self.closed_laps as usize > KEPT_LAPS
                    && ((now.period_ms / then.period_ms - 1.0).abs() > EXACT
                        || then.jitter > 2.0 * now.jitter + 0.01);
                now.resembles_measured(then) && now.jitter <= 2.0 * then.jitter + 0.01 && !refined
            }
            (now, _) => now.is_none(),
        };
        let last = self.reported.as_ref().filter(|last| same(last));
        // With a new profile, the controller deserves another try.
        self.free_since =
            self.free_since.filter(|since| last.is_some() && since.elapsed() < STAY_FREE);
        if last.is_some() && self.open_laps > MEASURED_LAPS {
            self.free_since.get_or_insert_with(Instant::now);
        }
        let (free, missed) = (self.free_since.is_some(), self.pulse.missed as u32);
        if last.is_some_and(|last| last.free == free && missed < last.missed.saturating_add(100)) {
            // A job with a slot is watched all the time, and may speak as soon as it has news.
            self.checked = if self.slot().is_some() { self.checked } else { Some(Instant::now()) };
            return;
        }
        let profile = last.map_or(profile, |last| last.profile.clone());
        let report = Report { job: self.notice.job, profile, free, missed };
        let _ = self.reports.send(report.clone());
        (self.reported, self.checked) = (Some(report), Some(Instant::now()));
    }
}

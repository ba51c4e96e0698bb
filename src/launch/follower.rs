//! What the leader's companion does: it follows the slot, measures the job, decides whether the
//! gate is closed, and reports. So a gate needs nothing but the slot file, in any language.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use stagger_gate::{Notice, OUT_OF_BOUNDS, Pulse};

use super::channel::{Channel, News};
use super::counters::Counters;
use crate::agent::judge::{FIRST_LAPS, Judge, Lap};
use crate::agent::meter::{KEPT_LAPS, Meter};
use crate::base::clock::now_ms;
use crate::message::Report;

const SAMPLE_EVERY: Duration = Duration::from_millis(4);
const WATCH_EVERY: Duration = Duration::from_millis(20);
const REPORT_EVERY: Duration = Duration::from_secs(60);
/// How long a job stands by its word that pacing does not pay.
const STAY_FREE: Duration = Duration::from_secs(1800);
/// The laps that a report rests on, and that a slot gets to prove itself in.
const MEASURED_LAPS: u32 = FIRST_LAPS + 4;
/// A period that was measured wholly in a slot is so exact that this difference is news.
const EXACT: f64 = 0.015;
const LAPSED: &str = "the job's slot has lapsed, so it runs free until the controller renews it";
const FASTER_FREE: &str = "the job is faster without its slot, and runs free for as long as it is";

struct Follower {
    notice: Notice,
    tagged: bool,
    pulse: Pulse,
    lap_ms: f64,
    judge: Judge,
    meter: Meter,
    /// The laps in a row that were measured, that had a use for a slot, and that had none.
    timed_laps: u32,
    slotted_laps: u32,
    unused_laps: u32,
    voice: Voice,
    reports: Sender<Report>,
    reported: Option<Report>,
    /// When a report was last considered, and when the job last said that it runs free.
    checked: Option<Instant>,
    free_since: Option<Instant>,
}

/// Lines for the job's output. Each is said once, and the notice has room for one at a time.
#[derive(Default)]
struct Voice {
    known: Vec<&'static str>,
    waiting: VecDeque<&'static str>,
    /// The gate's count by which it has surely read the last line.
    read_by: f64,
}

impl Voice {
    fn say(&mut self, text: &'static str) {
        if !self.known.contains(&text) {
            self.known.push(text);
            self.waiting.push_back(text);
        }
    }

    fn next(&mut self, count: f64) -> Option<&'static str> {
        let text = (count >= self.read_by).then(|| self.waiting.pop_front())??;
        self.read_by = count + 2.0;
        Some(text)
    }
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
        tagged: false,
        pulse: Pulse::default(),
        lap_ms: 0.0,
        judge: Judge::default(),
        meter: Meter::default(),
        timed_laps: 0,
        slotted_laps: 0,
        unused_laps: 0,
        voice: Voice::default(),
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
                self.notice.lease = token.and_then(|token| token.lease);
                if self.notice.lease.take_if(|lease| !lease.slot.is_sound()).is_some() {
                    self.voice.say(OUT_OF_BOUNDS);
                }
            }
            News::Say(text) => self.voice.say(text),
        }
    }

    fn slot(&self) -> Option<stagger_gate::Slot> {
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
        let lap = Lap {
            waited_ms: last.released_ms - last.arrived_ms,
            worked_ms: pulse.arrived_ms - last.released_ms,
        };
        self.lap_ms = if self.meter.laps() > 0 { self.meter.own_ms() } else { lap.worked_ms };
        let slot = self.slot();
        self.judge.observe(slot, lap, self.lap_ms);
        let wanted = slot.map(|slot| self.judge.wants(&slot));
        self.slotted_laps = if wanted == Some(true) { self.slotted_laps + 1 } else { 0 };
        self.unused_laps = if wanted == Some(false) { self.unused_laps + 1 } else { 0 };
        if self.judge.is_faster_free() {
            self.voice.say(FASTER_FREE);
        }
        // The laps in a slot meet no contention, so a job that has begun one waits for them.
        if self.is_due()
            && !(1..=2 * MEASURED_LAPS).contains(&self.slotted_laps)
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
        // A later step of a job starts with a lease that has long been renewed.
        if self.slotted_laps > 0 && self.notice.lease.is_some() && self.slot().is_none() {
            self.voice.say(LAPSED);
        }
        if let Some(text) = self.voice.next(self.pulse.count) {
            self.notice.say = Some(text.into());
        }
    }

    fn report(&mut self) {
        let profile = self.meter.profile();
        let same = |last: &Report| match (&profile, &last.profile) {
            (Some(now), Some(then)) => {
                let refined = self.slotted_laps as usize > KEPT_LAPS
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
        if last.is_some() && self.unused_laps > MEASURED_LAPS {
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

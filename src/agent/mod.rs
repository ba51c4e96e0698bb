//! The decisions of a job's leader: events in, actions out. It follows the slot, measures the job,
//! decides whether the gate is closed and when it yields, and reports. So a gate decides nothing.
//!
//! It reads no clock and does no I/O, so `stagger run` and the simulator both drive this code.

pub(crate) mod judge;
pub(crate) mod meter;
mod stopwatch;
mod voice;
mod yielding;

use std::time::Duration;

use judge::{FIRST_LAPS, Judge, Lap};
use meter::{KEPT_LAPS, Meter};
use stagger_gate::{Mark, Notice, OUT_OF_BOUNDS, Pulse, Slot};
use stopwatch::{Arm, Stopwatch};
use voice::Voice;
use yielding::Yielder;

use crate::base::time::UnixTime;
use crate::message::{Announcement, Laps, Report, Split, Times, Token, YieldLease};
use crate::pace::{NoYield, Reason};
use crate::profile::Among;
use crate::profile::activity::Stretch;

const REPORT_EVERY: Duration = Duration::from_secs(60);
/// How long a job stands by its word that pacing or yielding does not pay.
const STAY_FREE: Duration = Duration::from_secs(1800);
/// Strangers can add at most so many polls to each of the usual ones.
const HURRIED_POLLS: u32 = 4;
/// The laps that a report rests on, and that a slot gets to prove itself in.
const MEASURED_LAPS: u32 = FIRST_LAPS + 4;
/// This difference is news in a period that was measured wholly in a slot, or that undercuts a guess.
const EXACT: f64 = 0.015;
/// Jobs leave their slots in step, so this share of a free period does not count as free.
const DRIFTING: f64 = 0.25;
const LAPSED: &str = "the job's slot has lapsed, so it runs free until the controller renews it";
const ONLY_MEASURED: &str = "the NCCL plugin measures this job, but no gate can hold it; add --nccl=hold to `stagger run`, or call stagger.gate()";
const FASTER_FREE: &str = "the job is faster without its slot, and runs free for as long as it is";

pub enum Event {
    /// The controller's answer to a poll. It has no token for an untagged job.
    Token(Option<Box<Token>>),
    /// The gate has been passed.
    Pulse(Pulse),
    /// The gate has come to this point of its pieces, at a Unix time in ms.
    Mark(Mark, f64),
    /// From a node that the token names for this peer.
    Peer(Announcement),
    /// An announcement has come that the token does not account for.
    Stranger,
    /// The job cannot yield, for a reason that the agent cannot see.
    CannotYield(NoYield),
    /// What the node's counters show.
    Sent(Stretch),
    /// The part of that which stayed within such groups.
    SentAmong(Among, Stretch),
    /// The pulses now come from another point in the job, which can wait or cannot.
    NewGate { holds: bool },
    /// A line for the job's output.
    Say(&'static str),
    /// Only time has passed.
    Tick,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    /// For the gate.
    Notice(Notice),
    /// For the controller.
    Report(Report),
    /// For the gate: the Unix time in ms until which its next piece waits.
    Hold(f64),
    /// For the peers.
    Announce(Announcement),
    /// The controller is to be asked for the token now.
    Poll,
}

#[derive(Default)]
pub struct Agent {
    /// As it is to be, and as the gate has it.
    notice: Notice,
    posted: Notice,
    tagged: bool,
    /// The controller has no profile of it, and so plans nothing for it.
    is_unknown: bool,
    /// Its pulses come from a gate that cannot wait.
    is_gateless: bool,
    pulse: Pulse,
    began_ms: Option<u64>,
    lap_ms: f64,
    judge: Judge,
    meter: Meter,
    /// The laps in a row that were measured, that had a use for a slot, and that had none.
    timed_laps: u32,
    slotted_laps: u32,
    unused_laps: u32,
    yielder: Yielder,
    /// As the gate has it.
    hold_until_ms: f64,
    /// Why it does not yield, and since when.
    no_yield: Option<(NoYield, UnixTime)>,
    /// The usual time between polls, and when it last asked for one sooner.
    poll: Duration,
    hurried: Option<UnixTime>,
    voice: Voice,
    reported: Option<Report>,
    /// Its only report so far, or the rough one that followed its guess, was measured with no slot.
    may_correct: bool,
    /// It reported before its estimate had settled, and has not checked that yet.
    has_guessed: bool,
    /// When a report was last considered, and when the job last said that it runs free.
    checked: Option<UnixTime>,
    free_since: Option<UnixTime>,
    stopwatch: Stopwatch,
    /// Its ranks are in Slurm's order, whatever was planned.
    pub unordered: bool,
    /// As the token has them: whom it is to yield with, and the experiment's next free period.
    yielding: Option<YieldLease>,
    free_ms: Option<[u64; 2]>,
    is_set_free: bool,
}

impl Agent {
    /// `first` is the notice that the gate starts with.
    pub fn new(first: Notice) -> Self {
        Self { notice: first.clone(), posted: first, ..Self::default() }
    }

    pub fn handle(&mut self, now: UnixTime, event: Event) -> Vec<Action> {
        let mut actions = Vec::new();
        match event {
            Event::Token(token) => {
                self.follow(token.as_deref(), now);
                actions.extend(self.hold(now));
            }
            Event::Pulse(pulse) if pulse.count == self.pulse.count => {}
            Event::Pulse(pulse) => {
                self.time(now, pulse);
                let news = self.lap(now, pulse);
                actions.extend(self.with_times(now, news).map(Action::Report));
            }
            Event::Sent(stretch) => {
                self.meter.sent(stretch);
                return actions;
            }
            Event::SentAmong(among, stretch) => {
                self.meter.sent_among(among, stretch);
                return actions;
            }
            Event::NewGate { holds } => self.start_over(holds),
            Event::Mark(mark, at_ms) => {
                actions
                    .extend(self.yielder.mark(self.notice.job, mark, at_ms).map(Action::Announce));
                actions.extend(self.hold(now));
                return actions;
            }
            Event::Peer(word) => {
                self.yielder.hear(now.ms(), word);
                return Vec::from_iter(self.hold(now));
            }
            Event::Stranger => {
                let is_due =
                    self.hurried.is_none_or(|then| now.apart(then) >= self.poll / HURRIED_POLLS);
                self.hurried = is_due.then_some(now).or(self.hurried);
                return Vec::from_iter(is_due.then_some(Action::Poll));
            }
            Event::CannotYield(why) => self.give_up_yielding(why, now),
            Event::Say(text) => self.voice.say(text),
            Event::Tick => {}
        }
        if self.is_set_free != self.free_progress(now).is_some() {
            self.join_peers(now);
            actions.extend(self.hold(now));
        }
        self.decide(now);
        if self.notice != self.posted {
            self.posted = self.notice.clone();
            actions.push(Action::Notice(self.notice.clone()));
        }
        actions
    }

    /// While it wants the node's counters: how long an iteration takes, as far as it knows.
    pub fn measuring(&self) -> Option<Duration> {
        let lap = || Duration::try_from_secs_f64(self.lap_ms / 1000.0).unwrap_or_default();
        (self.notice.timed && self.pulse.count > 0.0).then(lap)
    }

    /// Whether it needs its UDP port. A leader whose gate is never passed does not.
    pub fn listens(&self, now: UnixTime) -> bool {
        self.yielder.listens(now.ms()) && self.pulse.count > 0.0
    }

    /// How many of the gate's next beginnings and ends of pieces it need not hear of at once, and
    /// for how long they can wait.
    pub fn patience(&self, now: UnixTime) -> (usize, Duration) {
        self.yielder.patience(now.ms())
    }

    fn hold(&mut self, now: UnixTime) -> Option<Action> {
        let until_ms = self.yielder.hold_until_ms(now.ms());
        let told_ms = std::mem::replace(&mut self.hold_until_ms, until_ms);
        (told_ms != until_ms).then_some(Action::Hold(until_ms))
    }

    /// What it has measured and concluded was of the last gate.
    fn start_over(&mut self, holds: bool) {
        (self.pulse, self.meter, self.judge, self.timed_laps) = Default::default();
        (self.is_gateless, self.checked, self.reported) = (!holds, None, None);
        self.has_guessed = false;
        self.no_yield.take_if(|(why, _)| *why == NoYield::NoPieces);
        self.voice.count_anew();
        self.stopwatch.restart();
    }

    fn give_up_yielding(&mut self, why: NoYield, now: UnixTime) {
        (self.no_yield, self.yielder) = (Some((why, now)), Yielder::default());
        self.voice.say(format!("the job does not yield to its neighbours: {}", why.describe()));
    }

    fn follow(&mut self, token: Option<&Token>, now: UnixTime) {
        self.poll = Duration::from_secs(token.map_or(0, |token| token.poll_s).max(1).into());
        self.yielding = token.and_then(|token| token.yielding.clone());
        self.free_ms = token.and_then(|token| token.free_ms);
        self.join_peers(now);
        self.stopwatch.follow(token.and_then(|token| token.report_s));
        self.tagged = token.is_some();
        self.is_unknown = token.is_some_and(|token| token.reason == Reason::Unmeasured);
        self.notice.lease = token.and_then(|token| token.lease);
        if self.notice.lease.take_if(|lease| !lease.slot.is_sound()).is_some() {
            self.voice.say(OUT_OF_BOUNDS);
        }
    }

    fn join_peers(&mut self, now: UnixTime) {
        self.is_set_free = self.free_progress(now).is_some();
        let may = self.no_yield.is_none() && !self.is_gateless && !self.is_set_free;
        self.yielder.follow(self.yielding.as_ref().filter(|_| may));
    }

    /// Within a free period: the share of it that has passed.
    fn free_progress(&self, now: UnixTime) -> Option<f64> {
        let [from_ms, until_ms] = self.free_ms?.map(|ms| ms as f64);
        Some((now.ms() - from_ms) / (until_ms - from_ms)).filter(|share| (0.0..1.0).contains(share))
    }

    /// Gives the stopwatch what has passed since the last pulse.
    fn time(&mut self, now: UnixTime, pulse: Pulse) {
        let (last, yielded_ms) = (self.pulse, std::mem::take(&mut self.yielder.held_ms));
        let laps = Laps(pulse.count - last.count, pulse.arrived_ms - last.arrived_ms);
        if last.count == 0.0 || laps.0 < 1.0 || pulse.arrived_ms <= last.released_ms {
            return;
        }
        let has_peers = |it: &YieldLease| !it.peers.is_empty() && now.whole_ms() < it.until_ms;
        let has_turns = self.lease(now).is_some() || self.yielding.as_ref().is_some_and(has_peers);
        let arm = match self.free_progress(now) {
            None => Some(Arm::Paced),
            Some(share) => (share >= DRIFTING).then_some(Arm::Free),
        };
        let held_ms = laps.0 * (last.released_ms - last.arrived_ms) + yielded_ms;
        self.stopwatch.add(last.arrived_ms, laps, held_ms, arm.filter(|_| has_turns));
        if self.stopwatch.is_on() && self.timed_laps > 0 && laps.0 == 1.0 {
            let split = self.meter.split(last.released_ms, pulse.arrived_ms);
            let exchange_ms = (split.exchange_ms - yielded_ms).max(0.0);
            self.stopwatch.sample(Split { exchange_ms, ..split });
        }
    }

    /// Every report has the job's times, and when those are due the last one is sent again.
    fn with_times(&mut self, now: UnixTime, news: Option<Report>) -> Option<Report> {
        let round = self.stopwatch.round(self.notice.job, now.ms());
        let (job, began_ms, free) = (self.notice.job, self.began_ms, self.is_gateless);
        let bare = || Report {
            job,
            began_ms,
            free,
            no_yield: free.then_some(NoYield::NoPieces),
            ..Report::default()
        };
        let report = news.or_else(|| round.map(|_| self.reported.clone().unwrap_or_else(bare)))?;
        let times = round.or_else(|| self.stopwatch.read());
        let times = times.map(|times| Times { unordered: self.unordered, ..times }.into());
        Some(Report { times, ..report })
    }

    fn slot(&self, now: UnixTime) -> Option<Slot> {
        self.lease(now).filter(|_| self.free_progress(now).is_none())
    }

    /// The slot that it has, even while the experiment sets it free.
    fn lease(&self, now: UnixTime) -> Option<Slot> {
        let lease = self.notice.lease.filter(|_| !self.is_gateless);
        lease.filter(|lease| now.whole_ms() < lease.until_ms).map(|lease| lease.slot)
    }

    fn lap(&mut self, now: UnixTime, pulse: Pulse) -> Option<Report> {
        let last = std::mem::replace(&mut self.pulse, pulse);
        self.began_ms.get_or_insert(pulse.arrived_ms as u64);
        self.yielder.note_pulse(now.ms());
        // A gate that marks no pieces never will.
        self.no_yield
            .take_if(|(why, since)| *why != NoYield::NoPieces && now.apart(*since) >= STAY_FREE);
        if let Some(why) = self.yielder.objection(self.poll) {
            self.give_up_yielding(why, now);
        }
        // The clock may have been set back, or a pulse missed.
        if last.count == 0.0
            || pulse.count != last.count + 1.0
            || pulse.arrived_ms <= last.released_ms
            || !self.notice.timed
        {
            return None;
        }
        // The first lap of a watch began before the counters were read.
        self.timed_laps += 1;
        // Its collisions then say nothing of its profile, or of whether its slot fits.
        if self.is_set_free {
            self.meter.forget_before(pulse.arrived_ms);
            return None;
        }
        // A hold would pass for computing.
        let was_held = self.yielder.held_at_ms > last.released_ms;
        let renewed =
            self.timed_laps > 1 && !was_held && self.meter.lap(last.released_ms, pulse.arrived_ms);
        let lap = Lap {
            waited_ms: last.released_ms - last.arrived_ms,
            worked_ms: pulse.arrived_ms - last.released_ms,
        };
        self.lap_ms =
            if self.meter.laps() > 0 { self.meter.estimate.own_ms } else { lap.worked_ms };
        let slot = self.slot(now);
        self.judge.observe(slot, lap, self.lap_ms);
        let wanted = slot.map(|slot| self.judge.wants(&slot));
        self.slotted_laps = if wanted == Some(true) { self.slotted_laps + 1 } else { 0 };
        self.unused_laps = if wanted == Some(false) { self.unused_laps + 1 } else { 0 };
        if self.judge.is_faster_free() {
            self.voice.say(FASTER_FREE);
        }
        // Jobs that collide settle late, and they have most to gain from a plan.
        let may_guess = self.is_unknown && self.reported.is_none();
        // The laps in a slot meet no contention, so a job that has begun one waits for them.
        let is_ready = renewed
            && self.is_due(now)
            && !(1..=2 * MEASURED_LAPS).contains(&self.slotted_laps)
            && self.timed_laps > MEASURED_LAPS
            && self.meter.laps() >= MEASURED_LAPS as usize
            && (self.meter.estimate.settled || may_guess);
        is_ready.then(|| self.report(now)).flatten()
    }

    fn is_due(&self, now: UnixTime) -> bool {
        // The first laps in a slot are the first with no contention, and a plan that rests on a
        // period that is too long wastes the difference in every iteration.
        let knows_better =
            self.may_correct && self.slotted_laps > 2 * MEASURED_LAPS && !self.meter.estimate.rough;
        let is_stale = self.checked.is_none_or(|checked| now.apart(checked) >= REPORT_EVERY);
        let must_check = self.has_guessed && (self.slotted_laps == 0 || self.slot(now).is_none());
        self.tagged && (is_stale || knows_better || must_check)
    }

    /// A job with no slot is measured only when a report is due.
    fn decide(&mut self, now: UnixTime) {
        self.notice.closed = self.judge.allow(self.slot(now)).is_some();
        self.notice.timed =
            self.lease(now).is_some() || self.is_due(now) || self.stopwatch.wants_samples(now.ms());
        self.notice.pieces = self.yielder.has_peers(now.ms());
        if !self.notice.timed {
            self.timed_laps = 0;
        }
        // A later step of a job starts with a lease that has long been renewed.
        if self.slotted_laps > 0 && self.notice.lease.is_some() && self.lease(now).is_none() {
            self.voice.say(LAPSED);
        }
        if let Some(text) = self.voice.next(self.pulse.count) {
            self.notice.say = Some(text);
        }
    }

    fn report(&mut self, now: UnixTime) -> Option<Report> {
        let (profile, rough) = (self.meter.estimate.profile.clone(), self.meter.estimate.rough);
        let checks_guess = std::mem::replace(&mut self.has_guessed, !self.meter.estimate.settled);
        // A guess that was about right leaves the one prompt correction for the laps in a slot.
        let is_clearer = !rough && (!checks_guess || self.slotted_laps + self.unused_laps > 0);
        let same = |last: &Report| match (&profile, &last.profile) {
            (Some(now), Some(then)) if rough && now.is_slowed_measured(then) => true,
            (Some(_), Some(_)) if last.rough && is_clearer => false,
            (Some(now), Some(then)) => {
                let change = now.period_ms / then.period_ms - 1.0;
                let is_exact = self.slotted_laps as usize > KEPT_LAPS
                    && (change.abs() > EXACT || then.jitter > 2.0 * now.jitter + 0.01);
                // Collisions stretch a guess's bursts and lower their rates, which hides a plan's gain.
                let refined = is_exact || (checks_guess && change < -EXACT);
                now.resembles_measured(then) && now.jitter <= 2.0 * then.jitter + 0.01 && !refined
            }
            (now, _) => now.is_none(),
        };
        let last = self.reported.as_ref().filter(|last| same(last));
        // With a new profile, the controller deserves another try.
        self.free_since =
            self.free_since.filter(|since| last.is_some() && now.apart(*since) < STAY_FREE);
        if last.is_some() && self.unused_laps > MEASURED_LAPS {
            self.free_since.get_or_insert(now);
        }
        let (free, missed) =
            (self.free_since.is_some() || self.is_gateless, self.pulse.missed as u32);
        let no_yield = self.no_yield.map(|(why, _)| why);
        let no_yield = no_yield.or(self.is_gateless.then_some(NoYield::NoPieces));
        if self.is_gateless {
            self.voice.say(ONLY_MEASURED);
        }
        if last.is_some_and(|last| {
            (last.free, last.no_yield) == (free, no_yield)
                && missed < last.missed.saturating_add(100)
        }) {
            // A job with a slot is watched all the time, and may speak as soon as it has news.
            self.checked = if self.slot(now).is_some() { self.checked } else { Some(now) };
            return None;
        }
        let (profile, rough) =
            last.map_or((profile, rough), |last| (last.profile.clone(), last.rough));
        let report = Report {
            job: self.notice.job,
            profile,
            rough,
            free,
            missed,
            no_yield,
            began_ms: self.began_ms,
            times: None,
        };
        self.may_correct =
            (self.reported.is_none() || checks_guess && rough) && self.slotted_laps == 0;
        (self.reported, self.checked) = (Some(report.clone()), Some(now));
        Some(report)
    }
}

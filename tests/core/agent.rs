//! What a job's leader decides, event by event.

use stagger::internal::{Action, Agent, Event, Reason, Report, Stretch, Token, UnixTime};
use stagger_gate::{Lease, Notice, OUT_OF_BOUNDS, Pulse, Slot, Turns};

use crate::story::{assert_near, assert_says};

const START_MS: f64 = 1_700_000_000_000.0;
const SLOT: Slot = Slot { period_ms: 208, shift_ms: 0, gate_ms: 0, early_ms: 0, late_ms: 4 };

/// Job 7. After its gate it sends at 50 Gbit/s, and then it computes.
struct Job {
    agent: Agent,
    now_ms: f64,
    notice: Notice,
    pulse: Pulse,
    turns: Turns,
    send_ms: f64,
    compute_ms: f64,
    /// What a burst takes longer while the job runs free.
    collision_ms: f64,
    said: Vec<String>,
    /// Each with the second of the job's life at which it was made.
    reports: Vec<(f64, Report)>,
}

impl Job {
    fn untagged() -> Self {
        let notice = Notice { job: 7, ..Notice::default() };
        let (pulse, turns, said, reports) = Default::default();
        let (send_ms, compute_ms, collision_ms) = (80.0, 120.0, 0.0);
        let (agent, now_ms) = (Agent::new(notice.clone()), START_MS);
        Self {
            agent,
            now_ms,
            notice,
            pulse,
            turns,
            send_ms,
            compute_ms,
            collision_ms,
            said,
            reports,
        }
    }

    fn with(slot: Option<Slot>) -> Self {
        let mut job = Self::untagged();
        job.lease(slot, 1e6);
        job
    }

    /// It has no slot, and its first 15 laps collide, each worse than the last.
    fn colliding(reason: Reason, least_ms: f64) -> Self {
        let mut job = Self::untagged();
        job.tell(Event::Token(Some(Box::new(Token { reason, ..Token::default() }))));
        for lap in 0..15 {
            job.collision_ms = least_ms + 8.0 * f64::from(lap.max(2) - 2);
            job.lap();
        }
        job.collision_ms = 0.0;
        job
    }

    fn lease(&mut self, slot: Option<Slot>, for_s: f64) {
        let lease =
            slot.map(|slot| Lease { slot, until_ms: (self.now_ms + 1000.0 * for_s) as u64 });
        self.tell(Event::Token(Some(Box::new(Token { lease, ..Token::default() }))));
    }

    fn tell(&mut self, event: Event) {
        for action in self.agent.handle(UnixTime::from_ms(self.now_ms as u64), event) {
            match action {
                Action::Hold(_) | Action::Announce(_) | Action::Poll => panic!("it has no peers"),
                Action::Notice(notice) => {
                    assert_ne!(notice, self.notice);
                    self.said.extend(notice.say.clone().filter(|_| notice.say != self.notice.say));
                    self.notice = notice;
                }
                Action::Report(report) => self.reports.push((self.age_s(), report)),
            }
        }
    }

    fn age_s(&self) -> f64 {
        (self.now_ms - START_MS) / 1000.0
    }

    fn lap(&mut self) {
        let slot = self.notice.lease.filter(|_| self.notice.closed).map(|lease| lease.slot);
        let (arrived_ms, released_ms) = (self.now_ms, self.turns.pass(slot, self.now_ms));
        self.pulse = Pulse { count: self.pulse.count + 1.0, arrived_ms, released_ms, ..self.pulse };
        self.tell(Event::Pulse(self.pulse));
        let send_ms = self.send_ms + if slot.is_none() { self.collision_ms } else { 0.0 };
        self.now_ms = released_ms + send_ms + self.compute_ms;
        if self.agent.measuring().is_some() {
            for at_ms in (0..(send_ms + self.compute_ms) as u32).step_by(4).map(f64::from) {
                let gbps = if at_ms < send_ms { 50.0 * self.send_ms / send_ms } else { 0.0 };
                let from_ms = released_ms + at_ms;
                self.tell(Event::Sent(Stretch { from_ms, to_ms: from_ms + 4.0, gbps }));
            }
        }
    }

    fn laps(&mut self, count: usize) -> &mut Self {
        (0..count).for_each(|_| self.lap());
        self
    }

    fn until(&mut self, age_s: f64) -> &mut Self {
        while self.age_s() < age_s {
            self.lap();
        }
        self
    }

    fn periods_ms(&self) -> Vec<f64> {
        let period =
            |(_, report): &(f64, Report)| report.profile.as_ref().unwrap().period_ms.round();
        self.reports.iter().map(period).collect()
    }
}

#[test]
fn an_untagged_job_is_neither_measured_nor_held() {
    let mut job = Job::untagged();
    job.tell(Event::Token(None));
    job.until(100.0);
    assert_eq!(job.notice, Notice { job: 7, ..Notice::default() });
    assert_eq!((job.agent.measuring(), job.reports.len()), (None, 0));
}

#[test]
fn a_steady_job_reports_once_and_is_then_measured_only_now_and_then() {
    let mut job = Job::with(None);
    assert_eq!(job.agent.measuring(), None, "there is no lap yet");
    assert_eq!(job.laps(5).agent.measuring().unwrap().as_millis(), 200);
    assert_eq!(job.laps(8).reports, []);
    let [(_, report)] = &job.laps(1).reports[..] else { panic!("{:?}", job.reports) };
    assert_eq!((report.job, report.free, report.missed), (7, false, 0));
    let burst = report.profile.as_ref().unwrap().bursts[0];
    assert_near(burst.length_ms, 80.0, 2.0);
    assert_near(burst.gbps, 50.0, 1.0);

    let watched = |job: &mut Job, age_s| job.until(age_s).agent.measuring().is_some();
    assert_eq!([5.0, 62.0, 64.0, 70.0].map(|s| watched(&mut job, s)), [false, false, true, false]);
    assert_eq!(job.until(400.0).periods_ms(), [200.0]);
}

#[test]
fn a_job_that_changes_reports_again_but_not_within_a_minute() {
    let mut job = Job::with(None);
    job.until(10.0).compute_ms = 220.0;
    assert_eq!(job.until(200.0).periods_ms(), [200.0, 300.0]);
    assert!((60.0..70.0).contains(&(job.reports[1].0 - job.reports[0].0)));
}

#[test]
fn a_first_report_is_corrected_as_soon_as_a_slot_shows_better_and_only_once() {
    let mut job = Job::with(None);
    job.compute_ms += 14.0;
    job.until(10.0).compute_ms -= 14.0;
    job.lease(Some(Slot { period_ms: 220, ..SLOT }), 1000.0);
    assert_eq!(job.until(30.0).periods_ms(), [214.0, 200.0]);
    job.compute_ms += 14.0;
    assert_eq!(job.until(60.0).reports.len(), 2);
}

#[test]
fn only_a_job_with_no_profile_reports_before_its_estimate_has_settled() {
    assert_eq!(Job::colliding(Reason::default(), 0.0).reports, []);
    let job = Job::colliding(Reason::Unmeasured, 0.0);
    assert_eq!(job.periods_ms(), [200.0]);
    assert!(job.reports[0].1.rough);
}

#[test]
fn a_guess_is_corrected_at_once_if_it_was_wrong_and_else_left_to_a_slot() {
    let mut wrong = Job::colliding(Reason::Unmeasured, 60.0);
    assert_eq!(wrong.until(10.0).periods_ms(), [260.0, 200.0]);
    assert_eq!(wrong.agent.measuring(), None);

    let mut right = Job::colliding(Reason::Unmeasured, 0.0);
    assert_eq!(right.until(10.0).periods_ms(), [200.0]);
    assert_eq!(right.agent.measuring(), None);
    right.lease(Some(SLOT), 1000.0);
    let rough: Vec<_> = right.until(20.0).reports.iter().map(|it| it.1.rough).collect();
    assert_eq!(rough, [true, false]);
}

#[test]
fn a_guess_that_was_a_little_long_is_corrected_with_no_slot() {
    assert_eq!(Job::colliding(Reason::Unmeasured, 5.0).until(10.0).periods_ms(), [205.0, 200.0]);
}

#[test]
fn a_guess_is_checked_though_its_slot_is_taken_back() {
    let mut job = Job::colliding(Reason::Unmeasured, 60.0);
    job.lease(Some(Slot { period_ms: 270, ..SLOT }), 1000.0);
    job.laps(3).lease(None, 0.0);
    assert_eq!(job.until(15.0).periods_ms(), [260.0, 200.0]);
}

#[test]
fn a_guess_that_was_a_little_short_gets_another_slot() {
    let mut job = Job::colliding(Reason::Unmeasured, 0.0);
    job.compute_ms += 12.0;
    job.lease(Some(SLOT), 1000.0);
    assert_eq!(job.until(20.0).periods_ms(), [200.0, 212.0]);
    assert!(!job.reports[1].1.free);
}

#[test]
fn a_rough_correction_of_a_guess_leaves_one_more_to_a_slot() {
    let mut job = Job::colliding(Reason::Unmeasured, 100.0);
    for lap in 0..40 {
        job.collision_ms = 30.0 + 8.0 * f64::from(lap);
        job.lap();
    }
    job.lease(Some(Slot { period_ms: 240, ..SLOT }), 1000.0);
    assert_eq!(job.until(30.0).periods_ms(), [308.0, 238.0, 200.0]);
}

#[test]
fn a_small_change_is_news_only_if_it_was_measured_in_a_slot() {
    for (slot, change_ms, news) in [(None, 4.0, 0), (Some(SLOT), 2.0, 0), (Some(SLOT), 4.0, 1)] {
        let mut job = Job::with(slot);
        job.laps(12).collision_ms = if slot.is_some() { 40.0 } else { 0.0 };
        let before = job.until(100.0).reports.len();
        job.compute_ms += change_ms;
        assert_eq!(job.until(300.0).reports.len() - before, news, "{slot:?} {change_ms}");
    }
}

#[test]
fn a_job_with_no_counters_still_confirms_its_gate() {
    let mut job = Job::with(None);
    job.send_ms = 0.0;
    let reports: Vec<_> = job.until(200.0).reports.iter().map(|it| it.1.clone()).collect();
    assert_eq!(
        reports,
        [Report {
            job: 7,
            profile: None,
            rough: false,
            free: false,
            missed: 0,
            no_yield: None,
            began_ms: Some(START_MS as u64),
            times: None
        }]
    );
}

#[test]
fn the_gate_closes_after_some_free_laps_and_the_report_waits_for_laps_in_the_slot() {
    let mut job = Job::with(Some(SLOT));
    assert!(!job.laps(8).notice.closed);
    assert!(job.laps(1).notice.closed);
    assert_eq!(job.laps(23).reports, []);
    assert_eq!(job.laps(1).periods_ms(), [200.0]);
    assert!(job.laps(1).agent.measuring().is_some(), "a job with a slot is always watched");
}

#[test]
fn a_pulse_that_was_missed_repeated_or_is_from_the_past_is_no_lap() {
    let spoilers: [fn(&mut Job); 3] = [
        |job| job.pulse.count += 1.0,
        |job| job.pulse.count -= 1.0,
        |job| job.now_ms = job.pulse.released_ms,
    ];
    for spoil in spoilers {
        let mut job = Job::with(Some(SLOT));
        job.laps(2);
        (0..50).for_each(|_| (spoil(&mut job), job.lap()).1);
        assert!(!job.notice.closed && job.reports.is_empty());
    }
}

#[test]
fn a_slot_that_lapses_opens_the_gate_and_is_mentioned_once() {
    let mut job = Job::untagged();
    job.collision_ms = 4.0;
    job.lease(Some(SLOT), 5.0);
    assert!(job.until(4.9).notice.closed && job.said.is_empty());
    job.now_ms = START_MS + 5000.0;
    job.tell(Event::Tick);
    assert!(!job.notice.closed);
    job.lease(Some(SLOT), 5.0);
    assert!(job.until(8.0).notice.closed);
    assert_eq!(job.until(20.0).said.len(), 1);
    assert_says(&job.said[0], &["has lapsed"]);
}

#[test]
fn a_slot_that_was_withdrawn_or_never_begun_has_not_lapsed() {
    let mut job = Job::with(Some(SLOT));
    job.laps(12).lease(None, 0.0);
    assert!(!job.notice.closed);
    job.laps(2).lease(Some(SLOT), -1.0);
    assert_eq!(job.laps(20).said, [""; 0]);
}

#[test]
fn a_line_stays_in_the_notice_until_the_gate_has_read_it() {
    let mut job = Job::with(Some(Slot { period_ms: 0, ..SLOT }));
    assert_eq!(job.notice.lease, None);
    job.laps(3).tell(Event::Say("one"));
    ["two", "one"].into_iter().for_each(|text| job.tell(Event::Say(text)));
    assert_eq!(job.laps(1).said, [OUT_OF_BOUNDS, "one"]);
    assert_eq!(job.laps(1).said, [OUT_OF_BOUNDS, "one", "two"]);
    assert_eq!(job.laps(9).said.len(), 3);
}

#[test]
fn a_job_whose_slot_does_not_fit_says_that_it_runs_free_for_half_an_hour() {
    let mut job = Job::with(Some(Slot { period_ms: 400, ..SLOT }));
    assert!(!job.until(70.0).notice.closed);
    job.lease(None, 0.0);
    let words =
        |job: &mut Job, age_s| Vec::from_iter(job.until(age_s).reports.iter().map(|it| it.1.free));
    assert_eq!(words(&mut job, 1850.0), [false, true]);
    assert_eq!(words(&mut job, 1950.0), [false, true, false]);
}

#[test]
fn a_job_that_is_faster_free_says_so_and_keeps_its_claim() {
    let mut job = Job::with(Some(Slot { period_ms: 224, ..SLOT }));
    assert!(!job.until(200.0).notice.closed);
    assert_says(job.said.concat(), &["faster without its slot"]);
    assert!(job.reports.iter().all(|report| !report.1.free));
}

#[test]
fn missed_turns_are_reported_by_the_hundred() {
    let mut job = Job::with(None);
    for (missed, age_s) in [(0.0, 10.0), (99.0, 100.0), (100.0, 200.0)] {
        job.pulse.missed = missed;
        job.until(age_s);
    }
    assert_eq!(Vec::from_iter(job.reports.iter().map(|report| report.1.missed)), [0, 100]);
}

/// It is to report its times every minute, and has the slot but for these seconds of its life.
fn timed_job(slot: Option<Slot>, free_s: [f64; 2]) -> Job {
    let mut job = Job::untagged();
    let lease = slot.map(|slot| Lease { slot, until_ms: u64::MAX });
    let free_ms = Some(free_s.map(|s| (START_MS + 1000.0 * s) as u64));
    job.tell(Event::Token(Some(
        Token { lease, report_s: Some(60), free_ms, ..Token::default() }.into(),
    )));
    job
}

#[test]
fn times_are_reported_once_in_a_round_and_all_at_its_start() {
    let mut job = timed_job(None, [0.0; 2]);
    job.until(200.0).collision_ms = 60.0;
    let is_in_round = |it: &&(f64, Report)| (START_MS / 1000.0 + it.0) % 60.0 < 3.5;
    let (rounds, profiles): (Vec<_>, Vec<_>) =
        job.until(600.0).reports.iter().partition(is_in_round);
    assert_eq!((rounds.len(), profiles.len()), (10, 2));
    let (age_s, last) = rounds.last().unwrap();
    let times = last.times.as_ref().unwrap();
    assert_near(times.all.1, 1000.0 * age_s, 1.0);
    assert_near(times.all.0, 1000.0 + (age_s - 200.0) / 0.26, 1.0);
    assert_eq!((times.recent_ms, times.lately_ms, times.held_ms), (260.0, Some(140.0), 0.0));
    assert_eq!((times.best.quiet_ms, times.best.exchange_ms), (120.0, 80.0));
    assert_near(times.tail_ms, 260.0, 2.0);
    assert!(times.sampled < times.all.0 / 4.0 && times.paced.0 + times.free.0 == 0.0);
}

#[test]
fn a_job_leaves_its_slot_for_a_free_period_and_counts_those_laps_apart() {
    let mut job = timed_job(Some(SLOT), [100.0, 160.0]);
    job.until(20.0).collision_ms = 60.0;
    assert!(!job.until(130.0).notice.closed);
    let times = job.until(300.0).reports.last().unwrap().1.times.clone().unwrap();
    assert!(job.notice.closed && job.periods_ms().iter().all(|&ms| ms == 200.0));
    assert_near(times.free.1, 45_000.0, 300.0);
    assert_near(times.free.mean_ms().unwrap(), 260.0, 0.1);
    assert_near(times.paced.mean_ms().unwrap(), 209.0, 3.0);
    assert_near(times.held_ms / times.paced.0, 8.0, 1.5);
    assert_eq!(job.said, [""; 0]);
}

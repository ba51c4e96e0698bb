//! One job's agent beside a neighbour that a test plays.

use std::time::Duration;

use proptest::prelude::*;
use stagger::internal::{
    Action, Agent, Announcement, Event, NoYield, Peer, Token, UnixTime, YieldLease,
};
use stagger_gate::{Mark, Pulse};

use crate::story::seeded;

const PEER: u32 = 9;
const FIRST: f32 = -1e9;

/// It computes for 120 ms, and sends 8 pieces of 10 ms. The planner expects contention.
#[derive(Default)]
struct Job {
    agent: Agent,
    now_ms: u64,
    laps: f64,
    hold_until_ms: f64,
    number: u32,
    actions: Vec<Action>,
}

impl Job {
    fn new(until_ms: u64) -> Self {
        let mut job = Self::default();
        job.meet(until_ms);
        job
    }

    fn meet(&mut self, until_ms: u64) {
        let peers = vec![Peer { job: PEER, node: String::new(), port: 0 }];
        let yielding = Some(YieldLease { port: 0, peers, free_stretch: 1.5, until_ms });
        self.tell(Event::Token(Some(Token { yielding, poll_s: 20, ..Token::default() }.into())));
    }

    fn tell(&mut self, event: Event) {
        for action in self.agent.handle(UnixTime::from_ms(self.now_ms), event) {
            match action {
                Action::Hold(until_ms) => self.hold_until_ms = until_ms,
                other => self.actions.push(other),
            }
        }
    }

    fn mark(&mut self, mark: Mark) {
        self.tell(Event::Mark(mark, self.now_ms as f64));
    }

    fn hear(&mut self, rank: f32, lasts_ms: f32) {
        self.number += 1;
        self.tell(Event::Peer(Announcement { job: PEER, number: self.number, rank, lasts_ms }));
    }

    fn reach_gate(&mut self) {
        (self.now_ms, self.laps) = (self.now_ms + 120, self.laps + 1.0);
        let at_ms = self.now_ms as f64;
        self.mark(Mark::Lap);
        self.tell(Event::Pulse(Pulse {
            count: self.laps,
            arrived_ms: at_ms,
            released_ms: at_ms,
            missed: 0.0,
        }));
    }

    /// `claim` is what the neighbour says before each piece. Returns how long the job held back.
    fn lap(&mut self, piece_ms: u64, claim: Option<(f32, f32)>) -> u64 {
        self.reach_gate();
        let mut held_ms = 0;
        for _ in 0..8 {
            claim.into_iter().for_each(|(rank, lasts_ms)| self.hear(rank, lasts_ms));
            let wait_ms = (self.hold_until_ms.ceil() as u64).saturating_sub(self.now_ms);
            if wait_ms > 0 {
                self.mark(Mark::Hold);
                (self.now_ms, held_ms) = (self.now_ms + wait_ms, held_ms + wait_ms);
            }
            self.mark(Mark::Begin);
            self.now_ms += piece_ms;
            self.mark(Mark::End);
        }
        held_ms
    }

    fn objections(&self) -> Vec<NoYield> {
        let objection = |action: &Action| {
            if let Action::Report(report) = action { report.no_yield } else { None }
        };
        self.actions.iter().filter_map(objection).collect()
    }
}

#[test]
fn a_job_holds_back_only_for_one_that_ranks_first_and_never_for_long() {
    let held_ms = |until_ms, claim| {
        let mut job = Job::new(until_ms);
        assert_eq!(job.lap(10, None), 0);
        job.lap(10, claim)
    };
    assert_eq!(held_ms(u64::MAX, Some((FIRST, 3.0))), 8 * 3);
    assert_eq!(held_ms(u64::MAX, Some((FIRST, 60_000.0))), 160);
    assert_eq!(held_ms(u64::MAX, Some((FIRST, 0.0))), 0);
    assert_eq!(held_ms(u64::MAX, Some((1e9, 30.0))), 0);
    assert_eq!(held_ms(300, Some((FIRST, 30.0))), 0);
}

#[test]
fn a_job_announces_its_gate_each_piece_with_a_better_rank_and_the_end() {
    let mut job = Job::new(u64::MAX);
    job.lap(10, None);
    job.actions.clear();
    job.lap(10, None);
    let word =
        |action: &Action| if let Action::Announce(word) = action { Some(*word) } else { None };
    let words: Vec<_> = job.actions.iter().filter_map(word).collect();
    let sending: Vec<_> = words.iter().map(|word| word.lasts_ms > 10.0).collect();
    assert_eq!(sending, [&[false][..], &[true; 8], &[false]].concat());
    assert!(words[1..9].is_sorted_by(|a, b| a.rank > b.rank));
}

#[test]
fn only_the_marks_inside_a_burst_can_wait_and_only_for_half_a_piece() {
    let patience = |job: &Job| job.agent.patience(UnixTime::from_ms(job.now_ms));
    let mut job = Job::new(u64::MAX);
    job.lap(10, None);
    job.reach_gate();
    assert_eq!(patience(&job).0, 0);
    job.mark(Mark::Begin);
    assert_eq!(patience(&job), (14, Duration::from_millis(5)));
    job.now_ms += 10;
    job.mark(Mark::End);
    assert_eq!(patience(&job).0, 13);
    job.mark(Mark::Hold);
    assert_eq!(patience(&job).0, 0);

    // The leader looks before its announcement lapses, and not again while the job hangs.
    job.mark(Mark::Begin);
    job.now_ms += 25;
    assert_eq!(patience(&job).1, Duration::from_millis(2));
    job.now_ms += 100;
    assert_eq!(patience(&job), (0, Duration::MAX));
}

#[test]
fn the_restart_of_a_gate_that_died_in_a_hold_is_no_debt() {
    let mut job = Job::new(u64::MAX);
    job.lap(10, None);
    job.reach_gate();
    job.mark(Mark::Hold);
    job.now_ms += 30_000;
    for _ in 0..3 {
        job.lap(10, None);
    }
    assert_eq!(job.lap(10, Some((FIRST, 3.0))), 8 * 3);
}

#[test]
fn a_notice_that_was_overtaken_is_ignored() {
    let mut job = Job::new(u64::MAX);
    job.lap(10, None);
    job.reach_gate();
    job.number = 10;
    job.hear(0.0, 0.0);
    job.number = 9;
    job.hear(FIRST, 30.0);
    assert_eq!(job.hold_until_ms, 0.0);
}

#[test]
fn a_liar_costs_under_three_percent_and_is_reported() {
    // With pieces of 10 ms it sends nothing. With 15 it sends as predicted, and never holds back.
    for (piece_ms, lasts_ms) in [(10, 60_000.0), (10, 2.0), (15, 60_000.0), (15, 2.0)] {
        let mut job = Job::new(u64::MAX);
        job.lap(10, None);
        let held_ms: u64 = (0..500).map(|_| job.lap(piece_ms, Some((FIRST, lasts_ms)))).sum();
        assert!((1..job.now_ms * 3 / 100).contains(&held_ms), "{piece_ms}, {lasts_ms}: {held_ms}");
        assert_eq!(job.objections(), [NoYield::DidNotPay], "{piece_ms}, {lasts_ms}");
    }
}

#[test]
fn a_neighbour_that_falls_idle_and_goes_on_claiming_the_link_is_found_out() {
    let mut job = Job::new(u64::MAX);
    job.lap(10, None);
    for _ in 0..300 {
        job.lap(15, Some((1e9, 1.0)));
    }
    let held_ms: u64 = (0..3000).map(|_| job.lap(10, Some((FIRST, 4.0)))).sum();
    assert!((1..3000 * 200 * 3 / 100).contains(&held_ms), "{held_ms}");
}

#[test]
fn a_liar_gains_nothing_by_coming_and_going_or_by_overstating_its_traffic() {
    let mut job = Job::new(u64::MAX);
    let mut held_ms = 0;
    for _ in 0..20 {
        held_ms += (0..30).map(|_| job.lap(15, Some((FIRST, 60_000.0)))).sum::<u64>();
        job.tell(Event::Token(None));
        job.meet(u64::MAX);
    }
    assert!(held_ms < job.now_ms * 3 / 100, "{held_ms}");

    // Its pieces take 10 ms in half of the laps and 16 in the rest, where 15 are predicted.
    let (mut job, mut random) = (Job::new(u64::MAX), fastrand::Rng::with_seed(1));
    job.lap(10, None);
    let mut piece_ms = || if random.bool() { 10 } else { 16 };
    let held_ms: u64 = (0..5000).map(|_| job.lap(piece_ms(), Some((FIRST, 2.0)))).sum();
    assert!(held_ms < job.now_ms * 3 / 100, "{held_ms}");
}

#[test]
fn a_gate_that_marks_no_pieces_is_reported() {
    let mut job = Job::new(u64::MAX);
    (0..30).for_each(|_| job.reach_gate());
    assert_eq!(job.objections(), [NoYield::NoPieces]);
    assert!(!job.agent.listens(UnixTime::from_ms(job.now_ms)));
}

#[test]
fn strangers_add_at_most_four_polls_to_each_usual_one() {
    let mut job = Job::new(u64::MAX);
    for now_ms in 0..20_000 {
        job.now_ms = now_ms;
        job.tell(Event::Stranger);
    }
    assert_eq!(job.actions.iter().filter(|&action| *action == Action::Poll).count(), 4);
}

#[test]
fn a_version_1_notice_has_these_bytes() {
    let bytes = *b"stgr\x01\x07\0\0\0\x02\x01\0\0\0\0\x80\x3f\0\0\0\x41";
    let word = Announcement { job: 7, number: 258, rank: 1.0, lasts_ms: 8.0 };
    assert_eq!((word.bytes(), Announcement::parse(&bytes)), (bytes.to_vec(), Some(word)));
    assert_eq!(Announcement::parse(&[&bytes[..], b"later"].concat()), Some(word));
    assert_eq!(Announcement::parse(&bytes[..20]), None);
    assert_eq!(Announcement::parse(&[b"stgr\x02", &bytes[5..]].concat()), None);
}

proptest! {
    #![proptest_config(seeded(2000))]
    #[test]
    fn whatever_parses_is_within_bounds(rest in prop::collection::vec(any::<u8>(), 12..24)) {
        if let Some(word) = Announcement::parse(&[b"stgr\x01", &rest[..]].concat()) {
            prop_assert!(word.rank.is_finite() && (0.0..=60_000.0).contains(&word.lasts_ms));
            prop_assert_eq!(&word.bytes()[5..], &rest[..16]);
        }
    }
}

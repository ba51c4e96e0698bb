//! Policy `stagger`'s slots, and the gate's rule.

use proptest::prelude::*;
use stagger::internal::{Options, Policy, Reason, mean, simulate};
use stagger_gate::{Slot, Turns};

use crate::story::{Story, pair, seeded, verdicts};

fn slots(story: &Story) -> Vec<Slot> {
    let verdicts = verdicts(&story.plan(Policy::DEFAULT));
    verdicts.iter().map(|v| v.slot.unwrap_or_else(|| panic!("{v:?}"))).collect()
}

fn reasons(story: &Story) -> Vec<Reason> {
    verdicts(&story.plan(Policy::DEFAULT)).iter().map(|verdict| verdict.reason).collect()
}

/// Whether two jobs with bursts of these lengths ever send at once.
fn collide(a: Slot, b: Slot, lengths_ms: (u32, u32)) -> bool {
    let sends = |slot: Slot, length_ms, at: u32| {
        (at + slot.period_ms - slot.open_ms()) % slot.period_ms < length_ms
    };
    (0..a.period_ms * b.period_ms)
        .any(|at| sends(a, lengths_ms.0, at) && sends(b, lengths_ms.1, at))
}

#[test]
fn near_periods_share_one_with_slack() {
    for (a, b, burst) in [(200, 200, 90), (255, 254, 114), (200, 210, 90)] {
        let slots = slots(&pair((a, burst), (b, burst)));
        assert_eq!(slots[0].period_ms, slots[1].period_ms);
        assert!((a.max(b) + 4..=a.min(b) * 115 / 100).contains(&slots[0].period_ms));
        assert!(!collide(slots[0], slots[1], (burst, burst)));
    }
}

#[test]
fn periods_may_be_in_a_small_ratio() {
    let story = pair((200, 80), (400, 110)).set("[pacing]\nstragglers = { share = 0 }");
    let slots = slots(&story);
    assert_eq!(2 * slots[0].period_ms, slots[1].period_ms);
    assert!(!collide(slots[0], slots[1], (80, 110)));
}

#[test]
fn a_triangle_is_solved() {
    let story = Story::leaves(3, 2).model("m", 200, 60);
    let slots = slots(&story.on("m", "a1,b1").on("m", "b2,c1").on("m", "a2,c2"));
    assert!((0..3).all(|job| !collide(slots[job], slots[(job + 1) % 3], (60, 60))));
}

#[test]
fn jobs_that_cannot_gain_run_free_and_say_why() {
    assert_eq!(reasons(&pair((200, 10), (200, 10))), [Reason::NoGain; 2]);
    assert_eq!(reasons(&pair((200, 90), (1100, 90))), [Reason::Periods; 2]);
    let apart = Story::leaves(2, 2).on("bert", "a[1-2]").on("bert", "b[1-2]");
    assert_eq!(reasons(&apart), [Reason::Alone; 2]);
    let mut unrated = Story::leaves(2, 2).on("bert", "a1,b1").on("bert", "a2,b2");
    unrated.settings.clear();
    assert_eq!(reasons(&unrated), [Reason::NoCapacities; 2]);
}

#[test]
fn jobs_that_share_a_nodes_link_take_turns() {
    let story = Story::leaves(1, 2).model("m", 200, 90).on("m", "a[1-2]").on("m", "a[1-2]");
    let slots = slots(&story);
    assert!(!collide(slots[0], slots[1], (90, 90)));
}

#[test]
fn a_newcomer_that_costs_nothing_moves_no_one_and_a_leaver_frees_the_other() {
    let story = pair((200, 90), (200, 90)).model("tiny", 900, 1);
    let before = slots(&story);
    let mut scheduler = story.on("tiny", "a3,b3").plan(Policy::DEFAULT);
    let place = |slot: Slot| (slot.period_ms, slot.shift_ms);
    for (verdict, slot) in verdicts(&scheduler).iter().zip(before) {
        assert_eq!(verdict.slot.map(place), Some(place(slot)));
    }
    scheduler.end(1);
    scheduler.settle();
    assert_eq!(verdicts(&scheduler)[0].slot, None);
}

#[test]
fn a_late_job_goes_only_inside_its_own_gap() {
    let slot = Slot { period_ms: 100, shift_ms: 10, gate_ms: 20, early_ms: 0, late_ms: 8 };
    let mut turns = Turns::default();
    let released = [1000.0, 1120.0, 1237.0, 1239.0, 1439.0].map(|now| turns.release(&slot, now));
    assert_eq!(released, [1030.0, 1130.0, 1237.0, 1330.0, 1530.0]);
    assert_eq!(turns.missed, 1);
}

/// Each job's mean iteration in the simulator, which shares no arithmetic with the planner. With
/// no pacing, that depends on the phases that the jobs happen to drift through, hence the seeds.
fn simulated_ms(story: &Story, policy: Policy) -> Vec<f64> {
    let scenario = story.scenario();
    let runs =
        [1, 2, 3].map(|seed| simulate(&scenario, Options::new(&scenario, policy, seed)).unwrap());
    (0..scenario.jobs.len()).map(|at| mean(runs.iter().map(|run| run.jobs[at].mean_ms))).collect()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_plan_slows_no_job_and_pads_none_past_the_limit(
        jobs in prop::collection::vec((180..230_u32, 10..100_u32, 0..3_usize), 2..6),
    ) {
        let mut story = Story::leaves(3, 6);
        for (at, &(period, burst, leaf)) in jobs.iter().enumerate() {
            let [from, to] = [leaf, leaf + 1].map(|leaf| ["a", "b", "c"][leaf % 3]);
            let (name, n) = (format!("m{at}"), at + 1);
            story = story.model(&name, period, burst).on(&name, &format!("{from}{n},{to}{n}"));
        }
        let [paced_ms, free_ms] = [Policy::DEFAULT, Policy::UNPACED].map(|it| simulated_ms(&story, it));
        for (at, (verdict, job)) in verdicts(&story.plan(Policy::DEFAULT)).iter().zip(jobs).enumerate() {
            // A job with no slot meets its paced neighbours in other phases, for better or worse.
            let most = if verdict.slot.is_some() { 1.005 } else { 1.03 };
            prop_assert!(paced_ms[at] <= most * free_ms[at], "{paced_ms:?} against {free_ms:?}");
            prop_assert!(verdict.slot.is_none_or(|slot| (job.0..=job.0 * 115 / 100).contains(&slot.period_ms)));
        }
    }

    #[test]
    fn a_gate_never_waits_longer_than_a_period(
        period_ms in 1..500_u32, late_ms in 0..600_u32, steps in prop::collection::vec(-900.0..900.0, 1..30),
    ) {
        let slot = Slot { period_ms, shift_ms: 3, gate_ms: 7, early_ms: 0, late_ms };
        let (mut turns, mut now_ms) = (Turns::default(), 1.7e12);
        for step in steps {
            let released = turns.release(&slot, now_ms);
            prop_assert!((-1e-3..=f64::from(period_ms) + 1e-3).contains(&(released - now_ms)));
            now_ms = released + step;
        }
    }
}

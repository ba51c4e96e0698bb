//! The planner's arithmetic, against a gate that is really passed, and the scores of links.

use stagger::internal::predict::{Lap, paced_ms};
use stagger::internal::{Budget, Group, Policy, Reach, Stragglers, solver};
use stagger_gate::{Slot, Turns};

use crate::story::{Story, assert_near, occupancy, pair, verdicts};

/// The mean of many iterations in a slot.
fn gated_ms(slot: Slot, mut work_ms: impl FnMut(&mut fastrand::Rng) -> f64) -> f64 {
    let (mut turns, mut random) = (Turns::default(), fastrand::Rng::with_seed(1));
    let lap = |now_ms, _| turns.release(&slot, now_ms) + work_ms(&mut random);
    (0..50_000).fold(0.0, lap) / 50_000.0
}

fn stragglers(table: &str) -> Stragglers {
    toml::from_str(table).unwrap()
}

#[test]
fn the_turns_that_are_missed_to_jitter_are_predicted() {
    for (period_ms, late_ms) in [(208, 0), (208, 3), (212, 2), (204, 12), (208, 12)] {
        let slot = Slot { period_ms, shift_ms: 0, gate_ms: 0, early_ms: 0, late_ms };
        let normal = |random: &mut fastrand::Rng| (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        let at = |mean_ms: f64| gated_ms(slot, |random| mean_ms + 5.0 * normal(random));
        // The planner allows that 15% of jobs are 2.5% slower than their profile.
        let found_ms = 0.85 * at(200.0) + 0.15 * at(205.0);
        let (lap, none) = (Lap { mean_ms: 200.0, deviation_ms: 5.0 }, stragglers("share = 0"));
        let predicted_ms = paced_ms(lap, period_ms.into(), late_ms.into(), &none);
        assert_near(predicted_ms, found_ms, 0.01 * found_ms);
    }
}

#[test]
fn a_straggler_costs_as_many_turns_as_it_outlasts() {
    let slot = Slot { period_ms: 220, shift_ms: 0, gate_ms: 0, early_ms: 0, late_ms: 10 };
    for max_ms in [200.0, 1000.0] {
        let held_ms = |random: &mut fastrand::Rng| 20.0 + random.f64() * (max_ms - 20.0);
        let found_ms = gated_ms(slot, |random| {
            200.0 + if random.f64() < 0.05 { held_ms(random) } else { 0.0 }
        });
        let stragglers = stragglers(&format!("share = 0.05\nmax_ms = {max_ms}"));
        let lap = Lap { mean_ms: 200.0, deviation_ms: 1.0 };
        assert_near(paced_ms(lap, 220.0, 10.0, &stragglers), found_ms, 1.5);
    }
}

#[test]
fn jobs_that_drift_past_each_other_score_by_the_chance_that_both_send() {
    let observed = Policy { observed: true, ..Policy::DEFAULT };
    for (period_ms, policy) in [(200, observed), (217, Policy::PUBLISHED)] {
        let score = pair((200, 90), (period_ms, 90)).plan(policy).scores().next().unwrap().1;
        assert_near(score, 1.0 - 90.0 * 90.0 / f64::from(200 * period_ms), 0.04);
    }
}

#[test]
fn cassini_expects_only_a_compatible_job_to_run_as_if_alone() {
    let verdict = |ms| verdicts(&pair((200, ms), (200, ms)).plan(Policy::PUBLISHED))[0];
    assert_eq!(verdict(90).predicted_ms, 200.0);
    assert!(verdict(150).predicted_ms > 250.0);
}

#[test]
fn a_small_group_is_solved_well_within_the_workers_budget() {
    for (jobs, most) in [(2, 5_000), (3, 40_000), (4, 1_000_000)] {
        let story = Story::leaves(2, 4).model("m", 200, 160 / jobs);
        let story = (1..=jobs).fold(story, |story, n| story.on("m", &format!("a{n},b{n}")));
        let scheduler = story.plan(Policy::UNPACED);
        let cluster = scheduler.cluster();
        let (_, sharing) = occupancy(&scheduler).around(&cluster.fabric, 0, Reach::WORKER);
        let budget = Budget::new(5_000_000);
        let group = Group::new(&sharing, &cluster.config.pacing, &budget).unwrap();
        assert!(solver::solve(&group, 0).unwrap().timings.iter().all(Option::is_some));
        assert!(5_000_000 - budget.left() < most, "{jobs} jobs leave {}", budget.left());
    }
}

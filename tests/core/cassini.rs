//! The paper's worked examples, and the cases that it leaves open.

use proptest::prelude::*;
use stagger::internal::{
    Affinity, Budget, Circle, Demand, Link, LinkBurst, LinkId, Load, Policy, Reason, SharedLink,
    Track,
};
use stagger_gate::Turns;

use crate::story::{Story, assert_near, nodes, seeded, verdicts};

/// Jobs as period and Up phase, which comes last and fills the link.
fn circle(jobs: &[(u32, u32)], samples: usize) -> Circle {
    let link = SharedLink { id: LinkId(0), link: Link::pooled(50.0), jobs: Vec::new() };
    let demand = |&(period, up): &(u32, u32)| Demand {
        pieces: 1,
        period_ms: period.into(),
        ideal_ms: period.into(),
        jitter: 0.0,
        bursts: vec![LinkBurst {
            start_ms: (period - up).into(),
            length_ms: up.into(),
            loads: vec![Load { link: link.id, gbps: 50.0, flows: 1 }],
        }],
    };
    let demands: Vec<Demand> = jobs.iter().map(demand).collect();
    Circle::new(&demands.iter().map(Track::own).collect::<Vec<_>>(), &[&link], samples)
}

#[test]
fn scores_at_one_millisecond() {
    for (jobs, perimeter, unshifted, best) in [
        ([(40, 10), (60, 10)], 120, 0.91667, 1.0),
        ([(255, 114), (255, 114)], 255, 0.55294, 1.0),
        ([(255, 114), (254, 114)], 64_770, 0.79935, 0.79935),
        ([(100, 60), (100, 60)], 100, 0.4, 0.8),
    ] {
        let circle = circle(&jobs, perimeter);
        assert_eq!(circle.perimeter_ms, perimeter as u64);
        assert_near(circle.score(&[0, 0]), unshifted, 1e-5);
        assert_near(circle.best(&Budget::unlimited()).score, best, 1e-5);
    }
}

#[test]
fn figure_3_vgg16_is_down_for_200_degrees() {
    // Two such jobs in phase exceed the link for as long as one is Up.
    let score = circle(&[(255, 114), (255, 114)], 72).score(&[0, 0]);
    assert_near(score * 360.0, 200.0, 1e-6);
}

#[test]
fn figure_5_thirty_degrees_make_two_jobs_compatible() {
    let circle = circle(&[(40, 10), (60, 10)], 72);
    assert_eq!(circle.score(&[30 / 5, 0]), 1.0);
    let shifts = circle.best(&Budget::unlimited()).shifts_ms;
    assert_near((shifts[0] - shifts[1]).rem_euclid(20.0), 10.0, 1e-6);
}

#[test]
fn appendix_a_shifts_add_up_along_a_chain() {
    let mut affinity = Affinity::new(vec![100.0, 80.0, 60.0]);
    affinity.add_link([(0, 30.0), (1, 10.0)]);
    affinity.add_link([(1, 5.0), (2, 50.0)]);
    assert_eq!(affinity.shifts().unwrap(), [0.0, 60.0, (60.0 - 5.0 + 50.0) % 60.0]);
}

#[test]
fn two_jobs_across_the_same_two_leaves_are_no_loop() {
    let story = Story::leaves(2, 2).model("m", 200, 90).on("m", "a1,b1").on("m", "a2,b2");
    let scheduler = story.plan(Policy::PUBLISHED);
    let [a, b] = [0, 1].map(|job| verdicts(&scheduler)[job].slot.unwrap());
    assert_eq!((a.period_ms, b.period_ms), (200, 200));
    assert!((90..=110).contains(&a.shift_ms.abs_diff(b.shift_ms)));
    assert!(scheduler.shared_links(0).all(|link| link.score == Some(1.0)));
}

#[test]
fn a_triangle_is_a_loop_and_runs_free() {
    let story = Story::leaves(3, 2).model("m", 200, 60);
    let scheduler =
        story.on("m", "a1,b1").on("m", "b2,c1").on("m", "a2,c2").plan(Policy::PUBLISHED);
    assert!(verdicts(&scheduler).iter().all(|v| v.slot.is_none() && v.reason == Reason::Loop));
}

#[test]
fn the_compatible_candidate_wins() {
    let story = Story::leaves(4, 2).model("light", 200, 60).model("heavy", 200, 180);
    let story = story.on("heavy", "a1,b1").on("light", "c1,d1").wanting("light", 2);
    assert_eq!(nodes(&story.plan(Policy::STOCK), 2), "a2,b2");
    assert_eq!(nodes(&story.plan(Policy::PUBLISHED), 2), "c2,d2");
}

#[test]
fn a_job_is_put_back_only_when_it_drifts_over_five_percent() {
    let story = Story::leaves(2, 2).model("m", 200, 90).on("m", "a1,b1").on("m", "a2,b2");
    let slot = verdicts(&story.plan(Policy::PUBLISHED))[0].slot.unwrap();
    let after = |drift_ms: f64| {
        let mut turns = Turns::default();
        let due_ms = turns.release(&slot, 1000.5) + 200.0;
        turns.release(&slot, due_ms + drift_ms) - due_ms
    };
    assert_eq!([after(-11.0), after(-9.0), after(9.0), after(11.0)], [0.0, -9.0, 9.0, 200.0]);
}

proptest! {
    #![proptest_config(seeded(100))]

    /// Each link joins one job that is already in the graph to one or two new ones.
    #[test]
    fn theorem_1_every_link_of_a_loop_free_graph_keeps_its_score(
        jobs in prop::collection::vec((prop::sample::select(vec![30_u32, 60, 120]), 5..25_u32), 9),
        links in prop::collection::vec((any::<prop::sample::Index>(), 1..=2_usize), 1..=4),
    ) {
        let mut affinity = Affinity::new(jobs.iter().map(|job| f64::from(job.0)).collect());
        let (mut joined, mut solved) = (1, Vec::new());
        for (old, new) in links {
            let members: Vec<usize> = [old.index(joined)].into_iter().chain(joined..joined + new).collect();
            joined += new;
            let on_link: Vec<_> = members.iter().map(|&job| jobs[job]).collect();
            let perimeter = on_link.iter().map(|job| job.0).max().unwrap() as usize;
            let circle = circle(&on_link, perimeter);
            let best = circle.best(&Budget::unlimited());
            affinity.add_link(members.iter().copied().zip(best.shifts_ms));
            solved.push((members, circle, best.score));
        }
        let shifts = affinity.shifts().unwrap();
        for (members, circle, score) in solved {
            let steps: Vec<usize> = members.iter().map(|&job| shifts[job].round() as usize).collect();
            prop_assert!((circle.score(&steps) - score).abs() < 1e-9, "{} {score}", circle.score(&steps));
        }
    }
}

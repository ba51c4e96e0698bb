//! Who is made to yield, and what they gain in the simulator.

use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use stagger::internal::traffic::Traffic;
use stagger::internal::{
    Exact, Gates, Network, NoYield, Options, Policy, Reason, Stragglers, Verdict, mean, simulate,
};

use crate::story::{
    Story, assert_near, assert_says, json, pair, refusal, seeded, stagger, stdout, verdicts,
};

const ON: &str = "[yielding]\nenabled = true";

fn unlike_pair() -> Story {
    pair((200, 90), (290, 130))
}

fn planned(story: &Story) -> Vec<Verdict> {
    verdicts(&story.plan(Policy::DEFAULT))
}

fn peers(verdict: &Verdict) -> Vec<u32> {
    verdict.peer_jobs().collect()
}

/// Each is a period and a burst, across the same two leaves, for about ten minutes.
fn on_one_link(jobs: &[(u32, u32)]) -> Story {
    (1..).zip(jobs).fold(Story::leaves(2, 4).set(ON), |story, (at, &(period_ms, burst_ms))| {
        let job = format!(
            "model = \"m{at}\"\nnodes = \"a{at},b{at}\"\niterations = {}",
            600_000 / period_ms
        );
        story.model(&format!("m{at}"), period_ms, burst_ms).job(&job)
    })
}

#[test]
fn jobs_whose_periods_do_not_fit_yield_only_if_that_is_switched_on() {
    for off in planned(&unlike_pair()) {
        assert_eq!((off.slot, off.peers, off.no_yield), (None, None, None));
    }
    let on = planned(&unlike_pair().set(ON));
    assert_eq!([peers(&on[0]), peers(&on[1])], [[1], [0]]);
    // The job with the shorter period gets most of the gain.
    for (verdict, most) in on.iter().zip([0.92, 1.0]) {
        assert_eq!((verdict.reason, verdict.slot), (Reason::Yields, None));
        assert!(verdict.predicted_ms < most * verdict.unpaced_ms);
    }
    let published = verdicts(&unlike_pair().set(ON).plan(Policy::PUBLISHED));
    assert!(published.iter().all(|verdict| verdict.peers.is_none()));
}

#[test]
fn a_port_that_jobs_cannot_open_is_refused() {
    let folder = unlike_pair().set("[yielding]\nport = 80").folder();
    assert_says(
        refusal(stagger().arg("plan").arg(folder.path("stagger.toml"))),
        &["80 is not between 1024 and 65472"],
    );
}

#[test]
fn plan_and_explain_give_the_choice_and_its_reason() {
    let folder = unlike_pair().set(ON).folder();
    let job = &json(&["plan"], &folder.path("stagger.toml"))["jobs"][0];
    assert_eq!((&job["reason"], &job["yields_with"][0]), (&"yields".into(), &"j1".into()));
    let said =
        stdout(stagger().args(["explain", "j1", "--scenario"]).arg(folder.path("stagger.toml")));
    assert_says(said, &["it yields", "yields with: j0."]);

    let untagged = Story::leaves(2, 3).set(ON).model("x", 200, 90).on("x", "a1,b1");
    let folder = untagged.job("nodes = \"a2,b2\"").folder();
    assert_says(
        stdout(stagger().arg("plan").arg(folder.path("stagger.toml"))),
        &["it does not yield: no neighbour"],
    );
}

#[test]
fn jobs_that_fit_on_a_link_two_at_a_time_do_not_hold_back_for_each_other() {
    let wide = Story::leaves(2, 3).set("[[fabric.override]]\nlevel = 0\ngbps = 100").set(ON);
    let story =
        (1..=3).fold(wide.model("x", 200, 90), |story, at| story.on("x", &format!("a{at},b{at}")));
    assert!(planned(&story).iter().all(|verdict| verdict.no_yield == Some(NoYield::NoPeer)));
}

#[test]
fn a_job_does_not_yield_if_a_group_without_rank_0_crosses_a_shared_link() {
    let grouped = "[models.g]\nperiod_ms = 290\nbursts = [{ start_ms = 160, length_ms = 130, gbps = 50, group = 2 }]";
    let story = Story::leaves(4, 3)
        .set(ON)
        .set("[placement]\nrank_order = false")
        .model("x", 200, 90)
        .set(grouped);
    let beside = |nodes| planned(&story.clone().on("g", "a1,b1,c1,d1").on("x", nodes));
    assert_eq!(peers(&beside("a2,b2")[0]), [1]);
    let unled = beside("c2,d2");
    assert_eq!((unled[0].no_yield, unled[1].peers), (Some(NoYield::Unled), None));
}

proptest! {
    #![proptest_config(seeded(40))]
    #[test]
    fn no_job_is_predicted_to_lose_over_three_percent_and_peers_are_mutual(
        jobs in prop::collection::vec((100..1500_u32, 0.1..0.5, 0..4_u8, 1..4_u8), 2..6),
    ) {
        let mut story = Story::leaves(4, 6).set(ON);
        for (at, (period_ms, duty, leaf, apart)) in (1..).zip(jobs) {
            let [from, to] = [leaf, (leaf + apart) % 4].map(|leaf| char::from(b'a' + leaf));
            let (name, burst_ms) = (format!("m{at}"), (duty * f64::from(period_ms)) as u32);
            story = story.model(&name, period_ms, burst_ms).on(&name, &format!("{from}{at},{to}{at}"));
        }
        let all = planned(&story);
        for (id, verdict) in (0..).zip(&all) {
            prop_assert!(verdict.predicted_ms <= 1.03 * verdict.unpaced_ms, "{all:?}");
            prop_assert!(peers(verdict).iter().all(|&peer| peers(&all[peer as usize]).contains(&id)));
            prop_assert!(verdict.slot.is_none() || verdict.peers.is_none());
        }
    }
}

#[test]
fn simulated_jobs_gain_what_was_predicted_and_none_loses() {
    let cases: [(&[(u32, u32)], f64); 4] = [
        (&[(200, 60); 3], 0.85),
        (&[(200, 90), (290, 130)], 0.25),
        (&[(170, 50), (260, 80), (410, 120)], 0.15),
        (&[(200, 90), (950, 400)], 0.1),
    ];
    for (jobs, share) in cases {
        let story = on_one_link(jobs);
        let scenario = story.scenario();
        let run = |policy, sample| {
            simulate(&scenario, Options { sample, ..Options::new(&scenario, policy, 1) }).unwrap()
        };
        let (free, ours) = (run(Policy::STOCK, None), run(Policy::DEFAULT, None));
        let lost = |slowdown: f64| slowdown - 1.0;
        assert!(
            lost(mean(ours.slowdowns())) < (1.0 - share) * lost(mean(free.slowdowns())),
            "{jobs:?}"
        );
        for ((ours, free), verdict) in ours.jobs.iter().zip(&free.jobs).zip(planned(&story)) {
            assert!(ours.mean_ms < 1.03 * free.mean_ms, "{jobs:?}");
            assert_near(ours.mean_ms / verdict.predicted_ms, 1.0, 0.03);
        }
        assert_near(
            mean(run(Policy::DEFAULT, Some(1000)).slowdowns()),
            mean(ours.slowdowns()),
            0.02,
        );
    }
}

#[test]
fn lost_notices_cost_no_more_than_running_free() {
    let story = on_one_link(&[(200, 90), (290, 130)]);
    let (scenario, scheduler) = (story.scenario(), story.plan(Policy::DEFAULT));
    let means_ms = |lost: f64, yields: bool| {
        let mut network =
            Exact::new(Stragglers::default(), Gates::Agents { poll: Duration::from_secs(1) });
        network.post.lost = lost;
        for id in [0, 1] {
            let job = scheduler.job(id).unwrap();
            let profile =
                scheduler.profile(scenario.jobs[id as usize].model.as_deref(), &job.nodes);
            let traffic =
                Traffic::new(&profile, &scenario.cluster.fabric, &job.nodes, 77 * u64::from(id));
            network.start(id, Arc::new(traffic), f64::INFINITY);
            network.publish(id, None, job.verdict.peers.filter(|_| yields));
        }
        let mut objections = Vec::new();
        while network.now_ms() < 6e5 {
            network.advance(6e5);
            objections.extend(network.take_report().and_then(|report| report.no_yield));
        }
        ([0, 1].map(|id| network.stop(id).mean_ms()), objections)
    };
    let (free_ms, _) = means_ms(0.0, false);
    let ((some_ms, none), (all_ms, objections)) = (means_ms(0.3, true), means_ms(1.0, true));
    assert_eq!((none, objections), (vec![], vec![NoYield::Unheard; 2]));
    for at in [0, 1] {
        assert!(some_ms[at] < 1.02 * free_ms[at]);
        assert_near(all_ms[at] / free_ms[at], 1.0, 0.002);
    }
}

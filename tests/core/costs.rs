//! What policy `stagger` says that a candidate costs.

use stagger::internal::{Appraisal, Policy};

use crate::story::{Story, assert_near, ranking, stagger, stdout, verdicts};

/// What stragglers add to an iteration.
const STRAGGLERS_MS: f64 = 2.2;
/// The rough price of an uplink that has room for one job, which sends 45% of the time. Both jobs
/// then lose 45% of an iteration, in 45% of their bursts.
const TOLL: f64 = 2.0 * 0.45 * 0.45;
/// How often the crossing of a leaf of four nodes counts.
const CROSSING: f64 = 4.0 / 3.0;

fn first(story: &Story, stock: &str, free: &str) -> (String, Appraisal) {
    let (nodes, appraisal) = ranking(&mut story.plan(Policy::DEFAULT), "m", stock, free).remove(0);
    (nodes, appraisal.unwrap())
}

#[test]
fn the_parts_of_a_cost_are_what_the_planner_then_finds() {
    for burst_ms in [60, 90] {
        let story = Story::leaves(2, 3).model("m", 200, burst_ms).on("m", "a1,b1");
        let (_, cost) = first(&story, "a2,b2", "a2,b2");
        let planned = verdicts(&story.on("m", "a2,b2").plan(Policy::DEFAULT));
        let slowdown = |job: usize| (planned[job].unpaced_ms - STRAGGLERS_MS) / 200.0 - 1.0;
        let won: f64 = planned.iter().map(|it| (it.unpaced_ms - it.predicted_ms) / 200.0).sum();
        assert!(!cost.rough && cost.own > 0.05 && cost.fragments != 0.0, "{cost:?}");
        assert_near(cost.own, slowdown(1), 1e-6);
        assert_near(cost.neighbours, slowdown(0), 1e-6);
        assert_near(cost.pacing, 0.75 * won, 0.002);
        assert_near(cost.cost, cost.own + cost.neighbours - cost.pacing + cost.fragments, 1e-9);
    }
}

#[test]
fn a_job_is_charged_for_the_leaves_that_it_breaks_and_the_uplinks_that_it_crosses() {
    let story = Story::leaves(2, 4).model("m", 200, 90);
    let charge = |stock, free| first(&story, stock, free).1.fragments;
    // The charge fades with the cube of the share of the nodes that stay free.
    let weight = |left: f64| 0.6 * (1.0 - left / 8.0_f64).powi(3) * TOLL;
    assert_near(charge("a[1-4]", "a[1-4]"), 0.0, 1e-9);
    assert_near(charge("a[1-2]", "a[1-4]"), 0.9 * weight(2.0), 1e-9);
    assert_near(charge("a[1-2]", "a[1-2]"), -0.9 * weight(0.0), 1e-9);
    assert_near(charge("a[1-4],b[1-4]", "a[1-4],b[1-4]"), 2.0 * CROSSING * weight(0.0), 1e-9);
}

#[test]
fn an_uplink_with_room_for_two_jobs_is_priced_by_the_third() {
    let mut story = Story::leaves(2, 4).model("m", 200, 90);
    story.settings = story.settings.replace("oversubscription = 4", "oversubscription = 2");
    let (_, cost) = first(&story, "a[1-4],b[1-4]", "a[1-4],b[1-4]");
    // Three jobs lose half of a burst each, when both of the others send.
    assert_near(cost.fragments, 2.0 * CROSSING * 0.6 * (3.0 * 0.45 * 0.45 * 0.45 * 0.5), 1e-9);
}

#[test]
fn slurms_choice_keeps_a_near_tie_and_loses_a_clear_one() {
    let chosen = |burst_ms| {
        let story = Story::leaves(4, 2).set("[placement]\nfragment_charge = 0");
        let story = story.model("m", 200, burst_ms).on("m", "a1,b1");
        first(&story, "a2,b2", "a2,b2,c1,d1").0
    };
    assert_eq!([chosen(6), chosen(40)], ["a2,b2", "c1,d1"]);
}

#[test]
fn with_too_small_a_budget_the_uplinks_are_still_searched_and_roughly_priced() {
    let mut story = Story::leaves(1, 40).set("[controller]\nlocked_budget = 1").model("m", 200, 90);
    let leaves = (0..100).map(|leaf| format!("SwitchName=s{leaf} Nodes=n{leaf}x[1-40]\n"));
    story.topology = leaves.collect::<String>() + "SwitchName=root Switches=s[0-99]\n";
    let mut scheduler = story.on("m", "n0x1,n1x1").plan(Policy::DEFAULT);
    let (busy, quiet) = ("n0x[2-21],n1x[2-21]", "n2x[2-21],n3x[2-21]");
    let ranking = ranking(&mut scheduler, "m", busy, &format!("{busy},{quiet}"));
    let cost = |nodes: &str| ranking.iter().find(|it| it.0 == nodes).unwrap().1.unwrap();
    assert_eq!((&*ranking[0].0, cost(quiet).own, cost(quiet).rough), (quiet, 0.0, true));
    // Jobs that could keep step pay 60% of the toll.
    assert_near(cost(busy).own, 2.0 * 0.6 * TOLL, 1e-9);
    assert_near(cost(busy).cost, cost(busy).own + cost(busy).fragments, 1e-9);
}

#[test]
fn the_search_itself_keeps_off_busy_uplinks() {
    let story = Story::leaves(12, 2).set("[placement]\ncandidates = 2\nfragment_charge = 0");
    let story = story.model("m", 200, 90).on("m", "a1,b1,c1,d1,e1,f1,g1,h1,i1,j1");
    let free = "a2,b2,c2,d2,e2,f2,g2,h2,i2,j2,k2,l2";
    assert_eq!(first(&story, "a2,b2", free).0, "k2,l2");
}

#[test]
fn explain_gives_the_parts_of_a_cost_only_under_a_policy_that_has_them() {
    let figures = |policy: &str| {
        let mut story = Story::leaves(2, 2).model("m", 200, 90).on("m", "a1,b1").wanting("m", 2);
        story.settings.insert_str(0, &format!("policy = '{policy}'\n"));
        let folder = story.folder();
        let file = folder.path("stagger.toml");
        let text = stdout(stagger().args(["explain", "j1", "--scenario"]).arg(file));
        let row = text.lines().find(|line| line.starts_with("a2,b2")).unwrap().to_owned();
        row.split_whitespace().filter(|word| word.parse::<f64>().is_ok()).count()
    };
    assert_eq!([figures("stagger"), figures("cassini")], [5, 1]);
}

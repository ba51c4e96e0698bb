//! The order of a job's ranks.

use itertools::Itertools;
use stagger::internal::{Policy, Scenario, Scheduler};

use crate::story::{Story, assert_near, nodes};

#[test]
fn ranks_follow_the_leaves_with_the_batch_host_first() {
    let story = Story::leaves(3, 2).on("bert", "b1,a1,b2,c1,a2");
    assert_eq!(nodes(&story.plan(Policy::DEFAULT), 0), "b[1-2],a[1-2],c1");
    assert_eq!(nodes(&story.plan(Policy::PUBLISHED), 0), "b1,a1,b2,c1,a2");
}

#[test]
fn the_heavy_groups_of_a_hybrid_job_stay_inside_leaves() {
    let story = Story::leaves(2, 2).on("gpt2", "a[1-2],b[1-2]");
    assert_eq!(nodes(&story.plan(Policy::DEFAULT), 0), "a1,b1,a2,b2");
}

#[test]
fn larger_leaves_come_first_even_where_the_uplinks_have_room() {
    let mut story = Story::leaves(3, 4).on("bert", "b1,c1,a1,b2,a2");
    story.settings = "[fabric]\nnode_gbps = 50\n".into();
    assert_eq!(nodes(&story.plan(Policy::DEFAULT), 0), "b[1-2],a[1-2],c1");
}

/// The job's iteration, alone on the network, with its ranks on these nodes.
fn period_ms(scenario: &Scenario, policy: Policy, nodes: &[&str]) -> f64 {
    let nodes = scenario.cluster.fabric.tree.resolve(&nodes.join(",")).unwrap();
    let mut scheduler = Scheduler::new(scenario.cluster.clone());
    scheduler.start_unplanned(0, scenario.jobs[0].request(policy), &nodes).demand.period_ms
}

fn hybrid(story: Story, [runs_mb, strided_mb]: [u32; 2], group: usize) -> Story {
    story.set(&format!(
        "[models.m]\nsteps = [{{ compute_ms = 50, tensor_mb = {runs_mb}, group = {group} }}, \
         {{ compute_ms = 50, tensor_mb = {strided_mb}, stride = {group} }}]"
    ))
}

#[test]
fn a_small_hybrid_job_gets_the_best_of_all_orders() {
    let slow = Story::leaves(3, 3).set("[[fabric.override]]\nswitches = 'b'\ngbps = 5");
    let spread = ["a1", "a2", "a3", "b1", "b2", "c1"];
    for (story, names) in [
        (hybrid(slow.clone(), [800, 100], 2), spread),
        (hybrid(slow, [100, 800], 2), spread),
        (hybrid(Story::leaves(2, 4), [400, 400], 3), ["a1", "a2", "a3", "a4", "b1", "b2"]),
    ] {
        let scenario = story.on("m", "a1").scenario();
        let orders = names.into_iter().permutations(6).filter(|order| order[0] == "a1");
        let best_ms =
            orders.map(|it| period_ms(&scenario, Policy::STOCK, &it)).fold(f64::MAX, f64::min);
        assert_near(period_ms(&scenario, Policy::DEFAULT, &names), best_ms, 0.1);
    }
}

#[test]
fn swapping_ranks_finds_a_better_order_if_the_budget_reaches() {
    let names = ["a1", "a2", "a3", "a4", "b2", "b3", "c1", "c3", "c4", "d1", "d2", "d3"];
    let with_budget = |budget: u32| {
        let story = Story::leaves(4, 4).set(&format!("[controller]\nlocked_budget = {budget}"));
        period_ms(&hybrid(story, [400, 400], 4).on("m", "a1").scenario(), Policy::DEFAULT, &names)
    };
    assert!(with_budget(40) < 0.85 * with_budget(4));
}

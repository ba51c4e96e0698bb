use stagger::internal::{LinkId, Pattern, Traffic};

use crate::story::{Story, assert_near};

fn capacities(story: &Story) -> Vec<String> {
    let fabric = &story.scenario().cluster.fabric;
    let ids = (0..fabric.link_count() as u32).map(LinkId);
    ids.filter_map(|id| Some(format!("{} {}", fabric.link_name(id), fabric.link(id)?.gbps)))
        .collect()
}

/// The load on one link when the busiest node sends at 1.
fn load(story: &Story, nodes: &str, traffic: Traffic, link: &str) -> f64 {
    let fabric = &story.scenario().cluster.fabric;
    let loads = fabric.loads(&fabric.tree.resolve(nodes).unwrap(), traffic, 1.0);
    loads.iter().find(|load| fabric.link_name(load.link) == link).map_or(0.0, |load| load.gbps)
}

#[test]
fn overrides_apply_to_a_level_a_switch_and_nodes() {
    let story = Story::leaves(2, 2).set(
        "[[fabric.override]]\nlevel = 0\noversubscription = 4\n\
         [[fabric.override]]\nswitches = \"b\"\ngbps = 7\n\
         [[fabric.override]]\nnodes = \"a1\"\ngbps = 150",
    );
    let expected = ["a-root 50", "b-root 7", "a1-a 150", "a2-a 50", "b1-b 50", "b2-b 50"];
    assert_eq!(capacities(&story), expected);
}

#[test]
fn link_speed_counts_only_if_the_admin_says_so() {
    let mut story = Story::leaves(2, 2);
    story.topology = story.topology.replace("a[1-2]", "a[1-2] LinkSpeed=900");
    assert_eq!(capacities(&story)[0], "a-root 50");
    assert_eq!(capacities(&story.set("link_speed_gbps = 0.5"))[..2], ["a-root 450", "b-root 50"]);
}

#[test]
fn a_ring_loads_an_uplink_once_for_each_hop_that_leaves() {
    let (story, ring) = (Story::leaves(2, 4), Traffic::whole(Pattern::Ring));
    assert_eq!(load(&story, "a[1-4]", ring, "a-root"), 0.0);
    assert_eq!(load(&story, "a1,a2,b1,b2", ring, "a-root"), 1.0);
    assert_eq!(load(&story, "a1,b1,a2,b2", ring, "a-root"), 2.0);
}

#[test]
fn each_pattern_has_its_own_load() {
    for (pattern, expected) in [
        (Pattern::AllToAll, 2.0 * 2.0 / 3.0),
        (Pattern::Pipeline, 1.0 / 2.0),
        (Pattern::ParameterServer, 2.0 / 3.0),
        (Pattern::HalvingDoubling, 2.0 / 3.0),
        (Pattern::Tree, 2.0 / 3.0),
    ] {
        let found = load(&Story::leaves(2, 2), "a[1-2],b[1-2]", Traffic::whole(pattern), "a-root");
        assert_near(found, expected, 1e-9);
    }
}

#[test]
fn groups_of_a_hybrid_job_run_their_pattern_by_themselves() {
    let (story, ring) = (Story::leaves(2, 2), Traffic::whole(Pattern::Ring));
    assert_eq!(load(&story, "a[1-2],b[1-2]", Traffic { group: Some(2), ..ring }, "a-root"), 0.0);
    assert_eq!(load(&story, "a[1-2],b[1-2]", Traffic { stride: 2, ..ring }, "a-root"), 2.0);
}

#[test]
fn a_node_on_two_leaves_splits_its_load() {
    let mut story = Story::leaves(3, 2);
    story.topology = story.topology.replace("b[1-2]", "b[1-2],a1");
    for link in ["a-root", "b-root"] {
        assert_eq!(load(&story, "a1,c1", Traffic::whole(Pattern::Ring), link), 0.5);
    }
}

use proptest::prelude::*;
use stagger::internal::{NodeId, Offer, OfferedNode, Policy, Request};

use crate::story::{Story, nodes, seeded};

#[test]
fn best_fit_takes_the_fullest_leaf_that_holds_the_job() {
    let story = Story::leaves(3, 4).job("nodes = 'b[1-2]'").wanting("bert", 2).wanting("bert", 5);
    let scheduler = story.plan(Policy::STOCK);
    assert_eq!([nodes(&scheduler, 1), nodes(&scheduler, 2)], ["b[3-4]", "a[1-4],c1"]);
}

#[test]
fn a_job_keeps_off_a_busy_uplink() {
    let story = Story::leaves(4, 3).model("m", 200, 90).wanting("m", 4).wanting("m", 4);
    let shares = |policy| story.plan(policy).shared_links(1).count();
    assert_eq!([shares(Policy::STOCK), shares(Policy::DEFAULT)], [1, 0]);
}

#[test]
fn untagged_jobs_count_as_background_unless_that_is_off() {
    let story = Story::leaves(4, 3).job("nodes = 'a[1-3],b1'").model("m", 200, 90).wanting("m", 4);
    let placed = |share: f64| {
        nodes(
            &story.clone().set(&format!("[placement]\nbackground = {share}")).plan(Policy::DEFAULT),
            1,
        )
    };
    assert_eq!([placed(0.3), placed(0.0)], ["c[1-3],d1", "b2,c[1-3]"]);
}

#[test]
fn under_ecmp_jobs_collide_on_a_link_that_has_room() {
    let mut story = Story::leaves(2, 2).on("bert", "a1,b1").on("bert", "a2,b2");
    story.settings = "[fabric]\nnode_gbps = 50\n".into();
    let unpaced_ms = |story: &Story| story.plan(Policy::STOCK).job(0).unwrap().verdict.unpaced_ms;
    assert!(
        unpaced_ms(&story.clone().set("routing = 'ecmp'\nuplinks = 2")) > unpaced_ms(&story) + 5.0
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn candidates_are_offered_nodes_of_the_right_number_weight_and_island(
        states in prop::collection::vec((prop::bool::weighted(0.7), prop::bool::weighted(0.9)), 24),
        count in 1..10_usize,
        policy in prop::sample::select(vec![Policy::DEFAULT, Policy::PUBLISHED, Policy::STOCK]),
        model in prop::sample::select(vec!["bert", "gpt3", "dlrm"]),
    ) {
        let mut story = Story::leaves(6, 4).on("bert", "a1,b1,c1").on("vgg16", "e1,f1");
        story.topology = story.topology.replace(
            "SwitchName=root Switches=a,b,c,d,e,f",
            "SwitchName=p Switches=a,b\nSwitchName=q Switches=b,c\nSwitchName=top Switches=p,q,d\nSwitchName=far Switches=e,f",
        );
        let mut scheduler = story.plan(policy);
        let cluster = scheduler.cluster().clone();
        let node = |(id, &(idle, heavy)): (u32, &(bool, bool))| {
            OfferedNode { id: NodeId(id), weight: heavy.into(), idle, chosen: false }
        };
        let offered: Vec<_> = (0..).zip(&states).map(node).collect();
        let Some(offer) = Offer::new(count, &offered, None) else { return Ok(()) };
        let light = states.iter().filter(|&&(idle, heavy)| idle && !heavy).count();
        let request = Request::new(cluster.config.models.get(model).map(|model| &**model), policy);
        let candidates = scheduler.offer(request, &offer).candidates();
        // The last two leaves are an island of their own.
        let fits = |island: std::ops::Range<usize>| {
            let inside = |nodes: &[NodeId]| nodes.iter().filter(|node| island.contains(&node.index())).count();
            inside(&offer.kept) == offer.kept.len() && inside(&offer.kept) + inside(&offer.free) >= count
        };
        prop_assert_eq!(candidates.as_ref().is_some_and(|all| !all.is_empty()), fits(0..16) || fits(16..24));
        for candidate in candidates.into_iter().flatten() {
            let nodes = &candidate.nodes;
            prop_assert_eq!(nodes.len(), count);
            prop_assert!(nodes.is_sorted_by(|a, b| a < b));
            prop_assert!(nodes.iter().all(|node| states[node.index()].0));
            prop_assert_eq!(nodes.iter().filter(|node| !states[node.index()].1).count(), light.min(count));
            prop_assert!(cluster.fabric.tree.in_one_island(nodes));
        }
    }
}

#[test]
fn a_job_that_fits_in_one_leaf_gets_one_however_its_size_is_given() {
    for size in ["count = 3", "gpus = 24", "gpus = 20", "gpus = 17"] {
        let story =
            Story::leaves(3, 4).on("bert", "a[1-3],b1").job(&format!("model = 'xlm'\n{size}"));
        let got = nodes(&story.plan(Policy::DEFAULT), 1);
        assert!(["b[2-4]", "c[1-3]"].contains(&&*got), "{size} got {got}");
    }
}

//! Titan, SJF-BCO, Crux, rationing's weights, and the fit.

use proptest::prelude::*;
use stagger::internal::batch::{BatchJob, BatchModel};
use stagger::internal::crux::{Sender, classes, correction, link_time};
use stagger::internal::gpus::Holding;
use stagger::internal::titan::{cross_traffic, titan};
use stagger::internal::{
    Budget, GpuNode, Gpus, NodeId, Observation, Offer, Pattern, Policy, Scheduler, Shape, Source,
    Throughput, Weigher, gpus,
};

use crate::story::{Story, assert_near, json, seeded, verdicts};

fn machines(free: &[u32]) -> Vec<GpuNode> {
    (0..)
        .zip(free)
        .map(|(id, &free)| GpuNode { id: NodeId(id), free, total: 4, worked_s: 0.0 })
        .collect()
}

fn by_titan(free: &[u32], wanted: u32, max_nodes: usize) -> Option<Holding> {
    let tree = Story::leaves(1, 5).scenario().cluster.fabric.tree.clone();
    titan(
        &tree,
        &Gpus { wanted, nodes: machines(free), max_nodes },
        Pattern::HalvingDoubling,
        &Budget::unlimited(),
    )
}

/// Idle nodes opened, nodes, and thousandths of a tensor across them.
fn objectives(free: &[u32], holding: &Holding) -> (usize, usize, u32) {
    let runs: Vec<u32> = holding.iter().map(|held| held.1).collect();
    let opened = holding.iter().filter(|held| free[held.0.index()] == 4).count();
    (
        opened,
        holding.len(),
        (1000.0 * cross_traffic(Pattern::HalvingDoubling, &runs)).round() as u32,
    )
}

#[test]
fn titans_figure_1() {
    let free = [4, 3, 2, 1];
    assert_eq!(objectives(&free, &gpus::best_fit(&machines(&free), 4).unwrap()), (1, 1, 0));
    assert_eq!(
        objectives(&free, &gpus::fragments_first(&machines(&free), 4).unwrap()),
        (0, 2, 1500)
    );
    let mut ours = by_titan(&free, 4, usize::MAX).unwrap();
    assert_eq!(objectives(&free, &ours), (0, 2, 1000));
    ours.sort_unstable();
    assert_eq!(ours, [(NodeId(1), 2), (NodeId(2), 2)]);
    assert_eq!(by_titan(&free, 4, 1).unwrap(), [(NodeId(0), 4)]);
}

#[test]
fn titan_keeps_a_job_off_a_node_whose_link_is_full() {
    let in_use = |burst_ms| {
        let story = Story::leaves(1, 5).set("[placement]\nnode_gpus = 4").model("m", 100, burst_ms);
        let story = story.job("model = 'm'\ngpus = 6").job("model = 'm'\ngpus = 6");
        let plan = json(&["plan", "--policy=titan"], &story.folder().path("stagger.toml"));
        (plan["nodes_in_use"].as_u64().unwrap(), plan["fragmentation"].as_f64().unwrap())
    };
    assert_eq!([in_use(40), in_use(60)], [(3, 0.0), (4, 0.25)]);
}

fn brute_force(free: &[u32], wanted: u32, so_far: &mut Holding) -> Option<(usize, usize, u32)> {
    if wanted == 0 {
        return Some(objectives(free, so_far));
    }
    let unused: Vec<_> =
        (0..free.len() as u32).filter(|&node| so_far.iter().all(|held| held.0.0 != node)).collect();
    let choices = unused.into_iter().flat_map(|node| {
        (1..=free[node as usize].min(wanted)).map(move |count| (NodeId(node), count))
    });
    let outcome = |choice: (NodeId, u32)| {
        so_far.push(choice);
        (brute_force(free, wanted - choice.1, so_far), so_far.pop()).0
    };
    choices.filter_map(outcome).min()
}

#[test]
fn sjf_bcos_contention_model() {
    let job =
        BatchJob { gpus: 4, whole_nodes: false, iterations: 1.0, compute_s: 1.0, send_s: 0.5 };
    let model = BatchModel::default();
    assert_near(model.iteration_s(&job, 1, 0), 1.0 + 0.0002, 1e-12);
    assert_near(model.iteration_s(&job, 2, 3), 1.0 + 0.5 * (3.0 + 0.1 * 2.0) + 0.0004, 1e-12);
}

#[test]
fn sjf_bco_schedules_a_batch_from_the_smallest() {
    let job = |gpus| format!("model = 'bert'\ngpus = {gpus}\niterations = 100");
    let story = Story::leaves(1, 2).job(&job(16)).job(&job(4)).job(&job(4));
    let plan = json(&["plan", "--policy=sjf-bco"], &story.folder().path("stagger.toml"));
    assert!(
        plan["jobs"][0]["start_s"].as_f64() > Some(18.0) && plan["jobs"][1]["start_s"].is_null()
    );
    let simulated = json(&["simulate", "--policy=sjf-bco"], &story.folder().path("stagger.toml"));
    assert!(
        simulated["jobs"][0]["wait_s"].as_f64() > Some(18.0)
            && simulated["jobs"][2]["wait_s"] == 0.0
    );
}

#[test]
fn cruxs_two_jobs() {
    let [first, second] =
        [2000.0, 1000.0].map(|ms| Sender { send_ms: ms, compute_ms: ms, nodes: 10.0 });
    // Each computes for as long as it sends: 37.5% and 41.7% of the two jobs' 24 seconds.
    assert_eq!(link_time(first, second, 12_000.0), [6000.0, 3000.0]);
    assert_eq!(link_time(second, first, 12_000.0), [6000.0, 4000.0]);
    assert_near(correction(second, first, 12_000.0), 1.5, 1e-9);
    assert_eq!(classes(&[first, second], |_, _| true, 2), [1, 0]);
}

#[test]
fn scarce_classes_part_the_jobs_that_contend() {
    let jobs = [4.0, 3.0, 2.0].map(|nodes| Sender { send_ms: 100.0, compute_ms: 100.0, nodes });
    assert_eq!(classes(&jobs, |a, b| a + b == 3, 2), [0, 0, 1]);
    assert_eq!(classes(&jobs, |a, b| a + b == 1, 2), [0, 1, 1]);
}

#[test]
fn the_correction_multiplies_a_jobs_intensity() {
    let sender = |ms, nodes| Sender { send_ms: ms, compute_ms: ms, nodes };
    let against_ten =
        |nodes| classes(&[sender(2000.0, 10.0), sender(1000.0, nodes)], |_, _| true, 2);
    assert_eq!([against_ten(8.0), against_ten(6.0)], [[1, 0], [0, 1]]);
}

#[test]
fn jobs_that_contend_and_cannot_take_turns_get_classes() {
    let story = Story::leaves(3, 2).model("m", 200, 90).model("slow", 1100, 90);
    let story = story.on("m", "a1,b1").on("slow", "a2,b2").on("m", "c[1-2]");
    let classes = |count| {
        let scheduler =
            story.clone().set(&"[[classes]]\ndscp = 10\n".repeat(count)).plan(Policy::DEFAULT);
        Vec::from_iter(verdicts(&scheduler).iter().map(|verdict| verdict.class))
    };
    assert_eq!([classes(0), classes(2)], [[None; 3], [Some(1), Some(0), None]]);
}

#[test]
fn in_an_all_to_all_each_rank_sends_every_other_an_equal_share() {
    let volume = Pattern::AllToAll.volume(5);
    // Six pairs of ranks are apart.
    assert_near(cross_traffic(Pattern::AllToAll, &[3, 2]), 6.0 * volume / 4.0, 1e-9);
    assert_eq!(cross_traffic(Pattern::AllToAll, &[5]), 0.0);
}

#[test]
fn a_placer_that_packs_gpus_or_follows_slurm_has_the_last_word() {
    let scenario = Story::leaves(2, 2).on("bert", "a1").scenario();
    let offered = Gpus { wanted: 8, nodes: machines(&[4; 4]), max_nodes: 4 };
    let offer = Offer { gpus: Some(offered), ..Offer::default() };
    let source = |policy: &str| {
        let request = scenario.jobs[0].request(policy.parse().unwrap());
        let answer = Scheduler::new(scenario.cluster.clone()).offer(request, &offer);
        answer.candidates().unwrap()[0].source
    };
    assert_eq!(
        ["titan", "slurm", "stagger"].map(source),
        [Source::Alternative, Source::Alternative, Source::BestFit]
    );
}

#[test]
fn lbsgf_takes_the_roomiest_of_the_least_used_nodes() {
    let mut nodes = machines(&[4, 1, 2, 3]);
    nodes.iter_mut().zip([40.0, 10.0, 20.0, 30.0]).for_each(|(node, s)| node.worked_s = s);
    let taken = |lambda| gpus::least_busy(&nodes, 3, lambda).unwrap();
    assert_eq!(taken(1.0), [(NodeId(2), 2), (NodeId(1), 1)]);
    assert_eq!(taken(2.0), [(NodeId(3), 3)]);
}

#[test]
fn in_a_batch_each_job_runs_its_time_and_no_gpu_works_past_theta() {
    let job = |iterations| BatchJob {
        gpus: 4,
        whole_nodes: false,
        iterations,
        compute_s: 2.0,
        send_s: 0.0,
    };
    let jobs = [job(10.0), job(30.0), job(10.0)];
    let rule = |_, nodes: &[GpuNode], _: &dyn Fn(NodeId) -> Vec<f64>| gpus::in_order(nodes, 4);
    let makespan_s = |servers: &[u32], theta_s| {
        let schedule = BatchModel::default().attempt(&jobs, &[0, 1, 2], servers, &rule, theta_s);
        schedule.map(|schedule| schedule.makespan_s.round())
    };
    assert_eq!(makespan_s(&[4, 4], 61.0), Some(60.0));
    assert_eq!([makespan_s(&[4], 101.0), makespan_s(&[4], 99.0)], [Some(100.0), None]);
}

#[test]
fn any_placement_combines_with_time_shifts() {
    let story = Story::leaves(2, 2).model("m", 200, 90).on("m", "a1,b1").wanting("m", 2);
    for placer in ["slurm", "titan", "sjf-bco", "zone"] {
        let paced = |addition: &str| {
            story
                .plan(format!("{placer}{addition}").parse::<Policy>().unwrap())
                .job(1)
                .unwrap()
                .verdict
                .slot
                .is_some()
        };
        assert_eq!(["", "+cassini", "+stagger"].map(paced), [false, true, true], "{placer}");
    }
}

#[test]
fn within_a_job_the_laggard_goes_first_and_between_jobs_the_leader() {
    let mut weigher = Weigher::default();
    for (megabytes, now_ms) in [([0, 0], 0.0), ([10, 10], 10.0), ([10, 10], 50.0), ([18, 12], 60.0)]
    {
        weigher.observe(&megabytes.map(|count| count << 20), now_ms);
    }
    assert_eq!(weigher.shares(&[7, 7], 0.75, 0.1), [0.25, 0.75]);
    assert_eq!(weigher.shares(&[7, 7], 0.75, 0.7), [0.5, 0.5]);
    assert_eq!(weigher.shares(&[7, 8], 0.75, 0.1), [0.75, 0.25]);
}

#[test]
fn a_fit_carries_over_to_sizes_that_never_ran() {
    let truth = Throughput {
        alpha_c: 0.05,
        beta_c: 0.004,
        alpha_r: 0.02,
        beta_r: 0.001,
        alpha_n: 0.15,
        beta_n: 0.01,
        gamma: 1.5,
    };
    let shapes = [1, 2, 3, 4].into_iter().flat_map(|nodes| {
        [8.0, 16.0, 32.0].map(|batch| Shape { nodes, replicas: 4 * nodes, batch })
    });
    let rows: Vec<_> = shapes
        .map(|shape| Observation { shape, step_s: truth.step_s(shape), sync_s: None })
        .collect();
    let far = Shape { nodes: 8, replicas: 32, batch: 64.0 };
    assert_near(Throughput::fit(&rows).step_s(far) / truth.step_s(far), 1.0, 0.03);
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn titans_objectives_match_brute_force(free in prop::collection::vec(1..=4_u32, 1..=4), wanted in 1..=9_u32) {
        let ours = by_titan(&free, wanted, usize::MAX);
        prop_assert!(ours.iter().flatten().all(|held| held.1 <= free[held.0.index()]));
        prop_assert_eq!(ours.map(|holding| objectives(&free, &holding)), brute_force(&free, wanted, &mut Vec::new()));
    }

    #[test]
    fn a_batch_never_overfills_a_node(sizes in prop::collection::vec(1..=12_u32, 1..8)) {
        let job = |&gpus| BatchJob { gpus, whole_nodes: false, iterations: 10.0, compute_s: 1.0, send_s: 0.1 };
        let jobs: Vec<_> = sizes.iter().map(job).collect();
        let schedule = BatchModel::default().schedule(&jobs, &[4, 8]).unwrap();
        for (start, size) in schedule.starts.iter().zip(&sizes) {
            prop_assert_eq!(start.holding.iter().map(|held| held.1).sum::<u32>(), *size);
            let running = schedule.starts.iter().filter(|other| (other.at_s..other.at_s + 10.0).contains(&start.at_s));
            let mut used = [0, 0];
            running.flat_map(|other| &other.holding).for_each(|held| used[held.0.index()] += held.1);
            prop_assert!(used[0] <= 4 && used[1] <= 8, "{used:?}");
        }
    }
}

use stagger::internal::workload::PAPER;
use stagger::internal::{
    Contender, Options, Outcome, Policy, Scenario, mean, paper, simulate, traces, workload,
};

use crate::corpus::corpus;
use crate::story::{Story, assert_near, assert_says, json, stagger, stdout};

fn run(story: &Story, policy: &str, seed: u64) -> Outcome {
    let scenario = story.scenario();
    simulate(&scenario, Options::new(&scenario, policy.parse::<Contender>().unwrap(), seed))
        .unwrap()
}

/// A model that never stops sending, with no noise, so that rates can be worked out by hand.
fn steady(leaves: u8, size: usize) -> Story {
    Story::leaves(leaves, size).set("[pacing]\nstragglers = { share = 0 }").model("m", 100, 100)
}

#[test]
fn flows_share_a_link_equally_and_a_ring_out_of_order_crosses_twice() {
    assert_near(run(&steady(2, 3).on("m", "a1,b1"), "slurm", 1).jobs[0].mean_ms, 100.0, 1e-3);
    assert_near(
        run(&steady(2, 3).on("m", "a1,b1").on("m", "a2,b2"), "slurm", 1).jobs[0].mean_ms,
        200.0,
        0.5,
    );
    let shuffled = steady(2, 3).on("m", "a1,b1,a2,b2");
    assert_near(run(&shuffled, "slurm", 1).jobs[0].mean_ms, 200.0, 1e-3);
    assert_near(run(&shuffled, "slurm+order", 1).jobs[0].mean_ms, 100.0, 1e-3);
    assert_near(run(&shuffled, "dedicated", 1).jobs[0].mean_ms, 100.0, 1e-3);
}

#[test]
fn what_a_job_cannot_use_on_one_link_goes_to_another() {
    let mut story = steady(4, 3).job("model = 'm'\nnodes = 'c1,d1'\niterations = 100");
    for nodes in ["a1,c2", "a2,b1", "a3,b2"] {
        story = story.on("m", nodes);
    }
    // Three jobs get a third of a's uplink each, which leaves two thirds of c's to the first.
    assert_near(run(&story, "slurm", 1).jobs[0].mean_ms, 150.0, 1.0);
}

#[test]
fn under_ecmp_two_rings_collide_in_one_direction_or_the_other_in_three_seeds_of_four() {
    let mut story = steady(2, 2).on("m", "a1,b1").on("m", "a2,b2");
    story.settings =
        story.settings.replace("oversubscription = 2", "routing = 'ecmp'\nuplinks = 2");
    story.topology =
        story.topology.replace("SwitchName=b Nodes=b[1-2]", "SwitchName=b Nodes=b[1-9]");
    assert_near(mean((0..60).map(|seed| run(&story, "slurm", seed).jobs[0].mean_ms)), 175.0, 15.0);
}

#[test]
fn a_seed_decides_everything_and_pacing_pays() {
    let story =
        Story::leaves(3, 2).model("m", 200, 60).on("m", "a1,b1").on("m", "b2,c1").on("m", "a2,c2");
    let mean_ms = |policy, seed| run(&story, policy, seed).mean_of(|job| job.mean_ms);
    assert_eq!(mean_ms("stagger", 1), mean_ms("stagger", 1));
    assert_ne!(mean_ms("stagger", 1), mean_ms("stagger", 2));
    assert!(mean_ms("stagger", 1) < 0.95 * mean_ms("slurm", 1).min(mean_ms("cassini", 1)));
}

#[test]
fn a_short_job_is_backfilled_and_a_long_one_waits() {
    let job = |count: usize, iterations: u32| {
        format!("model = 'm'\ncount = {count}\niterations = {iterations}")
    };
    let story =
        steady(1, 4).job(&job(2, 100)).job(&job(4, 100)).job(&job(2, 1000)).job(&job(2, 20));
    let waits: Vec<f64> =
        run(&story, "slurm", 1).jobs.iter().map(|job| job.wait_s.round()).collect();
    assert_eq!(waits, [0.0, 10.0, 20.0, 0.0]);
}

#[test]
fn a_job_that_can_never_fit_is_an_error() {
    let scenario = steady(1, 2).wanting("m", 3).scenario();
    for policy in ["stagger", "sjf-bco", "random"] {
        let error =
            simulate(&scenario, Options::new(&scenario, policy.parse::<Contender>().unwrap(), 1))
                .unwrap_err();
        assert_says(error, &["\"j0\" needs 3 nodes"]);
    }
}

#[test]
fn samples_agree_with_every_iteration() {
    let mut scenario = workload::example(1);
    scenario.jobs.truncate(40);
    let [exact, sampled] = [None, Some(40)].map(|sample| {
        simulate(&scenario, Options { sample, ..Options::new(&scenario, Policy::STOCK, 1) })
            .unwrap()
            .weighted_slowdown()
    });
    assert!(exact > 1.2);
    assert_near(sampled / exact, 1.0, 0.03);
}

#[test]
fn samples_of_a_crowd_agree_with_every_iteration() {
    for ratio in [4, 10] {
        let settings = format!("[fabric]\nnode_gbps = 100\noversubscription = {ratio}");
        let cluster = workload::leaves(10, 10, &settings, None).unwrap();
        let models = workload::models(&cluster, PAPER);
        let mix = workload::Mix { models, sizes: vec![2, 2, 4, 12], iterations: 200..=1000 };
        let policy: Contender = "random".parse().unwrap();
        // Once one job ends a little sooner, all later ones get other nodes, so one seed says little.
        let [exact, sampled] = [None, Some(16)].map(|sample| {
            mean((1..=6).map(|seed| {
                let jobs = mix.poisson(&cluster, 0.7, 150, seed);
                let scenario = Scenario { jobs, cluster: cluster.clone() };
                let options = Options { sample, ..Options::new(&scenario, policy, seed) };
                simulate(&scenario, options).unwrap().weighted_slowdown()
            }))
        });
        assert!(exact > 1.2);
        assert_near(sampled / exact, 1.0, 0.02);
    }
}

#[test]
fn every_scheduler_finishes_the_papers_workload() {
    for (servers, gpus) in [(24, 1), (6, 2)] {
        let scenario = paper::dynamic(paper::testbed(servers, gpus), PAPER, 1);
        for policy in "themis themis+cassini pollux pollux+stagger titan+stagger sjf-bco zone random fragment-first".split(' ') {
            let contender: Contender = policy.parse().unwrap();
            assert_eq!(contender.to_string(), policy);
            let outcome = simulate(&scenario, Options::new(&scenario, contender, 1)).unwrap();
            assert!(outcome.jobs.iter().all(|job| job.iterations >= 100.0 && job.mean_ms > 20.0), "{policy}");
        }
    }
}

#[test]
fn a_resized_job_is_judged_by_every_size_that_it_had() {
    for seed in 1..=5 {
        let scenario = paper::dynamic(paper::testbed(24, 1), PAPER, seed);
        let options = Options::new(&scenario, "pollux".parse::<Contender>().unwrap(), seed);
        let outcome = simulate(&scenario, options).unwrap();
        assert!(outcome.slowdowns().all(|slowdown| slowdown > 0.97), "{seed}");
    }
}

#[test]
fn pollux_lends_idle_gpus_and_themis_starts_a_newcomer_with_what_is_free() {
    let story = Story::leaves(2, 2).set("[placement]\nnode_gpus = 1");
    assert_eq!(run(&story.clone().wanting("resnet50", 2), "pollux", 1).jobs[0].nodes.len(), 4);
    let crowded =
        run(&story.wanting("bert", 3).job("model = 'bert'\ncount = 3\narrival_s = 1"), "themis", 1);
    assert_eq!((crowded.jobs[1].wait_s, crowded.jobs[1].nodes.len()), (0.0, 1));
}

#[test]
fn the_command_prints_jobs_and_has_an_example() {
    let folder = steady(2, 2).on("m", "a1,b1").folder();
    let job = &json(&["simulate", "--seed=3"], &folder.path("stagger.toml"))["jobs"][0];
    assert_eq!(
        *job,
        serde_json::json!({
            "name": "j0", "nodes": ["a1", "b1"], "mean_ms": 100.0, "p99_ms": 100.0, "wait_s": 0.0,
            "start_s": 0.0, "end_s": 50.035, "moves": 0,
        })
    );
    assert_says(stdout(stagger().arg("simulate")), &["Simulated", "slurm+order", "cassini"]);
}

#[test]
fn explain_names_the_winner_and_draws_the_circles() {
    let story =
        Story::leaves(4, 3).model("m", 200, 90).wanting("m", 4).wanting("m", 4).wanting("m", 4);
    let folder = story.folder();
    let explain = |job| {
        stdout(
            stagger()
                .args(["explain", job, "--svg"])
                .arg(folder.path("c.svg"))
                .arg("--scenario")
                .arg(folder.path("stagger.toml")),
        )
    };
    assert_says(explain("j1"), &["this is no record", "best fit", "c[1-3],d1", "chosen"]);
    assert_says(explain("j2"), &["It is paced", "Link b-root", "█"]);
    assert_says(
        std::fs::read_to_string(folder.path("c.svg")).unwrap(),
        &["b-root", "stroke-dasharray"],
    );
}

#[test]
#[ignore = "needs STAGGER_CORPUS"]
fn public_traces_load_and_run_on_the_lingjun_fabric() {
    let cluster = workload::leaves(8, 8, "", None).unwrap();
    for (file, jobs) in [
        ("pollux/traces/philly.csv", 82_247),
        ("pollux/workloads/workload-1.csv", 160),
        ("muri/cluster_trace.csv", 400),
    ] {
        let trace =
            traces::load(&corpus(file), &cluster, &workload::models(&cluster, workload::PAPER), 1)
                .unwrap();
        assert_eq!(trace.jobs.len() + trace.left_out, jobs, "{file}");
        assert!(trace.jobs.is_sorted_by_key(|job| job.arrival_s as u64));
    }
    let topology = corpus("lingjun-2023/topo.csv");
    assert_eq!(json(&["topology"], &topology)["nodes"], 847);
    let simulated = json(
        &["simulate", "--policy=stagger", "--topology", topology.to_str().unwrap(), "--trace"],
        &corpus("muri/cluster_trace.csv"),
    );
    assert_eq!(simulated["jobs"].as_array().unwrap().len(), 400);
}

#[test]
fn under_cassini_no_pair_of_close_periods_is_held_to_slots_that_collide() {
    // The 72 samples of a circle all fall on one instant of a period of 216 ms.
    for periods in [[216, 211], [215, 211], [144, 139], [288, 283]] {
        let story = Story::leaves(2, 2).model("x", periods[0], periods[0] * 100 / 216);
        let story = story.model("y", periods[1], periods[0] * 100 / 216);
        let story = story.on("x", "a1,b1").on("y", "a2,b2");
        let [unpaced, paced] = ["slurm", "cassini"].map(|it| mean(run(&story, it, 1).slowdowns()));
        assert!(paced <= 1.1 * unpaced, "{periods:?}: {paced} against {unpaced}");
    }
}

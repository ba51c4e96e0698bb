//! Whether pacing ever harms a job, in a thousand small clusters.

use stagger::internal::{Job, Options, Outcome, Policy, Scenario, Wants, mean, simulate, workload};

use crate::{each_seed, model, verdict};

const CASES: u64 = 1000;
const RUN_MS: f64 = 1_200_000.0;
const LIBRARY: [&str; 7] = ["vgg11", "bert", "roberta", "gpt1", "gpt2", "gpt3", "dlrm"];

/// Two to six jobs that run side by side for 20 minutes. Most come on random nodes; the others are
/// placed. A quarter are from the library, and the rest have one burst.
fn scenario(seed: u64) -> Scenario {
    let mut random = fastrand::Rng::with_seed(seed);
    let (leaves, size) = (random.usize(2..=5), random.usize(3..=6));
    let mut settings =
        format!("[fabric]\nnode_gbps = 50\noversubscription = {}\n", random.usize(2..=size));
    for number in 0..6 {
        let period_ms = random.u32(190..=230) * if random.u8(..6) == 0 { 2 } else { 1 };
        settings += &model(&format!("m{number}"), period_ms, random.u32(30..=110));
    }
    let cluster = workload::leaves(leaves, size, &settings, None).unwrap();
    let mut free: Vec<_> = cluster.fabric.tree.node_ids().collect();
    random.shuffle(&mut free);
    let mut jobs = Vec::new();
    for number in 0..random.usize(2..=6).min(free.len() / 3) {
        let nodes = free.split_off(free.len() - random.usize(2..=3));
        let name = match random.u8(..4) {
            0 => random.choice(LIBRARY).unwrap().to_owned(),
            _ => format!("m{}", random.usize(..=number)),
        };
        let model = cluster.config.models.get(&name).unwrap().clone();
        let iterations = (RUN_MS / model.profile(nodes.len(), 50.0).period_ms).round();
        let wants =
            if random.u8(..4) == 0 { Wants::Count(nodes.len()) } else { Wants::Nodes(nodes) };
        jobs.push(Job::new(name, Some(model), wants, iterations));
    }
    Scenario { cluster, jobs }
}

pub fn never_worse() {
    let results = each_seed(CASES, |seed| {
        let mut scenario = scenario(seed);
        let run = |scenario: &Scenario, policy: Policy| {
            simulate(scenario, Options::new(scenario, policy, seed)).unwrap()
        };
        let (ours, published) =
            (run(&scenario, Policy::DEFAULT), run(&scenario, Policy::PUBLISHED));
        for (job, ran) in scenario.jobs.iter_mut().zip(&ours.jobs) {
            job.wants = Wants::Nodes(ran.nodes.clone());
        }
        let unpaced = run(&scenario, Policy::STOCK);
        let losses = ours.jobs.iter().zip(&unpaced.jobs).map(|(a, b)| a.mean_ms / b.mean_ms - 1.0);
        let slowdown = |outcome: &Outcome| mean(outcome.slowdowns());
        let paced = ours.jobs.iter().any(|job| job.paced);
        let worst = losses.fold(0.0, f64::max);
        (
            worst,
            slowdown(&ours) / slowdown(&published) - 1.0,
            paced,
            [&ours, &published, &unpaced].map(slowdown),
        )
    });
    let report = |what: &str, limit: f64, values: Vec<f64>| {
        let over = values.iter().filter(|&&value| value > limit).count();
        let worst = 100.0 * values.into_iter().fold(0.0, f64::max);
        println!(
            "{what} by more than {}%: {over} of {CASES}, at worst {worst:.1}% (target 0): {}",
            100.0 * limit,
            verdict(over == 0)
        );
    };
    println!("simulated; jobs are paced in {} scenarios", results.iter().filter(|r| r.2).count());
    report("a job slower paced than unpaced", 0.02, results.iter().map(|r| r.0).collect());
    report("stagger behind cassini", 0.01, results.iter().map(|r| r.1).collect());
    let [ours, published, unpaced] = [0, 1, 2].map(|at| mean(results.iter().map(|r| r.3[at])));
    println!(
        "mean slowdown: stagger {ours:.3}, the same nodes unpaced {unpaced:.3}, cassini {published:.3}"
    );
}

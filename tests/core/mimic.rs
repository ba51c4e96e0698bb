//! `stagger mimic` in groups and on rails, on loopback. Each rank checks its own sums.

use std::process::{Output, Stdio};

use crate::story::{Story, assert_says, stagger};

const ONE_RAIL: &[&str] = &[".1"];
const TWO_RAILS: &[&str] = &[".1", ".2"];

/// Runs a rank for each list of suffixes. A burst is given by who sends to whom.
fn run(port: u16, bursts: &[&str], ranks: &[&[&str]]) -> Vec<Output> {
    let mut story = Story::leaves(1, 1).set("[models.m]\nperiod_ms = 30");
    for (at, traffic) in bursts.iter().enumerate() {
        let times = format!("start_ms = {}\nlength_ms = 4\ngbps = 0.1", 5 * at);
        story = story.set(&format!("[[models.m.bursts]]\n{times}\n{traffic}"));
    }
    let folder = story.folder();
    let hosts = vec!["127.0.0"; ranks.len()].join(",");
    let start = |(rank, suffixes): (usize, &&[&str])| {
        let mut command = stagger();
        command.args(["mimic", "--model=m", "--warmup=0", "--iterations=3", "--json"]);
        command.args([format!("--port={port}"), format!("--rank={rank}")]);
        command.args(["--hosts", &hosts, "--config"]).arg(folder.path("stagger.toml"));
        command.args(suffixes.iter().map(|suffix| format!("--host-suffix={suffix}")));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let children: Vec<_> = ranks.iter().enumerate().map(start).collect();
    children.into_iter().map(|child| child.wait_with_output().unwrap()).collect()
}

#[test]
fn every_pattern_gives_the_right_sums_in_groups_of_any_size() {
    for pattern in ["ring", "all-to-all", "parameter-server", "pipeline"] {
        // Seven ranks leave a smaller last group, or a rank with no group.
        let groups = ["", "group = 4", "group = 3\nstride = 2", "stride = 4"];
        let bursts = groups.map(|groups| format!("pattern = '{pattern}'\n{groups}"));
        for rails in [ONE_RAIL, TWO_RAILS] {
            let outputs = run(23300, &bursts.each_ref().map(String::as_str), &[rails; 7]);
            for Output { status, stderr, .. } in &outputs {
                assert!(status.success(), "{pattern}: {}", String::from_utf8_lossy(stderr));
            }
            let report: serde_json::Value = serde_json::from_slice(&outputs[0].stdout).unwrap();
            assert_eq!(report["nodes"], serde_json::json!(vec!["127.0.0.1"; 7]));
        }
    }
}

#[test]
fn ranks_with_unlike_numbers_of_rails_say_so() {
    let outputs = run(23400, &[""], &[ONE_RAIL, TWO_RAILS]);
    let said = |rank: usize| String::from_utf8_lossy(&outputs[rank].stderr);
    assert_says(said(0), &["the number of rails is 1 here, but 2 on rank 1"]);
    assert_says(said(1), &["the number of rails is 2 here, but 1 on rank 0"]);
}

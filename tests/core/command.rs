//! The command line's fixed interfaces.

use serde_json::json;

use crate::story::{Folder, Story, assert_says, json, refusal, stagger, stdout};

#[test]
fn topology_lists_switches_with_their_own_nodes() {
    let folder = Folder::with(&[("t.conf", "SwitchName=a Nodes=n[1-2]\nSwitchName=r Switches=a")]);
    let expected = json!({"nodes": 2, "switches": [
        {"name": "a", "children": [], "nodes": ["n1", "n2"]},
        {"name": "r", "children": ["a"], "nodes": []},
    ]});
    assert_eq!(json(&["topology"], &folder.path("t.conf")), expected);
}

#[test]
fn plan_gives_jobs_slots_and_links() {
    let story = Story::leaves(2, 3).model("m", 200, 90).on("m", "a1,b1").on("m", "a2,b2");
    let folder = story.wanting("bert", 1).folder();
    let plan = json(&["plan"], &folder.path("stagger.toml"));
    let [paced, free] = [&plan["jobs"][0], &plan["jobs"][2]];
    assert_eq!((&paced["name"], &paced["nodes"]), (&json!("j0"), &json!(["a1", "b1"])));
    assert!(paced["slot"]["shift_ms"].is_u64() && free["slot"].is_null());
    assert!(paced["predicted_ms"].as_f64() > paced["slot"]["period_ms"].as_f64());
    assert_eq!(plan["links"][0], json!({"name": "a-root", "jobs": ["j0", "j1"], "score": 1.0}));
    let stock = json(&["plan", "--policy", "slurm"], &folder.path("stagger.toml"));
    assert!(stock["jobs"][0]["slot"].is_null());
}

#[test]
fn bad_input_is_status_1_and_wrong_usage_2() {
    let folder = Story::leaves(2, 2).wanting("bert", 5).folder();
    let message = refusal(stagger().arg("plan").arg(folder.path("stagger.toml")));
    assert_says(message, &["stagger.toml: line 4: ", "needs 5 nodes"]);
    assert_says(refusal(stagger().args(["topology", "nowhere.conf"])), &["nowhere.conf: No such"]);
    assert_says(refusal(stagger().arg("status")), &["cannot run squeue"]);
    assert_eq!(
        stagger().args(["plan", "x", "--policy=no"]).output().unwrap().status.code(),
        Some(2)
    );
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let story = Story::leaves(1, 2).set("[[jobs]]\nname = \"x\\u001b[2J\\ty\"\ncount = 1");
    let table = stdout(stagger().arg("plan").arg(story.folder().path("stagger.toml")));
    assert!(table.contains("[2J") && !table.contains('\u{1b}'));
}

#[test]
fn explain_draws_each_burst_where_its_slot_puts_it() {
    let story = Story::leaves(2, 2).model("m", 200, 90).on("m", "a1,b1").on("m", "a2,b2");
    let folder = story.folder();
    let text =
        stdout(stagger().args(["explain", "j0", "--scenario"]).arg(folder.path("stagger.toml")));
    let row =
        |job| text.lines().find(|line| line.starts_with(job)).unwrap().rsplit(' ').next().unwrap();
    let sending = |job| Vec::from_iter(row(job).chars().map(|cell| cell == '█'));
    let (first, second) = (sending("j0"), sending("j1"));
    assert!(first.contains(&true) && second.contains(&true), "{text}");
    assert!(!first.iter().zip(&second).any(|(a, b)| *a && *b), "{text}");
}

#[test]
fn a_file_with_no_jobs_and_an_unknown_model_are_said_to_be_so() {
    let folder = Story::leaves(1, 2).folder();
    let output = stagger().arg("plan").arg(folder.path("stagger.toml")).output().unwrap();
    assert_says(String::from_utf8_lossy(&output.stderr), &["lists no [[jobs]]"]);
    assert_says(
        refusal(stagger().args(["profile", "show", "brt"])),
        &["\"brt\"", "there are bert, "],
    );
}

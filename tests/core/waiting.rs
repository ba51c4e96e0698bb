//! Waiting and moving in the simulator, their settings, and what `replay` advises.

use serde_json::Value;
use stagger::internal::{Config, tag};

use crate::story::{Story, assert_near, assert_says, json, stagger, stdout};

/// Job 2 wants two nodes while only a2 and b2 are free. Job 1 leaves leaf c after `ends_s`.
fn crowded(settings: &str, ends_s: u32, more: &str) -> Value {
    let story = Story::leaves(3, 2)
        .set(settings)
        .model("m", 200, 150)
        .job("model = 'm'\nnodes = 'a1,b1'\niterations = 4000")
        .job(&format!("model = 'm'\nnodes = 'c1,c2'\niterations = {}", 5 * ends_s))
        .job(&format!("model = 'm'\ncount = 2\narrival_s = 1\niterations = 2000\n{more}"));
    json(&["simulate", "--policy=stagger"], &story.folder().path("stagger.toml"))["jobs"][2].take()
}

fn number(job: &Value, key: &str) -> f64 {
    job[key].as_f64().unwrap()
}

fn is_on_c(job: &Value) -> bool {
    job["nodes"] == serde_json::json!(["c1", "c2"])
}

#[test]
fn a_job_waits_only_if_allowed_and_if_nodes_should_come_in_time() {
    let (at_once, patient) = (crowded("", 20, ""), crowded("[waiting]\nmax_share = 0.15", 20, ""));
    assert!(!is_on_c(&at_once) && number(&at_once, "wait_s") == 0.0);
    assert!(is_on_c(&patient));
    assert_near(number(&patient, "start_s"), 20.0, 1.5);
    assert!(number(&patient, "end_s") < number(&at_once, "end_s") - 50.0);
    assert_eq!(number(&crowded("[waiting]\nmax_share = 0.15", 600, ""), "wait_s"), 0.0);
}

#[test]
fn no_wait_passes_either_bound() {
    for ends_s in [5, 12, 20, 30, 45, 70] {
        for (keys, bound_s) in
            [("max_s = 10", 10.0), ("max_share = 0.05", 20.0), ("max_s = 0", 0.0)]
        {
            let job = crowded(&format!("[waiting]\n{keys}"), ends_s, "");
            assert!(number(&job, "wait_s") <= bound_s + 0.01, "{keys}, {ends_s} s: {job}");
        }
    }
}

#[test]
fn a_job_moves_only_with_both_consents_and_if_that_pays_twice() {
    let moving = |restart_s: u32| format!("[moving]\nenabled = true\nrestart_s = {restart_s}");
    let moved = crowded(&moving(10), 20, "movable = true");
    assert!(is_on_c(&moved) && moved["moves"] == 1);
    // Its 400 s alone, what it lost before the move, and the restart.
    assert_near(number(&moved, "end_s") - number(&moved, "start_s"), 425.0, 10.0);
    for job in [
        crowded("", 20, "movable = true"),
        crowded(&moving(10), 20, ""),
        crowded(&moving(200), 20, "movable = true"),
    ] {
        assert!(!is_on_c(&job) && job["moves"] == 0, "{job}");
    }
}

#[test]
fn a_partition_overrides_single_keys() {
    let text = "[waiting]\nmax_share = 0.1\n[partitions.a.waiting]\nmax_s = 60\n\
                [partitions.b.waiting]\nmax_s = 0\n[partitions.b.moving]\nenabled = true";
    let config = Config::parse(text, "stagger.toml".as_ref()).unwrap();
    let [a, b, c] = ["a", "b", "c"].map(|name| config.levers_in(name));
    assert_eq!([a, b, c].map(|it| it.waiting.bound_s(1000.0)), [60.0, 0.0, 100.0]);
    assert_eq!([a, b, c].map(|it| it.moving.is_on()), [false, true, false]);
    for bad in ["[waiting]\nmax_share = 15", "[waiting]\nmax_s = -1", "[moving]\nmax_at_once = 0"] {
        assert!(Config::parse(bad, "stagger.toml".as_ref()).is_err(), "{bad}");
    }
}

#[test]
fn an_owners_words_are_whole_words_in_any_case() {
    for comment in [
        "model:m Stagger:Movable",
        "stagger:movable,model:m",
        r#"{"stagger":"model:m stagger:movable"}"#,
    ] {
        assert!(tag::is_movable(comment) && !tag::will_not_wait(comment), "{comment}");
        assert_eq!(tag::with_settings(comment).unwrap(), "m");
    }
    assert!(tag::will_not_wait("model:m;STAGGER:NOWAIT"));
    assert!(tag::will_not_wait("stagger:no-wait") && tag::is_movable("stagger:Moveable"));
    assert!(!tag::is_movable("model:m not-stagger:movable stagger:movables"));
}

#[test]
fn simulate_says_that_a_built_in_cluster_takes_no_settings() {
    let said = stagger().args(["simulate", "--workload=snapshot", "--config=none"]).output();
    assert_says(String::from_utf8(said.unwrap().stderr).unwrap(), &["ignored without --topology"]);
}

#[test]
fn replay_advises_a_lever_only_where_it_pays() {
    let advice = |story: Story| {
        let folder = story.model("m", 200, 100).folder();
        let row = |at: u32| {
            let (start, nodes) = (1_700_000_000 + 30_000 * (at / 2), ["a[1-2],b1", "b2,c[1-2]"]);
            format!("{at}|{start}|{}|{}\n", start + 29_000, nodes[at as usize % 2])
        };
        let rows = String::from_iter((2..20).map(row));
        std::fs::write(folder.path("history"), format!("JobID|Start|End|NodeList\n{rows}"))
            .unwrap();
        let run = |options: &[&str]| {
            let words = ["replay", "history", "topology.conf", "--mix=m,n", "--seeds=6"];
            stdout(stagger().current_dir(folder.path("")).args(words).args(options))
        };
        (run(&[]), serde_json::from_str::<Value>(&run(&["--json"])).unwrap()["advice"].take())
    };
    // Every two jobs share b's uplink, wherever they are. Their periods allow no slots.
    let story = Story::leaves(3, 2).model("n", 290, 130);
    let (text, levers) = advice(story.clone());
    assert_says(
        text,
        &["Switch on yielding: ", "Add to stagger.toml:\n[yielding]\nenabled = true"],
    );
    let verdict =
        |at: usize| (levers[at]["lever"].as_str().unwrap(), levers[at]["recommended"] == true);
    assert_eq!([0, 1, 2].map(verdict), [("yielding", true), ("waiting", false), ("moving", false)]);

    let mut roomy = story;
    roomy.settings = roomy.settings.replace("oversubscription = 2", "oversubscription = 1");
    assert_says(advice(roomy).0, &["no clear gain here, so leave them off"]);
}

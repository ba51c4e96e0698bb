use std::cell::RefCell;

use serde_json::{Value, json};
use stagger::internal::monitoring::Monitor;
use stagger::internal::{Metric, Monitoring, UnixTime, conf, monitoring};

use super::{Read, read};
use crate::story::{Folder, Story, assert_near, assert_says, stagger};

fn latency(leaf: char, lost: u32, label: &str) -> Value {
    json!({
        "test": {"spec": {"source": format!("{leaf}1"), "dest": format!("{leaf}2")}},
        "result": {"packets-sent": 200, "packets-lost": lost, "histogram-latency": {label: 150}},
    })
}

/// The leaf that a job gets, of `a` and `b`, and the warnings. With nothing measured it is `a`.
#[track_caller]
fn placed(name: &str, text: &str) -> (char, String) {
    let folder = Story::leaves(2, 2).set("[health]\nfolder = 'h'").wanting("bert", 2).folder();
    std::fs::create_dir(folder.path("h")).unwrap();
    std::fs::write(folder.path("h").join(name), text).unwrap();
    let Read { value, said } =
        read(stagger().args(["plan", "--policy=zone"]).arg(folder.path("stagger.toml")), b"");
    (value["jobs"][0]["nodes"][0].as_str().unwrap().chars().next().unwrap(), said)
}

#[track_caller]
fn value(name: &str, text: &str, metric: Metric) -> f64 {
    let samples = monitoring::read(&Folder::with(&[(name, text)]).path(name)).unwrap().0;
    samples.iter().find(|it| it.measurement.metric == metric).unwrap().measurement.value
}

#[test]
fn a_delay_is_read_in_the_unit_that_its_file_gives() {
    for (width, label) in [(json!(null), "0.4"), (json!(0.0001), "4"), (json!("1e-6"), "400")] {
        let mut run = latency('a', 0, label);
        run["test"]["spec"]["bucket-width"] = width;
        assert_near(value("x.json", &run.to_string(), Metric::DelayMs), 0.4, 1e-9);
    }
    assert_near(value("x.csv", "src,dst,RTT (us)\na,b,800", Metric::DelayMs), 0.4, 1e-9);
    let grid = json!({
        "rows": [{"name": "a"}], "columnNames": ["b"], "grid": [[[{"message": "Mean RTT is 0.8ms"}]]],
    });
    assert_near(value("x.json", &grid.to_string(), Metric::DelayMs), 0.4, 1e-9);
    assert_near(value("x.csv", "src,dst,loss\na,b,2.5 %", Metric::Loss), 0.025, 1e-9);
}

#[test]
fn a_record_that_is_of_no_use_is_named_and_the_others_count() {
    let (sick, sound) = (latency('a', 30, "0.2"), latency('b', 0, "0.2"));
    assert_eq!(placed("x.json", &json!([sick, sound]).to_string()), ('b', String::new()));
    let test = json!({"spec": {"source": "a1", "dest": "b1"}});
    for (bad, cause) in [
        (json!({"test": test, "result": {"paths": []}}), "not a latency"),
        (json!({"test": test, "result": {"succeeded": false}}), "failed"),
        (json!({"test": test, "result": {"loss": 7}}), "out of range"),
        (json!({"test": test, "result": {"histogram-latency": {"-3.1": 9}}}), "clocks"),
        (json!({"test": test, "end-time": "noon", "result": {"loss": 0}}), "its time"),
        (json!(null), "names no hosts"),
    ] {
        let (leaf, said) = placed("x.json", &json!([sick, bad, sound]).to_string());
        assert_eq!(leaf, 'b');
        assert_says(said, &["x.json: record 2", cause, "left out"]);
    }
    let lines = format!("{sick}\n{{\"test\": \n{sound}\n");
    let rows = |bad: &str| format!("src,dst,loss\na1,a2,0.1\n{bad}\nb1,b2,0\n");
    for (name, text, cause) in [
        ("x.jsonl", lines, "line 2: not JSON"),
        ("x.csv", rows("a1,b1,timeout"), "line 3: loss: \"timeout\""),
        ("x.csv", rows("a1,b1,NaN"), "line 3: the row has no value"),
        ("x.csv", rows("a1"), "line 3: 1 cells"),
    ] {
        let (leaf, said) = placed(name, &text);
        assert_eq!(leaf, 'b');
        assert_says(said, &[cause, "left out"]);
    }
}

#[test]
fn measurements_that_are_not_used_say_why() {
    for (name, text, cause) in [
        ("x.csv", "src,dst,loss\n198.51.100.1,198.51.100.2,0.1", "named \"198.51.100.1\""),
        ("x.csv", "src,dst,loss\nb1,b2,0.2\nb1-ib,b2,0\na1,a2,0.1", "1 of 3 measurements"),
        ("x.csv", "src,dst,loss\nb1,b1,0\nb2,b2,0", "no path from \"b1\" to \"b1\""),
        ("x.csv", "src,dst,loss,time\na1,a2,0.1,2019-05-01 10:00", "older than max_age_s"),
        ("x.csv", "src,dst,loss,time\na1,a2,0.1,2999-05-01 10:00", "more than a day ahead"),
        ("x.csv", "src,dst,loss\na1,a2,0.1\na1,a2,0", "same path and time"),
        ("x.csv", "src,dst,loss,Latency\na1,a2,0,90", "\"Latency\" has no known name"),
        ("x.txt", "src,dst,loss\na1,a2,0.1", "and not \"x.txt\""),
        ("x.json", "[]", "no fresh measurement"),
    ] {
        let (leaf, said) = placed(name, text);
        assert_eq!(leaf, 'a', "{text}");
        assert_says(said, &[cause]);
    }
    let named = "src,dst,loss\nA1.example.org:9100,a2:861,0.1";
    assert_eq!(placed("x.csv", named), ('b', String::new()));
}

thread_local!(static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

struct Log;

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        LINES.with_borrow_mut(|lines| lines.push(record.args().to_string()));
    }

    fn flush(&self) {}
}

#[test]
fn the_log_tells_of_each_change_once() {
    log::set_logger(&Log).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    let row = |row| format!("src,dst,loss,time\n{row},0,500\n");
    let folder = Folder::with(&[("h/one.csv", &row("k1,k2")), ("h/two.csv", &row("k1,q9"))]);
    let tree = conf::shown_tree("SwitchName=x Nodes=k[1-2].example.org").unwrap();
    let settings = Monitoring { folder: Some("h".into()), ..Monitoring::default() };
    let mut monitor = Monitor::default();
    let mut look = || {
        monitor.refresh(&settings, &folder.path("stagger.toml"), UnixTime::from_ms(600_000));
        monitor.check_hosts([&*tree]);
        LINES.take().join("\n")
    };
    assert_says(look(), &["read 2 measurements from \"one.csv\", \"two.csv\"", "named \"q9\""]);
    assert_eq!(look(), "");
    std::fs::write(folder.path("h/one.csv"), row("k1,k2") + "k1,k2,0,501\n").unwrap();
    assert_eq!(
        look(),
        format!("{}: read 2 measurements from \"one.csv\"", folder.path("h").display())
    );
}

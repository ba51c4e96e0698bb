//! What `explain`, `status` and `doctor` say, as far as that needs no Slurm.

use std::process::Command;

use serde_json::{Value, json};
use stagger::internal::JobName;

use crate::story::{Folder, Story, assert_says, json, refusal, stagger, stdout};

fn pair() -> Folder {
    Story::leaves(2, 2).model("m", 200, 90).on("m", "a1,b1").on("m", "a2,b2").folder()
}

/// A cluster's files, with the partitions `main` and `train`.
fn site(stagger_toml: &str) -> Folder {
    let folder = Folder::with(&[
        ("topology.conf", &Story::leaves(2, 2).topology),
        ("stagger.toml", &format!("{stagger_toml}\n[fabric]\nnode_gbps = 50\n")),
        ("state/stagger/decisions.jsonl", ""),
    ]);
    let slurm_conf = format!(
        "ClusterName=c\nStateSaveLocation={}\nNodeName=a[1-2],b[1-2]\n\
         PartitionName=DEFAULT Nodes=ALL\nPartitionName=main\nPartitionName=train\n",
        folder.path("state").display()
    );
    std::fs::write(folder.path("slurm.conf"), slurm_conf).unwrap();
    folder
}

/// A site whose journal has job 7, which shares its links with one other.
fn with_journal(observed: bool) -> (Folder, Value) {
    let explained = json(&["explain", "j0", "--scenario"], &pair().path("stagger.toml"));
    let mut decision = explained["decision"].clone();
    (decision["job"], decision["observed"]) = (json!("7"), json!(observed));
    let entry = json!({"version": 1, "time_ms": 0, "first": true, "decision": decision});
    let folder = site("");
    std::fs::write(folder.path("state/stagger/decisions.jsonl"), entry.to_string()).unwrap();
    (folder, decision)
}

fn explain(site: &Folder) -> Command {
    let mut command = stagger();
    command.env("SLURM_CONF", site.path("slurm.conf")).arg("explain");
    command
}

fn checks(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    let checks = findings.map(|finding| finding["check"].as_str().unwrap());
    checks.filter(|&check| check != "off").collect()
}

#[test]
fn a_slot_is_put_in_words_and_figures_are_marked_as_predicted() {
    let folder = pair();
    let (scenario, svg) = (folder.path("stagger.toml"), folder.path("c.svg"));
    let slot = &json(&["plan"], &scenario)["jobs"][1]["slot"];
    let (period, shift) = (&slot["period_ms"], &slot["shift_ms"]);
    let planned = stdout(stagger().arg("plan").arg(&scenario));
    let explained = stdout(
        stagger().args(["explain", "j1", "--scenario"]).arg(scenario).arg("--svg").arg(&svg),
    );
    for text in [planned, explained, std::fs::read_to_string(svg).unwrap()] {
        assert_says(&text, &[&format!("{shift} ms into every {period} ms"), "predicted"]);
        assert!(!text.contains(&format!("{period}+{shift}")), "{text}");
    }
}

#[test]
fn an_observed_job_is_told_in_the_conditional_with_its_unpaced_time() {
    let (folder, decision) = with_journal(true);
    let [paced, unpaced] =
        ["predicted_ms", "unpaced_ms"].map(|key| decision[key].as_f64().unwrap());
    assert!(paced + 10.0 < unpaced);
    let text = stdout(explain(&folder).arg("7"));
    assert_says(
        &text,
        &[
            "not paced: stagger only observes",
            &format!("Predicted: {unpaced:.0} ms an iteration."),
            "it would be paced",
            &format!("would take a predicted {paced:.0} ms"),
        ],
    );
    assert!(!text.contains("is paced") && !text.contains("was paced"), "{text}");
}

#[test]
fn a_record_that_slurm_does_not_confirm_is_told_in_the_past_and_its_order_as_a_plan() {
    let text = stdout(explain(&with_journal(false).0).arg("7"));
    assert_says(&text, &["cannot run squeue", "It was paced", "That order is a plan"]);
}

#[test]
fn explain_needs_an_id_only_outside_a_job() {
    let (folder, _) = with_journal(false);
    assert_says(stdout(explain(&folder).env("SLURM_JOB_ID", "7")), &["Job 7, model m"]);
    let outside = explain(&folder).output().unwrap();
    assert_eq!(outside.status.code(), Some(2));
    assert_says(String::from_utf8(outside.stderr).unwrap(), &["name a job"]);
}

#[test]
fn job_ids_are_read_as_slurm_prints_them() {
    for (text, name) in
        [("2", JobName::Id(2)), ("2_0", JobName::Task(2, 0)), (" 2+1\r", JobName::Component(2, 1))]
    {
        assert_eq!((text.parse(), name.to_string()), (Ok(name), text.trim().to_owned()));
    }
    assert_eq!(["2.0", "2_1.batch"].map(str::parse), [Ok(JobName::Id(2)), Ok(JobName::Task(2, 1))]);
    for text in ["0", "2_", "2_[1-3]", "2_1+1", "2,3", "bert", "99999999999"] {
        assert_says(refusal(stagger().args(["explain", text])), &["is no job id, such as"]);
    }
}

#[test]
fn doctor_says_where_jobs_wait_and_where_a_policy_keeps_them_from_it() {
    let folder = site("[waiting]\nmax_s = 60\n[partitions.train]\npolicy = \"cassini\"");
    assert_says(
        stdout(stagger().arg("doctor").arg(folder.path("slurm.conf"))),
        &["the policy of train can neither", "wait in main, and move in no partition"],
    );
}

#[test]
fn doctor_gives_each_partitions_mode_and_says_that_it_is_only_the_files() {
    let active = "[partitions.train]\nmode = \"active\"";
    for (text, modes, warnings) in [
        (String::new(), ["active", "active"], &[][..]),
        ("mode = \"observe\"".into(), ["observe", "observe"], &[]),
        (format!("mode = \"observe\"\n{active}"), ["observe", "active"], &["override"]),
        (format!("paused = true\nmode = \"observe\"\n{active}"), ["paused", "paused"], &["paused"]),
    ] {
        let folder = site(&text);
        let report = json(&["doctor"], &folder.path("slurm.conf"));
        assert_eq!(report["in_force"]["partitions"], json!({"main": modes[0], "train": modes[1]}));
        assert_eq!((&report["in_force"]["source"], &*checks(&report)), (&json!("file"), warnings));
        let said = stdout(stagger().arg("doctor").arg(folder.path("slurm.conf")));
        assert_says(&said, &["the controller's may differ", &format!("train      {}", modes[1])]);
        assert_eq!(said.contains("`paused = true`"), !warnings.is_empty());
    }
}

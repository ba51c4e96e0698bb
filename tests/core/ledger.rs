//! `stagger report` on histories that are made up here, and `stagger collect` on servers that fail.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;
use stagger::internal::{
    Adder, Blame, Cause, Gain, Laps, Loss, Places, Record, Run, Spell, Treatment, history,
};

use crate::story::{Folder, assert_near, assert_says, refusal, stagger, stdout};

const HOUR_MS: u64 = 3_600_000;
const START_MS: u64 = 1_700_000_000_000;
/// A line as release 52ad764 wrote it.
const JOURNAL: &str = r#"{"version":1,"time_ms":1600000000000,"first":true,"decision":{"job":"7","model":"bert","policy":"stagger","observed":false,"nodes":"n[1-2]","period_ms":200.0,"slot":null,"reason":"paced","predicted_ms":210.0,"unpaced_ms":240.0,"placement":null,"links":[]}}"#;

/// An hour of a job on 10 GPUs, of which it lost a share to job 1.
fn hour(job: u32, at: u64, treatment: Treatment, share: f64) -> Spell {
    let (from_ms, ms) = (START_MS + at * HOUR_MS, HOUR_MS as f64);
    let at = Places { links: vec!["a-root".into(), "b-root".into()], ..Places::default() };
    let causes = vec![Cause { job: Some(1), ..Cause::new(Blame::Shared, share * ms, at) }];
    let (all, best_ms, predicted_ms) = (Laps(1000.0, ms), (1.0 - share) * ms, 0.9 * ms);
    let run = Run {
        job,
        started_ms: from_ms,
        gpus: 10,
        account: format!("lab{}", job % 2),
        treatment,
        ..Run::default()
    };
    let loss = Loss { all, best_ms, predicted_ms, causes, ..Loss::default() };
    Spell { run, from_ms, to_ms: from_ms + HOUR_MS, last: true, loss }
}

fn state(spells: impl IntoIterator<Item = Spell>) -> Folder {
    let folder = Folder::with(&[("decisions.jsonl", JOURNAL)]);
    let records = Vec::from_iter(spells.into_iter().map(|it| Record::Spell(it.into())));
    history::append(&folder.path(""), &records, 1 << 20).unwrap();
    folder
}

fn report(state: &Folder, since: &str) -> Command {
    let mut command = stagger();
    command.args(["report", "--since", since, "--state"]).arg(state.path(""));
    command
}

fn json(state: &Folder, since: &str) -> Value {
    serde_json::from_str(&stdout(report(state, since).arg("--json"))).unwrap()
}

#[test]
fn the_loss_adds_up_by_link_job_and_account_since_the_time_asked_for() {
    let state = state(
        [(2, 0.1), (3, 0.3), (4, 0.2)]
            .map(|(job, share)| hour(job, job.into(), Treatment::Observed, share)),
    );
    let all = json(&state, "2020-01-01");
    let rows = |list: &str| {
        let row = |it: &Value| {
            format!(
                "{} {:.1}",
                it.get("id").unwrap_or(&it["name"]),
                it["lost_gpu_hours"].as_f64().unwrap()
            )
        };
        Vec::from_iter(all[list].as_array().unwrap().iter().map(row)).join(", ").replace('"', "")
    };
    assert_eq!(
        ["by_link", "by_job", "by_account", "by_neighbour"].map(rows),
        ["a-root 3.0, b-root 3.0", "3 3.0, 4 2.0, 2 1.0", "lab0 3.0, lab1 3.0", "1 6.0"]
    );
    assert_near(all["predictions"]["median"].as_f64().unwrap(), 0.1, 0.002);
    assert_eq!(all["earlier"], serde_json::json!({"jobs": 1, "predicted_saving": 0.125}));
    assert_says(
        stdout(&mut report(&state, "2020-01-01")),
        &["6.00 GPU-hours", "20.0% of the 30.0", "only observed", "12.5%"],
    );

    let late = json(&state, &((START_MS + 7 * HOUR_MS / 2) / 1000).to_string());
    assert_near(late["lost_gpu_hours"].as_f64().unwrap(), 3.5, 1e-9);
    for since in ["7d", "7D", "2 weeks", "36h"] {
        assert_says(
            stdout(&mut report(&state, since)),
            &["too little data", "needs one tagged job"],
        );
    }
    assert_says(refusal(&mut report(&state, "2999-01-01")), &["in the future"]);
    assert_says(refusal(&mut report(&Folder::with(&[]), "7d")), &["is not stagger's folder"]);
    for since in ["7", "soon", "03/04/2026"] {
        assert_eq!(report(&state, since).output().unwrap().status.code(), Some(2), "{since}");
    }
}

#[test]
fn too_few_controls_give_no_interval_and_the_time_that_is_still_needed() {
    let week = |controls: u32| {
        let arm =
            |job| if job < controls { (Treatment::Control, 0.3) } else { (Treatment::Active, 0.1) };
        state(
            (0..40).map(|job| {
                hour(job, job.into(), arm(job).0, arm(job).1 + 0.001 * f64::from(job % 3))
            }),
        )
    };
    assert_says(stdout(&mut report(&week(0), "2020-01-01")), &["stock_share"]);
    assert_says(
        stdout(&mut report(&week(2), "2020-01-01")),
        &["needs 5 control jobs", "about 3 more days"],
    );
    let total = &json(&week(10), "2020-01-01")["given_back"]["total"];
    // 30 jobs did 270 GPU-hours of work, for which controls lose 3/7 and not 1/9.
    assert_near(total["low"].as_f64().unwrap(), 270.0 * (3.0 / 7.0 - 1.0 / 9.0), 1.5);
    assert!(
        total["gpu_hours"].as_f64() > total["low"].as_f64()
            && total["high"].as_f64() > total["gpu_hours"].as_f64()
    );
}

#[test]
fn the_tasks_of_an_array_count_as_one_draw() {
    let task = |job: u32| {
        let mut spell =
            hour(job, 0, [Treatment::Control, Treatment::Active][job as usize % 2], 0.1);
        spell.run.drawn_as = Some(job % 2);
        spell
    };
    let all = json(&state((2..400).map(task)), "2020-01-01");
    assert_eq!(
        (&all["control_jobs"], &all["given_back"]["total"]["units"]),
        (&199.into(), &1.0.into())
    );
}

#[test]
fn the_interval_of_the_free_laps_holds_the_truth_although_neighbours_vary_together() {
    for gain in [0.0, 0.1] {
        let holds = |&seed: &u64| {
            let (mut random, mut adder, mut paced_gpu_hours) =
                (fastrand::Rng::with_seed(seed), Adder::new(0), 0.0);
            for at in 0..168 {
                let (is_free, shock) = (random.bool(), 0.2 * (random.f64() - 0.5));
                for job in 0..6 {
                    let mut spell = hour(10 * at as u32 + job, at, Treatment::Active, 0.0);
                    let free_ms = 3600.0 * (1.0 + gain + shock + 0.1 * (random.f64() - 0.5));
                    spell.loss.paced = Laps(900.0, 900.0 * 3600.0);
                    spell.loss.free =
                        if is_free { Laps(60.0, 60.0 * free_ms) } else { Laps::default() };
                    paced_gpu_hours += 9.0;
                    adder.add(Record::Spell(spell.into()));
                }
            }
            let Gain::Measured { low, high, .. } = adder.finish().given_back.turns else {
                panic!("no interval")
            };
            assert!(high - low < 0.06 * paced_gpu_hours);
            (low..=high).contains(&(gain * paced_gpu_hours))
        };
        assert!((0..200).filter(holds).count() >= 180);
    }
}

/// Runs `stagger collect` against a server that gives each request's headers to `answer`.
fn collect(settings: &str, answer: fn(&str) -> Option<(u32, &'static str)>) -> (Command, Folder) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!(
        "[fabric]\nnode_gbps = 8\nadapters = 2\n[prometheus]\nurl = 'http://{}/'\n{settings}",
        listener.local_addr().unwrap()
    );
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(16) {
            let mut reader = BufReader::new(stream.try_clone().unwrap());
            let head: String = (&mut reader)
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty())
                .collect();
            answer(&head).inspect(|(status, body)| {
                write!(
                    stream,
                    "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                )
                .unwrap();
            });
            let _ = std::io::copy(&mut reader, &mut std::io::sink());
        }
    });
    let folder = Folder::with(&[
        ("stagger.toml", &config),
        ("topology.conf", "SwitchName=a Nodes=n[1-2]"),
        ("token", "\u{feff}s3\"cret\r\n"),
    ]);
    std::fs::create_dir_all(folder.path("state/stagger")).unwrap();
    std::fs::write(
        folder.path("slurm.conf"),
        format!("ClusterName=c\nStateSaveLocation={}", folder.path("state").display()),
    )
    .unwrap();
    let mut command = stagger();
    command
        .arg("collect")
        .env("SLURM_CONF", folder.path("slurm.conf"))
        .env("PATH", "/usr/bin")
        .env("no_proxy", "*");
    (command, folder)
}

#[test]
fn a_token_is_sent_and_each_failure_of_the_server_is_named_and_passed_on() {
    const RATES: &str = r#"{"status":"success","data":{"resultType":"vector","result":[
        {"metric":{"instance":"N1.cluster:9100","device":"bond0"},"value":[1,"5e8"]},
        {"metric":{"instance":"N1.cluster:9100","device":"eth0"},"value":[1,"3e8"]},{"metric":{"instance":"n2:9100"},"value":[1,"NaN"]}]}}"#;
    let guarded = |head: &str| {
        Some(if head.contains("Bearer s3\"cret") { (200, RATES) } else { (401, "no") })
    };
    let (mut command, _folder) = collect("token_file = 'token'", guarded);
    let output = command.arg("--json").output().unwrap();
    assert_says(String::from_utf8_lossy(&output.stdout), &[r#""gbps":{"n1":4.0}"#]);
    assert_says(String::from_utf8_lossy(&output.stderr), &["no fresh counters: n2"]);

    for ((mut command, folder), words) in [
        (collect("", guarded), "name a token_file"),
        (collect("token_file = 'topology.conf'", guarded), "refuses what token_file holds"),
        (
            collect("", |_| Some((200, "<html>Sign in</html>"))),
            "does not answer as Prometheus does",
        ),
        (
            collect("", |_| Some((503, r#"{"status":"error","error":"query timed out"}"#))),
            "query timed out",
        ),
        (collect("", |_| None), "has not answered in 8 s"),
        (collect("node_label = 'a) or (b'", guarded), "is no label's name"),
    ] {
        assert_says(refusal(&mut command), &[words, "assumed"]);
        assert_says(
            std::fs::read_to_string(folder.path("state/stagger/traffic.json")).unwrap(),
            &[words],
        );
    }
}

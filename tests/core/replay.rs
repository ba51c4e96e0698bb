//! What `replay` claims, and the picture in the README.

use std::path::Path;

use serde_json::Value;
use stagger::internal::{Contender, Finding, Options, Saving, simulate, workload};

use crate::story::{Folder, ROOT, Story, assert_near, assert_says, stagger, stdout};

/// As text, as JSON and as a page.
fn replay(story: &Story, rows: &str, options: &[&str]) -> (String, Value, String) {
    let folder = story.folder();
    std::fs::write(folder.path("history"), format!("JobID|Start|End|NodeList\n{rows}")).unwrap();
    let run = |last: &str| {
        let files = ["replay", "history", "topology.conf"];
        stdout(stagger().current_dir(folder.path("")).args(files).args(options).arg(last))
    };
    let (text, json) = (run("--html=page"), serde_json::from_str(&run("--json")).unwrap());
    (text, json, std::fs::read_to_string(folder.path("page")).unwrap())
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn an_interval_is_that_of_the_paired_differences() {
    // The differences are 0.1, 0.2 and 0.3 of a mean of 2: 10%, give or take 4.303 * 5% / √3.
    let saving = Saving::between(&[1.0, 2.0, 3.0], &[0.9, 1.8, 2.7]);
    assert_eq!(saving, Saving { share: 0.1, low: -0.025, high: 0.225 });
    assert_eq!(saving.to_string(), "makes no clear difference (-2.5% to 22.5% saved)");

    // Ten seeds: 10%, give or take 2.262 * 10% / 3.
    let (before, after) = ([1.0; 10], [1.0, 0.8].repeat(5));
    assert_eq!(Saving::between(&before, &after).to_string(), "saves 10.0% (2.4% to 17.6%)");
    let loss = Saving::between(&before, &[1.0, 1.2].repeat(5));
    assert_eq!(loss.to_string(), "loses 10.0% (2.4% to 17.6%)");
    assert_eq!(Saving::between(&before, &before).finding(), Finding::Unclear);
}

#[test]
fn no_job_is_faster_than_on_a_private_network() {
    let mut scenario = workload::example(1);
    scenario.jobs.truncate(30);
    for sample in [None, Some(16)] {
        let slowdowns = |policy: &str| -> Vec<f64> {
            let options = Options::new(&scenario, policy.parse::<Contender>().unwrap(), 1);
            simulate(&scenario, Options { sample, ..options }).unwrap().slowdowns().collect()
        };
        assert_eq!(slowdowns("dedicated").len(), 30);
        slowdowns("dedicated").into_iter().for_each(|slowdown| assert_near(slowdown, 1.0, 1e-6));
        for policy in ["slurm", "random", "cassini", "stagger", "pollux"] {
            let least = slowdowns(policy).into_iter().fold(f64::INFINITY, f64::min);
            assert!(least > 1.0 - 1e-6, "{policy}, {sample:?}: {least}");
        }
    }
}

#[test]
fn what_the_simulated_queue_gains_by_itself_is_not_staggers() {
    let scattered = "1|0|3600|a1,b1\n2|0|3600|a2,b2\n";
    let (text, json, _) = replay(&Story::leaves(2, 2), scattered, &["--mix=bert", "--seeds=3"]);
    let mix = &json["mixes"][0];
    assert!(number(&mix["recorded"]) > 1.05);
    assert_eq!(["slurm", "stagger", "gain"].map(|key| number(&mix[key])), [1.0, 1.0, 0.0]);
    assert_says(text, &["There is nothing to gain", "less time under the simulated Slurm"]);
}

#[test]
fn nor_is_what_it_loses() {
    // The jobs really ran with their ranks in leaf order, which no list of names gives.
    let mut story = Story::leaves(2, 2);
    story.topology =
        "SwitchName=a Nodes=n1,n3\nSwitchName=b Nodes=n2,n4\nSwitchName=r Switches=a,b".into();
    let (text, json, _) = replay(&story, "1|0|3600|n[1,3,2,4]\n", &["--mix=bert", "--seeds=3"]);
    let mix = &json["mixes"][0];
    assert_eq!((&mix["recorded"], &mix["result"]), (&mix["stagger"], &"gain".into()));
    assert_says(&text, &["more time under the simulated Slurm", "SwitchAsNodeRank"]);
    assert_says(text, &["in stagger's order, stagger makes no clear difference"]);
}

#[test]
fn text_json_and_page_give_the_same_figures_and_the_verdict_follows_them() {
    let sizes = ["a[1-2]", "a3,b[1-3]", "c[1-3],d1", "d[2-3]"];
    let row = |id: usize| format!("{id}|{}|{}|{}\n", 150 * id, 150 * id + 590, sizes[id % 4]);
    let rows: String = (1..=8).map(row).collect();
    let options = ["--mix=bert,vgg11,dlrm", "--mix=resnet50", "--seeds=3"];
    let (text, json, page) = replay(&Story::leaves(4, 3), &rows, &options);

    for sentence in json["verdict"].as_array().unwrap() {
        assert_says(&text, &[sentence.as_str().unwrap()]);
        assert_says(&page, &[&sentence.as_str().unwrap().replace('\'', "&#x27;")]);
    }
    for mix in json["mixes"].as_array().unwrap() {
        let [slurm, ours, gain] = ["slurm", "stagger", "gain"].map(|key| number(&mix[key]));
        let [low, high] = [0, 1].map(|end| number(&mix["interval"][end]));
        assert_near(gain, 1.0 - ours / slurm, 2e-4);
        assert!(low <= gain && gain <= high && ours >= 1.0, "{mix}");
        assert_eq!(mix["result"] == "unclear", low <= 0.0 && 0.0 <= high, "{mix}");
        let interval = format!("{:.1}% to {:.1}%", 100.0 * low, 100.0 * high);
        for shown in [&text, &page] {
            assert_says(shown, &[&format!("{slurm:.3}"), &format!("{ours:.3}"), &interval]);
        }
    }
    let first = &json["mixes"][0];
    assert!(number(&first["slurm"]) > 1.05);
    for policy in ["recorded", "slurm", "stagger"] {
        let row = json["policies"].as_array().unwrap().iter().find(|row| row["policy"] == policy);
        assert_eq!(row.unwrap()["slowdown"], first[policy]);
    }
    let parts: f64 = json["gain"].as_object().unwrap().values().map(number).sum();
    assert_near(parts, number(&first["gain"]), 3e-4);
}

#[test]
fn one_seed_is_refused_since_it_gives_no_interval() {
    for command in [&["replay", "h", "t", "--seeds=1"][..], &["simulate", "--svg=picture"]] {
        let output = stagger().args(command).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_says(String::from_utf8_lossy(&output.stderr), &["--seeds"]);
    }
}

#[test]
fn the_readmes_command_draws_its_picture() {
    let read = |file: &Path| std::fs::read_to_string(file).unwrap();
    let readme = read(&Path::new(ROOT).join("README.md"));
    let command = readme.lines().find_map(|line| line.strip_prefix("stagger simulate ")).unwrap();
    let folder = Folder::with(&[]);
    stdout(stagger().current_dir(folder.path("")).arg("simulate").args(command.split(' ')));

    let picture = read(&Path::new(ROOT).join("docs/example.svg"));
    assert!(read(&folder.path("example.svg")) == picture, "it is stale: run `make picture`");
    assert!(read(&folder.path("example.html")).contains(&picture));
}

#[test]
fn a_verdict_on_few_of_the_jobs_says_so() {
    let rows = "1|0|60|a1,b1\n2|0|60|x1\n3|0|60|x2\n";
    let (text, ..) = replay(&Story::leaves(2, 2), rows, &["--mix=bert", "--seeds=2"]);
    assert_says(text.lines().nth(1).unwrap(), &["only 1 of 3 jobs"]);
}

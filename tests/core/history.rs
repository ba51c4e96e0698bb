//! `stagger replay`, and sacct's output as people save it.

use proptest::prelude::*;
use stagger::internal::sacct;

use crate::story::{Folder, Story, assert_near, assert_says, refusal, seeded, stagger, stdout};

const CLEAN: &str = "JobID|JobName|Submit|Start|End|NodeList|Comment
1|one|2026-09-04T18:00:00|2026-09-04T18:00:00|2026-09-04T19:00:00|a1,b1|
2|two|2026-09-04T18:00:00|2026-09-04T18:10:00|2026-09-04T19:00:00|a[2-3],b2|model:bert
";

fn replay(story: &Story, history: &str, options: &[&str]) -> (String, Folder) {
    let folder = story.folder();
    std::fs::write(folder.path("history"), history).unwrap();
    let mut command = stagger();
    command
        .arg("replay")
        .args([folder.path("history"), folder.path("topology.conf")])
        .args(options);
    (stdout(command.arg("--html").arg(folder.path("page.html"))), folder)
}

fn replayed(history: &str) -> serde_json::Value {
    serde_json::from_str(
        &replay(&Story::leaves(2, 3), history, &["--json", "--mix=bert", "--seeds=2"]).0,
    )
    .unwrap()
}

#[test]
fn exports_as_people_save_them_give_the_same_result() {
    let clean = replayed(CLEAN);
    assert!(clean["mixes"][0]["recorded"].as_f64() > Some(1.03));
    for saved in [
        CLEAN.replace('\n', "|\r\n\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}Jobs of September\n{}", CLEAN.replace('|', "^|^").replace("JobID", "JOBID")),
        CLEAN.replace('|', ",").replace("a1,b1", "\"a1,b1\"").replace("a[2-3],b2", "\"a[2-3],b2\""),
        CLEAN.replace('|', "\t").replace("2026-09-04T", "04.09.2026 "),
        "JobID|Submit|Start|End|NodeList|JobName|Comment\n1|0|0|3600|a1,b1|x|y|\n2|0|600|3600|a[2-3],b2|x|y|model:bert".into(),
        CLEAN.replace("|one|", "|o|n|e|") + "2.batch|batch|2026-09-04T18:00:00|2026-09-04T18:10:00|2026-09-04T19:00:00|a2|\n",
        CLEAN.to_owned() + "3|x|2026-09-04T18:00:00|None|2026-09-04T18:01:00|None assigned|\n" + CLEAN,
        "Comment|NodeList|Elapsed|Start|Submit|JobID\nmodel:bert|a[2-3],b2|50:00|600|0|2\n|a1,b1|01:00:00|0|0|1".into(),
    ] {
        assert_eq!(replayed(&saved)["policies"], clean["policies"], "{saved}");
    }
}

#[test]
fn a_row_that_cannot_be_used_is_counted_and_named() {
    let rows = "3|x|0|03/04/2026 10:00|9|a1|\n4|x|0|1\n5|x|0|1|9|z1|\n";
    let skipped = &replayed(&(CLEAN.to_owned() + rows))["skipped"];
    assert_says(
        &skipped["cannot be read"],
        &["\"count\":2", "[4,", "day or its month", "[5,", "4 cells"],
    );
    assert_says(&skipped["ran outside the topology"], &["[6,", "z1"]);
}

#[test]
fn an_export_that_is_of_no_use_says_why() {
    for (text, cause) in [
        ("1|2|3\n", "no header line"),
        ("JobID   NodeList\n", "--parsable2"),
        ("JobID|NodeList\n", "needs the columns Start"),
    ] {
        let folder = Folder::with(&[("h", text), ("t", "SwitchName=a Nodes=n1")]);
        assert_says(
            refusal(stagger().arg("replay").args([folder.path("h"), folder.path("t")])),
            &[cause],
        );
    }
}

#[test]
fn with_nothing_to_gain_it_says_so_first() {
    let (text, _) = replay(&Story::leaves(2, 3), CLEAN, &["--oversubscription=1"]);
    assert!(text.starts_with("There is nothing to gain here"), "{text}");
}

#[test]
fn the_gain_is_split_into_its_sources() {
    let mut story = Story::leaves(2, 2);
    story.topology =
        "SwitchName=a Nodes=n1,n3\nSwitchName=b Nodes=n2,n4\nSwitchName=r Switches=a,b".into();
    let (text, _) =
        replay(&story, "JobID|Start|End|NodeList\n1|0|3600|n[1-4]", &["--json", "--mix=bert"]);
    let gain = &serde_json::from_str::<serde_json::Value>(&text).unwrap()["gain"];
    assert_near(gain["rank_order"].as_f64().unwrap(), 108.0 / (184.0 + 216.0 + 2.2), 0.005);
    assert_eq!((&gain["placement"], &gain["time_shifts"]), (&0.0.into(), &0.0.into()));
}

#[test]
fn on_the_page_a_name_stays_text() {
    let (_, folder) =
        replay(&Story::leaves(2, 3), &CLEAN.replace("one", "<script>'&"), &["--mix=bert"]);
    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    assert_says(
        &page,
        &["&lt;script&gt;&#x27;&amp;", "Who sends when on a-root", "<polyline", "Assumptions"],
    );
    assert!(!page.contains("<script") && !page.contains("src="));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_row_is_a_run_or_is_counted(rows in prop::collection::vec("[1-9][.]?(\\|([0-9]{0,2}|None|n\\[1-[0-3]\\]|\")){2,5}", 0..8)) {
        let folder = Folder::with(&[("h", &format!("JobID|JobName|Start|End|NodeList\n{}", rows.join("\n")))]);
        let (runs, skipped) = sacct::read(&folder.path("h"), None).unwrap();
        prop_assert_eq!(runs.len() + skipped.0.values().map(|rows| rows.count).sum::<usize>(), rows.len());
        prop_assert!(runs.iter().all(|run| run.1.end_s.is_none_or(|end_s| end_s > run.1.start_s)));
    }
}

use stagger::internal::sacct;
use stagger::internal::sacct::Run;

use super::{on_file, read, wide};
use crate::story::{Folder, Story, assert_says};

const CLEAN: &str = "JobID|JobName|Start|End|Timelimit|NodeList|Comment
41|warm up|2025-11-03T06:00:00|2025-11-03T06:10:00|01:30:00|a1,b1|model:bert second try
42|tune|2025-11-03T06:05:00|2025-11-03T06:15:00|UNLIMITED|a2,b2|
";

/// Of an export in which no row is skipped.
#[track_caller]
fn runs(bytes: impl AsRef<[u8]>) -> Vec<Run> {
    let folder = Folder::with(&[]);
    std::fs::write(folder.path("h"), bytes).unwrap();
    let (runs, skipped) = sacct::read(&folder.path("h"), None).unwrap();
    assert!(skipped.0.is_empty(), "{skipped:?}");
    runs.into_iter().map(|run| run.1).collect()
}

fn replay(text: &str) -> super::Read {
    let (mut command, folder) = on_file(&["replay", "--mix=bert"], "h", text);
    std::fs::write(folder.path("t.conf"), Story::leaves(2, 3).topology).unwrap();
    read(command.arg("t.conf"), b"")
}

#[test]
fn a_job_that_accounting_never_closed_is_left_out_by_name() {
    let clean = replay(CLEAN);
    for limit in ["20:00", "UNLIMITED"] {
        let found = replay(&format!("{CLEAN}13|old|2023-01-01T00:00:00|Unknown|{limit}|a3,b3|"));
        assert_eq!(found.value["mixes"], clean.value["mixes"]);
        assert_says(found.said, &["line 4", "\"13\"", "runaway"]);
    }
    let running = runs(format!("{CLEAN}43|new|2025-11-03T06:12:00|Unknown|20:00|a3,b3|"));
    assert_eq!((&*running[2].id, running[2].end_s), ("43", None));
}

#[test]
fn the_time_of_a_suspension_does_not_count() {
    for (column, cell) in [("Suspended", "05:40:00"), ("Elapsed", "20:00"), ("ElapsedRaw", "1200")]
    {
        let text = format!(
            "JobID|Start|End|NodeList|{column}\n5|2025-11-03T06:00:00|2025-11-03T12:00:00|a1,b1|{cell}"
        );
        let run = &runs(&text)[0];
        assert_eq!(run.end_s, Some(run.start_s + 1200.0));
        assert_says(replay(&text).said, &["\"5\"", "suspended for 340 minutes"]);
    }
}

#[test]
fn a_line_break_in_a_free_text_stays_in_its_row() {
    for text in [
        CLEAN.replace("warm up", "warm\nup"),
        CLEAN.replace("warm up", "warm\r\nup").replace(" second try", "\nsecond\ntry"),
        CLEAN.replace("warm up", "\"warm\nup\""),
    ] {
        assert_eq!(runs(&text), runs(CLEAN), "{text}");
    }
}

#[test]
fn a_time_limit_is_read_as_slurm_reads_it_and_never_costs_the_job() {
    for (limit, minutes) in [
        ("90", Some(90.0)),
        ("90:00", Some(90.0)),
        ("2-3", Some(3060.0)),
        ("1-00:30", Some(1470.0)),
        ("Partition_Limit", None),
        ("4294967295", None),
        ("a while", None),
    ] {
        let run = &runs(CLEAN.replace("01:30:00", limit))[0];
        assert_eq!(run.limit_s.map(|limit_s| limit_s / 60.0), minutes, "{limit}");
    }
    assert_says(replay(&CLEAN.replace("01:30:00", "a while")).said, &["line 2", "a while"]);
}

#[test]
fn an_export_is_the_same_in_utf_16() {
    assert_eq!(runs(CLEAN).len(), 2);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(runs(wide(CLEAN, unit)), runs(CLEAN));
    }
}

#[test]
fn blanks_and_signs_in_a_title_do_not_count() {
    let rows = CLEAN.split_once('\n').unwrap().1;
    for header in [
        "Job ID|Job Name|Start|End|Time Limit|Node List|Comment",
        "job_id|job_name|start_time|end_time|time_limit|node_list|comment",
        "\"Job-ID\" | \"Name\" | Start Time | End Time | Time limit | Node list | Comment",
    ] {
        for delimiter in ["|", ";", "\t"] {
            assert_eq!(runs(format!("{header}\n{rows}").replace('|', delimiter)), runs(CLEAN));
        }
    }
}

#[test]
fn a_date_is_read_in_any_spelling_that_leaves_no_doubt() {
    for text in [
        "20261113210000",
        "2026-11-13 09:00:00 PM",
        "13-Nov-2026 21:00:00",
        "Nov 13, 2026 09:00 PM",
    ] {
        assert_eq!(stagger::internal::unix_s(text), Ok(1_794_603_600.0), "{text}");
    }
}

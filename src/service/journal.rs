//! `decisions.jsonl`: one line for each decision. When it is full it becomes `decisions.old`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::store;
use crate::base::files;
use crate::controller::Decision;
use crate::scheduler::explain::Explanation;

pub(crate) const FILES: [&str; 2] = ["decisions.old", "decisions.jsonl"];
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Entry {
    pub version: u32,
    pub time_ms: u64,
    /// The job has just started, or started again.
    pub first: bool,
    pub decision: Explanation,
}

pub(super) fn append(
    folder: &Path,
    decisions: impl IntoIterator<Item = Decision>,
) -> io::Result<()> {
    store::make(folder)?;
    let [old, current] = FILES.map(|name| folder.join(name));
    if current.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        std::fs::rename(&current, old)?;
    }
    let mut text = String::new();
    for Decision { time, token, policy, view, placing, first } in decisions {
        let decision = Explanation {
            reason: token.reason,
            fallback: token.fallback,
            report: token.report,
            no_yield: token.no_yield,
            ..Explanation::new(&view, &token.model, policy, placing.as_ref(), |id| id.to_string())
        };
        let time_ms = time.whole_ms();
        text += &serde_json::to_string(&Entry { version: 1, time_ms, first, decision })?;
        text.push('\n');
    }
    let mut file = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(&current)
        .map_err(files::about(&current))?;
    let length = file.metadata()?.len();
    // Half a line would spoil the next one too.
    file.write_all(text.as_bytes())
        .inspect_err(|_| _ = file.set_len(length))
        .map_err(files::about(&current))
}

/// Oldest first. There are none where the caller may not read them.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = Entry> + use<> {
    let files = FILES.map(|name| File::open(folder.join(name))).into_iter().flatten();
    let lines = files.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    lines.filter_map(|line| serde_json::from_slice(&line).ok())
}

/// The entries of a job's last run, oldest first.
pub(crate) fn of_job(folder: &Path, job: u32) -> Vec<Entry> {
    let (mut found, id) = (Vec::new(), job.to_string());
    for entry in entries(folder).filter(|entry| entry.decision.job == id) {
        found.retain(|_| !entry.first);
        found.push(entry);
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{FILES, entries};

    #[test]
    fn a_stored_number_is_read_back_to_its_last_digit() {
        let periods: Vec<_> = (1400..1500).map(|ms| f64::from(ms) / 7.0).collect();
        let line = |period_ms: &f64| {
            let decision = json!({
                "job": "1", "model": "auto", "policy": "stagger", "observed": false, "nodes": "a1",
                "period_ms": period_ms, "reason": "alone", "predicted_ms": 1, "unpaced_ms": 1,
                "links": [],
            });
            json!({ "version": 1, "time_ms": 0, "first": true, "decision": decision }).to_string()
        };
        let folder = tempfile::tempdir().unwrap();
        let lines: Vec<_> = periods.iter().map(line).collect();
        std::fs::write(folder.path().join(FILES[1]), lines.join("\n")).unwrap();
        let read: Vec<_> = entries(folder.path()).map(|entry| entry.decision.period_ms).collect();
        assert_eq!(read, periods);
    }
}

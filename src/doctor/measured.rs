//! What the controller's measurements call for.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Level::Warning;
use super::{Findings, listed};
use crate::audit::Snapshot;
use crate::service::{FOLDER, history};
use crate::slurm::queue::LiveSettings;
use crate::slurm::site::Files;

pub(super) fn token_file(files: &Files, found: &mut Findings) {
    let Some(name) = files.config.prometheus.as_ref().and_then(|it| it.token_file.as_ref()) else {
        return;
    };
    let file = files.config_file.with_file_name("").join(name);
    let (problem, advice) = match file.metadata() {
        Err(error) => (error.to_string(), "Correct token_file under [prometheus]."),
        Ok(facts) if facts.mode() & 0o004 != 0 => {
            ("every user may read it".into(), "Give it to SlurmUser, with mode 600.")
        }
        Ok(_) => return,
    };
    found.add(Warning, "token-file", format!("{}: {problem}", file.display()), advice);
}

pub(super) fn check(live: &LiveSettings, found: &mut Findings) {
    let folder = Path::new(live.get("StateSaveLocation").unwrap_or_default()).join(FOLDER);
    let Ok(now) = history::load::<Snapshot>(&folder.join(history::SNAPSHOT)) else { return };
    if let Some(why) = now.counters_error {
        let advice = "Put that right, try `stagger collect`, and check that stagger-collect.timer is on. Until then, untagged jobs' traffic is assumed.";
        found.add(Warning, "counters", format!("there are no port counters: {why}"), advice);
    }
    if let Some(names) = listed(now.flags.iter().map(|flag| &flag.name)) {
        let advice = "`stagger status` gives the evidence. Tagged jobs avoid them while they can; stagger drains no node.";
        found.add(Warning, "slow", format!("{names}: flagged as slow"), advice);
    }
}

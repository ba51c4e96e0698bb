//! What the controller's measurements call for.

use std::path::Path;

use super::Level::Warning;
use super::{Findings, listed};
use crate::audit::Snapshot;
use crate::service::{FOLDER, history};
use crate::slurm::queue::LiveSettings;

pub(super) fn check(live: &LiveSettings, found: &mut Findings) {
    let folder = Path::new(live.get("StateSaveLocation").unwrap_or_default()).join(FOLDER);
    let Ok(now) = history::load::<Snapshot>(&folder.join(history::SNAPSHOT)) else { return };
    if let Some(why) = now.counters_error {
        let advice = "Run `stagger collect`, and switch on stagger-collect.timer. Until then, untagged jobs' traffic is assumed.";
        found.add(Warning, "counters", format!("there are no port counters: {why}"), advice);
    }
    if let Some(names) = listed(now.flags.iter().map(|flag| &flag.name)) {
        let advice = "`stagger status` gives the evidence. Tagged jobs avoid them while they can; stagger drains no node.";
        found.add(Warning, "slow", format!("{names}: flagged as slow"), advice);
    }
}

//! What the running controller says, against the files.

use super::Level::Warning;
use super::{Findings, files, listed};
use crate::fabric::Tree;
use crate::slurm::conf::{self, SlurmFiles};
use crate::slurm::queue::{LiveSettings, ask};
use crate::slurm::site::Files;

pub(super) fn settings(settings: &SlurmFiles, live: &LiveSettings, found: &mut Findings) {
    for key in ["PluginDir", "SchedulerType", "SelectType"] {
        if let Some((written, running)) =
            settings.setting(key).zip(live.get(key)).filter(|pair| pair.0 != pair.1)
        {
            found.add(
                Warning,
                "restart",
                format!("{key} is {written} in slurm.conf, and {running} in the controller"),
                "Restart slurmctld.",
            );
        }
    }
}

pub(super) fn topology(files: &Files, found: &mut Findings) {
    if let Ok(names) = ask("sinfo", &["--all", "--noheader", "--Node", "--format=%N"]) {
        files::off_switch(
            files,
            names.lines().filter(|node| !files.slurm.nodes.contains(*node)),
            found,
        );
    }
    if let Ok(written) = files.slurm.tree(None) {
        let running = ask("scontrol", &["show", "topology"])
            .ok()
            .and_then(|text| conf::shown_tree(&text).ok());
        drift(&written, running.as_deref().filter(|tree| !tree.switches.is_empty()), found);
    }
}

fn drift(written: &Tree, running: Option<&Tree>, found: &mut Findings) {
    let Some(running) = running else {
        let advice =
            "Set TopologyPlugin=topology/tree, so that untagged jobs keep off the uplinks too.";
        return found.add(Warning, "topology-plugin", "the controller uses no topology", advice);
    };
    let above = |tree: &Tree, name: &str| {
        let switches = tree.route(tree.node(name)?).iter().map(|step| tree.switch(step.0));
        // Slurm and stagger name the groups of blocks differently.
        let named = switches.filter(|switch| !switch.name.starts_with("blocks"));
        Some(named.map(|switch| switch.name.clone()).collect::<std::collections::BTreeSet<_>>())
    };
    let names = written.node_ids().map(|node| written.node_name(node));
    if let Some(nodes) = listed(names.filter(|name| above(running, name) != above(written, name))) {
        let problem = format!("{nodes}: under other switches in the controller than in the file");
        found.add(Warning, "drift", problem, "Run scontrol reconfigure.");
    }
}

//! What the running controller says, against the files.

use std::path::Path;
use std::time::Duration;

use super::Level::{Error, Note, Warning};
use super::{Findings, files, listed};
use crate::config::Files;
use crate::fabric::Tree;
use crate::slurm::conf::{self, SlurmFiles};
use crate::slurm::queue::ask;

/// Several rounds of the worker's chores.
const SILENT: Duration = Duration::from_secs(60);

/// Returns whether the controller answers.
pub(super) fn controller(
    settings: &SlurmFiles,
    files: Option<&Files>,
    enabled: bool,
    found: &mut Findings,
) -> bool {
    let shown = match ask("scontrol", &["show", "config"]) {
        Ok(shown) => shown,
        Err(error) => {
            found.add(
                Error,
                "controller",
                error,
                "Start slurmctld, or check only the files with --offline.",
            );
            return false;
        }
    };
    let live = |key: &str| {
        shown
            .lines()
            .filter_map(|line| line.split_once('='))
            .find(|pair| pair.0.trim() == key)
            .map(|pair| pair.1.trim())
    };
    for key in ["PluginDir", "SchedulerType", "SelectType"] {
        if let Some((written, running)) =
            settings.setting(key).zip(live(key)).filter(|pair| pair.0 != pair.1)
        {
            found.add(
                Warning,
                "restart",
                format!("{key} is {written} in slurm.conf, and {running} in the controller"),
                "Restart slurmctld.",
            );
        }
    }
    let Some(files) = files else { return true };
    if enabled {
        let folder = Path::new(live("StateSaveLocation").unwrap_or_default());
        let started_s = live("BOOT_TIME").and_then(crate::time::local_s).unwrap_or(0.0);
        activity(&crate::service::metrics_file(files, folder), started_s, found);
    }
    if let Ok(names) = ask("sinfo", &["--all", "--noheader", "--Node", "--format=%N"]) {
        files::off_switch(
            files,
            names.lines().filter(|node| !settings.nodes.contains(*node)),
            found,
        );
    }
    if let Ok(written) = files.slurm.tree(None) {
        let running = ask("scontrol", &["show", "topology"])
            .ok()
            .and_then(|text| conf::shown_tree(&text).ok());
        drift(&written, running.as_deref().filter(|tree| !tree.switches.is_empty()), found);
    }
    true
}

/// A plugin that Slurm passed over leaves no trace in its configuration, but writes no metrics.
fn activity(metrics: &Path, started_s: f64, found: &mut Findings) {
    let fresh = |written: std::time::SystemTime| {
        let since_epoch = written.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
        written.elapsed().unwrap_or_default() < SILENT && since_epoch.as_secs_f64() >= started_s
    };
    match crate::input::read(metrics) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            found.add(
                Note,
                "active",
                format!("{}: {error}", metrics.display()),
                "Run this as root or SlurmUser, on the controller.",
            );
        }
        Ok(text)
            if text.contains("\nstagger_up 1")
                && metrics.metadata().and_then(|file| file.modified()).is_ok_and(fresh) => {}
        _ => {
            let problem = format!(
                "stagger is switched on, and {} does not show it at work",
                metrics.display()
            );
            found.add(
                Error,
                "active",
                problem,
                "Look for `stagger:` and `Incompatible Slurm plugin` in slurmctld's log.",
            );
        }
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

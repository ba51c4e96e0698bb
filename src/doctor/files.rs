//! What can be checked with no controller.

use std::io;
use std::path::Path;

use super::Level::{Error, Note, Warning};
use super::{Findings, listed};
use crate::slurm::conf::SlurmFiles;
use crate::slurm::site::Files;

/// The shims carry this, followed by the version of Slurm that they were built for.
const STAMP: &[u8] = b"stagger-built-for:";
const SHIMS: [&str; 4] =
    ["select_cons_tres.so", "sched_stagger.so", "sched_backfill.so", "site_factor_stagger.so"];

/// Where the plugin `follows` the controller, nodes may yet bring their own places.
pub(super) fn configuration(files: &Files, follows: bool, found: &mut Findings) {
    let (slurm, config) = (&files.slurm, &files.config);
    if config.fabric.usual_node_gbps().is_none() {
        let advice = "Under [fabric] in stagger.toml, set node_gbps and oversubscription, or name a dump as cables.";
        found.add(
            Warning,
            "capacities",
            "no capacities are given, so jobs are placed but never paced",
            advice,
        );
    }
    super::topology::check(files, follows, found);
    if let Some(names) = listed(
        config
            .partitions
            .keys()
            .filter(|name| !slurm.partition_names().any(|known| known == *name)),
    ) {
        found.add(
            Warning,
            "partitions",
            format!("slurm.conf has no partition {names}"),
            "Correct the name in stagger.toml; case counts.",
        );
    }
    super::cables::check(files, found);
}

/// The version that a shim of ours was built for; `None` for any other file.
fn built_for(file: &Path) -> Option<String> {
    let bytes = std::fs::read(file).ok()?;
    let rest =
        &bytes[bytes.windows(STAMP.len()).position(|window| window == STAMP)? + STAMP.len()..];
    Some(String::from_utf8_lossy(rest.split(|&byte| byte == 0).next()?).into_owned())
}

/// Only the controllers have the shims, so elsewhere the folder's name must do.
pub(super) fn is_ours(folder: &Path) -> bool {
    folder.parent().is_some_and(|parent| parent.ends_with("stagger"))
        || built_for(&folder.join(SHIMS[0])).is_some()
}

pub(super) fn plugins(slurm: &SlurmFiles, version: &io::Result<String>, found: &mut Findings) {
    let scheduler = slurm.setting("SchedulerType").unwrap_or("sched/backfill");
    let folders: Vec<&Path> = slurm
        .setting("PluginDir")
        .into_iter()
        .flat_map(|list| list.split(':'))
        .map(Path::new)
        .collect();
    for folder in folders.iter().filter(|folder| !folder.is_dir()) {
        let advice = "Create it on every host: even sinfo dies without it.";
        found.add(
            Error,
            "plugin-dir",
            format!("{} is in PluginDir and does not exist", folder.display()),
            advice,
        );
    }
    let ours = folders.iter().position(|folder| built_for(&folder.join(SHIMS[0])).is_some());
    let Some(ours) = ours else {
        let advice = "Install the plugin, and put its folder first in PluginDir.";
        let level = if scheduler == "sched/stagger" { Error } else { Note };
        let problem = "stagger is off: no folder in PluginDir has its plugins";
        return found.add(level, "off", problem, advice);
    };
    let folder = folders[ours];
    match folders.iter().position(|other| *other != folder && other.join("auth_munge.so").exists())
    {
        Some(stock) if stock > ours => {}
        Some(_) => found.add(
            Error,
            "plugin-order",
            "Slurm's own folder hides stagger's in PluginDir",
            "Put stagger's first.",
        ),
        None => found.add(
            Error,
            "plugin-order",
            "Slurm's own folder is not in PluginDir",
            "Add it after stagger's.",
        ),
    }
    if !folder.join(format!("{}.so", scheduler.replace('/', "_"))).exists() {
        let advice = "Use .../stagger/slurm with sched/stagger, or .../stagger/backfill with sched/backfill.";
        found.add(
            Error,
            "scheduler",
            format!("{} has no plugin for {scheduler}", folder.display()),
            advice,
        );
    } else if scheduler == "sched/stagger" {
        let problem = "under sched/stagger, Slurm refuses heterogeneous jobs, and will not start after an upgrade of its own";
        found.add(
            Warning,
            "heterogeneous",
            problem,
            "For production, use .../stagger/backfill with sched/backfill.",
        );
    }
    if !folder.join("../../libstagger.so").exists() {
        found.add(
            Error,
            "library",
            format!("libstagger.so is not two folders above {}", folder.display()),
            "Install the stagger package.",
        );
    }
    if slurm.setting("SelectType").is_some_and(|select| select != "select/cons_tres") {
        found.add(
            Error,
            "select",
            "SelectType is not select/cons_tres",
            "Set it so; stagger works with no other.",
        );
    }
    if slurm.setting("PrioritySiteFactorPlugin") == Some("site_factor/stagger")
        && slurm.setting("PriorityType") == Some("priority/basic")
    {
        found.add(
            Warning,
            "priority",
            "site_factor/stagger does nothing under priority/basic",
            "Set PriorityType=priority/multifactor.",
        );
    }
    let numbers = |version: &str| {
        version.split(['.', '-']).take(3).map(|part| part.parse::<u32>().ok()).collect::<Vec<_>>()
    };
    let mut stamps = SHIMS.iter().filter_map(|name| built_for(&folder.join(name)));
    match version {
        Err(error) => found.add(
            Note,
            "version",
            error,
            "Run this on the controller, or name its program with --slurmctld.",
        ),
        Ok(version) => {
            stamps.find(|stamp| numbers(stamp) != numbers(version)).into_iter().for_each(|stamp| {
                let problem =
                    format!("the plugins are for Slurm {stamp}, and slurmctld is {version}");
                found.add(
                    Error,
                    "version",
                    problem,
                    "Build them from that version's source before slurmctld restarts.",
                );
            })
        }
    }
}

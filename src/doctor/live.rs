//! What the running controller says, against the files.

use itertools::Itertools;

use super::Level::{self, Note, Warning};
use super::{Findings, listed, topology};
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

/// Where the plugin `follows` the controller, `files` come to do so too.
pub(super) fn topology(files: &mut Files, follows: bool, found: &mut Findings) {
    let written: Vec<_> = files.slurm.topologies.iter().map(|it| it.tree.clone().ok()).collect();
    let shown = ask("scontrol", &["show", "topology"]).ok();
    let running = shown.and_then(|text| conf::shown_tree(&text).ok());
    let running = running.filter(|tree| !tree.switches.is_empty());
    let has_topology = running.is_some() || written[0].is_none();
    if !has_topology {
        let advice =
            "Set TopologyPlugin=topology/tree, so that untagged jobs keep off the uplinks too.";
        found.add(Warning, "topology-plugin", "the controller uses no topology", advice);
    } else if follows {
        if let Err(error) = files.follow_controller() {
            let problem = format!("the controller's topology was not checked: {error}");
            found.add(Note, "topology", problem, "Look at scontrol show topology.");
        }
        let pairs = written.iter().zip(&files.slurm.topologies);
        let pairs = pairs.filter_map(|(old, new)| old.as_deref().zip(new.tree.as_deref().ok()));
        let moved =
            pairs.flat_map(|(old, new)| moved(old, new).filter(|it| new.node(it).is_some()));
        let advice = "Nothing, if they were moved on purpose: stagger follows the controller. Write the move into the file too, or a reconfigure may undo it.";
        drift(moved, Note, advice, found);
    } else if let Some((written, running)) = written[0].as_ref().zip(running) {
        drift(moved(written, &running), Warning, "Run scontrol reconfigure.", found);
    }
    if let Ok(listed) = ask("sinfo", &["--all", "--noheader", "--Node", "--format=%N %t %R"]) {
        let nodes = listed.lines().filter_map(|line| line.split(' ').collect_tuple());
        // A cloud's node may have no place until it is up.
        let up = nodes
            .filter(|(_, state, _)| !(follows && has_topology && state.ends_with(['~', '#', '%'])));
        topology::check_live(files, follows, up.map(|it| (it.0, it.2)), found);
    }
}

fn drift<'a>(
    nodes: impl Iterator<Item = &'a str>,
    level: Level,
    advice: &str,
    found: &mut Findings,
) {
    if let Some(nodes) = listed(nodes) {
        let problem = format!("{nodes}: under other switches in the controller than in the file");
        found.add(level, "drift", problem, advice);
    }
}

fn moved<'a>(written: &'a Tree, running: &Tree) -> impl Iterator<Item = &'a str> {
    let above = |tree: &Tree, name: &str| {
        let switches = tree.route(tree.node(name)?).iter().map(|step| tree.switch(step.0));
        // Slurm and stagger name the groups of blocks differently.
        let named = switches.filter(|switch| !switch.name.starts_with("blocks"));
        Some(named.map(|switch| switch.name.clone()).collect::<std::collections::BTreeSet<_>>())
    };
    let names = written.node_ids().map(|node| written.node_name(node));
    names.filter(move |name| above(running, name) != above(written, name))
}

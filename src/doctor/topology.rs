//! Whether Slurm's topologies give every node one place.

use itertools::Itertools;

use super::Level::{Error, Note, Warning};
use super::{Findings, listed};
use crate::base::input::quoted;
use crate::slurm::conf::Kind;
use crate::slurm::site::Files;

/// Where the plugin `follows` the controller, nodes may yet bring their own places.
pub(super) fn check(files: &Files, follows: bool, found: &mut Findings) {
    let (slurm, parts) = (&files.slurm, files.parts());
    if let Some(why) = files.idle_override() {
        let advice =
            "Nothing, if those nodes or switches are yet to come; else correct the override.";
        found.add(Note, "idle-override", why, advice);
    }
    for topology in &slurm.topologies {
        if topology.tree.as_ref().is_ok_and(|tree| tree.switches.is_empty()) {
            let problem =
                format!("topology {} has no switches and no blocks", quoted(&topology.name));
            let advice = "Correct it before any reconfigure or restart: slurmctld itself may exit on this file.";
            found.add(if follows { Error } else { Warning }, "topology", problem, advice);
        }
    }
    let mut has_other_links = false;
    for topology in slurm.used().map(|at| &slurm.topologies[at]) {
        let Err(why) = &topology.tree else { continue };
        has_other_links |= topology.kind != Kind::Flat;
        if parts.is_empty() {
            let advice = "Describe the switches as a tree: stagger has nothing to plan for.";
            found.add(Warning, "topology", why, advice);
        } else if topology.kind != Kind::Flat {
            let advice = "Nothing, if its jobs may be left to Slurm; else describe it as a tree.";
            found.add(Note, "topology", why, advice);
        }
    }
    if !(follows && slurm.is_open() || has_other_links || parts.is_empty()) {
        let is_off = |node: &&String| parts.iter().all(|part| part.tree.node(node).is_none());
        off_switch(slurm.nodes.iter().filter(is_off), "", found);
    }
    contradictions(files, found);
}

/// `nodes` are a partition's, each with that partition. It says nothing that `check` does.
pub(super) fn check_live<'a>(
    files: &Files,
    follows: bool,
    nodes: impl Iterator<Item = (&'a str, &'a str)>,
    found: &mut Findings,
) {
    let (slurm, parts) = (&files.slurm, files.parts());
    let is_told = |node: &str| {
        !(follows && slurm.is_open())
            && slurm.nodes.contains(node)
            && parts.iter().all(|part| part.tree.node(node).is_none())
    };
    let lacking = nodes.filter_map(|(node, partition)| {
        let topology = &slurm.topologies[slurm.partitions.get(partition).copied().unwrap_or(0)];
        let is_off = topology.tree.as_ref().ok()?.node(node).is_none() && !is_told(node);
        is_off.then_some((&topology.name, node))
    });
    for (name, nodes) in lacking.into_group_map().into_iter().sorted() {
        let of = format!(" of topology {}", quoted(name));
        off_switch(nodes, if slurm.topologies.len() > 1 { &of } else { "" }, found);
    }
}

fn off_switch(nodes: impl IntoIterator<Item = impl AsRef<str>>, of: &str, found: &mut Findings) {
    if let Some(nodes) = listed(nodes) {
        let problem = format!("{nodes}: on no switch{of}, so stagger does not choose them");
        let advice = "Add them to the topology, and run scontrol reconfigure. From Slurm 25.05, a node may have a Topology= instead, which must name all of its topologies.";
        found.add(Warning, "no-switch", problem, advice);
    }
}

/// A tree may be coarser than the one that counts, but not part the nodes of one of its leaves.
fn contradictions(files: &Files, found: &mut Findings) {
    let Some(whole) = files.joint_tree().ok().filter(|_| files.config.fabric.cabled.is_none())
    else {
        return;
    };
    for part in files.parts().iter().filter(|part| !part.is_blocks) {
        let own = |&node| Some(part.tree.home(part.tree.node(whole.node_name(node))?));
        let leaves =
            whole.switches.iter().filter(|leaf| !leaf.nodes.iter().filter_map(own).all_equal());
        let names = leaves.map(|leaf| &leaf.name);
        if let Some(names) = listed(names).filter(|_| !whole.is_like(part.tree)) {
            let problem = format!(
                "{names}: topology {} has their nodes on several leaves, and another tree on one; stagger goes by the other",
                quoted(part.name)
            );
            let advice = "Make the trees agree, or name the true one as `cables` in stagger.toml. `stagger topology` shows what counts.";
            found.add(Warning, "topologies-differ", problem, advice);
        }
    }
}

//! The cables that stagger.toml describes, and where Slurm's topology disagrees with them.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Level::{Note, Warning};
use super::{Findings, listed};
use crate::base::stats::usual;
use crate::fabric::{NodeId, Overlay, Routing, SwitchId, Tree};
use crate::slurm::site::Files;

pub(super) fn check(files: &Files, found: &mut Findings) {
    rates(files, found);
    let Some(cabled) = &files.config.fabric.cabled else { return };
    for tree in files.slurm.topologies.iter().filter_map(|topology| topology.tree.as_ref().ok()) {
        let overlay = Overlay::new(tree, cabled);
        if let Some(nodes) = names(tree, overlay.unseen()) {
            found.add(
                Warning,
                "cables-missing",
                format!("{nodes}: not among the cables, so each is taken to be cabled as other nodes are"),
                "Take a new dump while they are up. If their adapters have other names, set node_name_map.",
            );
        }
        // An NVLink domain may well span leaves, and a leaf hold several domains.
        if files.config.fabric.nvlink {
            continue;
        }
        let pairs: Vec<_> = overlay.leaves().collect();
        let advice =
            "Correct the cabling, or write topology.conf anew with `stagger topology DUMP --conf`.";
        let apart = outvoted(pairs.iter().copied());
        if let Some(nodes) = names(tree, apart.iter().copied()) {
            let problem = format!(
                "{nodes}: cabled to another leaf than the others on their leaf in Slurm's topology"
            );
            found.add(Warning, "cables-differ", problem, advice);
        }
        let swapped = pairs.iter().map(|&(node, in_slurm, cabled)| (node, cabled, in_slurm));
        let together =
            outvoted(swapped).into_iter().filter(|node| apart.binary_search(node).is_err());
        if let Some(nodes) = names(tree, together) {
            let problem = format!(
                "{nodes}: on another leaf in Slurm's topology than the nodes that they are cabled beside"
            );
            found.add(Warning, "cables-differ", problem, advice);
        }
    }
}

fn rates(files: &Files, found: &mut Findings) {
    let Ok(cluster) = files.cluster(None, &[]) else { return };
    let (fabric, usual_gbps) = (&cluster.fabric, cluster.fabric.usual_node_gbps);
    if files.config.fabric.routing == Routing::Ecmp && !fabric.pins_flows() {
        let problem = "routing pins flows, but no uplink has several cables, so it changes nothing";
        found.add(Warning, "routing", problem, "Set uplinks to the number of a leaf's cables.");
    }
    let is_slow =
        |node: &NodeId| fabric.wires.is_cabled() && fabric.node_gbps(&[*node]) < usual_gbps;
    if let Some(nodes) = names(&fabric.tree, fabric.tree.node_ids().filter(is_slow)) {
        found.add(
            Note,
            "cables-slow",
            format!("{nodes}: slower by the cables than the usual {usual_gbps} Gbit/s"),
            "Nothing, if they are. `stagger topology DUMP` names slow, missing and unnamed adapters.",
        );
    }
}

/// Each node comes with its leaf on one side and on the other. Returns those whose second leaf is
/// not the usual one for their first.
fn outvoted(nodes: impl Iterator<Item = (NodeId, SwitchId, SwitchId)> + Clone) -> Vec<NodeId> {
    let seconds = nodes.clone().map(|(_, first, second)| (first, second)).into_group_map();
    let most: FxHashMap<_, _> =
        seconds.into_iter().map(|(first, all)| (first, usual(all))).collect();
    nodes.filter(|(_, first, second)| most[first] != Some(*second)).map(|node| node.0).collect()
}

fn names(tree: &Tree, nodes: impl IntoIterator<Item = NodeId>) -> Option<String> {
    listed(nodes.into_iter().map(|node| tree.node_name(node)))
}

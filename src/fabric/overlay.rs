//! The switches that the cables show, with Slurm's nodes on them.
//!
//! A dump is one moment's picture. It lacks the nodes that were down, and has hosts that Slurm
//! does not know.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::health::Hosts;
use super::tree::Cabling;
use super::{NodeId, SwitchId, SwitchSpec, Tree};
use crate::base::input::{InputError, Origin};

pub(crate) struct Overlay<'a> {
    slurm: &'a Tree,
    cabled: &'a Tree,
    /// For each of Slurm's nodes, the same one among the cabled.
    seen: Vec<Option<NodeId>>,
}

impl<'a> Overlay<'a> {
    pub(crate) fn new(slurm: &'a Tree, cabled: &'a Tree) -> Self {
        let hosts = Hosts::of(cabled);
        let seen = slurm.node_ids().map(|node| hosts.node(slurm.node_name(node))).collect();
        Self { slurm, cabled, seen }
    }

    /// Slurm's nodes that the cables do not show.
    pub(crate) fn unseen(&self) -> Vec<NodeId> {
        self.slurm.node_ids().filter(|node| self.seen[node.index()].is_none()).collect()
    }

    /// Each node that both know, with its leaf in Slurm and its leaf by the cables.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = (NodeId, SwitchId, SwitchId)> {
        self.slurm.node_ids().filter_map(|node| {
            Some((node, self.slurm.home(node), self.cabled.home(self.seen[node.index()]?)))
        })
    }

    /// It has exactly Slurm's nodes, so their ids are the same in both. An unseen node is taken to
    /// be cabled as the first seen one on its leaf in Slurm is. A leaf with none is kept, and
    /// taken to be like the first that the cables show.
    pub(super) fn tree(&self) -> Result<Tree, InputError> {
        let (slurm, cabled) = (self.slurm, self.cabled);
        let mut examples = FxHashMap::default();
        for (node, leaf, _) in self.leaves() {
            examples.entry(leaf).or_insert(node);
        }
        let mut cabled_as = vec![Vec::new(); cabled.node_count()];
        let mut kept = vec![Vec::new(); slurm.switches.len()];
        for node in slurm.node_ids() {
            let (name, leaf) = (slurm.node_name(node).to_owned(), slurm.home(node));
            match self.seen[node.index()].or_else(|| self.seen[examples.get(&leaf)?.index()]) {
                Some(like) => cabled_as[like.index()].push(name),
                None => kept[leaf.index()].push(name),
            }
        }

        let origin = Origin::file(Path::new("cables"));
        let spec = |id: SwitchId| {
            let switch = cabled.switch(id);
            let ours = |node: &NodeId| &cabled_as[node.index()];
            let cabling = switch.cabling.as_ref().map(|cabling| {
                let adapters = cabling.adapters.iter().zip(&switch.nodes);
                let adapters =
                    adapters.flat_map(|(&its, node)| ours(node).iter().map(move |_| its));
                Cabling { adapters: adapters.collect(), ..cabling.clone() }
            });
            SwitchSpec {
                name: switch.name.clone(),
                origin: origin.clone(),
                nodes: switch.nodes.iter().flat_map(ours).cloned().collect(),
                children: switch
                    .children
                    .iter()
                    .map(|&it| cabled.switch(it).name.clone())
                    .collect(),
                link_speed: switch.link_speed,
                cabling,
            }
        };
        let mut specs: Vec<SwitchSpec> = cabled.switch_ids().map(spec).collect();
        let top = cabled.switch_ids().max_by_key(|&id| cabled.switch(id).level);
        let model = self.leaves().next().and_then(|it| cabled.switch(it.2).cabling.as_ref());
        for (leaf, nodes) in slurm.switches.iter().zip(kept).filter(|it| !it.1.is_empty()) {
            let name = format!("{}?", leaf.name);
            if let Some(top) = top.filter(|&top| cabled.switch(top).level > 0) {
                specs[top.index()].children.push(name.clone());
            }
            let cabling = model.map(|model| Cabling {
                members: vec![name.clone()],
                adapters: model
                    .adapters
                    .iter()
                    .take(1)
                    .cycle()
                    .take(nodes.len())
                    .copied()
                    .collect(),
                ..model.clone()
            });
            let spec = SwitchSpec::new(name, origin.clone(), nodes, Vec::new());
            specs.push(SwitchSpec { cabling, ..spec });
        }
        Tree::new(specs)
    }
}

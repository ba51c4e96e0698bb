//! One network from the several topologies in which Slurm may describe it.
//!
//! A node is cabled in one way, whichever topology its job was placed by. So each node is taken
//! from the topology that says most about cables: a tree before blocks, and the finer of two trees.

use std::cmp::Reverse;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::{NodeId, SwitchId, SwitchSpec, Tree};
use crate::base::input::{InputError, Origin};

/// One of Slurm's topologies.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub name: &'a str,
    pub tree: &'a Tree,
    pub is_blocks: bool,
}

fn origin() -> Origin {
    Origin::file(Path::new("the topologies together"))
}

#[derive(Default)]
struct Joint<'a> {
    specs: Vec<SwitchSpec>,
    /// By name, a switch's place among `specs`, and its level unless it is made of blocks.
    switches: FxHashMap<String, (usize, Option<u32>)>,
    /// By node, the place of its first leaf.
    homes: FxHashMap<&'a str, usize>,
}

/// Trees that have a switch of one name and level mean the same switch.
pub(crate) fn join(parts: &[Part]) -> Result<Tree, InputError> {
    let leaves = |tree: &Tree| tree.switches.iter().filter(|it| !it.nodes.is_empty()).count();
    let mut parts = parts.to_vec();
    parts.sort_by_key(|part| (part.is_blocks, Reverse(leaves(part.tree))));
    let mut joint = Joint::default();
    parts.into_iter().for_each(|part| joint.add(part));
    Tree::new(joint.specs)
}

impl<'a> Joint<'a> {
    /// A node that is new here goes beside the known nodes of its leaf, if there are any.
    fn add(&mut self, part: Part<'a>) {
        let (tree, mut places, mut homes) = (part.tree, FxHashMap::default(), Vec::new());
        for leaf in tree.switch_ids() {
            let names = tree.switch(leaf).nodes.iter().map(|&node| tree.node_name(node));
            let new: Vec<&str> = names.clone().filter(|it| !self.homes.contains_key(it)).collect();
            if new.is_empty() {
                continue;
            }
            let beside = names.clone().find_map(|name| self.homes.get(name).copied());
            let at = beside.unwrap_or_else(|| self.place(part, leaf, &mut places));
            self.specs[at].nodes.extend(new.iter().map(|&name| name.to_owned()));
            homes.extend(new.into_iter().map(|name| (name, at)));
        }
        self.homes.extend(homes.into_iter().rev());
    }

    /// Where a switch is among `specs`. If it is new, so are its uplinks.
    fn place(
        &mut self,
        part: Part,
        id: SwitchId,
        places: &mut FxHashMap<SwitchId, usize>,
    ) -> usize {
        if let Some(&at) = places.get(&id) {
            return at;
        }
        let switch = part.tree.switch(id);
        let level = (!part.is_blocks).then_some(switch.level);
        let name = match self.switches.get(&switch.name) {
            Some(&(at, known)) if known.is_some() && known == level => return at,
            Some(_) => format!("{}:{}", part.name, switch.name),
            None => switch.name.clone(),
        };
        let at = self.specs.len();
        let spec = SwitchSpec::new(name.clone(), origin(), Vec::new(), Vec::new());
        self.specs.push(SwitchSpec { link_speed: switch.link_speed, ..spec });
        self.switches.insert(name.clone(), (at, level));
        places.insert(id, at);
        for &parent in &switch.parents {
            let above = self.place(part, parent, places);
            self.specs[above].children.push(name.clone());
        }
        at
    }
}

/// `part` with all nodes of `whole`, so that their ids are the same in both. Those that it lacks
/// are on one more leaf, which is returned.
pub(crate) fn padded(part: &Tree, whole: &Tree) -> Result<(Tree, Option<SwitchId>), InputError> {
    let names = whole.node_ids().map(|node| whole.node_name(node));
    let lacking: Vec<_> = names.filter(|it| part.node(it).is_none()).map(String::from).collect();
    let mut specs = part.specs(&origin());
    let outside = (!lacking.is_empty()).then_some(SwitchId(specs.len() as u32));
    specs.extend(outside.map(|_| SwitchSpec::new("?".into(), origin(), lacking, Vec::new())));
    Ok((Tree::new(specs)?, outside))
}

/// By node of `whole`, a number for its block or, if it is in none, for its leaf.
pub(crate) fn domains(parts: &[Part], whole: &Tree) -> Vec<SwitchId> {
    let domain = |node: NodeId| {
        let mut first = whole.switches.len() as u32;
        for Part { tree, .. } in parts.iter().filter(|part| part.is_blocks) {
            if let Some(own) = tree.node(whole.node_name(node)) {
                return SwitchId(first + tree.home(own).0);
            }
            first += tree.switches.len() as u32;
        }
        whole.home(node)
    };
    whole.node_ids().map(domain).collect()
}

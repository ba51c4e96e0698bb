//! The topology as the running controller has it. From Slurm 25.05, nodes bring their own places,
//! and `scontrol` moves nodes and partitions, all with no change to a file.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::conf::{Kind, SlurmFiles};
use super::lines::Record;
use super::topology::Names;
use crate::base::hostlist;
use crate::base::input::{InputError, Origin, quoted};
use crate::fabric::{SwitchSpec, Tree};

/// An empty name of a topology stands for the default one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Live {
    pub switches: Vec<LiveSwitch>,
    /// Each with its topology.
    pub partitions: Vec<(String, String)>,
}

/// A switch or a block, with hostlists. The nodes of a switch with children do not count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveSwitch {
    pub topology: String,
    pub name: String,
    pub nodes: String,
    pub children: String,
}

pub(super) fn origin() -> Origin {
    Origin::file(Path::new("the controller's topology"))
}

impl SlurmFiles {
    /// Puts the controller's switches and partitions in the place of those that are here, and
    /// returns whether that changes anything. After an error, nothing has changed.
    pub fn follow(&mut self, live: &Live) -> Result<bool, InputError> {
        let place = |name: &str| match name {
            "" => Some(0),
            _ => self.topologies.iter().position(|topology| topology.name == name),
        };
        let (mut names, mut entries, mut trees) = (Names::default(), 0, Vec::new());
        for (at, topology) in self.topologies.iter().enumerate() {
            let shown = live.switches.iter().filter(|it| place(&it.topology) == Some(at));
            let Ok(old) = &topology.tree else { continue };
            let mut specs = Specs::new(old.specs(&origin()));
            for LiveSwitch { name, nodes, children, .. } in shown {
                let spec = specs.named(name);
                spec.nodes = names.expand(children.is_empty().then_some(nodes), &origin())?;
                // A block is shown with the names of its file, even those that are no nodes.
                spec.nodes.retain(|node| !self.is_fixed || self.nodes.contains(node));
                spec.children = names.expand(Some(children), &origin())?;
            }
            let new = Tree::among(specs.all, &mut entries)?;
            trees.extend((!new.is_like(old)).then(|| (at, Arc::new(new))));
        }
        let chosen = live.partitions.iter().filter_map(|(name, topology)| {
            Some((name.clone(), place(topology).filter(|&at| at > 0)?))
        });
        let partitions: FxHashMap<_, _> = chosen.collect();
        self.partitions.retain(|_, at| *at > 0);
        let changed = !trees.is_empty() || partitions != self.partitions;
        trees.into_iter().for_each(|(at, tree)| self.topologies[at].tree = Ok(tree));
        self.partitions = partitions;
        self.partition_names = live.partitions.iter().map(|it| it.0.clone()).collect();
        self.is_open |= changed;
        Ok(changed)
    }
}

struct Specs {
    all: Vec<SwitchSpec>,
    places: FxHashMap<String, usize>,
}

impl Specs {
    fn new(all: Vec<SwitchSpec>) -> Self {
        Self { places: all.iter().map(|spec| spec.name.clone()).zip(0..).collect(), all }
    }

    /// It is made if need be.
    fn named(&mut self, name: &str) -> &mut SwitchSpec {
        let at = *self.places.entry(name.into()).or_insert_with(|| {
            self.all.push(SwitchSpec::new(name.into(), origin(), Vec::new(), Vec::new()));
            self.all.len() - 1
        });
        &mut self.all[at]
    }
}

/// slurmctld does not start if a node's `Topology=` names none of these.
pub(super) fn check_names(names: &[&str], settings: &[Record]) -> Result<(), InputError> {
    for record in settings.iter().filter(|record| record.starts_with("NodeName")) {
        let places = record.get("Topology").into_iter().flat_map(|list| list.split(','));
        let mut named = places.filter_map(|place| place.split(':').next());
        if let Some(name) = named.find(|name| !name.is_empty() && !names.contains(name)) {
            return Err(record.origin.error(format!("there is no topology {}", quoted(name))));
        }
    }
    Ok(())
}

/// Moves the nodes whose lines of slurm.conf say `Topology=NAME:SWITCH:SWITCH,...`, as Slurm does.
/// A path starts at a switch of the file, and the rest of it is made.
pub(super) fn seat_nodes(
    topology: &str,
    kind: Kind,
    switches: Vec<SwitchSpec>,
    settings: &[Record],
) -> Result<Vec<SwitchSpec>, InputError> {
    let (mut specs, mut inherited) = (Specs::new(switches), None);
    let mut leaves = FxHashMap::<String, Option<&str>>::default();
    for record in settings {
        let Some(list) = record.get("NodeName") else { continue };
        let Some(places) = record.get("Topology").or(inherited) else { continue };
        if list.eq_ignore_ascii_case("DEFAULT") {
            inherited = Some(places);
            continue;
        }
        let own = places.split(',').find_map(|it| it.strip_prefix(topology)?.strip_prefix(':'));
        let path: Vec<&str> = own.into_iter().flat_map(|path| path.split(':')).collect();
        if path.first().is_some_and(|top| !specs.places.contains_key(*top)) {
            return Err(record
                .origin
                .error("Topology= must start at a switch or block of the file"));
        }
        for pair in path.windows(2).filter(|_| kind == Kind::Tree) {
            if !specs.places.contains_key(pair[1]) {
                specs.named(pair[1]);
                specs.named(pair[0]).children.push(pair[1].into());
            }
        }
        let nodes = hostlist::expand(list).map_err(|error| record.origin.error(error))?;
        leaves.extend(nodes.into_iter().map(|node| (node, path.last().copied())));
    }
    specs.all.iter_mut().for_each(|spec| spec.nodes.retain(|node| !leaves.contains_key(node)));
    for (node, leaf) in leaves {
        leaf.into_iter().for_each(|leaf| specs.named(leaf).nodes.push(node.clone()));
    }
    Ok(specs.all)
}

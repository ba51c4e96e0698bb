//! The switches and their nodes. Slurm calls it a tree, but a switch may have several parents,
//! a node several leaves, and the whole several roots.

use std::collections::BTreeMap;
use std::ops::{Add, ControlFlow};

use petgraph::algo::{kosaraju_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use crate::base::hostlist;
use crate::base::input::{InputError, Origin, quoted};

const MAX_LEVELS: u32 = 20;
const MAX_LABEL_BYTES: usize = 40;
const MAX_SWITCH_NAME_BYTES: usize = 1024;
/// Bounds the table of the switches above each leaf, which can grow with the square of a file.
const MAX_ROUTE_ENTRIES: usize = 4 << 20;

/// Nodes are numbered in Slurm's order of their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

/// Switches are numbered in the order of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SwitchId(pub u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl SwitchId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A switch as a file describes it.
pub struct SwitchSpec {
    pub name: String,
    pub origin: Origin,
    pub nodes: Vec<String>,
    pub children: Vec<String>,
    pub link_speed: Option<u32>,
    pub cabling: Option<Cabling>,
}

impl SwitchSpec {
    pub fn new(name: String, origin: Origin, nodes: Vec<String>, children: Vec<String>) -> Self {
        Self { name, origin, nodes, children, link_speed: None, cabling: None }
    }
}

/// What a dump says of a switch, which stands for some that work side by side.
#[derive(Clone, Debug, Default)]
pub struct Cabling {
    pub members: Vec<String>,
    /// 1 above the leaves.
    pub rails: u32,
    pub uplink: Option<Cables>,
    /// For each of its nodes.
    pub adapters: Vec<Cables>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cables {
    pub count: u32,
    /// What they carry together.
    pub gbps: f64,
}

impl Add for Cables {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { count: self.count + other.count, gbps: self.gbps + other.gbps }
    }
}

impl FromIterator<f64> for Cables {
    fn from_iter<I: IntoIterator<Item = f64>>(rates: I) -> Self {
        rates.into_iter().fold(Self::default(), |all, gbps| all + Self { count: 1, gbps })
    }
}

#[derive(Debug)]
pub struct Switch {
    pub name: String,
    /// 0 for a leaf, otherwise one more than its highest child.
    pub level: u32,
    pub nodes: Vec<NodeId>,
    pub children: Vec<SwitchId>,
    pub parents: Vec<SwitchId>,
    pub link_speed: Option<u32>,
    pub cabling: Option<Cabling>,
}

impl Switch {
    /// The names of the real switches that it stands for.
    pub fn members(&self) -> &[String] {
        self.cabling.as_ref().map_or(std::slice::from_ref(&self.name), |it| &it.members)
    }
}

/// The switches above a node, in order of id, each with the share of the node's outbound traffic
/// that would pass it on the way to a root.
type Route = Vec<(SwitchId, f64)>;

/// A set of leaves that some node is attached to.
#[derive(Debug)]
struct Attachment {
    leaves: Vec<SwitchId>,
    route: Route,
}

#[derive(Debug)]
pub struct Tree {
    pub switches: Vec<Switch>,
    names: Vec<String>,
    ids: FxHashMap<String, NodeId>,
    /// For each node, and then for a node on each leaf alone, an index into `attachments`.
    attachment: Vec<u32>,
    attachments: Vec<Attachment>,
}

impl Tree {
    pub fn new(specs: Vec<SwitchSpec>) -> Result<Self, InputError> {
        Self::among(specs, &mut 0)
    }

    /// The trees of one file share a limit, against which `entries` counts.
    pub(crate) fn among(specs: Vec<SwitchSpec>, entries: &mut usize) -> Result<Self, InputError> {
        let mut switches = connect(&specs)?;

        let mut ids = FxHashMap::default();
        for spec in &specs {
            ids.extend(spec.nodes.iter().map(|name| (name.clone(), NodeId(0))));
            if ids.len() > hostlist::MAX_HOSTS {
                return Err(spec.origin.error(format!("more than {} nodes", hostlist::MAX_HOSTS)));
            }
        }
        let mut names: Vec<String> = ids.keys().cloned().collect();
        names.sort_unstable_by(|a, b| hostlist::natural_order(a, b));
        ids.extend(names.iter().cloned().zip((0..).map(NodeId)));

        let mut leaves = vec![Vec::new(); names.len()];
        for ((spec, switch), id) in specs.iter().zip(&mut switches).zip((0..).map(SwitchId)) {
            for node in spec.nodes.iter().map(|name| ids[name]) {
                if leaves[node.index()].last() != Some(&id) {
                    leaves[node.index()].push(id);
                    switch.nodes.push(node);
                }
            }
        }

        let (mut known, mut attachments) = (FxHashMap::default(), Vec::new());
        let mut attachment = Vec::with_capacity(names.len() + switches.len());
        let alone =
            |(switch, id): (&Switch, SwitchId)| Vec::from_iter(switch.nodes.first().map(|_| id));
        leaves.extend(switches.iter().zip((0..).map(SwitchId)).map(alone));
        for leaves in &leaves {
            let index = *known.entry(leaves).or_insert_with(|| {
                let route = route(&switches, leaves, entries);
                attachments.push(Attachment { leaves: leaves.clone(), route });
                attachments.len() as u32 - 1
            });
            if *entries > MAX_ROUTE_ENTRIES {
                let cause = format!("more than {MAX_ROUTE_ENTRIES} uplinks above leaves in all");
                return Err(specs[leaves[0].index()].origin.error(cause));
            }
            attachment.push(index);
        }
        Ok(Self { switches, names, ids, attachment, attachments })
    }

    /// What it could be made of again.
    pub(crate) fn specs(&self, origin: &Origin) -> Vec<SwitchSpec> {
        let spec = |switch: &Switch| SwitchSpec {
            name: switch.name.clone(),
            origin: origin.clone(),
            nodes: switch.nodes.iter().map(|&node| self.node_name(node).into()).collect(),
            children: switch.children.iter().map(|&it| self.switch(it).name.clone()).collect(),
            link_speed: switch.link_speed,
            cabling: switch.cabling.clone(),
        };
        self.switches.iter().map(spec).collect()
    }

    /// Whether it has the same switches, with the same nodes and uplinks.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let outline = |it: &Switch| (it.name.clone(), it.parents.clone());
        self.names == other.names
            && self.switches.iter().map(outline).eq(other.switches.iter().map(outline))
            && self.node_ids().all(|node| self.leaves_of(node) == other.leaves_of(node))
    }

    pub fn switch(&self, id: SwitchId) -> &Switch {
        &self.switches[id.index()]
    }

    pub fn switch_ids(&self) -> impl Iterator<Item = SwitchId> + use<> {
        (0..self.switches.len() as u32).map(SwitchId)
    }

    /// The real switches that these stand for. Where a dump's names make no short list, `a+7` is
    /// `a` and seven more.
    pub(crate) fn label(&self, ids: &[SwitchId]) -> String {
        let names = || ids.iter().flat_map(|&id| self.switch(id).members());
        let list = hostlist::compress(names());
        let is_dumped = ids.iter().any(|&id| self.switch(id).cabling.is_some());
        match (names().next(), names().count()) {
            (Some(first), count @ 2..) if is_dumped && list.len() > MAX_LABEL_BYTES => {
                format!("{first}+{}", count - 1)
            }
            _ => list,
        }
    }

    /// Whether it comes from a dump, with rates.
    pub fn is_cabled(&self) -> bool {
        self.switches.iter().any(|switch| switch.cabling.is_some())
    }

    pub fn node_count(&self) -> usize {
        self.names.len()
    }

    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> + Clone + use<> {
        (0..self.names.len() as u32).map(NodeId)
    }

    pub fn node(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    pub fn node_name(&self, node: NodeId) -> &str {
        &self.names[node.index()]
    }

    pub fn hostlist(&self, nodes: &[NodeId]) -> String {
        hostlist::compress(nodes.iter().map(|&node| self.node_name(node)))
    }

    /// The nodes of a hostlist, in its order. It may be absurd and Slurm's lock held, so the work
    /// ends at the first name that is unknown, or one too many.
    pub fn resolve(&self, list: &str) -> Result<Vec<NodeId>, String> {
        let (mut nodes, most) = (Vec::new(), self.node_count());
        let mut missing = None;
        let walked = hostlist::walk(list, most + 1, &mut |name| match self.node(name) {
            Some(node) if nodes.len() < most => {
                nodes.push(node);
                ControlFlow::Continue(())
            }
            found => {
                missing = found.is_none().then(|| quoted(name));
                ControlFlow::Break(())
            }
        });
        match (walked.map_err(|error| error.to_string())?, missing) {
            (ControlFlow::Continue(()), _) => Ok(nodes),
            (_, Some(name)) => Err(format!("node {name} is on no switch of the topology")),
            (_, None) => Err(format!("it names more nodes than the topology's {most}")),
        }
    }

    pub fn leaves_of(&self, node: NodeId) -> &[SwitchId] {
        &self.attachments[self.attachment[node.index()] as usize].leaves
    }

    /// The first leaf that lists a node. Placement counts the node there alone.
    pub fn home(&self, node: NodeId) -> SwitchId {
        self.leaves_of(node)[0]
    }

    pub fn route(&self, node: NodeId) -> &[(SwitchId, f64)] {
        &self.attachments[self.attachment[node.index()] as usize].route
    }

    /// A leaf that has nodes, and the switches above it.
    pub fn above(&self, leaf: SwitchId) -> impl Iterator<Item = SwitchId> {
        let attachment = self.attachment[self.names.len() + leaf.index()];
        self.attachments[attachment as usize].route.iter().map(|step| step.0)
    }

    /// Whether some switch reaches all of these nodes.
    pub fn in_one_island(&self, nodes: &[NodeId]) -> bool {
        let reaches = |switch: &SwitchId, node: &NodeId| {
            self.route(*node).binary_search_by_key(switch, |step| step.0).is_ok()
        };
        nodes.first().is_none_or(|&first| {
            let mut above = self.route(first).iter();
            above.any(|(switch, _)| nodes.iter().all(|node| reaches(switch, node)))
        })
    }
}

/// Links parents and children, and gives each switch its level.
fn connect(specs: &[SwitchSpec]) -> Result<Vec<Switch>, InputError> {
    let mut graph = DiGraph::<(), ()>::new();
    let mut by_name = FxHashMap::default();
    for spec in specs {
        if spec.name.len() > MAX_SWITCH_NAME_BYTES {
            let cause = format!("a switch's name is longer than {MAX_SWITCH_NAME_BYTES} bytes");
            return Err(spec.origin.error(cause));
        } else if by_name.insert(spec.name.as_str(), graph.add_node(())).is_some() {
            return Err(spec
                .origin
                .error(format!("switch {} is defined twice", quoted(&spec.name))));
        }
    }
    let unlinked = |spec: &SwitchSpec| Switch {
        name: spec.name.clone(),
        level: 0,
        nodes: Vec::new(),
        children: Vec::new(),
        parents: Vec::new(),
        link_speed: spec.link_speed,
        cabling: spec.cabling.clone(),
    };
    let mut switches: Vec<Switch> = specs.iter().map(unlinked).collect();
    for (spec, parent) in specs.iter().zip((0..).map(SwitchId)) {
        for name in &spec.children {
            let child = *by_name.get(name.as_str()).ok_or_else(|| {
                let (parent, child) = (quoted(&spec.name), quoted(name));
                spec.origin
                    .error(format!("switch {parent} has the child {child}, which is not defined"))
            })?;
            if switches[child.index()].parents.last() != Some(&parent) {
                switches[child.index()].parents.push(parent);
                switches[parent.index()].children.push(SwitchId(child.index() as u32));
                graph.add_edge(child, NodeIndex::new(parent.index()), ());
            }
        }
    }

    for index in toposort(&graph, None).map_err(|_| cycle_error(&graph, specs))? {
        let children = switches[index.index()].children.iter();
        let level = children.map(|child| switches[child.index()].level + 1).max().unwrap_or(0);
        if level > MAX_LEVELS {
            let cause = format!("the tree has more than {MAX_LEVELS} levels");
            return Err(specs[index.index()].origin.error(cause));
        }
        switches[index.index()].level = level;
    }
    Ok(switches)
}

fn cycle_error(graph: &DiGraph<(), ()>, specs: &[SwitchSpec]) -> InputError {
    // Kosaraju's algorithm, since petgraph's Tarjan recurses and a long chain would overflow.
    let cyclic = |part: &Vec<NodeIndex>| part.len() > 1 || graph.contains_edge(part[0], part[0]);
    let mut cycle = kosaraju_scc(graph).into_iter().find(cyclic).expect("toposort found a cycle");
    cycle.sort_unstable();
    let names: Vec<_> = cycle.iter().take(6).map(|at| quoted(&specs[at.index()].name)).collect();
    let cause = format!("a cycle: a switch is its own descendant, among {}", names.join(", "));
    specs[cycle[0].index()].origin.error(cause)
}

/// Splits a node's traffic equally over its leaves, and at each switch over its parents.
fn route(switches: &[Switch], leaves: &[SwitchId], entries: &mut usize) -> Route {
    let mut pending: BTreeMap<_, _> =
        leaves.iter().map(|&leaf| ((0, leaf), 1.0 / leaves.len() as f64)).collect();
    let mut route = Vec::new();
    while let Some(((_, id), share)) = pending.pop_first() {
        route.push((id, share));
        let parents = &switches[id.index()].parents;
        *entries += parents.len();
        for &parent in parents {
            let key = (switches[parent.index()].level, parent);
            *pending.entry(key).or_default() += share / parents.len() as f64;
        }
    }
    route.sort_unstable_by_key(|step| step.0);
    route
}

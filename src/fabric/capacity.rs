//! The `[fabric]` table of stagger.toml, and the capacities that follow from it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::tree::Cables;
use super::{SwitchId, Tree};
use crate::base::bounded::{Count, Gbps, Ratio};
use crate::base::hostlist;
use crate::base::input::quoted;
use crate::base::stats::usual_rate;

/// Stands in for the node rate when the admin gives none.
const GUESSED_NODE_GBPS: f64 = 100.0;
const MAX_LANES: u32 = 65_536;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub gbps: f64,
    /// The parallel cables that flows are hashed over. 1 where they are spread perfectly.
    pub lanes: u32,
    /// The lanes form so many equal sets, and a flow keeps to its own.
    pub rails: u32,
}

impl Link {
    pub fn pooled(gbps: f64) -> Self {
        Self { gbps, lanes: 1, rails: 1 }
    }

    /// With so many cables on each rail. With one, a flow has no choice to be unlucky in.
    pub fn over(gbps: f64, cables: u32, rails: u32) -> Self {
        if cables > 1 { Self { gbps, lanes: cables * rails, rails } } else { Self::pooled(gbps) }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Routing {
    /// The uplinks are pooled.
    #[default]
    #[serde(alias = "adaptive")]
    Ideal,
    /// Each flow is pinned to one uplink.
    #[serde(alias = "hashed", alias = "static")]
    Ecmp,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Capacities {
    /// A dump or a topology of the switches that traffic really passes; relative to stagger.toml.
    pub cables: Option<PathBuf>,
    pub node_name_map: Option<PathBuf>,
    /// What `cables` holds, once it has been read.
    #[serde(skip)]
    pub cabled: Option<Arc<Tree>>,
    /// Of all a node's adapters together.
    pub node_gbps: Option<Gbps>,
    /// The leaves that a node is on, where the topology writes them as one.
    pub rails: Option<Count<64>>,
    /// A node's, if not one for each rail.
    pub adapters: Option<Count<64>>,
    /// Whether each block or leaf of Slurm's topology is an NVLink domain.
    #[serde(default)]
    pub nvlink: bool,
    pub oversubscription: Option<Ratio>,
    /// What `LinkSpeed=1` means. Without it, `LinkSpeed` is ignored, as Slurm ignores it.
    pub link_speed_gbps: Option<Gbps>,
    #[serde(default)]
    pub routing: Routing,
    /// The cables in a leaf's uplink on each rail, if not one for each parent.
    pub uplinks: Option<Count<256>>,
    #[serde(default, rename = "override")]
    pub overrides: Vec<Override>,
}

/// Another capacity for the uplinks of a level or of some switches, or for some nodes.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    level: Option<u32>,
    switches: Option<String>,
    nodes: Option<String>,
    gbps: Option<Gbps>,
    oversubscription: Option<Ratio>,
    uplinks: Option<Count<256>>,
}

#[derive(Clone, Copy)]
enum Rule {
    Gbps(f64),
    Oversubscribed(f64),
    NonBlocking,
}

/// The cables of an uplink, on each rail.
#[derive(Clone, Copy)]
enum Lanes {
    Count(u32),
    /// As many of this rate as its capacity takes.
    OfGbps(f64),
}

impl Lanes {
    fn count(self, rail_gbps: f64) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::OfGbps(each) => ((rail_gbps / each).round() as u32).clamp(1, MAX_LANES),
        }
    }
}

impl Capacities {
    /// A node's rate, where no topology is at hand.
    pub(crate) fn usual_node_gbps(&self) -> Option<f64> {
        let cabled = self.cabled.as_ref().and_then(|tree| usual_gbps(&cabled_adapters(tree)));
        [self.node_gbps.map(Gbps::get), cabled].into_iter().flatten().reduce(f64::min)
    }

    /// Names the keys of `file` that count before what this tree's dump says.
    pub(crate) fn warn_of_overruling(&self, tree: &Tree, file: &Path) {
        let dumped = usual_gbps(&cabled_adapters(tree));
        let is_capped = self.node_gbps.zip(dumped).is_some_and(|(cap, gbps)| cap.get() < gbps);
        let is_supposed = self.oversubscription.is_some() && dumped.is_some();
        let keys = [is_capped.then_some("node_gbps"), is_supposed.then_some("oversubscription")];
        for key in keys.into_iter().flatten() {
            log::warn!("{}: {key} replaces the rates that the dump gives", file.display());
        }
    }

    /// Whether the rates on this tree are more than a guess.
    pub(crate) fn are_known(&self, tree: &Tree) -> bool {
        self.node_gbps.is_some() || tree.is_cabled()
    }

    /// How many a node has by this table alone.
    pub(crate) fn written_adapters(&self) -> u32 {
        self.adapters.map_or(1, Count::get).max(self.rails.map_or(1, Count::get))
    }

    /// How many each node has.
    pub(super) fn adapters(&self, tree: &Tree) -> Vec<u32> {
        let count = |(node, cabled): (_, Option<Cables>)| {
            let written = self.written_adapters().max(tree.leaves_of(node).len() as u32);
            cabled.map_or(written, |it| it.count)
        };
        tree.node_ids().zip(cabled_adapters(tree)).map(count).collect()
    }

    /// By node. `node_gbps` holds for those that no dump shows, and caps the others.
    fn node_rates(&self, tree: &Tree) -> Vec<f64> {
        let (cabled, cap) = (cabled_adapters(tree), self.node_gbps.map(Gbps::get));
        let usual = cap.or(usual_gbps(&cabled)).unwrap_or(GUESSED_NODE_GBPS);
        let rate = |its: Cables| cap.map_or(its.gbps, |cap| cap.min(its.gbps));
        cabled.iter().map(|its| its.map_or(usual, rate)).collect()
    }

    /// Every link, in the order of `LinkId`.
    pub(super) fn links(&self, tree: &Tree, others: bool) -> Result<Vec<Option<Link>>, String> {
        let rated = self.link_speed_gbps.is_some() || self.oversubscription.is_some();
        let known = self.are_known(tree);
        if !known && (rated || !self.overrides.is_empty()) {
            return Err("[fabric] needs node_gbps before any other capacity".into());
        }
        let mut nodes = self.node_rates(tree);
        let mut uplinks: Vec<_> =
            tree.switch_ids().map(|id| self.default_uplink(tree, id, known)).collect();
        for (entry, number) in self.overrides.iter().zip(1..) {
            entry
                .apply(tree, others, &mut nodes, &mut uplinks)
                .map_err(|cause| format!("[[fabric.override]] number {number}: {cause}"))?;
        }

        let mut upwards: Vec<_> = tree.switch_ids().collect();
        upwards.sort_by_key(|&id| tree.switch(id).level);
        let mut carried = vec![0.0; uplinks.len()];
        let mut links = vec![None; uplinks.len()];
        for id in upwards {
            let switch = tree.switch(id);
            let from_nodes =
                switch.nodes.iter().map(|&n| nodes[n.index()] / tree.leaves_of(n).len() as f64);
            let from_children = switch
                .children
                .iter()
                .map(|&c| carried[c.index()] / tree.switch(c).parents.len() as f64);
            let below: f64 = from_nodes.chain(from_children).sum();
            let (rule, lanes) = uplinks[id.index()];
            let gbps = match rule {
                Rule::Gbps(gbps) => Some(gbps),
                Rule::Oversubscribed(ratio) => Some(below / ratio),
                Rule::NonBlocking => None,
            };
            carried[id.index()] = gbps.unwrap_or(below);
            let lanes = if self.routing == Routing::Ecmp { lanes } else { Lanes::Count(1) };
            let rails = self.rails_of(tree, id);
            let exists = |gbps: &f64| *gbps > 0.0 && !switch.parents.is_empty();
            let link = |gbps: f64| Link::over(gbps, lanes.count(gbps / f64::from(rails)), rails);
            links[id.index()] = gbps.filter(exists).map(link);
        }
        links.extend(nodes.into_iter().map(|gbps| Some(Link::pooled(gbps))));
        Ok(links)
    }

    /// The rails that a switch stands for.
    fn rails_of(&self, tree: &Tree, id: SwitchId) -> u32 {
        let switch = tree.switch(id);
        match (&switch.cabling, switch.nodes.first(), self.rails) {
            (Some(cabling), ..) => cabling.rails,
            (_, Some(&node), Some(rails)) => {
                rails.get().div_ceil(tree.leaves_of(node).len() as u32)
            }
            _ => 1,
        }
    }

    fn default_uplink(&self, tree: &Tree, id: SwitchId, known: bool) -> (Rule, Lanes) {
        let switch = tree.switch(id);
        let parents = switch.parents.len() as u32;
        if let Some(cabling) = &switch.cabling {
            let Some(cables) = cabling.uplink else { return (Rule::NonBlocking, Lanes::Count(1)) };
            let supposed = self.oversubscription.filter(|_| switch.level == 0);
            let rule =
                supposed.map_or(Rule::Gbps(cables.gbps), |it| Rule::Oversubscribed(it.get()));
            return (rule, Lanes::OfGbps(cables.gbps / f64::from(cables.count)));
        }
        let lanes = match (switch.level, self.uplinks, self.node_gbps, self.written_adapters()) {
            (0, Some(count), ..) => Lanes::Count(count.get()),
            (0, None, Some(gbps), adapters @ 2..) if parents <= 1 => {
                Lanes::OfGbps(gbps.get() / f64::from(adapters))
            }
            _ => Lanes::Count(parents.clamp(1, 256)),
        };
        let rule = match (self.link_speed_gbps, switch.link_speed) {
            // With no rates, any two jobs on an uplink count as contending.
            _ if !known => Rule::Gbps(GUESSED_NODE_GBPS),
            (Some(_), Some(u32::MAX)) => Rule::NonBlocking,
            (Some(unit), Some(speed @ 1..)) => {
                Rule::Gbps(unit.get() * f64::from(speed) * f64::from(parents))
            }
            _ if switch.level == 0 => {
                Rule::Oversubscribed(self.oversubscription.map_or(1.0, Ratio::get))
            }
            _ => Rule::NonBlocking,
        };
        (rule, lanes)
    }
}

/// By node, as far as a dump shows them.
fn cabled_adapters(tree: &Tree) -> Vec<Option<Cables>> {
    let mut all = vec![None; tree.node_count()];
    for switch in &tree.switches {
        let adapters = switch.cabling.iter().flat_map(|cabling| &cabling.adapters);
        switch.nodes.iter().zip(adapters).for_each(|(node, &its)| all[node.index()] = Some(its));
    }
    all
}

fn usual_gbps(adapters: &[Option<Cables>]) -> Option<f64> {
    usual_rate(adapters.iter().flatten().map(|its| its.gbps))
}

impl Override {
    fn apply(
        &self,
        tree: &Tree,
        others: bool,
        nodes: &mut [f64],
        uplinks: &mut [(Rule, Lanes)],
    ) -> Result<(), String> {
        let switches: Vec<SwitchId> = match (self.level, &self.switches, &self.nodes) {
            (Some(level), None, None) => {
                tree.switch_ids().filter(|&id| tree.switch(id).level == level).collect()
            }
            (None, Some(list), None) => {
                let names = |id| tree.switch(id).members().iter().map(move |it| (it.as_str(), id));
                let ids: FxHashMap<_, _> = tree.switch_ids().flat_map(names).collect();
                named(list, "switch", others, |name| ids.get(name).copied())?
            }
            (None, None, Some(list)) => {
                let (Some(gbps), None, None) = (self.gbps, self.oversubscription, self.uplinks)
                else {
                    return Err("nodes take gbps, and nothing else".into());
                };
                named(list, "node", others, |name| tree.node(name))?
                    .into_iter()
                    .for_each(|node| nodes[node.index()] = gbps.get());
                return Ok(());
            }
            _ => return Err("give exactly one of level, switches and nodes".into()),
        };
        if !others && switches.iter().all(|&id| tree.switch(id).parents.is_empty()) {
            return Err("it matches no switch with an uplink (leaves are level 0)".into());
        }
        let rule = match (self.gbps, self.oversubscription) {
            (Some(gbps), None) => Some(Rule::Gbps(gbps.get())),
            (None, Some(ratio)) => Some(Rule::Oversubscribed(ratio.get())),
            (None, None) if self.uplinks.is_some() => None,
            _ => return Err("give one of gbps and oversubscription".into()),
        };
        for id in switches {
            let uplink = &mut uplinks[id.index()];
            *uplink = (
                rule.unwrap_or(uplink.0),
                self.uplinks.map_or(uplink.1, |it| Lanes::Count(it.get())),
            );
        }
        Ok(())
    }
}

fn named<T>(
    list: &str,
    kind: &str,
    others: bool,
    find: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, String> {
    let names = hostlist::expand(list).map_err(|error| error.to_string())?;
    match names.iter().find(|name| !others && find(name).is_none()) {
        Some(name) => Err(format!("the topology has no {kind} {}", quoted(name))),
        None => Ok(names.iter().filter_map(|name| find(name)).collect()),
    }
}

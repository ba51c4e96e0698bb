//! The `[fabric]` table of stagger.toml, and the capacities that follow from it.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{SwitchId, Tree};
use crate::base::bounded::{Count, Gbps, Ratio};
use crate::base::hostlist;
use crate::base::input::quoted;

/// Stands in for the node rate when the admin gives none.
const GUESSED_NODE_GBPS: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub gbps: f64,
    /// The parallel cables that flows are hashed over. 1 where they are spread perfectly.
    pub lanes: u32,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Routing {
    #[default]
    Ideal,
    Ecmp,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Capacities {
    pub node_gbps: Option<Gbps>,
    pub oversubscription: Option<Ratio>,
    /// What `LinkSpeed=1` means. Without it, `LinkSpeed` is ignored, as Slurm ignores it.
    pub link_speed_gbps: Option<Gbps>,
    #[serde(default)]
    pub routing: Routing,
    /// The cables in a leaf's uplink, if not one for each parent.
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

impl Capacities {
    /// Every link, in the order of `LinkId`.
    pub(super) fn links(&self, tree: &Tree, others: bool) -> Result<Vec<Option<Link>>, String> {
        let rated = self.link_speed_gbps.is_some() || self.oversubscription.is_some();
        if self.node_gbps.is_none() && (rated || !self.overrides.is_empty()) {
            return Err("[fabric] needs node_gbps before any other capacity".into());
        }
        let mut nodes =
            vec![self.node_gbps.map_or(GUESSED_NODE_GBPS, Gbps::get); tree.node_count()];
        let mut uplinks: Vec<_> =
            tree.switch_ids().map(|id| self.default_uplink(tree, id)).collect();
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
            let lanes = if self.routing == Routing::Ecmp { lanes } else { 1 };
            let exists = |gbps: &f64| *gbps > 0.0 && !switch.parents.is_empty();
            links[id.index()] = gbps.filter(exists).map(|gbps| Link { gbps, lanes });
        }
        links.extend(nodes.into_iter().map(|gbps| Some(Link { gbps, lanes: 1 })));
        Ok(links)
    }

    fn default_uplink(&self, tree: &Tree, id: SwitchId) -> (Rule, u32) {
        let switch = tree.switch(id);
        let parents = switch.parents.len() as u32;
        let lanes =
            self.uplinks.filter(|_| switch.level == 0).map_or(parents, Count::get).clamp(1, 256);
        let rule = match (self.link_speed_gbps, switch.link_speed) {
            // With no rates, any two jobs on an uplink count as contending.
            _ if self.node_gbps.is_none() => Rule::Gbps(GUESSED_NODE_GBPS),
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

impl Override {
    fn apply(
        &self,
        tree: &Tree,
        others: bool,
        nodes: &mut [f64],
        uplinks: &mut [(Rule, u32)],
    ) -> Result<(), String> {
        let switches: Vec<SwitchId> = match (self.level, &self.switches, &self.nodes) {
            (Some(level), None, None) => {
                tree.switch_ids().filter(|&id| tree.switch(id).level == level).collect()
            }
            (None, Some(list), None) => {
                let ids: FxHashMap<_, _> =
                    tree.switch_ids().map(|id| (tree.switch(id).name.as_str(), id)).collect();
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
            *uplink = (rule.unwrap_or(uplink.0), self.uplinks.map_or(uplink.1, Count::get));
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

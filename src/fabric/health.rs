//! What a site's monitoring says about its nodes and leaves.
//!
//! Measurements are between two hosts, and a bad one does not say which end is at fault. But if any
//! path from a node is good, the node is good; and so for a leaf's uplink and the paths across it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::{NodeId, SwitchId, Tree};
use crate::base::bounded::{Count, Share};

/// The loss at which a path counts as half as good, and is taken to carry half as much.
const HALVING_LOSS: f64 = 0.01;
/// A throughput above this share of the usual one is the measurement's own noise.
const AS_USUAL: f64 = 0.8;
/// A node none of whose paths carries more than this share is sick.
const SICK: f64 = 0.6;
/// The badness of what has no fresh measurement.
const UNKNOWN: f64 = 0.25;

/// The `[health]` table of stagger.toml.
#[derive(Clone, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Monitoring {
    /// Where the site's monitoring puts its files; relative to stagger.toml.
    pub folder: Option<PathBuf>,
    #[default(Count(21_600))]
    pub max_age_s: Count<31_536_000>,
    /// The level of the switches that are zones; leaves are 0.
    pub zone_level: u32,
    #[default(Share(0.5))]
    pub loss_weight: Share,
    #[default(Share(0.2))]
    pub delay_weight: Share,
    #[default(Share(0.3))]
    pub throughput_weight: Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    /// A share of the packets.
    Loss,
    /// One way.
    DelayMs,
    Gbps,
}

/// Between two nodes or leaves, by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    pub ends: [String; 2],
    pub metric: Metric,
    pub value: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Path {
    /// From 0, as good as any, to 1.
    badness: f64,
    /// The share of the usual rate that it carries.
    carries: f64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Health {
    nodes: BTreeMap<NodeId, f64>,
    /// The best path among a leaf's own nodes, and between two leaves.
    leaves: BTreeMap<[SwitchId; 2], f64>,
    uplinks: BTreeMap<SwitchId, Path>,
    /// The share of the usual rate that the best path from each node carries.
    reaches: BTreeMap<NodeId, f64>,
}

type End = (SwitchId, Option<NodeId>);

/// A tree's nodes and leaves, by the names that monitoring may give them.
pub(crate) struct Hosts(FxHashMap<String, Option<End>>);

impl Hosts {
    pub(crate) fn of(tree: &Tree) -> Self {
        let leaves = tree.switch_ids().filter(|&id| !tree.switch(id).nodes.is_empty());
        let leaves = leaves.map(|id| (tree.switch(id).name.to_lowercase(), (id, None)));
        let nodes = tree
            .node_ids()
            .map(|id| (tree.node_name(id).to_lowercase(), (tree.home(id), Some(id))));
        let mut hosts = FxHashMap::default();
        // Slurm may have a domain that the monitoring lacks. What two nodes share names neither.
        for (name, end) in nodes.clone() {
            if let Some(short) = without_domain(&name) {
                hosts.entry(short.to_owned()).and_modify(|it| *it = None).or_insert(Some(end));
            }
        }
        hosts.extend(leaves.chain(nodes).map(|(name, end)| (name, Some(end))));
        Self(hosts)
    }

    /// In any letter case, and perhaps with a domain or a port.
    fn find(&self, name: &str) -> Option<End> {
        let name = name.to_lowercase();
        let port = name.rsplit_once(':').filter(|parts| parts.1.parse::<u16>().is_ok());
        let host = port.map_or(&*name, |parts| parts.0);
        let mut forms = [Some(&*name), Some(host), without_domain(host)].into_iter().flatten();
        *forms.find_map(|form| self.0.get(form))?
    }

    pub(crate) fn node(&self, name: &str) -> Option<NodeId> {
        self.find(name)?.1
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// A node that reaches itself says nothing of its cable.
    pub(crate) fn path(&self, names: &[String; 2]) -> Option<[End; 2]> {
        let (from, to) = (self.find(&names[0])?, self.find(&names[1])?);
        (from != to || from.1.is_none()).then_some([from.min(to), from.max(to)])
    }
}

fn without_domain(name: &str) -> Option<&str> {
    let is_address = name.parse::<std::net::Ipv4Addr>().is_ok();
    name.split_once('.').filter(|_| !is_address).map(|parts| parts.0)
}

impl Health {
    pub fn new(tree: &Tree, measured: &[Measurement], weights: &Monitoring) -> Self {
        if measured.is_empty() {
            return Self::default();
        }
        let hosts = Hosts::of(tree);
        let known = |m: &Measurement| Some((hosts.path(&m.ends)?, m.metric, m.value));
        let known: Vec<_> = measured.iter().filter_map(known).collect();

        // The usual is the better quartile, so that it holds while half the fabric is sick.
        let usual = |metric: Metric, quantile: f64| {
            let mut values: Vec<f64> =
                known.iter().filter(|m| m.1 == metric).map(|m| m.2).collect();
            values.sort_by(f64::total_cmp);
            values
                .get((quantile * values.len() as f64) as usize)
                .map_or(1.0, |value| value.max(1e-9))
        };
        let (usual_ms, usual_gbps) = (usual(Metric::DelayMs, 0.25), usual(Metric::Gbps, 0.75));
        let mut paths: BTreeMap<[End; 2], [Option<f64>; 3]> = BTreeMap::new();
        for (ends, metric, value) in known {
            let badness = match metric {
                Metric::Loss => value / (value + HALVING_LOSS),
                Metric::DelayMs => 1.0 - usual_ms / value.max(usual_ms),
                Metric::Gbps => 1.0 - (value / usual_gbps).min(1.0),
            };
            // The worse direction counts.
            let worst = &mut paths.entry(ends).or_default()[metric as usize];
            *worst = Some(worst.unwrap_or(0.0).max(badness));
        }

        let weights = [weights.loss_weight, weights.delay_weight, weights.throughput_weight];
        let mut health = Self::default();
        for (ends, metrics) in paths {
            let weighted = metrics
                .iter()
                .zip(weights)
                .filter_map(|(bad, w)| Some((w.get() * (*bad)?, w.get())));
            let (sum, weight) =
                weighted.fold((0.0, 1e-9), |all, one| (all.0 + one.0, all.1 + one.1));
            let [loss, _, throughput] = metrics.map(|badness| 1.0 - badness.unwrap_or(0.0));
            let carries =
                Some(loss.min(throughput)).filter(|&share| share < AS_USUAL).unwrap_or(1.0);
            // Rounding keeps noise from deciding between equals, and from causing a reload.
            let round = |value: f64| (value * 20.0).round() / 20.0;
            health.add(
                ends,
                Path { badness: round(sum / weight), carries: round(carries).max(0.05) },
            );
        }
        health
    }

    fn add(&mut self, ends: [End; 2], path: Path) {
        let keep_best = |best: &mut f64| *best = best.min(path.badness);
        keep_best(self.leaves.entry(ends.map(|end| end.0)).or_insert(1.0));
        for (leaf, node) in ends {
            if let Some(node) = node {
                keep_best(self.nodes.entry(node).or_insert(1.0));
                let reaches = self.reaches.entry(node).or_default();
                *reaches = reaches.max(path.carries);
            }
            if ends[0].0 != ends[1].0 {
                let best = self.uplinks.entry(leaf).or_insert(path);
                keep_best(&mut best.badness);
                best.carries = best.carries.max(path.carries);
            }
        }
    }

    /// The sick nodes, each with the share of the usual rate that it reaches.
    pub fn sick(&self) -> impl Iterator<Item = (NodeId, f64)> {
        self.reaches.iter().map(|(&node, &share)| (node, share)).filter(|it| it.1 <= SICK)
    }

    /// The share of its capacity that a switch's uplink is taken to have.
    pub fn carries(&self, switch: SwitchId) -> f64 {
        self.uplinks.get(&switch).map_or(1.0, |path| path.carries)
    }

    /// A node that is not measured itself is as good as its leaf.
    pub fn node(&self, tree: &Tree, node: NodeId) -> f64 {
        let leaf = tree.home(node);
        let inside = || self.leaves.get(&[leaf, leaf]).copied();
        self.nodes.get(&node).copied().or_else(inside).unwrap_or_else(|| self.uplink(leaf))
    }

    pub fn uplink(&self, leaf: SwitchId) -> f64 {
        self.uplinks.get(&leaf).map_or(UNKNOWN, |path| path.badness)
    }

    /// The badness of the worst pair among these nodes.
    pub fn worst(&self, tree: &Tree, nodes: &[NodeId]) -> f64 {
        let leaves: BTreeSet<SwitchId> = nodes.iter().map(|&node| tree.home(node)).collect();
        let uplinks = leaves.iter().filter(|_| leaves.len() > 1).map(|&leaf| self.uplink(leaf));
        let from = |&leaf: &SwitchId| self.leaves.range([leaf, leaf]..=[leaf, SwitchId(u32::MAX)]);
        let between = leaves
            .iter()
            .flat_map(from)
            .filter(|(ends, _)| ends[0] != ends[1] && leaves.contains(&ends[1]));
        let nodes = nodes.iter().map(|&node| self.node(tree, node));
        nodes.chain(uplinks).chain(between.map(|pair| *pair.1)).fold(0.0, f64::max)
    }
}

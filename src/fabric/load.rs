//! Which links a job loads, given its nodes in rank order and who sends to whom.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Fabric, LinkId, NodeId, SwitchId};

#[derive(Clone, Copy, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    #[default]
    Ring,
    Tree,
    HalvingDoubling,
    AllToAll,
    Pipeline,
    ParameterServer,
}

impl Pattern {
    /// What the busiest of `n` nodes sends for each byte of the tensor that they exchange.
    pub fn volume(self, n: usize) -> f64 {
        let others = n.saturating_sub(1) as f64;
        match self {
            Self::Ring | Self::HalvingDoubling => 2.0 * others / n as f64,
            Self::AllToAll => others / n as f64,
            Self::Tree => others.min(3.0),
            Self::Pipeline => others.min(2.0),
            Self::ParameterServer => others,
        }
    }

    /// Calls `flow(from, to, rate)` for each flow among `n` ranks. The busiest rank sends at 1.
    pub(crate) fn flows(self, n: usize, mut flow: impl FnMut(usize, usize, f64)) {
        if self == Self::Ring {
            return (0..n).for_each(|rank| flow(rank, (rank + 1) % n, 1.0));
        }
        let mut exchange = |a, b, rate| {
            flow(a, b, rate);
            flow(b, a, rate);
        };
        let even = 1.0 / self.volume(n);
        match self {
            Self::Pipeline => (1..n).for_each(|rank| exchange(rank - 1, rank, even)),
            Self::ParameterServer => (1..n).for_each(|rank| exchange(0, rank, even)),
            // In order, as NCCL lays a tree out: a subtree is a run of neighbouring ranks.
            Self::Tree => (1..n).for_each(|rank| {
                let low = 1 << rank.trailing_zeros();
                let above = (rank ^ low) | (low << 1);
                exchange(if above < n { above } else { rank ^ low }, rank, even);
            }),
            // Each round exchanges half as much as the last, with a rank twice as far away.
            Self::HalvingDoubling => {
                let distances =
                    || (0..).map(|round| 1 << round).take_while(|&distance| distance < n);
                let total: f64 = distances().map(|distance| 1.0 / distance as f64).sum();
                for distance in distances() {
                    for rank in (0..n - distance).filter(|rank| rank & distance == 0) {
                        exchange(rank, rank + distance, 1.0 / distance as f64 / total);
                    }
                }
            }
            Self::Ring | Self::AllToAll => unreachable!("counted without listing pairs"),
        }
    }
}

/// Who sends to whom in one burst. In hybrid parallelism the ranks form groups of `group` ranks,
/// `stride` apart, and each group runs the pattern by itself.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct Traffic {
    pub pattern: Pattern,
    pub group: Option<u32>,
    pub stride: u32,
}

impl Traffic {
    pub fn whole(pattern: Pattern) -> Self {
        Self { pattern, group: None, stride: 1 }
    }

    /// The size of the largest group in a job of `n` nodes.
    pub fn group_size(&self, n: usize) -> usize {
        let available = n.div_ceil(self.stride as usize);
        self.group.map_or(available, |group| available.min(group as usize))
    }

    /// The ranks of each group that has anyone to talk to.
    pub fn groups(&self, n: usize) -> impl Iterator<Item = Vec<usize>> + use<> {
        let stride = self.stride as usize;
        let block = (self.group_size(n) * stride).max(1);
        let groups = (0..n).step_by(block).flat_map(move |start| {
            let end = n.min(start + block);
            (start..end.min(start + stride))
                .map(move |first| (first..end).step_by(stride).collect())
        });
        groups.filter(|ranks: &Vec<usize>| ranks.len() > 1)
    }
}

/// What one job puts on one link, in each direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    pub link: LinkId,
    pub gbps: f64,
    pub flows: u32,
}

/// The loads of one job, worked out once for each of its kinds of traffic.
pub struct LoadCache<'a> {
    fabric: &'a Fabric,
    nodes: &'a [NodeId],
    known: Vec<(Traffic, Vec<Load>)>,
}

impl LoadCache<'_> {
    pub fn at_one_gbps(&mut self, traffic: Traffic) -> &[Load] {
        let at = self.known.iter().position(|known| known.0 == traffic).unwrap_or_else(|| {
            self.known.push((traffic, self.fabric.loads(self.nodes, traffic, 1.0)));
            self.known.len() - 1
        });
        &self.known[at].1
    }

    pub fn at(&mut self, traffic: Traffic, gbps: f64) -> Vec<Load> {
        let loads = if gbps > 0.0 { self.at_one_gbps(traffic) } else { &[] };
        loads.iter().map(|load| Load { gbps: load.gbps * gbps, ..*load }).collect()
    }
}

impl Fabric {
    /// `nodes` are in rank order.
    pub fn load_cache<'a>(&'a self, nodes: &'a [NodeId]) -> LoadCache<'a> {
        LoadCache { fabric: self, nodes, known: Vec::new() }
    }

    /// The loads, in order of link, when the busiest of these nodes sends at `gbps`.
    pub fn loads(&self, nodes: &[NodeId], traffic: Traffic, gbps: f64) -> Vec<Load> {
        let unloaded = |&node: &NodeId| Load { link: self.node_link(node), gbps: 0.0, flows: 0 };
        let mut of_nodes: Vec<Load> = nodes.iter().map(unloaded).collect();
        let mut loads = self.spread(nodes, traffic, 0, gbps, |rank, rate, flows| {
            of_nodes[rank].gbps += rate * gbps;
            of_nodes[rank].flows += flows;
        });
        of_nodes.retain(|load| load.gbps > 1e-12);
        of_nodes.sort_unstable_by_key(|load| load.link);
        loads.extend(of_nodes);
        loads
    }

    /// The same without the nodes' own links.
    pub fn uplink_loads(&self, nodes: &[NodeId], traffic: Traffic, gbps: f64) -> Vec<Load> {
        self.spread(nodes, traffic, 0, gbps, |_, _, _| {})
    }

    /// The uplinks on which traffic goes on while rank 0 holds back: those of the other groups, and
    /// of a pipeline, whose stages do not wait for each other.
    pub fn unled_uplinks(&self, nodes: &[NodeId], traffic: Traffic) -> Vec<LinkId> {
        let is_collective =
            traffic.pattern != Pattern::Pipeline || traffic.group_size(nodes.len()) <= 2;
        let loads = self.spread(nodes, traffic, usize::from(is_collective), 1.0, |_, _, _| {});
        loads.into_iter().map(|load| load.link).collect()
    }

    /// Leaves out the first `skipped` groups. Returns the uplinks' loads, and
    /// calls `sends(rank, rate, flows)` for the nodes'.
    fn spread(
        &self,
        nodes: &[NodeId],
        traffic: Traffic,
        skipped: usize,
        gbps: f64,
        mut sends: impl FnMut(usize, f64, u32),
    ) -> Vec<Load> {
        let mut uplinks: FxHashMap<LinkId, Load> = FxHashMap::default();
        let mut add = |link: LinkId, rate: f64, flows: u32| {
            if rate * gbps > 1e-12 && self.link(link).is_some() {
                let load = uplinks.entry(link).or_insert(Load { link, gbps: 0.0, flows: 0 });
                load.gbps += rate * gbps;
                load.flows = load.flows.saturating_add(flows);
            }
        };
        for ranks in traffic.groups(nodes.len()).skip(skipped) {
            if traffic.pattern == Pattern::AllToAll {
                ranks.iter().for_each(|&rank| sends(rank, 1.0, ranks.len() as u32 - 1));
                self.all_to_all(ranks.iter().map(|&rank| nodes[rank]), &mut add);
                continue;
            }
            traffic.pattern.flows(ranks.len(), |from, to, rate| {
                sends(ranks[from], rate, 1);
                let (from, to) = (nodes[ranks[from]], nodes[ranks[to]]);
                self.climb(from, to, |link, share| add(link, rate * share, 1));
            });
        }
        let mut loads: Vec<Load> = uplinks.into_values().collect();
        loads.sort_unstable_by_key(|load| load.link);
        loads
    }

    /// The uplinks that a flow climbs: above each switch, whatever share of it arrives there
    /// beyond the share that can reach the receiver from there.
    fn climb(&self, from: NodeId, to: NodeId, mut add: impl FnMut(LinkId, f64)) {
        let (up, down) = (self.tree.route(from), self.tree.route(to));
        if std::ptr::eq(up, down) {
            return;
        }
        for &(switch, share) in up {
            let below = down.binary_search_by_key(&switch, |step| step.0);
            add(self.uplink(switch), share - below.map_or(0.0, |at| down[at].1));
        }
    }

    /// The sum of `climb` over all pairs, without visiting them.
    fn all_to_all(
        &self,
        members: impl ExactSizeIterator<Item = NodeId>,
        add: &mut impl FnMut(LinkId, f64, u32),
    ) {
        let n = members.len();
        let steps = members.flat_map(|node| self.tree.route(node));
        let mut shares: Vec<(SwitchId, f64)> =
            steps.filter(|step| self.link(self.uplink(step.0)).is_some()).copied().collect();
        shares.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        for below in shares.chunk_by(|a, b| a.0 == b.0) {
            // In descending order, a node exceeds all those after it and none before it.
            let terms = below
                .iter()
                .enumerate()
                .map(|(i, step)| step.1 * (n as f64 - 1.0 - 2.0 * i as f64));
            let flows = u32::try_from(below.len() * (n - below.len())).unwrap_or(u32::MAX);
            add(self.uplink(below[0].0), terms.sum::<f64>() / (n - 1) as f64, flows.max(1));
        }
    }
}

//! Which links a job loads, given its nodes in rank order and who sends to whom.

use serde::{Deserialize, Serialize};

use super::{Fabric, LinkId, NodeId, SwitchId};

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl Fabric {
    /// The loads, in order of link, when the busiest of these nodes sends at `gbps`.
    pub fn loads(&self, nodes: &[NodeId], traffic: Traffic, gbps: f64) -> Vec<Load> {
        let mut loads = Vec::with_capacity(2 * nodes.len());
        let mut add = |link: LinkId, rate: f64, flows: u32| {
            if rate * gbps > 1e-12 && self.link(link).is_some() {
                loads.push(Load { link, gbps: rate * gbps, flows });
            }
        };
        for ranks in traffic.groups(nodes.len()) {
            let members: Vec<NodeId> = ranks.iter().map(|&rank| nodes[rank]).collect();
            if traffic.pattern == Pattern::AllToAll {
                self.all_to_all(&members, &mut add);
                continue;
            }
            traffic.pattern.flows(members.len(), |from, to, rate| {
                add(self.node_link(members[from]), rate, 1);
                self.climb(members[from], members[to], |link, share| add(link, rate * share, 1));
            });
        }
        loads.sort_by_key(|load| load.link);
        loads.dedup_by(|next, kept| {
            let same = next.link == kept.link;
            if same {
                kept.gbps += next.gbps;
                kept.flows += next.flows;
            }
            same
        });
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
    fn all_to_all(&self, members: &[NodeId], add: &mut impl FnMut(LinkId, f64, u32)) {
        let n = members.len();
        let mut shares: Vec<(SwitchId, f64)> = Vec::new();
        for &node in members {
            add(self.node_link(node), 1.0, n as u32 - 1);
            shares.extend(self.tree.route(node));
        }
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

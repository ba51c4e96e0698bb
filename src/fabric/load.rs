//! Which links a job loads, given its nodes in rank order and who sends to whom.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Fabric, LinkId, NodeId, Pattern, SwitchId, Traffic};

/// The flows from one rank to another on one uplink, when the busiest rank sends at 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Crossing {
    pub ranks: (usize, usize),
    pub load: Load,
    /// They come down this link, to the receiver.
    pub down: bool,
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

    /// Every crossing of an uplink, in both directions. All-to-all has too many to list.
    pub(crate) fn crossings(&self, nodes: &[NodeId], traffic: Traffic) -> Option<Vec<Crossing>> {
        let mut crossings = Vec::new();
        for group in traffic.groups(nodes.len()) {
            if traffic.pattern == Pattern::AllToAll {
                return None;
            }
            self.transfers(nodes, &group, traffic, |ranks, rate, adapters| {
                let (from, to) = (nodes[ranks.0], nodes[ranks.1]);
                for (down, near, far) in [(false, from, to), (true, to, from)] {
                    self.climb(near, far, |link, share| {
                        let flows = flows(adapters, share) as u32;
                        let load = Load { link, gbps: rate * share, flows };
                        crossings.push(Crossing { ranks, load, down });
                    });
                }
            });
        }
        Some(crossings)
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
        let mut uplinks: FxHashMap<LinkId, (f64, f64)> = FxHashMap::default();
        let mut add = |link: LinkId, rate: f64, flows: f64| {
            let sum = uplinks.entry(link).or_default();
            *sum = (sum.0 + rate * gbps, sum.1 + flows);
        };
        for group in traffic.groups(nodes.len()).skip(skipped) {
            if traffic.pattern != Pattern::AllToAll {
                self.transfers(nodes, &group, traffic, |(from, to), rate, adapters| {
                    sends(from, rate, adapters);
                    self.climb(nodes[from], nodes[to], |link, share| {
                        add(link, rate * share, flows(adapters, share));
                    });
                });
                continue;
            }
            let (others, adapters) = (group.len() - 1, self.used(nodes[group[0]], traffic));
            let mut exchange = |ranks: &[usize], sign: f64| {
                self.all_to_all(
                    ranks.iter().map(|&rank| nodes[rank]),
                    adapters,
                    |link, sum, flows| {
                        add(link, sign * sum / others as f64, sign * flows);
                    },
                );
            };
            exchange(&group, 1.0);
            // What stays in an NVLink domain is taken off again.
            let domain = |rank: &usize| self.domain(nodes[*rank]);
            let by_domain = group.iter().copied().sorted_by_key(domain).collect::<Vec<_>>();
            for near in by_domain.chunk_by(|a, b| domain(a).is_some() && domain(a) == domain(b)) {
                let far = (group.len() - near.len()) as u32;
                let rate = f64::from(far) / others as f64;
                near.iter().for_each(|&rank| sends(rank, rate, far.saturating_mul(adapters)));
                if near.len() > 1 {
                    exchange(near, -1.0);
                }
            }
        }
        let load = |(link, (sum, flows)): (LinkId, (f64, f64))| {
            (sum > 1e-9 * gbps && gbps > 0.0).then_some(Load {
                link,
                gbps: sum,
                flows: (flows as u32).max(1),
            })
        };
        uplinks.into_iter().filter_map(load).sorted_unstable_by_key(|load| load.link).collect()
    }

    /// Calls `transfer(ranks, rate, adapters)` for what a group sends through its adapters.
    fn transfers(
        &self,
        nodes: &[NodeId],
        group: &[usize],
        traffic: Traffic,
        mut transfer: impl FnMut((usize, usize), f64, u32),
    ) {
        traffic.pattern.flows(group.len(), |from, to, rate| {
            let (from, to) = (group[from], group[to]);
            let domain = self.domain(nodes[from]);
            if domain.is_none() || domain != self.domain(nodes[to]) {
                transfer((from, to), rate, self.used(nodes[from], traffic));
            }
        });
    }

    /// The adapters that a node sends on.
    pub(crate) fn used(&self, node: NodeId, traffic: Traffic) -> u32 {
        self.adapters(node).min(traffic.adapters.unwrap_or(u32::MAX))
    }

    /// The uplinks that a flow climbs: above each switch, whatever share of it arrives there
    /// beyond the share that can reach the receiver from there.
    fn climb(&self, from: NodeId, to: NodeId, mut add: impl FnMut(LinkId, f64)) {
        let (up, down) = (self.wires.route(from), self.wires.route(to));
        if std::ptr::eq(up, down) {
            return;
        }
        for &(switch, share) in up.iter().filter(|step| self.can_block(step.0)) {
            let below = down.binary_search_by_key(&switch, |step| step.0);
            let share = share - below.map_or(0.0, |at| down[at].1);
            if share > 1e-12 {
                add(LinkId(switch.0), share * self.groups.size(switch));
            }
        }
    }

    fn can_block(&self, switch: SwitchId) -> bool {
        self.link(LinkId(switch.0)).is_some()
    }

    /// The sum of `climb` over all pairs, and their flows, without visiting them.
    fn all_to_all(
        &self,
        members: impl ExactSizeIterator<Item = NodeId>,
        adapters: u32,
        mut add: impl FnMut(LinkId, f64, f64),
    ) {
        let n = members.len();
        let steps = members.flat_map(|node| self.wires.route(node));
        let mut shares: Vec<(SwitchId, f64)> =
            steps.filter(|step| self.can_block(step.0)).copied().collect();
        shares.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        for below in shares.chunk_by(|a, b| a.0 == b.0) {
            let (switch, size) = (below[0].0, self.groups.size(below[0].0));
            // In descending order, a node exceeds all those after it and none before it.
            let terms = below
                .iter()
                .enumerate()
                .map(|(i, step)| step.1 * (n as f64 - 1.0 - 2.0 * i as f64));
            let pairs = (below.len() * (n - below.len())) as f64;
            add(
                LinkId(switch.0),
                size * terms.sum::<f64>(),
                pairs * flows(adapters, size * below[0].1),
            );
        }
    }
}

/// Each adapter makes one flow. These carry a share of a node's traffic.
fn flows(adapters: u32, share: f64) -> f64 {
    (f64::from(adapters) * share).round().max(1.0)
}

//! The links that a job really sends over. They go by name, so that they outlast a reload.

use itertools::Itertools;

use crate::base::budget::Budget;
use crate::fabric::{Fabric, LinkId, NodeId};
use crate::message::Places;
use crate::place::rank_order;
use crate::profile::{Burst, Demand, Makeup, Model, Profile};

const ORDER_BUDGET: u64 = 100_000;

pub(super) struct Use {
    pub name: String,
    pub is_node: bool,
    pub gbps: f64,
    /// What the link carries for each Gbit/s that the job's busiest node sends.
    pub load: f64,
}

#[derive(Default)]
pub(super) struct Footprint {
    /// In order of name.
    pub links: Vec<Use>,
    pub node_gbps: f64,
    /// The most that its uplinks let a node send as the ranks are, and in their best order.
    pub limit_gbps: f64,
    pub ordered_gbps: f64,
    /// As its model has it.
    pub makeup: Makeup,
}

pub(super) fn name_of(fabric: &Fabric, link: LinkId) -> String {
    match fabric.node_of(link) {
        Some(node) => fabric.wires.node_name(node).into(),
        None => fabric.link_name(link),
    }
}

impl Footprint {
    /// `nodes` are in rank order. Only a job with a model is tried in another.
    pub(super) fn new(fabric: &Fabric, nodes: &[NodeId], model: Option<&Model>) -> Self {
        let node_gbps = fabric.node_gbps(nodes);
        let own = model.map(|model| model.profile(nodes.len(), node_gbps));
        let profile = own.filter(|it| Makeup::of(it).megabits > 0.0);
        let profile =
            profile.unwrap_or_else(|| Model::background(0.5).profile(nodes.len(), node_gbps));
        let makeup = Makeup::of(&profile);

        // The same bytes at the nodes' full rate, so that only the links hold them back.
        let hurried = |it: &Burst| Burst {
            length_ms: it.length_ms * it.gbps / node_gbps,
            gbps: node_gbps,
            ..*it
        };
        let bursts = profile.bursts.iter().filter(|it| it.gbps > 0.0).map(hurried).collect();
        let profile = Profile { bursts, ..profile };
        // Capacities that are only a guess hold no job back.
        let rate =
            |it: &Demand| if fabric.rated { makeup.megabits / it.sending_ms() } else { node_gbps };
        let demand = Demand::new(&profile, fabric, nodes);
        let ordered =
            model.map(|_| rank_order(fabric, &profile, nodes, 0, &Budget::new(ORDER_BUDGET)));
        let ordered_gbps =
            ordered.map_or(0.0, |order| rate(&Demand::new(&profile, fabric, &order)));

        let sent = demand.bursts.iter().flat_map(|burst| {
            burst.loads.iter().map(|load| (load.link, load.gbps * burst.length_ms))
        });
        let link = |(id, megabits): (LinkId, f64)| {
            let (name, is_node) = (name_of(fabric, id), !fabric.is_uplink(id));
            Some(Use {
                name,
                is_node,
                gbps: fabric.link(id)?.gbps,
                load: megabits / makeup.megabits,
            })
        };
        let links = sent.into_grouping_map().sum().into_iter().filter_map(link);
        Self {
            links: links.sorted_by(|a, b| a.name.cmp(&b.name)).collect(),
            node_gbps,
            limit_gbps: rate(&demand),
            ordered_gbps: ordered_gbps.max(rate(&demand)),
            makeup,
        }
    }

    pub(super) fn on(&self, name: &str) -> Option<&Use> {
        self.links.binary_search_by(|it| it.name.as_str().cmp(name)).ok().map(|at| &self.links[at])
    }

    /// The uplinks that its own traffic fills most.
    pub(super) fn tightest(&self) -> Places {
        let uplinks = || self.links.iter().filter(|it| !it.is_node);
        let most = uplinks().map(|it| it.load / it.gbps).fold(0.0, f64::max);
        let tight = uplinks().filter(|it| it.load / it.gbps >= 0.9 * most);
        Places::of(tight.map(|it| (&it.name, false)))
    }
}

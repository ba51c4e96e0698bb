//! Which cable each flow takes, where routing pins it to one.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::fabric::{Crossing, Fabric, Link, LinkId, Load, NodeId, Traffic};

/// Beyond this many flows to a lane, hashing spreads them as good as evenly.
const MAX_DRAWN_FLOWS: u32 = 64;

/// A link, or where flows are pinned, one direction of one of its cables.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub link: LinkId,
    down: bool,
    cable: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct LaneLoad {
    pub lane: Lane,
    pub capacity: f64,
    /// At speed 1.
    pub gbps: f64,
    pub flows: f64,
}

/// The loads, in order of lane, when the busiest of these nodes sends at 1.
pub(super) fn loads(
    fabric: &Fabric,
    nodes: &[NodeId],
    traffic: Traffic,
    seed: u64,
) -> Vec<LaneLoad> {
    let link = |id: LinkId| *fabric.link(id).expect("only links that block are loaded");
    let (mut loads, mut pinned) = (Vec::new(), Vec::new());
    for Load { link: id, gbps, flows } in fabric.loads(nodes, traffic, 1.0) {
        let lane = Lane { link: id, down: false, cable: 0 };
        match link(id) {
            Link { lanes: 1, gbps: capacity, .. } => {
                loads.push(LaneLoad { lane, capacity, gbps, flows: flows.into() });
            }
            _ => pinned.push(Load { link: id, gbps, flows }),
        }
    }
    if pinned.is_empty() {
        return loads;
    }
    // With too many pairs to list, each link draws for itself.
    let unlisted = || {
        let both_ways = |&load: &Load| {
            [false, true].map(|down| Crossing {
                ranks: (load.link.index(), down.into()),
                load,
                down,
            })
        };
        pinned.iter().flat_map(both_ways).collect()
    };
    let mut sums: FxHashMap<Lane, (f64, f64)> = FxHashMap::default();
    for Crossing { ranks, load, down } in fabric.crossings(nodes, traffic).unwrap_or_else(unlisted)
    {
        let Link { lanes: lanes @ 2.., rails, .. } = link(load.link) else { continue };
        // A flow draws the same on its way up and down, and so comes down from the spine it reached.
        let level = fabric.wires.switches[load.link.index()].level;
        let mut hash = fastrand::Rng::with_seed(FxBuildHasher.hash_one((seed, ranks, level)));
        let drawn = load.flows.min(MAX_DRAWN_FLOWS * lanes);
        for flow in 0..drawn {
            let cable = flow % rails * (lanes / rails) + hash.u32(..lanes / rails);
            let sum = sums.entry(Lane { link: load.link, down, cable }).or_default();
            sum.0 += load.gbps / f64::from(drawn);
            sum.1 += f64::from(load.flows) / f64::from(drawn);
        }
    }
    loads.extend(sums.into_iter().map(|(lane, (gbps, flows))| {
        let link = link(lane.link);
        LaneLoad { lane, capacity: link.gbps / f64::from(link.lanes), gbps, flows }
    }));
    loads.sort_unstable_by_key(|load| load.lane);
    loads
}

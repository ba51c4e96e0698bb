//! A profile on particular nodes.

use super::Profile;
use crate::fabric::{Fabric, LinkId, Load, NodeId};

/// One iteration of a placed job that has the fabric to itself. A burst that asks more of a link
/// than it can carry, or whose flows are likely to collide, is slower and longer than in the profile.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    pub period_ms: f64,
    /// The period if no uplink held the job back. Slowdowns are measured against it.
    pub ideal_ms: f64,
    pub jitter: f64,
    /// Of each burst.
    pub pieces: u32,
    pub bursts: Vec<LinkBurst>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LinkBurst {
    pub start_ms: f64,
    pub length_ms: f64,
    /// In order of link.
    pub loads: Vec<Load>,
}

impl LinkBurst {
    pub fn load(&self, link: LinkId) -> Option<&Load> {
        self.loads.binary_search_by_key(&link, |load| load.link).ok().map(|at| &self.loads[at])
    }
}

impl Demand {
    /// `nodes` are in rank order.
    pub fn new(profile: &Profile, fabric: &Fabric, nodes: &[NodeId]) -> Self {
        let (mut delay_ms, mut own_delay_ms) = (0.0, 0.0);
        let mut bursts = Vec::with_capacity(profile.bursts.len());
        let mut cache = fabric.load_cache(nodes);
        for burst in &profile.bursts {
            let mut loads = cache.at(burst.traffic, burst.gbps);
            let (mut stretch, mut at_nodes) = (fabric.collisions(&loads), 1.0_f64);
            for load in &loads {
                let fill = fabric.link(load.link).map_or(0.0, |link| load.gbps / link.gbps);
                stretch = stretch.max(fill);
                if !fabric.is_uplink(load.link) {
                    at_nodes = at_nodes.max(fill);
                }
            }
            loads.iter_mut().for_each(|load| load.gbps /= stretch);
            let (start_ms, length_ms) = (burst.start_ms + delay_ms, burst.length_ms * stretch);
            bursts.push(LinkBurst { start_ms, length_ms, loads });
            delay_ms += burst.length_ms * (stretch - 1.0);
            own_delay_ms += burst.length_ms * (at_nodes - 1.0);
        }
        Self {
            period_ms: profile.period_ms + delay_ms,
            ideal_ms: profile.period_ms + own_delay_ms,
            jitter: profile.jitter,
            pieces: profile.pieces,
            bursts,
        }
    }

    pub fn sending_ms(&self) -> f64 {
        self.bursts.iter().map(|burst| burst.length_ms).sum()
    }

    pub fn compute_ms(&self) -> f64 {
        (self.period_ms - self.sending_ms()).max(0.0)
    }

    /// When in an iteration the gate is: at the start of the first burst.
    pub fn gate_ms(&self) -> f64 {
        self.bursts.first().map_or(0.0, |burst| burst.start_ms)
    }

    /// Every link that the job loads, in order, with the heaviest of its loads there.
    pub fn peaks(&self) -> Vec<Load> {
        let mut peaks: Vec<Load> =
            self.bursts.iter().flat_map(|burst| &burst.loads).copied().collect();
        peaks.sort_by(|a, b| a.link.cmp(&b.link).then(b.gbps.total_cmp(&a.gbps)));
        peaks.dedup_by_key(|load| load.link);
        peaks
    }
}

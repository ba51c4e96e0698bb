//! A placed job as the network sees it: compute gaps, and bursts that load lanes.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::pinning;
pub use super::pinning::{Lane, LaneLoad};
use crate::fabric::{Fabric, LinkId, NodeId};
use crate::pace::JobId;
use crate::profile::noise::Noise;
use crate::profile::{Profile, Stragglers};

/// Its speed is a share of the profile's rate.
#[derive(Clone, Debug)]
pub struct Sending {
    pub length_ms: f64,
    /// A node's, at speed 1.
    pub gbps: f64,
    /// The speed that its own nodes allow.
    pub ideal: f64,
    /// The speed with the fabric to itself, and the uplink that holds it to that, if one does.
    pub alone: f64,
    pub bottleneck: Option<LinkId>,
    /// In order of lane.
    pub loads: Vec<LaneLoad>,
}

impl Sending {
    pub(super) fn load(&self, lane: Lane) -> Option<&LaneLoad> {
        self.loads.binary_search_by_key(&lane, |load| load.lane).ok().map(|at| &self.loads[at])
    }
}

#[derive(Clone, Debug)]
pub struct Traffic {
    /// One more than there are bursts.
    pub gaps_ms: Vec<f64>,
    pub bursts: Vec<Sending>,
    /// An iteration with the fabric to itself, with no noise.
    pub alone_ms: f64,
    pub jitter: f64,
    pub pieces: u32,
    pub seed: u64,
    /// Each lane once, with its heaviest load.
    pub(super) peaks: Vec<LaneLoad>,
}

impl Traffic {
    /// `nodes` are in rank order. `seed` decides the job's noise, and the lanes of its flows.
    pub fn new(profile: &Profile, fabric: &Fabric, nodes: &[NodeId], seed: u64) -> Self {
        let mut known = FxHashMap::default();
        let sending = |burst: &crate::profile::Burst| {
            let at_one_gbps = known
                .entry(burst.traffic)
                .or_insert_with(|| pinning::loads(fabric, nodes, burst.traffic, seed));
            let scaled = |load: &LaneLoad| LaneLoad { gbps: load.gbps * burst.gbps, ..*load };
            let loads: Vec<_> = at_one_gbps.iter().map(scaled).filter(|it| it.gbps > 0.0).collect();
            let allowed = |load: &LaneLoad| load.capacity / load.gbps;
            let (uplinks, own): (Vec<&LaneLoad>, Vec<_>) =
                loads.iter().partition(|load| fabric.is_uplink(load.lane.link));
            let ideal = own.into_iter().map(allowed).fold(1.0, f64::min);
            let narrowest = uplinks.into_iter().min_by(|a, b| allowed(a).total_cmp(&allowed(b)));
            let narrowest = narrowest.filter(|load| allowed(load) < ideal);
            let (alone, bottleneck) =
                (narrowest.map_or(ideal, allowed), narrowest.map(|load| load.lane.link));
            Sending {
                length_ms: burst.length_ms,
                gbps: burst.gbps,
                ideal,
                alone,
                bottleneck,
                loads,
            }
        };
        let bursts: Vec<Sending> = profile.bursts.iter().map(sending).collect();
        let mut peaks: Vec<LaneLoad> = bursts.iter().flat_map(|b| &b.loads).copied().collect();
        peaks.sort_by(|a, b| a.lane.cmp(&b.lane).then(b.gbps.total_cmp(&a.gbps)));
        peaks.dedup_by_key(|load| load.lane);
        let delay_ms: f64 = bursts.iter().map(|b| b.length_ms * (1.0 / b.alone - 1.0)).sum();
        Self {
            gaps_ms: profile.gaps_ms(),
            alone_ms: profile.period_ms + delay_ms,
            bursts,
            jitter: profile.jitter,
            pieces: profile.pieces,
            seed,
            peaks,
        }
    }

    /// An iteration on a private network that never blocks, with no noise.
    pub fn ideal_ms(&self) -> f64 {
        self.gaps_ms.iter().sum::<f64>() + self.sending_ms()
    }

    /// Each iteration on that network, from the first, with the noise that the job meets on any.
    /// A few iterations can be luckier than the mean, so they are only ever compared with these.
    pub fn private_times_ms(&self, stragglers: Stragglers) -> impl Iterator<Item = f64> {
        let mut noise = Noise::new(self.seed, self.jitter, stragglers);
        let sending_ms = self.sending_ms();
        std::iter::repeat_with(move || noise.iteration(&self.gaps_ms).sum::<f64>() + sending_ms)
    }

    fn sending_ms(&self) -> f64 {
        self.bursts.iter().map(|burst| burst.length_ms / burst.ideal).sum()
    }

    /// The same job on that private network.
    pub fn dedicated(mut self) -> Self {
        self.peaks.clear();
        for burst in &mut self.bursts {
            (burst.alone, burst.bottleneck, burst.loads) = (burst.ideal, None, Vec::new());
        }
        self
    }
}

/// Who is on which lane.
#[derive(Default)]
pub struct Lanes(FxHashMap<Lane, Vec<(JobId, f64)>>);

impl Lanes {
    pub fn insert(&mut self, id: JobId, traffic: &Traffic) {
        for load in &traffic.peaks {
            self.0.entry(load.lane).or_default().push((id, load.gbps));
        }
    }

    pub fn remove(&mut self, id: JobId, traffic: &Traffic) {
        for load in &traffic.peaks {
            self.0.entry(load.lane).or_default().retain(|user| user.0 != id);
        }
    }

    /// The jobs on a lane, if there are several and together they can overfill it.
    pub fn contenders(&self, load: &LaneLoad) -> &[(JobId, f64)] {
        let users = self.0.get(&load.lane).map_or(&[][..], Vec::as_slice);
        let gbps: f64 = users.iter().map(|user| user.1).sum();
        if users.len() > 1 && gbps > load.capacity * (1.0 + 1e-9) { users } else { &[] }
    }

    /// In order of id.
    pub fn rivals(&self, id: JobId, traffic: &Traffic) -> Vec<JobId> {
        let users = traffic.peaks.iter().flat_map(|load| self.contenders(load));
        users.map(|user| user.0).filter(|&user| user != id).sorted_unstable().dedup().collect()
    }
}

//! A profile that was measured, on some nodes that it does not name.

use serde::{Deserialize, Serialize};

use super::{Burst, PIECES, Profile, attribution};
use crate::fabric::{Fabric, NodeId, Pattern, Traffic};

/// The most bursts that a job may report.
pub(crate) const MAX_REPORTED_BURSTS: usize = 8;
const MAX_NODES: u32 = 1 << 18;
const PERIODS_MS: std::ops::RangeInclusive<f64> = 5.0..=600_000.0;
const RATES_GBPS: std::ops::RangeInclusive<f64> = 1e-6..=1e5;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Measured {
    pub period_ms: f64,
    pub jitter: f64,
    /// In order of time. In a job's report, time 0 is its gate.
    pub bursts: Vec<MeasuredBurst>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct MeasuredBurst {
    pub start_ms: f64,
    pub length_ms: f64,
    pub gbps: f64,
    /// Known only from the NCCL plugin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub among: Option<Among>,
}

/// A pattern, the nodes in each group unless it has all, and their stride. As a list it is short
/// enough for a comment.
#[derive(Clone, Copy, Debug, Deserialize, Hash, PartialEq, Eq, Serialize)]
pub struct Among(pub Pattern, pub Option<u32>, pub u32);

impl Among {
    fn is_sound(self) -> bool {
        self.1.is_none_or(|group| (2..=MAX_NODES).contains(&group))
            && (1..=MAX_NODES).contains(&self.2)
    }
}

impl Measured {
    /// Whether it is within the bounds on what a job may report.
    pub fn is_sound(&self) -> bool {
        let follows = |free_ms: f64, burst: &MeasuredBurst| {
            let sound = burst.start_ms >= free_ms - 1e-6
                && burst.length_ms > 0.0
                && RATES_GBPS.contains(&burst.gbps)
                && burst.among.is_none_or(Among::is_sound);
            sound.then_some(burst.start_ms + burst.length_ms)
        };
        PERIODS_MS.contains(&self.period_ms)
            && (0.0..=1.0).contains(&self.jitter)
            && self.bursts.len() <= MAX_REPORTED_BURSTS
            && self
                .bursts
                .iter()
                .try_fold(0.0, follows)
                .is_some_and(|end_ms| end_ms <= self.period_ms + 1e-6)
    }

    /// Where its bursts do not say who sends to whom, that comes from the profile of the job's tag.
    pub(crate) fn profile(&self, tagged: Option<&Profile>) -> Profile {
        // The planner puts the gate at the first burst, so one that sends nothing marks it.
        let lead_ms = self.bursts.first().map(|first| first.start_ms).filter(|&ms| ms > 1.0);
        let traffic = Traffic::whole(Pattern::Ring);
        let gate = lead_ms.map(|_| Burst { start_ms: 0.0, length_ms: 0.001, gbps: 0.0, traffic });
        let bursts = gate.into_iter().chain(attribution::attribute(&self.bursts, tagged).concat());
        let pieces = tagged.map_or(PIECES, |tagged| tagged.pieces);
        Profile { period_ms: self.period_ms, jitter: self.jitter, pieces, bursts: bursts.collect() }
    }

    /// With the rate of each burst, given by its number, cut to a limit. Its times stay.
    pub fn clamped(&self, mut limit_gbps: impl FnMut(usize) -> f64) -> Self {
        let mut clamped = self.clone();
        for (at, burst) in clamped.bursts.iter_mut().enumerate() {
            burst.gbps = burst.gbps.min(limit_gbps(at).max(*RATES_GBPS.start()));
        }
        clamped
    }

    /// With no rate above what the links of a job on these nodes, in rank order, can carry.
    pub fn carried(&self, tagged: Option<&Profile>, fabric: &Fabric, nodes: &[NodeId]) -> Self {
        let pieces = attribution::attribute(&self.bursts, tagged);
        let (mut loads, node_gbps) = (fabric.load_cache(nodes), fabric.node_gbps(nodes));
        self.clamped(|at| {
            let most_gbps = |piece: &Burst| {
                let loads = loads.at_one_gbps(piece.traffic).iter();
                let limits =
                    loads.filter_map(|load| Some(fabric.link(load.link)?.gbps / load.gbps));
                limits.fold(node_gbps, f64::min)
            };
            pieces[at].iter().map(most_gbps).fold(0.0, f64::max)
        })
    }

    /// Whether a plan for the one would serve the other.
    pub fn resembles(&self, other: &Profile) -> bool {
        let outline = |profile: &Profile| {
            let ends = profile.bursts.first().zip(profile.bursts.last());
            let reach_ms =
                ends.map_or(0.0, |(first, last)| last.start_ms + last.length_ms - first.start_ms);
            [profile.period_ms, profile.duty() * profile.period_ms, reach_ms]
        };
        let own = self.profile(None);
        outline(&own)
            .iter()
            .zip(outline(other))
            .all(|(a, b)| (a - b).abs() <= 0.03 * other.period_ms)
            && sends_as_much(&own, other)
    }

    /// Whether contention alone could have made this of the other.
    pub fn is_slowed(&self, other: &Profile) -> bool {
        let own = self.profile(None);
        let compute_ms = |profile: &Profile| (1.0 - profile.duty()) * profile.period_ms;
        own.period_ms > other.period_ms
            && (compute_ms(&own) - compute_ms(other)).abs() <= 0.06 * other.period_ms
            && sends_as_much(&own, other)
    }

    pub fn is_slowed_measured(&self, other: &Self) -> bool {
        self.is_slowed(&other.profile(None))
    }

    pub fn resembles_measured(&self, other: &Self) -> bool {
        self.resembles(&other.profile(None))
    }

    /// To a tenth of a millisecond, with no burst past the next or the period's end.
    pub fn rounded(mut self) -> Self {
        let to = |value: f64, steps: f64| (value * steps).round() / steps;
        (self.period_ms, self.jitter) = (to(self.period_ms, 10.0), to(self.jitter.min(1.0), 1e3));
        let mut next_ms = self.period_ms;
        for burst in self.bursts.iter_mut().rev() {
            let start_ms = to(burst.start_ms, 10.0).min(next_ms);
            let length_ms = to(burst.length_ms.min(next_ms - start_ms), 10.0);
            *burst = MeasuredBurst { start_ms, length_ms, gbps: to(burst.gbps, 1e4), ..*burst };
            next_ms = start_ms;
        }
        self.bursts.retain(|burst| burst.length_ms > 0.0 && burst.gbps > 0.0);
        self
    }
}

fn sends_as_much(profile: &Profile, other: &Profile) -> bool {
    let bits = |it: &Profile| it.bursts.iter().map(|b| b.gbps * b.length_ms).sum::<f64>();
    (bits(profile) - bits(other)).abs() <= 0.2 * bits(other)
}

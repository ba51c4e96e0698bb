//! When each job may use the network.
//!
//! Both planners take a [`Sharing`], the jobs around some links, and give each job a [`Slot`] or
//! none. [`cassini`] is the published method. [`solver`] is ours, and minimises the iteration
//! time that [`predict`] expects.

pub mod affinity;
pub mod cassini;
pub mod circle;
pub mod cohort;
pub mod crux;
pub mod group;
pub mod predict;
mod proposal;
mod shifts;
pub mod solver;
mod stretch;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stagger_gate::Slot;

use crate::base::bounded::{Degrees, Share};
use crate::fabric::{Link, LinkId};
use crate::profile::{Demand, Stragglers};

/// Some jobs, and the links on which they meet.
#[derive(Clone, Debug, Default)]
pub struct Sharing {
    pub jobs: Vec<Member>,
    pub links: Vec<SharedLink>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub demand: Arc<Demand>,
    pub role: Role,
    pub timing: Option<Timing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The planner may give it a slot, change its slot or take it away.
    Movable,
    /// Its time counts, but it stays as it is.
    Fixed,
    /// It is at the edge: its traffic counts, but not all of its links are here.
    Context,
}

#[derive(Clone, Debug)]
pub struct SharedLink {
    pub id: LinkId,
    pub link: Link,
    /// Indices into `Sharing::jobs`, ascending.
    pub jobs: Vec<usize>,
}

/// A paced job's place in time. Neighbours with the same beat keep step with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub beat_ms: u32,
    /// A multiple of the beat.
    pub period_ms: u32,
    /// When in each period the gate opens.
    pub open_ms: u32,
}

impl Timing {
    pub fn slot(self, demand: &Demand, late_ms: f64) -> Slot {
        let period_ms = self.period_ms;
        let gate_ms = demand.gate_ms().round() as u32;
        let shift_ms = (self.open_ms + period_ms - gate_ms % period_ms) % period_ms;
        Slot { period_ms, shift_ms, gate_ms, early_ms: 0, late_ms: late_ms as u32 }
    }
}

/// Why a job is paced or is not.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Paced,
    Alone,
    NoCapacities,
    Periods,
    NoGain,
    Loop,
    Policy,
    Lapsed,
    Unmeasured,
    Unconfirmed,
    RunsFree,
    Observed,
    Paused,
    Crowded,
    #[serde(other)]
    Undecided,
}

impl Reason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Paced => "it takes turns with its neighbours",
            Self::Alone => "no other job contends for its links",
            Self::NoCapacities => "stagger.toml gives no capacities",
            Self::Periods => "no neighbour that can be paced has a period that fits its own",
            Self::NoGain => "taking turns would not make it and its neighbours faster",
            Self::Loop => "its affinity graph has a loop, which policy cassini cannot solve",
            Self::Policy => "the policy does not pace",
            Self::Lapsed => "its slot has lapsed: the controller no longer renews it",
            Self::Unmeasured => "it has not yet reported its profile",
            Self::Unconfirmed => "it never reported that it has a gate; is it under `stagger run`?",
            Self::RunsFree => "it found that pacing did not pay",
            Self::Observed => "stagger only observes its partition",
            Self::Paused => "the admin has paused stagger",
            Self::Crowded => "too many jobs share its links for turns to be planned",
            Self::Undecided => "the planner has not finished with it",
        }
    }
}

/// The `[pacing]` table of stagger.toml.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pacing {
    /// The least by which a slot's period exceeds the job's own.
    pub slack: Share,
    /// The most by which it does, slack included.
    pub max_padding: Share,
    /// The least predicted gain for which a job is paced.
    pub min_gain: Share,
    /// The gain, in iteration time of one job, that is worth moving one running job.
    pub move_gain: Share,
    /// The step of CASSINI's rotations.
    pub precision_degrees: Degrees,
    pub stragglers: Stragglers,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            slack: Share(0.02),
            max_padding: Share(0.15),
            min_gain: Share(0.01),
            move_gain: Share(0.01),
            precision_degrees: Degrees(5.0),
            stragglers: Stragglers::default(),
        }
    }
}

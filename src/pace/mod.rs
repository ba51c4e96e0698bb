//! When each job may use the network.
//!
//! [`Occupancy`] knows who is on which link, and cuts out a [`Sharing`]: the jobs around some
//! links. A [`Pacer`] gives each of them a [`Verdict`]. Each file of [`pacers`] is one.

pub(crate) mod affinity;
mod around;
pub(crate) mod circle;
pub(crate) mod cohort;
pub mod crux;
pub(crate) mod group;
mod occupancy;
mod pacer;
pub(crate) mod pacers;
pub mod predict;
mod proposal;
mod shifts;
pub mod solver;
mod stretch;
mod verdict;
pub(crate) mod yielding;

use std::sync::Arc;

pub use around::Reach;
pub use occupancy::Occupancy;
pub(crate) use occupancy::{CROWD, Job, JobId, LinkUse, User};
pub(crate) use pacer::{ALLOWANCE_BUDGETS, Pacer, Problem, Team};
use serde::Deserialize;
use smart_default::SmartDefault;
use stagger_gate::Slot;
pub(crate) use verdict::MAX_PEERS;
pub use verdict::{NoYield, Peers, Reason, Verdict};

use crate::base::bounded::{Degrees, Share};
use crate::fabric::{Link, LinkId};
use crate::profile::{Demand, Stragglers};

/// Some jobs, and the links on which they meet.
#[derive(Clone, Debug, Default)]
pub struct Sharing {
    pub jobs: Vec<Member>,
    pub links: Vec<SharedLink>,
}

impl Sharing {
    /// Whether it has every link of every job.
    pub fn is_whole(&self) -> bool {
        self.jobs.iter().all(|job| job.role != Role::Context)
    }
}

#[derive(Clone, Debug)]
pub struct Member {
    pub demand: Arc<Demand>,
    pub role: Role,
    pub timing: Option<Timing>,
    pub nodes: usize,
    /// `None` for an untagged job.
    pub team: Option<Team>,
    /// As in [`Job`].
    pub unled: Option<Arc<[LinkId]>>,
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

/// The `[pacing]` table of stagger.toml.
#[derive(Clone, Copy, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Pacing {
    /// The least by which a slot's period exceeds the job's own.
    #[default(Share(0.02))]
    pub slack: Share,
    /// The most by which it does, slack included.
    #[default(Share(0.15))]
    pub max_padding: Share,
    /// The least predicted gain for which a job is paced.
    #[default(Share(0.01))]
    pub min_gain: Share,
    /// The gain, in iteration time of one job, that is worth moving one running job.
    #[default(Share(0.01))]
    pub move_gain: Share,
    /// The step of CASSINI's rotations.
    #[default(Degrees(5.0))]
    pub precision_degrees: Degrees,
    pub stragglers: Stragglers,
}

impl Pacing {
    /// The points on a circle.
    pub fn samples(&self) -> usize {
        (360.0 / self.precision_degrees.get()).round() as usize
    }
}

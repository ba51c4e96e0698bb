//! Which nodes a job could get, and in what order its ranks sit on them.
//!
//! A [`Placer`] ranks the node sets of an [`Offer`]. Each file of [`placers`] is one.

mod alternatives;
mod answer;
pub mod batch;
mod best_fit;
pub mod gpus;
mod offer;
mod order;
mod placer;
pub(crate) mod placers;
mod pool;
mod scene;
mod terrain;

use alternatives::{Terrain, alternatives};
use answer::sort_by_cost;
pub(crate) use answer::{Answer, Candidate};
pub use answer::{Appraisal, Source};
pub(crate) use best_fit::best_fit;
use best_fit::other_fits;
pub use offer::{GpuNode, Gpus, Offer, OfferedNode};
pub(crate) use order::rank_order;
pub(crate) use placer::{Needs, Placer, Stock};
pub(crate) use pool::Pool;
use scene::Trial;
pub(crate) use scene::{Scene, Settings, TRIAL};
use serde::Deserialize;
use smart_default::SmartDefault;

use crate::base::bounded::{Count, Share};
use crate::profile::Gpu;

/// The `[placement]` table of stagger.toml.
#[derive(Clone, Copy, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Placement {
    /// How many node sets are ranked.
    #[default(Count(10))]
    pub candidates: Count<64>,
    #[default(true)]
    pub rank_order: bool,
    /// Whether a whole-node job of fixed size may skip stock's full selection.
    #[default(true)]
    pub fast_path: bool,
    /// The share of the time for which an untagged multi-node job is taken to send.
    #[default(Share(0.1))]
    pub background: Share,
    /// How much of the contention that a placement leaves to later jobs is charged to it.
    #[default(Share(0.6))]
    pub fragment_charge: Share,
    /// The GPUs that a whole node counts as.
    #[default(Count(8))]
    pub node_gpus: Count<64>,
    /// Their type, from which a transformer's times follow.
    #[default(Gpu::H100)]
    pub gpu: Gpu,
}

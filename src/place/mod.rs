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
pub mod placers;
mod pool;
mod scene;
mod terrain;

use alternatives::{Terrain, alternatives};
use answer::sort_by_cost;
pub use answer::{Answer, Appraisal, Candidate, Source};
pub use best_fit::best_fit;
use best_fit::other_fits;
pub use offer::{GpuNode, Gpus, Offer, OfferedNode};
pub use order::rank_order;
pub use placer::{Needs, Placer, Stock};
pub use pool::Pool;
use scene::Trial;
pub use scene::{Scene, Settings, TRIAL};
use serde::Deserialize;

use crate::base::bounded::{Count, Share};

/// The `[placement]` table of stagger.toml.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Placement {
    /// How many node sets are ranked.
    pub candidates: Count<64>,
    pub rank_order: bool,
    /// Whether a whole-node job of fixed size may skip stock's full selection.
    pub fast_path: bool,
    /// The share of the time for which an untagged multi-node job is taken to send.
    pub background: Share,
    /// How much of the contention that a placement leaves to later jobs is charged to it.
    pub fragment_charge: Share,
    /// The GPUs that a whole node counts as.
    pub node_gpus: Count<64>,
}

impl Default for Placement {
    fn default() -> Self {
        Self {
            candidates: Count(10),
            rank_order: true,
            fast_path: true,
            background: Share(0.1),
            fragment_charge: Share(0.6),
            node_gpus: Count(8),
        }
    }
}

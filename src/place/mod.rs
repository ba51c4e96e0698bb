//! Which nodes a job could get, and in what order its ranks sit on them.

mod alternatives;
pub mod batch;
mod best_fit;
pub mod gpus;
mod offer;
mod order;
mod pool;
mod titan;
mod zone;

pub use alternatives::{Terrain, Toll, alternatives};
pub use best_fit::{best_fit, other_fits};
pub use offer::{GpuNode, Gpus, Offer, OfferedNode};
pub use order::rank_order;
pub use pool::Pool;
use serde::Deserialize;
pub use titan::{cross_traffic, titan};
pub use zone::zones;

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

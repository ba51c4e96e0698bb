//! The node side: `stagger run`, the gate, and a stand-in trainer.
//!
//! ```text
//! slurmctld --squeue--> follower --slot file--> gate (in the training process)
//! ```
//!
//! A collective waits for every rank, so holding one rank paces the whole job. That rank, the
//! leader, has the only follower and the only gate that ever waits.

mod follower;
pub mod gate;
pub mod job;
pub mod mimic;
mod ring;
pub mod run;

use std::time::{SystemTime, UNIX_EPOCH};

pub fn unix_ms() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64() * 1000.0
}

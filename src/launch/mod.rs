//! The node side: `stagger run`, the gate, a stand-in trainer, and rationing.
//!
//! ```text
//! slurmctld <--squeue, scontrol--> follower <--slot file--> gate (in the training process)
//! ```
//!
//! A collective waits for every rank, so holding one rank paces the whole job. That rank, the
//! leader, has the only follower and the only gate that ever waits.

mod channel;
mod companion;
pub mod counters;
mod errand;
mod follower;
mod hook;
pub mod job;
pub mod mimic;
mod ranks;
pub mod ration;
pub mod run;
mod signals;

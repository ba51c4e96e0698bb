//! The node side: `stagger run`, the gate, a stand-in trainer, and rationing.
//!
//! ```text
//! slurmctld <--squeue, scontrol--> follower <--slot file--> gate (in the training process)
//!                                      ^--UDP--> the followers of the jobs that it yields with
//! ```
//!
//! A collective waits for every rank, so holding one rank paces the whole job. That rank, the
//! leader, has the only follower and the only gate that ever waits. The NCCL plugin is the exception:
//! it holds every rank on the leader's node, to one time.

mod channel;
mod companion;
pub(crate) mod counters;
mod errand;
mod follower;
mod gate_link;
mod hook;
pub(crate) mod job;
pub(crate) mod losses;
pub(crate) mod mimic;
pub(crate) mod nccl;
mod output;
pub(crate) mod peers;
mod place;
mod ranks;
pub(crate) mod ration;
pub(crate) mod run;
mod signals;

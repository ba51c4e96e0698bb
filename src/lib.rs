//! A network-aware scheduler for ML training on Slurm.
//!
//! The Rust API is [`Gate`], and the C API is `include/stagger.h`. The hidden modules are shared
//! with the `stagger` command, the tests and the benchmarks; they change without notice.

#[doc(hidden)]
pub mod bounded;
#[doc(hidden)]
pub mod budget;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod controller;
#[doc(hidden)]
pub mod doctor;
#[doc(hidden)]
pub mod explain;
#[doc(hidden)]
pub mod fabric;
#[doc(hidden)]
pub mod ffi;
#[doc(hidden)]
pub mod import;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod launch;
#[doc(hidden)]
pub mod monitoring;
mod noise;
#[doc(hidden)]
pub mod phase;
#[doc(hidden)]
pub mod place;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod profile;
#[doc(hidden)]
pub mod scheduler;
#[doc(hidden)]
pub mod service;
#[doc(hidden)]
pub mod sim;
#[doc(hidden)]
pub mod slurm;
#[doc(hidden)]
pub mod stats;
mod table;
#[doc(hidden)]
pub mod time;

pub use launch::gate::Gate;

//! A network-aware scheduler for ML training on Slurm.
//!
//! The Rust API is [`Gate`], and the C API is `include/stagger.h`. Each folder of `src` is a room,
//! and CONTRIBUTING.md says which may import which.

#![warn(unreachable_pub)]

mod agent;
mod audit;
mod base;
mod cli;
mod config;
mod controller;
mod doctor;
mod fabric;
mod ffi;
mod import;
#[doc(hidden)]
pub mod internal;
mod launch;
mod message;
mod pace;
mod place;
mod profile;
mod scheduler;
mod service;
mod sim;
mod slurm;

pub use stagger_gate::Gate;

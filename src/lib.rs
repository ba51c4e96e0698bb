//! A network-aware scheduler for ML training on Slurm.

pub mod agent;
pub mod base;
pub mod cli;
pub mod config;
pub mod controller;
pub mod doctor;
pub mod fabric;
pub mod ffi;
pub mod import;
pub mod launch;
pub mod message;
pub mod pace;
pub mod place;
pub mod profile;
pub mod scheduler;
pub mod service;
pub mod sim;
pub mod slurm;

pub mod internal {
    pub use crate::*;
}

pub use stagger_gate::Gate;

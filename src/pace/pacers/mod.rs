//! One file for each method of pacing. Only the registry, in `config`, chooses among them.

pub mod cassini;
pub mod free;
pub mod stagger;

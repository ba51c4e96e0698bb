//! One file for each method of placing. Only the registry, in `config`, chooses among them.

pub mod cassini;
pub mod sjf_bco;
pub mod slurm;
pub mod stagger;
pub mod titan;
pub mod zone;

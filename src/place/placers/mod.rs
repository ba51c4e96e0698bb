//! One file for each method of placing. Only the registry, in `config`, chooses among them.

pub(crate) mod cassini;
pub(crate) mod sjf_bco;
pub(crate) mod slurm;
pub(crate) mod stagger;
pub mod titan;
pub(crate) mod zone;

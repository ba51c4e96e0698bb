//! One file for each method of pacing. Only the registry, in `config`, chooses among them.

pub(crate) mod cassini;
pub(crate) mod free;
pub(crate) mod stagger;

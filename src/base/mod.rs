//! What every room may use. None of it knows about jobs or networks.

pub mod bounded;
pub(crate) mod budget;
pub(crate) mod clock;
pub(crate) mod files;
pub mod hostlist;
pub(crate) mod input;
pub(crate) mod stats;
pub(crate) mod table;
pub(crate) mod threads;
pub(crate) mod time;

//! What every room may use. None of it knows about jobs or networks.

pub mod bounded;
pub mod budget;
pub mod clock;
pub mod files;
pub mod hostlist;
pub mod input;
pub mod stats;
pub mod table;
pub mod time;

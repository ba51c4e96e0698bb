//! The core inside its bounds, through the C API and under a counting allocator.

mod any_order;
mod audit;
mod honesty;
#[path = "../host/mod.rs"]
mod host;
mod metrics;
mod size;
mod switch;

pub mod judge;
pub mod meter;

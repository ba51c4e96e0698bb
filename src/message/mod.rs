//! What the controller and a job tell each other, apart from how it travels.
//!
//! Both messages are stored formats. A later release may add optional keys to version 1, but none
//! inside a [`Class`], and may not change or drop one.

mod notes;
mod token;

pub use notes::{Fallback, ReportNote};
use serde::{Deserialize, Serialize};
pub use token::Token;
pub(crate) use token::{Choice, Class, LinkNote};

use crate::profile::Measured;

/// What a job says about itself. That there is one at all confirms that the job has a gate.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Report {
    pub job: u32,
    /// `None` where it has no port counters to measure with.
    pub profile: Option<Measured>,
    /// It has found that pacing does not pay.
    pub free: bool,
    pub missed: u32,
}

//! What the controller and jobs tell each other, apart from how it travels.
//!
//! The token, the itinerary, the report and the loss are stored formats. A later release may add
//! optional keys to version 1, but none inside a [`Class`], and may not change or drop one.

mod announcement;
mod itinerary;
mod loss;
mod notes;
mod times;
mod token;

pub use announcement::Announcement;
pub use itinerary::{Itinerary, Obstacle, Stage};
pub(crate) use itinerary::{Moved, Passage, WaitNote};
pub use loss::{Blame, Cause, Loss, Places};
pub use notes::{Fallback, ReportNote};
use serde::{Deserialize, Serialize};
pub use times::{Laps, Split, Times};
pub(crate) use token::{Choice, Class, LinkNote};
pub use token::{Peer, Token, YieldLease};

use crate::pace::NoYield;
use crate::profile::{Measured, Profile};

/// What a job says about itself. That there is one at all confirms that the job has a gate.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Report {
    pub job: u32,
    /// `None` where it has no port counters to measure with.
    pub profile: Option<Measured>,
    /// Contention left too few clean iterations, so the profile's bursts may be too long.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rough: bool,
    /// It has found that pacing does not pay.
    pub free: bool,
    pub missed: u32,
    /// Why it is not to be made to yield.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_yield: Option<NoYield>,
    /// The Unix time of its first iteration, which ends the restart after a move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub began_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<Box<Times>>,
}

impl Report {
    /// Its profile, unless that says no more than that a job like its tag has met contention.
    pub fn news(&self, tagged: Option<&Profile>) -> Option<&Measured> {
        let is_explained =
            |profile: &Measured| tagged.is_some_and(|tagged| profile.is_slowed(tagged));
        self.profile.as_ref().filter(|profile| !(self.rough && is_explained(profile)))
    }
}

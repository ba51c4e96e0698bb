//! Slurm's text: configuration files, commands, and the comments of a job.

mod blocks;
pub mod conf;
pub(crate) mod gres;
mod hosts_csv;
pub mod itinerary;
mod lines;
pub(crate) mod live;
pub mod loss;
pub(crate) mod queue;
pub mod report;
pub mod sacct;
mod shown;
pub(crate) mod site;
pub mod tag;
pub mod token;
mod topology;
pub(crate) mod variables;
mod yaml;

use std::fmt;
use std::str::FromStr;

/// A release of Slurm, such as 24.11. The grammars differ a little between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u8, pub u8);

impl Release {
    /// The first whose topology can change while it runs.
    pub(crate) const LIVE: Self = Self(25, 5);

    /// From Slurm's `SLURM_VERSION_NUMBER`.
    pub const fn of_version(number: u32) -> Self {
        let [_, year, month, _] = number.to_be_bytes();
        Self(year, month)
    }

    /// The release whose headers this build has seen, if any.
    pub fn built_for() -> Option<Self> {
        #[cfg(feature = "bindgen")]
        {
            #[allow(unreachable_pub, reason = "bindgen writes it")]
            mod headers {
                include!(concat!(env!("OUT_DIR"), "/slurm.rs"));
            }
            Some(Self::of_version(headers::SLURM_VERSION_NUMBER))
        }
        #[cfg(not(feature = "bindgen"))]
        None
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}", self.0, self.1)
    }
}

impl FromStr for Release {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut numbers = text.split('.').map(str::parse);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(year)), Some(Ok(month))) => Ok(Self(year, month)),
            _ => Err("expected a release such as 24.11"),
        }
    }
}

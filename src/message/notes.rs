//! What a token says when stagger did less for its job than it might have.
//! As strings, they are labels in the metrics.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

/// Why a job that has a model got stock Slurm's nodes.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Fallback {
    Pinned,
    NoChoice,
    NoSwitch,
    Topology,
    Refused,
    Unranked,
    Preempts,
    CatchingUp,
    UnknownModel,
    Experiment,
    /// Also stands for any cause of a later release.
    #[serde(other)]
    Other,
}

impl Fallback {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Pinned => {
                "it has --nodelist, --contiguous, --spread-job, or segments that Slurm alone can lay out"
            }
            Self::NoChoice => "Slurm chose no idle node that could be swapped for an equal one",
            Self::NoSwitch => "a node that it could get is on no switch of the topology",
            Self::Topology => "its partition's topology is flat, a ring or a torus",
            Self::Refused => "Slurm accepted none of stagger's proposals",
            Self::Unranked => "the policy found a loop or too many jobs around each candidate",
            Self::Preempts => "it preempts other jobs, and Slurm chooses those",
            Self::CatchingUp => "stagger was still reading the running jobs after a reload",
            Self::UnknownModel => "stagger knows no model of that name",
            Self::Experiment => {
                "it is among the share of jobs that the admin's experiment leaves to Slurm"
            }
            Self::Other => "the plugin could not make an offer, as when memory runs short",
        }
    }
}

/// Why a job's report was not taken as it stands.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
pub enum ReportNote {
    #[strum(serialize = "clamped")]
    Clamped,
    #[strum(serialize = "too long")]
    TooLong,
    /// Also stands for any note of a later release.
    #[serde(other)]
    #[strum(serialize = "out of bounds")]
    OutOfBounds,
}

impl ReportNote {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Clamped => "it gives a rate that the job's links cannot carry, so it was clamped",
            Self::TooLong => "it was refused, since its field is longer than 1,024 bytes",
            Self::OutOfBounds => "it was refused, since it is malformed or out of bounds",
        }
    }
}

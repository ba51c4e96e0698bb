//! A job's waits and moves. Unlike its token, this stays with the job from one run to the next.
//! Times are Unix milliseconds.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Itinerary {
    /// While it is pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<WaitNote>,
    /// How long it waited before its last start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited_s: Option<u32>,
    /// The move that is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passage: Option<Passage>,
    /// The moves that it has made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved: Option<Moved>,
    /// Why it is not moved, although its owner allows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
}

impl Itinerary {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct WaitNote {
    pub since_ms: u64,
    pub until_ms: u64,
    /// Predicted when the wait began: its slowdown had it started, and what all jobs would save.
    pub slowdown: f64,
    pub saving_s: u32,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Passage {
    pub stage: Stage,
    pub nodes: String,
    pub saving_s: u32,
    /// When the job is signalled, by when it must have left, and when the hold on its nodes ends.
    pub signal_ms: u64,
    pub leave_ms: u64,
    pub until_ms: u64,
    /// Slurm's delay after a requeue, if the job keeps a node and so has to sit that out.
    pub delay_s: u32,
    /// Slurm's count of its restarts before the move, and its run time in all up to the signal.
    pub restarts: u32,
    pub ran_s: u32,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Held,
    Signalled,
    Requeued,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Moved {
    pub count: u32,
    /// Its run time before the last.
    pub ran_s: u32,
    /// What the last took, without Slurm's delay: up to the job's start, or if `measured`, up to
    /// its first iteration.
    pub restart_s: f64,
    pub measured: bool,
    /// The time from which that is counted.
    pub since_ms: u64,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    Off,
    NoRequeue,
    NoSignal,
    Ignored,
    Enough,
    /// Also stands for any obstacle of a later release.
    #[serde(other)]
    Tied,
}

impl Obstacle {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Off => "moving is not switched on in its partition",
            Self::NoRequeue => "it may not be requeued; submit it with sbatch --requeue",
            Self::NoSignal => {
                "it names no signal on which it checkpoints; submit it with --signal, such as --signal=USR1@90"
            }
            Self::Ignored => "it was signalled once and did not requeue itself in time",
            Self::Enough => "it has been moved as often as [moving] max_per_job allows",
            Self::Tied => {
                "it has a say in its own nodes, or asks for something that a requeue could lose, such as a reservation, a licence or a deadline"
            }
        }
    }
}

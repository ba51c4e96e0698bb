//! What is kept of a job: the lines of the history, and the account of a job that still runs.
//! These are stored formats, to which a later release may only add keys.

use serde::{Deserialize, Serialize};

use super::slow::{Case, Flag};
use crate::message::{Loss, Places, Times};
use crate::pace::JobId;

/// How stagger treated a job.
#[derive(Clone, Copy, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Treatment {
    Active,
    /// The experiment left it to Slurm.
    Control,
    Observed,
    #[default]
    #[serde(other)]
    Untagged,
}

/// One run of a job that spans nodes. A requeue, a resumption and a change of mode each begin another.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Run {
    pub job: JobId,
    pub started_ms: u64,
    pub user: u32,
    pub account: String,
    pub name: String,
    pub model: String,
    pub gpus: u32,
    pub treatment: Treatment,
    /// The id by which the experiment drew it, where that is another: the tasks of an array share one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drawn_as: Option<JobId>,
    /// Its whole time in the queue, and the part of that for which stagger made it wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_s: Option<u32>,
    pub waited_s: u32,
    /// For a run that began with a move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_s: Option<f64>,
}

impl Run {
    pub fn is_tagged(&self) -> bool {
        self.treatment != Treatment::Untagged
    }
}

/// A stretch of a run. Its job's reports may cover less than all of it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Spell {
    pub run: Run,
    pub from_ms: u64,
    pub to_ms: u64,
    pub last: bool,
    pub loss: Loss,
}

/// A line of the history.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    Spell(Box<Spell>),
    /// Later jobs have narrowed down which slow part held this one back.
    Located {
        job: JobId,
        at: Places,
    },
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Account {
    /// What is not yet in the history.
    pub open: Spell,
    pub whole: Loss,
    /// Its last report.
    pub times: Option<Times>,
    /// The mean of a node, by its own report or else by the port counters.
    pub gbps: Option<f64>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct LinkLoad {
    pub name: String,
    /// The mean, as a share of its capacity.
    pub load: f64,
    pub jobs: Vec<JobId>,
}

/// All that is known now. The commands read it, and a new controller goes on from it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Snapshot {
    pub time_ms: u64,
    pub jobs: Vec<Account>,
    /// The busiest uplinks.
    pub links: Vec<LinkLoad>,
    pub flags: Vec<Flag>,
    pub cases: Vec<Case>,
    /// The nodes that have fresh port counters, or why none has. `None` without `[prometheus]`.
    pub counted_nodes: Option<usize>,
    pub counters_error: Option<String>,
}

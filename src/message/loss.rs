//! A job's measured time against its own best, and where the difference went.

use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr};

use super::Laps;

/// The causes that are kept apart. Smaller ones keep their kind, and lose their names.
const MAX_CAUSES: usize = 8;
/// Of nodes, and of links.
const MAX_NAMED: usize = 4;

/// As a string, it is a label in the metrics.
#[derive(
    Clone,
    Copy,
    Debug,
    Deserialize,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Blame {
    /// Another job's traffic on a link, or the waiting that avoids it.
    Shared,
    /// A node or a link that carries less than it should.
    Slow,
    /// Its ranks cross an uplink more often than they need to.
    Order,
    /// An uplink is too narrow for it, in any order.
    Narrow,
    /// Anything outside its exchanges.
    Computing,
    /// Longer exchanges for no known reason. It also stands for any cause of a later release.
    #[serde(other)]
    Unexplained,
}

impl Blame {
    pub fn is_network(self) -> bool {
        self < Self::Computing
    }
}

/// Some nodes and uplinks, by name.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Places {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<String>,
    /// How many more there are than it names.
    #[serde(skip_serializing_if = "is_zero")]
    pub more: usize,
}

impl Places {
    /// From names, each with whether it is a node's.
    pub(crate) fn of<'a>(names: impl Iterator<Item = (&'a String, bool)>) -> Self {
        let mut places = Self::default();
        for (name, is_node) in names {
            let list = if is_node { &mut places.nodes } else { &mut places.links };
            match list.len() {
                MAX_NAMED => places.more += 1,
                _ => list.push(name.clone()),
            }
        }
        places
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Cause {
    pub blame: Blame,
    /// In all.
    pub ms: f64,
    /// For a slow part, those that it may be.
    #[serde(default)]
    pub at: Places,
    /// The neighbour, unless `PrivateData` hides it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<u32>,
    /// The neighbour's traffic was not measured.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub assumed: bool,
}

impl Cause {
    pub fn new(blame: Blame, ms: f64, at: Places) -> Self {
        Self { blame, ms, at, job: None, assumed: false }
    }
}

/// All its times are sums over its iterations.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Loss {
    pub all: Laps,
    pub held_ms: f64,
    pub best_ms: f64,
    pub predicted_ms: f64,
    #[serde(skip_serializing_if = "Laps::is_empty")]
    pub paced: Laps,
    #[serde(skip_serializing_if = "Laps::is_empty")]
    pub free: Laps,
    /// These two are of one iteration, as last reported.
    pub recent_ms: f64,
    pub tail_ms: f64,
    /// If it sends slowly, and no earlier run shows whether it always does: its best rate in Gbit/s,
    /// and the one that its links allow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<[f64; 2]>,
    /// The largest first. Computing is what they leave over.
    pub causes: Vec<Cause>,
}

impl Loss {
    pub fn add(&mut self, other: &Self) {
        self.all += other.all;
        self.paced += other.paced;
        self.free += other.free;
        self.held_ms += other.held_ms;
        self.best_ms += other.best_ms;
        self.predicted_ms += other.predicted_ms;
        (self.recent_ms, self.tail_ms) = (other.recent_ms, other.tail_ms);
        self.doubt = other.doubt;
        other.causes.iter().for_each(|cause| self.blame(cause.clone()));
        self.causes.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        for small in self.causes.split_off(self.causes.len().min(MAX_CAUSES)) {
            self.blame(Cause::new(small.blame, small.ms, Places::default()));
        }
    }

    /// The latest word on where it is replaces the last.
    fn blame(&mut self, cause: Cause) {
        let same = |it: &&mut Cause| (it.blame, it.job) == (cause.blame, cause.job);
        match self.causes.iter_mut().find(same) {
            Some(known) if cause.at == Places::default() => known.ms += cause.ms,
            Some(known) => *known = Cause { ms: known.ms + cause.ms, ..cause },
            None => self.causes.push(cause),
        }
    }

    pub fn lost_ms(&self, blame: Blame) -> f64 {
        let causes = self.causes.iter();
        if blame == Blame::Computing {
            return (self.all.1 - self.best_ms - causes.map(|it| it.ms).sum::<f64>()).max(0.0);
        }
        causes.filter(|it| it.blame == blame).fold(0.0, |sum, it| sum + it.ms)
    }

    pub fn network_ms(&self) -> f64 {
        self.causes.iter().filter(|it| it.blame.is_network()).fold(0.0, |sum, it| sum + it.ms)
    }

    /// Its slow part has been narrowed down since.
    pub fn locate(&mut self, at: &Places) {
        self.causes
            .iter_mut()
            .filter(|it| it.blame == Blame::Slow)
            .for_each(|it| it.at = at.clone());
    }

    /// With no other job named.
    pub(crate) fn private(mut self) -> Self {
        self.causes.iter_mut().for_each(|cause| cause.job = None);
        self
    }
}

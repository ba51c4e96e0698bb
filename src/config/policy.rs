//! A policy: who picks the nodes, whether ranks are ordered, and who shifts the iterations.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::input::quoted;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Policy {
    pub placer: Placer,
    pub order: bool,
    pub shifts: Shifts,
    /// Its decisions are only recorded, so no other job may count on its slots.
    pub observed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placer {
    Stagger,
    Cassini,
    Slurm,
    Titan,
    SjfBco,
    Zone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shifts {
    None,
    Cassini,
    Stagger,
}

const PLACERS: [(&str, Placer); 6] = [
    ("stagger", Placer::Stagger),
    ("cassini", Placer::Cassini),
    ("slurm", Placer::Slurm),
    ("titan", Placer::Titan),
    ("sjf-bco", Placer::SjfBco),
    ("zone", Placer::Zone),
];

/// What may follow a `+`.
const ADDITIONS: [(&str, (bool, Shifts)); 3] = [
    ("order", (true, Shifts::None)),
    ("cassini", (false, Shifts::Cassini)),
    ("stagger", (true, Shifts::Stagger)),
];

impl Placer {
    /// Whether it places a job GPU by GPU.
    pub fn goes_by_gpus(self) -> bool {
        matches!(self, Self::Titan | Self::SjfBco)
    }
}

impl Policy {
    pub const STAGGER: Self = Self::bare(Placer::Stagger);
    pub const CASSINI: Self = Self::bare(Placer::Cassini);
    pub const SLURM: Self = Self::bare(Placer::Slurm);
    /// `slurm+order` and `stagger+order`.
    pub const ORDERED: Self = Self { order: true, ..Self::SLURM };
    pub const UNPACED: Self = Self { shifts: Shifts::None, ..Self::STAGGER };

    const fn bare(placer: Placer) -> Self {
        let (order, shifts) = match placer {
            Placer::Stagger => (true, Shifts::Stagger),
            Placer::Cassini => (false, Shifts::Cassini),
            _ => (false, Shifts::None),
        };
        Self { placer, order, shifts, observed: false }
    }

    /// Whether jobs under the two are planned together.
    pub fn keeps_step_with(self, other: Self) -> bool {
        (self.shifts, self.observed) == (other.shifts, other.observed)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::STAGGER
    }
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
            table.iter().find(|entry| entry.0.eq_ignore_ascii_case(name)).map(|entry| entry.1)
        }
        let policy = match text.split_once('+') {
            None => find(&PLACERS, text).map(Self::bare),
            Some((placer, addition)) => find(&PLACERS, placer)
                .zip(find(&ADDITIONS, addition))
                .map(|(placer, (order, shifts))| Self { order, shifts, ..Self::bare(placer) }),
        };
        policy.ok_or_else(|| {
            let names = PLACERS.map(|entry| entry.0).join(", ");
            let text = quoted(text);
            format!("unknown policy {text}: use one of {names}, alone or with +order, +cassini or +stagger")
        })
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = Self::bare(self.placer);
        let placer = PLACERS.iter().filter(|entry| entry.1 == self.placer).map(|entry| entry.0);
        let added = |entry: &&(&str, (bool, Shifts))| {
            entry.1 == (self.order, self.shifts) && entry.1 != (bare.order, bare.shifts)
        };
        let parts: Vec<_> =
            placer.chain(ADDITIONS.iter().filter(added).map(|entry| entry.0)).collect();
        f.pad(&parts.join("+"))
    }
}

impl TryFrom<String> for Policy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Policy> for String {
    fn from(policy: Policy) -> Self {
        policy.to_string()
    }
}

//! The one registry of methods, and the policies that are made of them.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::base::input::quoted;
use crate::pace::{Pacer, Team, pacers};
use crate::place::{Placer, placers};

/// Each placer by name, with what it comes with. A released name stays here for good.
const PLACERS: &[(&str, Policy)] = &[
    ("stagger", Policy::DEFAULT),
    ("cassini", Policy::PUBLISHED),
    ("slurm", Policy::STOCK),
    ("titan", Policy::new(&placers::titan::Titan, NOTHING)),
    ("sjf-bco", Policy::new(&placers::sjf_bco::SjfBco, NOTHING)),
    ("zone", Policy::new(&placers::zone::Zone, NOTHING)),
];

/// What may follow a `+`, in place of what a placer comes with.
const ADDITIONS: &[(&str, Addition)] =
    &[("order", ORDER), ("cassini", CASSINI), ("stagger", STAGGER)];

const NOTHING: Addition = Addition { order: false, pacer: &pacers::free::Free };
const ORDER: Addition = Addition { order: true, ..NOTHING };
const CASSINI: Addition = Addition { order: false, pacer: &pacers::cassini::Cassini };
const STAGGER: Addition = Addition { order: true, pacer: &pacers::stagger::Stagger };

#[derive(Clone, Copy, PartialEq)]
struct Addition {
    order: bool,
    pacer: &'static dyn Pacer,
}

/// Who picks the nodes, whether ranks are ordered, and who shifts the iterations.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct Policy {
    pub placer: &'static dyn Placer,
    pub order: bool,
    pub pacer: &'static dyn Pacer,
    /// Its decisions are only recorded.
    pub observed: bool,
    /// Its pacer may make the job yield.
    pub yields: bool,
}

impl Policy {
    pub const DEFAULT: Self = Self::new(&placers::stagger::Stagger, STAGGER);
    /// What the default is compared with: Slurm alone, Slurm with rank order, the published method,
    /// and the default with no pacing.
    pub const STOCK: Self = Self::new(&placers::slurm::Slurm, NOTHING);
    pub const ORDERED: Self = Self::new(Self::STOCK.placer, ORDER);
    pub const PUBLISHED: Self = Self::new(&placers::cassini::Cassini, CASSINI);
    pub const UNPACED: Self = Self::DEFAULT.unpaced();

    const fn new(placer: &'static dyn Placer, Addition { order, pacer }: Addition) -> Self {
        Self { placer, order, pacer, observed: false, yields: false }
    }

    pub const fn unpaced(self) -> Self {
        Self { pacer: NOTHING.pacer, ..self }
    }

    pub fn team(self) -> Team {
        Team { pacer: self.pacer, observed: self.observed }
    }

    /// The names that there are, for a message.
    pub fn choices() -> String {
        let placers: Vec<_> = PLACERS.iter().map(|entry| entry.0).collect();
        let additions: Vec<_> = ADDITIONS.iter().map(|entry| entry.0).collect();
        format!("one of {}, alone or with +{}", placers.join(", "), additions.join(" or +"))
    }

    fn addition(self) -> Addition {
        Addition { order: self.order, pacer: self.pacer }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
            table.iter().find(|entry| entry.0.eq_ignore_ascii_case(name)).map(|entry| entry.1)
        }
        let policy = match text.split_once('+') {
            None => find(PLACERS, text),
            Some((placer, addition)) => find(PLACERS, placer)
                .zip(find(ADDITIONS, addition))
                .map(|(bare, addition)| Self::new(bare.placer, addition)),
        };
        policy.ok_or_else(|| format!("unknown policy {}: use {}", quoted(text), Self::choices()))
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, bare) =
            PLACERS.iter().find(|entry| entry.1.placer == self.placer).ok_or(fmt::Error)?;
        match ADDITIONS.iter().find(|entry| entry.1 == self.addition()) {
            Some((added, addition)) if *addition != bare.addition() => {
                f.pad(&format!("{name}+{added}"))
            }
            _ => f.pad(name),
        }
    }
}

impl TryFrom<String> for Policy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

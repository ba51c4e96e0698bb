//! A scenario's `[[jobs]]` tables, as they are written.

use serde::Deserialize;

use crate::base::bounded::{Count, Seconds};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobTable {
    pub name: String,
    pub model: Option<String>,
    pub nodes: Option<String>,
    pub count: Option<Count<262_144>>,
    pub gpus: Option<Count<262_144>>,
    pub arrival_s: Option<Seconds>,
    pub iterations: Option<Count<10_000_000>>,
    pub limit_s: Option<Count<1_000_000_000>>,
    #[serde(default)]
    pub movable: bool,
}

//! What may follow a transformer's name: `,tp=8,pp=4`.

use std::ops::RangeInclusive;
use std::str::FromStr;

use super::Gpu;
use crate::base::input::quoted;

pub(super) const MAX_SEQ: u32 = 1 << 24;
const SIZES: RangeInclusive<u32> = 1..=1 << 20;
const KEYS: [&str; 11] =
    ["tp", "pp", "cp", "ep", "zero", "shard", "seq", "micro", "accum", "grad_bytes", "gpu"];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub(super) tp: Option<u32>,
    pub(super) pp: Option<u32>,
    pub(super) cp: Option<u32>,
    pub(super) ep: Option<u32>,
    pub(super) zero: Option<u32>,
    pub(super) shard: Option<u32>,
    pub(super) seq: Option<u32>,
    pub(super) micro: Option<u32>,
    pub(super) accum: Option<u32>,
    pub(super) grad_bytes: Option<u32>,
    pub(super) gpu: Option<Gpu>,
}

/// Whether a word has the form `KEY=VALUE` with one of the keys.
pub(crate) fn is_setting(word: &str) -> bool {
    word.split_once('=').is_some_and(|it| KEYS.iter().any(|key| key.eq_ignore_ascii_case(it.0)))
}

impl FromStr for Settings {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = Self::default();
        for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            let (key, value) = word.split_once('=').unwrap_or((word, ""));
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            let number = |field: &mut Option<u32>, range: RangeInclusive<u32>| {
                let number = value.parse().ok().filter(|number| range.contains(number));
                let (least, most) = range.into_inner();
                let wrong = || format!("{key} must be {least} to {most}, not {}", quoted(value));
                number.map(|number| field.replace(number).is_some()).ok_or_else(wrong)
            };
            let was_set = match key.as_str() {
                "tp" => number(&mut all.tp, SIZES)?,
                "pp" => number(&mut all.pp, SIZES)?,
                "cp" => number(&mut all.cp, SIZES)?,
                "ep" => number(&mut all.ep, SIZES)?,
                "zero" => number(&mut all.zero, 0..=3)?,
                "shard" => number(&mut all.shard, SIZES)?,
                "seq" => number(&mut all.seq, 1..=MAX_SEQ)?,
                "micro" => number(&mut all.micro, SIZES)?,
                "accum" => number(&mut all.accum, SIZES)?,
                "grad_bytes" => number(&mut all.grad_bytes, 1..=8)?,
                "gpu" => all.gpu.replace(value.parse()?).is_some(),
                _ => {
                    return Err(format!(
                        "unknown setting {}; there are {}",
                        quoted(&key),
                        KEYS.join(", ")
                    ));
                }
            };
            if was_set {
                return Err(format!("{key} is set twice"));
            }
        }
        match (all.zero, all.shard) {
            (Some(0), Some(_)) => Err("shard needs a zero of 1 to 3".into()),
            _ => Ok(all),
        }
    }
}

//! A trace from PyTorch's profiler, read as a stream: only steps and communication are kept.

use std::fmt;
use std::path::Path;

use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};

use super::{MAX_BURSTS, MAX_ROWS};
use crate::input::{self, InputError, Origin};
use crate::profile::Measured;
use crate::profile::activity::{self, Stretch};

#[derive(Deserialize)]
struct Trace {
    #[serde(rename = "traceEvents")]
    kept: Kept,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    name: String,
    cat: String,
    /// In microseconds. Some exporters write them as strings.
    ts: serde_json::Value,
    dur: serde_json::Value,
    args: Option<Arguments>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    #[serde(rename = "In msg nelems")]
    elements: Option<f64>,
    #[serde(rename = "Group size")]
    ranks: Option<f64>,
    #[serde(rename = "Collective name")]
    collective: String,
    dtype: String,
}

impl Arguments {
    /// What this rank sent.
    fn bytes(&self) -> Option<f64> {
        let size = match self.dtype.as_str() {
            "Double" | "Long" => 8.0,
            "Float" | "Int" => 4.0,
            "Half" | "BFloat16" | "Short" => 2.0,
            _ => 1.0,
        };
        let (ranks, name) = (self.ranks?.max(2.0), self.collective.replace('_', ""));
        let factor = match name {
            _ if name.contains("allreduce") => 2.0 * (ranks - 1.0) / ranks,
            _ if name.contains("allgather") => ranks - 1.0,
            _ => (ranks - 1.0) / ranks,
        };
        Some(self.elements? * size * factor)
    }
}

#[derive(Default)]
struct Kept {
    steps: Vec<(f64, f64)>,
    /// Start, end and bytes.
    transfers: Vec<(f64, f64, Option<f64>)>,
}

impl<'de> Deserialize<'de> for Kept {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Kept {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut events: A) -> Result<Self, A::Error> {
        let ms = |value: &serde_json::Value| {
            Some(value.as_f64().or_else(|| value.as_str()?.parse().ok())? / 1000.0)
        };
        while let Some(event) = events.next_element::<Event>()? {
            let Some((from_ms, length_ms)) = ms(&event.ts).zip(ms(&event.dur)) else { continue };
            if !(from_ms.abs() < 1e15 && length_ms > 0.0 && length_ms < 1e9) {
                continue;
            }
            // The device's copies of annotations would count twice. NCCL's only mark a launch.
            let on_host = !event.cat.starts_with("gpu_");
            let is_kernel = event.cat.eq_ignore_ascii_case("kernel");
            if event.name.starts_with("ProfilerStep#") && on_host {
                self.steps.push((from_ms, from_ms + length_ms));
            } else if is_kernel && event.name.starts_with("nccl")
                || on_host && event.name.starts_with("gloo:")
            {
                self.transfers.push((
                    from_ms,
                    from_ms + length_ms,
                    event.args.and_then(|args| args.bytes()),
                ));
            }
            if self.steps.len() > 20_000 || self.transfers.len() > MAX_ROWS {
                return Err(A::Error::custom(format!(
                    "more than 20000 steps or {MAX_ROWS} collectives"
                )));
            }
        }
        Ok(self)
    }
}

pub(super) fn read(path: &Path, assumed_gbps: f64) -> Result<Measured, InputError> {
    let origin = Origin::file(path);
    // serde_json reads byte by byte, which only a concrete buffer makes cheap.
    let stream = std::io::BufReader::new(input::open(path).map_err(|error| origin.error(error))?);
    let trace: Trace = serde_json::from_reader(stream)
        .map_err(|error| origin.error(format!("not a profiler trace: {error}")))?;
    let Kept { steps, mut transfers } = trace.kept;
    if transfers.is_empty() {
        return Err(origin
            .error("it shows no communication: it has no NCCL kernels and no gloo operations"));
    } else if steps.is_empty() {
        return Err(
            origin.error("it shows no steady period: call the profiler's step() in each iteration")
        );
    }
    if transfers.iter().any(|transfer| transfer.2.is_none()) {
        log::warn!(
            "{origin}: it does not give every message's size; {assumed_gbps} Gbit/s is assumed for those"
        );
    }

    // Collectives on several streams overlap.
    transfers.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut stretches: Vec<Stretch> = Vec::new();
    for (from_ms, to_ms, bytes) in transfers {
        let gbps = bytes.map_or(assumed_gbps, |bytes| bytes.max(0.0) * 8e-6 / (to_ms - from_ms));
        match stretches.last_mut().filter(|last| last.to_ms > from_ms) {
            Some(last) => {
                let bits = last.gbps * (last.to_ms - last.from_ms) + gbps * (to_ms - from_ms);
                last.to_ms = last.to_ms.max(to_ms);
                last.gbps = bytes.map_or(last.gbps, |_| bits / (last.to_ms - last.from_ms));
            }
            None => stretches.push(Stretch { from_ms, to_ms, gbps }),
        }
    }
    activity::fold(&stretches, &steps, MAX_BURSTS).map_err(|why| origin.error(why))
}

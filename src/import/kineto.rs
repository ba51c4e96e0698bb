//! A trace from PyTorch's profiler, read as a stream: only steps and communication are kept.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::error::Category;

use super::{MAX_BURSTS, MAX_ROWS};
use crate::base::input::{InputError, Origin, quoted};
use crate::profile::Measured;
use crate::profile::activity::{self, Stretch};

const MAX_STEPS: usize = 20_000;
/// The steps that may run at once, as they do when the traces of several ranks are merged.
const MAX_OVERLAP: usize = 64;
const MAX_EVENTS: usize = 200_000_000;
/// The longest event, and the most that may stand before or after the events.
const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    name: Option<Name>,
    cat: Value,
    /// In microseconds.
    ts: Value,
    dur: Value,
    args: Option<Arguments>,
}

/// The profiler writes the names of users' files and functions as they are, so they are read as
/// bytes, which may hold what a JSON string may not.
struct Name(String);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self(String::new()))
    }
}

impl Visitor<'_> for Name {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes).into_owned()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    #[serde(rename = "In msg nelems")]
    elements: Value,
    #[serde(rename = "Group size")]
    ranks: Value,
    #[serde(rename = "Collective name")]
    collective: Value,
    dtype: Value,
}

/// Some exporters write numbers as strings.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

impl Arguments {
    /// What this rank sent, in an operation that has the name of `kernel` if it has no other.
    fn bytes(&self, kernel: &str) -> Option<f64> {
        let name = self.collective.as_str().unwrap_or(kernel).to_lowercase().replace('_', "");
        let is = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if is(&["recv"]) && !is(&["send"]) {
            return Some(0.0);
        }
        let size = match self.dtype.as_str()?.trim().to_lowercase().as_str() {
            "complexdouble" => 16.0,
            "double" | "long" | "uint64" | "complexfloat" => 8.0,
            "float" | "int" | "uint32" | "complexhalf" => 4.0,
            "half" | "bfloat16" | "short" | "uint16" => 2.0,
            "byte" | "char" | "bool" => 1.0,
            packed if packed.starts_with("float8") || packed.starts_with("float4") => 1.0,
            _ => return None,
        };
        let ranks = number(&self.ranks).filter(|&ranks| ranks >= 1.0);
        let factor = match () {
            () if is(&["send"]) => 1.0,
            () if is(&["allreduce", "barrier"]) => 2.0 * (ranks? - 1.0) / ranks?,
            () if is(&["allgather"]) => ranks? - 1.0,
            () if is(&["scatter", "alltoall"]) => (ranks? - 1.0) / ranks?,
            // These pass along a chain, or straight to the root.
            () if is(&["broadcast", "reduce", "gather"]) => (ranks? - 1.0).min(1.0),
            () => return None,
        };
        Some(number(&self.elements).filter(|&count| count >= 0.0)? * size * factor)
    }
}

/// NCCL's kernels, and those of AMD's RCCL and of MSCCL, which stand in for them.
fn is_collective(kernel: &str) -> bool {
    let kernel = kernel.trim_start_matches("void ");
    ["nccl", "rccl", "msccl"].iter().any(|library| kernel.starts_with(library))
}

struct Transfer {
    from_ms: f64,
    to_ms: f64,
    bytes: Option<f64>,
}

#[derive(Default)]
struct Kept {
    steps: Vec<(f64, f64)>,
    transfers: Vec<Transfer>,
    /// Steps and transfers that have no start or no length.
    untimed: usize,
    /// One that communicates by other means, and so does not say when or how much.
    unsized_kernel: Option<String>,
}

/// A text that ends in an error once more is read of it than is `left`.
struct Rationed<'a> {
    text: Box<dyn BufRead>,
    left: &'a Cell<usize>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        let too_long = || format!("an event is longer than {} MiB", MAX_EVENT_BYTES >> 20);
        let left =
            self.left.get().checked_sub(count).ok_or_else(|| io::Error::other(too_long()))?;
        self.left.set(left);
        Ok(count)
    }
}

/// Reads the events, and renews the text's ration after each.
#[derive(Clone, Copy)]
struct Events<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Events<'_> {
    type Value = Kept;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Kept, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Events<'_> {
    type Value = Kept;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of events, or an object with one in traceEvents")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut trace: A) -> Result<Kept, A::Error> {
        let mut kept = None;
        while let Some(key) = trace.next_key::<String>()? {
            if key != "traceEvents" {
                trace.next_value::<IgnoredAny>()?;
            } else if kept.replace(trace.next_value_seed(self)?).is_some() {
                return Err(A::Error::duplicate_field("traceEvents"));
            }
        }
        kept.ok_or_else(|| A::Error::missing_field("traceEvents"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<Kept, A::Error> {
        let mut kept = Kept::default();
        for _ in 0..=MAX_EVENTS {
            let Some(event) = events.next_element::<Option<Event>>()? else { return Ok(kept) };
            self.0.set(MAX_EVENT_BYTES);
            event.into_iter().for_each(|event| kept.add(event));
            if kept.steps.len() > MAX_STEPS || kept.transfers.len() > MAX_ROWS {
                break;
            }
        }
        Err(A::Error::custom(format!(
            "more than {MAX_STEPS} steps, {MAX_ROWS} collectives or {MAX_EVENTS} events"
        )))
    }
}

impl Kept {
    fn add(&mut self, Event { name, cat, ts, dur, args }: Event) {
        let (Some(Name(name)), args) = (name, args.unwrap_or_default()) else { return };
        let (name, cat) = (name.trim(), cat.as_str().unwrap_or_default().trim());
        // The device's copies of annotations would count twice. NCCL's only mark a launch.
        let on_host = !cat.starts_with("gpu_");
        let is_step = on_host && name.starts_with("ProfilerStep#");
        let is_transfer = if cat.eq_ignore_ascii_case("kernel") {
            is_collective(name) || args.collective.is_string()
        } else {
            on_host && name.starts_with("gloo:")
        };
        if !is_step && !is_transfer {
            let is_kernel = self.unsized_kernel.is_none() && cat.eq_ignore_ascii_case("kernel");
            if is_kernel && ["nvshmem", "rocshmem", "deep_ep"].iter().any(|it| name.contains(it)) {
                self.unsized_kernel = Some(quoted(name));
            }
            return;
        }
        let ms = |us: &Value| number(us).map(|us| us / 1000.0);
        let from_ms = ms(&ts).filter(|ms| ms.abs() < 1e15);
        let Some((from_ms, length_ms)) = from_ms.zip(ms(&dur).filter(|ms| (0.0..1e9).contains(ms)))
        else {
            self.untimed += 1;
            return;
        };
        let to_ms = from_ms + length_ms;
        if to_ms == from_ms {
            return;
        }
        if is_step {
            return self.steps.push((from_ms, to_ms));
        }
        // A receive may wait for long, and would thin out a send beside it.
        let bytes = args.bytes(name);
        if bytes != Some(0.0) {
            self.transfers.push(Transfer { from_ms, to_ms, bytes });
        }
    }
}

pub(super) fn read(
    text: Box<dyn BufRead>,
    path: &Path,
    assumed_gbps: f64,
) -> Result<Measured, InputError> {
    let origin = Origin::file(path);
    let left = Cell::new(MAX_EVENT_BYTES);
    // serde_json reads byte by byte, which only a concrete buffer makes cheap.
    let text = BufReader::new(Rationed { text, left: &left });
    let mut json = serde_json::Deserializer::from_reader(text);
    let kept = Events(&left).deserialize(&mut json).and_then(|kept| json.end().map(|()| kept));
    let Kept { mut steps, mut transfers, untimed, unsized_kernel } =
        kept.map_err(|error| match error.classify() {
            Category::Eof => origin.error(format!("it is cut short: {error}")),
            Category::Io => origin.error(error),
            _ => origin.error(format!("not a profiler trace: {error}")),
        })?;
    if let Some(name) = unsized_kernel {
        log::warn!("{origin}: kernels such as {name} communicate without NCCL, and are left out");
    }
    if untimed > 0 {
        log::warn!("{origin}: {untimed} steps or collectives lack ts or dur, and are left out");
    }
    steps.sort_by(|a, b| a.0.total_cmp(&b.0));
    if steps.windows(MAX_OVERLAP + 1).any(|some| some[MAX_OVERLAP].0 < some[0].1) {
        let cause = format!("more than {MAX_OVERLAP} steps overlap; give the trace of one rank");
        return Err(origin.error(cause));
    } else if steps.windows(2).any(|pair| pair[1].0 < (pair[0].0 + pair[0].1) / 2.0) {
        log::warn!(
            "{origin}: its steps overlap, as those of several ranks do; their traffic is added up"
        );
    }
    if transfers.is_empty() {
        return Err(origin.error(
            "it shows no communication: no NCCL or RCCL kernel and no gloo operation sends",
        ));
    } else if steps.is_empty() {
        return Err(
            origin.error("it shows no steady period: call the profiler's step() in each iteration")
        );
    }
    if transfers.iter().any(|transfer| transfer.bytes.is_none()) {
        log::warn!(
            "{origin}: it does not give every message's size and kind; {assumed_gbps} Gbit/s is assumed for those"
        );
    }

    // Collectives on several streams overlap.
    transfers.sort_by(|a, b| a.from_ms.total_cmp(&b.from_ms));
    let mut stretches: Vec<Stretch> = Vec::new();
    for Transfer { from_ms, to_ms, bytes } in transfers {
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

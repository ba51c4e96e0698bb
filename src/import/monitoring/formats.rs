//! One of the monitoring's files. A record that cannot be used is passed over, and the rest count.

use std::path::Path;

use serde_json::Value;

use super::{maddash, pscheduler, rows};
use crate::base::files;
use crate::base::input::{Doubts, InputError, Origin};
use crate::fabric::{Measurement, Metric};

const MAX_SAMPLES: usize = 500_000;
const MAX_NAME_BYTES: usize = 255;
/// JSON takes many times its size in memory, and this runs inside slurmctld.
const MAX_JSON_BYTES: usize = 4 << 20;
const JSON: [&str; 3] = ["json", "jsonl", "ndjson"];

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub measurement: Measurement,
    /// Unix seconds; without it, the file's time counts.
    pub time_s: Option<f64>,
}

/// What a file has given so far.
#[derive(Default)]
pub(super) struct Samples {
    list: Vec<Sample>,
    pub doubts: Doubts,
    /// Why the first record was left out, which is the file's fault if none is left.
    first_fault: Option<InputError>,
}

impl Samples {
    pub(super) fn add(
        &mut self,
        ends: [&str; 2],
        time_s: Option<f64>,
        (metric, value): (Metric, f64),
    ) -> Result<(), &'static str> {
        let most = if metric == Metric::Loss { 1.0 } else { 1e9 };
        if ends.iter().any(|name| !(1..=MAX_NAME_BYTES).contains(&name.trim().len())) {
            return Err("a host's name is empty, or longer than 255 bytes");
        } else if metric == Metric::DelayMs && value < 0.0 {
            return Err("its delay is negative, as when two clocks disagree");
        } else if !(0.0..=most).contains(&value) {
            return Err("a value is out of range");
        } else if self.list.len() <= MAX_SAMPLES {
            let ends = ends.map(|name| name.trim().to_lowercase());
            self.list.push(Sample { measurement: Measurement { ends, metric, value }, time_s });
        }
        Ok(())
    }

    /// Faults of one `kind` share a line of the log.
    pub(super) fn leave_out(&mut self, kind: &'static str, fault: InputError) {
        self.first_fault.get_or_insert_with(|| fault.clone());
        self.doubts.add_as(kind, fault, "that is left out");
    }
}

fn has_extension(path: &Path, names: &[&str]) -> bool {
    path.extension().is_some_and(|found| names.iter().any(|name| found.eq_ignore_ascii_case(name)))
}

pub(super) fn is_known(path: &Path) -> bool {
    has_extension(path, &JSON) || has_extension(path, &["csv", "tsv"])
}

pub fn read(path: &Path) -> Result<(Vec<Sample>, Doubts), InputError> {
    let (origin, mut samples) = (Origin::file(path), Samples::default());
    let text = files::read(path).map_err(|error| origin.error(error))?;
    if !has_extension(path, &JSON) {
        rows::read(text, path, &mut samples)?;
    } else if text.len() > MAX_JSON_BYTES {
        return Err(origin.error(format!("larger than {} MiB", MAX_JSON_BYTES >> 20)));
    } else {
        json(&text, path, &mut samples)?;
    }
    match samples.first_fault {
        Some(fault) if samples.list.is_empty() => Err(fault),
        _ if samples.list.len() > MAX_SAMPLES => {
            Err(origin.error(format!("more than {MAX_SAMPLES} measurements")))
        }
        _ => Ok((samples.list, samples.doubts)),
    }
}

/// A record, a list of them, or several of these in a row, as an archiver that appends leaves them.
fn json(text: &str, path: &Path, samples: &mut Samples) -> Result<(), InputError> {
    let broken =
        |line, error| Origin::line(path, line).error(format!("not JSON, or half written: {error}"));
    let whole: Result<Vec<Value>, _> =
        serde_json::Deserializer::from_str(text).into_iter().collect();
    let error = match whole {
        Ok(values) => {
            values.iter().for_each(|value| records(value, &Origin::file(path), samples));
            return Ok(());
        }
        Err(error) => broken(error.line(), error),
    };
    let is_record = |line: &str| line.starts_with('{') && line.parse::<Value>().is_ok();
    if text.trim_start().starts_with('[') || !text.lines().any(is_record) {
        return Err(error);
    }
    // With a record on each line, one that is broken spoils no other.
    for (line, number) in text.lines().zip(1..).filter(|line| !line.0.trim().is_empty()) {
        match line.parse() {
            Ok(value) => records(&value, &Origin::line(path, number), samples),
            Err(error) => samples.leave_out("syntax", broken(number, error)),
        }
    }
    Ok(())
}

fn records(value: &Value, origin: &Origin, samples: &mut Samples) {
    let records = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    for (record, number) in records.iter().zip(1..) {
        if record.get("grid").is_some() {
            maddash::read(record, origin, samples);
        } else if let Err(cause) = pscheduler::read(record, &origin.file, samples) {
            let place = if value.is_array() { format!("record {number}: ") } else { String::new() };
            samples.leave_out(cause, origin.error(place + cause));
        }
    }
}

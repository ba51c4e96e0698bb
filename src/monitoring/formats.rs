//! pScheduler's results, MaDDash's grids, and plain CSV.

use std::path::Path;

use serde_json::Value;

use crate::fabric::{Measurement, Metric};
use crate::input::{self, InputError, Origin};
use crate::table::Table;

const MAX_SAMPLES: usize = 500_000;
const MAX_NAME_BYTES: usize = 255;
/// JSON takes many times its size in memory, and this runs inside slurmctld.
const MAX_JSON_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub measurement: Measurement,
    /// Unix seconds; without it, the file's time counts.
    pub time_s: Option<f64>,
}

#[derive(Default)]
struct Samples(Vec<Sample>);

impl Samples {
    fn add(&mut self, ends: [&str; 2], time_s: Option<f64>, metric: Metric, value: Option<f64>) {
        let Some(value) = value.filter(|value| value.is_finite() && *value >= 0.0) else { return };
        if ends.iter().all(|name| name.len() <= MAX_NAME_BYTES) {
            let measurement = Measurement { ends: ends.map(str::to_lowercase), metric, value };
            self.0.push(Sample { measurement, time_s });
        }
    }
}

fn has_extension(path: &Path, names: &[&str]) -> bool {
    path.extension().is_some_and(|found| names.iter().any(|name| found.eq_ignore_ascii_case(name)))
}

pub(super) fn is_known(path: &Path) -> bool {
    has_extension(path, &["json", "csv", "tsv"])
}

pub fn read(path: &Path) -> Result<Vec<Sample>, InputError> {
    let mut samples = Samples::default();
    let text = input::read(path).map_err(|error| Origin::file(path).error(error))?;
    if !has_extension(path, &["json"]) {
        csv(path, &mut samples)?;
        return Ok(samples.0);
    }
    if text.len() > MAX_JSON_BYTES {
        return Err(Origin::file(path).error(format!("larger than {} MiB", MAX_JSON_BYTES >> 20)));
    }
    let json: Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            Origin::line(path, error.line()).error(format!("not JSON, or half written: {error}"))
        })?;
    for item in json.as_array().map_or(std::slice::from_ref(&json), Vec::as_slice) {
        let read = if item.get("grid").is_some() {
            maddash(item, &mut samples)
        } else {
            pscheduler(path, item, &mut samples)
        };
        read.map_err(|cause| Origin::file(path).error(cause))?;
    }
    Ok(samples.0)
}

fn csv(path: &Path, samples: &mut Samples) -> Result<(), InputError> {
    const SOURCE: &[&str] = &["source", "src", "from"];
    const DESTINATION: &[&str] = &["destination", "dest", "dst", "to"];
    /// A column's name, and the factor that gives the metric's unit.
    const COLUMNS: [(&str, Metric, f64); 9] = [
        ("loss", Metric::Loss, 1.0),
        ("loss_pct", Metric::Loss, 0.01),
        ("delay_ms", Metric::DelayMs, 1.0),
        ("latency_ms", Metric::DelayMs, 1.0),
        ("rtt_ms", Metric::DelayMs, 0.5),
        ("gbps", Metric::Gbps, 1.0),
        ("throughput_gbps", Metric::Gbps, 1.0),
        ("mbps", Metric::Gbps, 0.001),
        ("throughput_mbps", Metric::Gbps, 0.001),
    ];
    let mut table = Table::open(path, &[SOURCE, DESTINATION, &COLUMNS.map(|column| column.0)])?;
    let ends = [SOURCE, DESTINATION].map(|names| table.column(names).expect("the header has it"));
    let time = table.column(&["time", "timestamp", "date"]);
    let columns = COLUMNS.map(|(name, metric, factor)| (table.column(&[name]), metric, factor));
    while let Some(row) = table.next_row()? {
        let time_s = time.map(|column| row.time_s(column)).transpose()?;
        for (column, metric, factor) in columns {
            let value = row.optional(column)?.map(|value| value * factor);
            if metric == Metric::Loss && value > Some(1.0) {
                return Err(row
                    .origin()
                    .error("loss is a share from 0 to 1; name the column loss_pct for percent"));
            }
            samples.add(ends.map(|end| row.text(end)), time_s, metric, value);
        }
        if samples.0.len() > MAX_SAMPLES {
            return Err(row.origin().error(format!("more than {MAX_SAMPLES} measurements")));
        }
    }
    Ok(())
}

/// A run as an archiver writes it, or a bare result in a file named `SOURCE--DESTINATION[--ANY].json`.
fn pscheduler(path: &Path, run: &Value, samples: &mut Samples) -> Result<(), &'static str> {
    let result = run.get("result-merged").or(run.get("result")).unwrap_or(run);
    let spec = &run["test"]["spec"];
    let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    let mut named = stem.split("--").filter(|_| stem.contains("--"));
    let source = spec["source"].as_str().or(run["participants"][0].as_str()).or(named.next());
    let ends = source.zip(spec["dest"].as_str().or(named.next()));
    let ends = ends.ok_or(
        "it names no hosts: keep the run's test.spec, or name it SOURCE--DESTINATION.json",
    )?;
    if result["succeeded"] == false {
        return Ok(());
    }
    let time = run["run"]["end-time"].as_str().or(run["end-time"].as_str());
    let (time_s, before) = (time.and_then(|time| crate::time::unix_s(time).ok()), samples.0.len());
    let mut add = |metric, value| samples.add(ends.into(), time_s, metric, value);
    let number = |key: &str| result[key].as_f64();

    add(
        Metric::Loss,
        number("packets-lost").zip(number("packets-sent")).map(|(lost, sent)| lost / sent),
    );
    add(Metric::Loss, number("loss"));
    let buckets = result["histogram-latency"].as_object().into_iter().flatten();
    let mut buckets: Vec<(f64, f64)> =
        buckets.filter_map(|(ms, n)| ms.parse().ok().zip(n.as_f64())).collect();
    buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rest: f64 = buckets.iter().map(|bucket| bucket.1 / 2.0).sum();
    let median = buckets.iter().find(|bucket| {
        rest -= bucket.1;
        rest <= 0.0
    });
    add(Metric::DelayMs, median.map(|bucket| bucket.0));
    let round_trip =
        result["mean"].as_str().and_then(|text| text.parse::<jiff::SignedDuration>().ok());
    add(Metric::DelayMs, round_trip.map(|time| time.as_secs_f64() * 500.0));
    add(
        Metric::Gbps,
        result["summary"]["summary"]["throughput-bits"].as_f64().map(|bits| bits / 1e9),
    );
    if samples.0.len() == before {
        Err("it is not a latency, rtt or throughput result")
    } else {
        Ok(())
    }
}

fn maddash(grid: &Value, samples: &mut Samples) -> Result<(), &'static str> {
    fn items(value: &Value) -> impl Iterator<Item = &Value> {
        value.as_array().into_iter().flatten()
    }
    for (row, cells) in items(&grid["rows"]).zip(items(&grid["grid"])) {
        for (column, checks) in items(&grid["columnNames"]).zip(items(cells)) {
            let ends =
                row["name"].as_str().zip(column.as_str()).ok_or("a row or a column has no name")?;
            // The second check of a cell is the reverse direction.
            for (check, ends) in items(checks).zip([[ends.0, ends.1], [ends.1, ends.0]]) {
                if let Some((metric, value)) = check["message"].as_str().and_then(in_message) {
                    samples.add(ends, check["prevCheckTime"].as_f64(), metric, Some(value));
                }
            }
        }
    }
    Ok(())
}

/// MaDDash has the value only in a sentence, such as " Average throughput is 9.929Gbps ".
fn in_message(message: &str) -> Option<(Metric, f64)> {
    let message = message.to_lowercase();
    let (what, rest) = message.split_once(" is ")?;
    let rest = rest.trim();
    let unit = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let value: f64 = rest[..rest.len() - unit.len()].parse().ok()?;
    match unit.split_whitespace().next()? {
        "gbps" => Some((Metric::Gbps, value)),
        "mbps" => Some((Metric::Gbps, value / 1000.0)),
        "%" if what.contains("loss") => Some((Metric::Loss, value / 100.0)),
        "ms" => Some((Metric::DelayMs, value)),
        _ => None,
    }
}

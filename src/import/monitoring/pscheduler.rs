//! The results of perfSONAR's scheduler.

use std::path::Path;

use serde_json::Value;

use super::formats::Samples;
use crate::fabric::Metric;

/// What the labels of a histogram count, unless the test says otherwise.
const BUCKET_WIDTH_S: f64 = 0.001;

/// Some archives write numbers as strings.
pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

/// `None` if no time is given.
pub(super) fn time_s(value: &Value) -> Result<Option<f64>, &'static str> {
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
    let time_s = (!value.is_null()).then(|| crate::base::time::unix_s(&text));
    time_s.transpose().map_err(|_| "its time is not such as 2026-09-04T18:52:13Z")
}

/// A run as an archiver writes it, or a bare result in a file named `SOURCE--DESTINATION[--ANY].json`.
pub(super) fn read(run: &Value, path: &Path, samples: &mut Samples) -> Result<(), &'static str> {
    let first = |pointers: &[&str]| {
        pointers.iter().filter_map(|at| run.pointer(at)).find(|value| !value.is_null())
    };
    let result = first(&["/result-merged", "/result", "/run/result-merged"]).unwrap_or(run);
    let spec = first(&["/test/spec", "/task/test/spec"]).unwrap_or(&Value::Null);
    if result["succeeded"] == false {
        return Err("the run failed");
    }
    let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    let mut named = stem.split("--").filter(|_| stem.contains("--"));
    let source = spec["source"].as_str().or(run["participants"][0].as_str()).or(named.next());
    let (source, destination) = source.zip(spec["dest"].as_str().or(named.next())).ok_or(
        "it names no hosts: keep the run's test.spec, or name it SOURCE--DESTINATION.json",
    )?;
    let time_s = time_s(first(&["/run/end-time", "/end-time"]).unwrap_or(&Value::Null))?;

    let counts = number(&result["packets-lost"]).zip(number(&result["packets-sent"]));
    let loss = counts.map(|(lost, sent)| lost / sent).or(number(&result["loss"]));
    let bits = number(&result["summary"]["summary"]["throughput-bits"]);
    let delay_ms = delay_ms(result, spec);
    let values = [
        (Metric::Loss, loss),
        (Metric::DelayMs, delay_ms.unwrap_or(None)),
        (Metric::Gbps, bits.map(|bits| bits / 1e9)),
    ];
    if delay_ms.is_ok() && values.iter().all(|value| value.1.is_none()) {
        return Err("it is not a latency, rtt or throughput result");
    }
    // A delay that is of no use leaves the loss beside it good.
    let mut outcome = delay_ms.map(drop);
    for value in values.into_iter().filter_map(|(metric, value)| Some((metric, value?))) {
        outcome = outcome.and(samples.add([source, destination], time_s, value));
    }
    outcome
}

/// One way: the median of a histogram, or half the mean round trip.
fn delay_ms(result: &Value, spec: &Value) -> Result<Option<f64>, &'static str> {
    let Some(histogram) = result["histogram-latency"].as_object() else {
        let Some(mean) = result.get("mean").filter(|mean| !mean.is_null()) else { return Ok(None) };
        let time = mean.as_str().and_then(|text| text.parse::<jiff::SignedDuration>().ok());
        let time = time.ok_or("its mean round trip is not a duration such as PT0.002S")?;
        return Ok(Some(time.as_secs_f64() * 500.0));
    };
    let width_s = match &spec["bucket-width"] {
        Value::Null => BUCKET_WIDTH_S,
        width => {
            number(width).filter(|&s| s > 0.0).ok_or("its bucket-width is no count of seconds")?
        }
    };
    let bucket = |(label, count): (&String, &Value)| label.trim().parse().ok().zip(number(count));
    let buckets: Option<Vec<(f64, f64)>> = histogram.iter().map(bucket).collect();
    let mut buckets = buckets.ok_or("its histogram has a bucket that is no number")?;
    buckets.retain(|bucket| bucket.1 > 0.0);
    buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rest: f64 = buckets.iter().map(|bucket| bucket.1 / 2.0).sum();
    let median = buckets.iter().find(|bucket| {
        rest -= bucket.1;
        rest <= 0.0
    });
    Ok(median.map(|bucket| bucket.0 * (width_s * 1000.0)))
}

//! Measurements in a table, with a row for each pair of hosts and time.

use std::path::Path;

use super::formats::Samples;
use crate::base::input::{InputError, Origin, some_of};
use crate::base::table::{Row, Table, key};
use crate::fabric::Metric;

const SOURCE: &[&str] = &["source", "src", "from"];
const DESTINATION: &[&str] = &["destination", "dest", "dst", "to"];
const TIME: &[&str] = &["time", "timestamp", "date_time", "date"];
/// A column's name, and the factor that gives the metric's unit. Of each metric the first counts.
const COLUMNS: [(&str, Metric, f64); 13] = [
    ("loss", Metric::Loss, 1.0),
    ("loss_pct", Metric::Loss, 0.01),
    ("loss_percent", Metric::Loss, 0.01),
    ("delay_ms", Metric::DelayMs, 1.0),
    ("latency_ms", Metric::DelayMs, 1.0),
    ("delay_us", Metric::DelayMs, 0.001),
    ("latency_us", Metric::DelayMs, 0.001),
    ("rtt_ms", Metric::DelayMs, 0.5),
    ("rtt_us", Metric::DelayMs, 0.0005),
    ("gbps", Metric::Gbps, 1.0),
    ("throughput_gbps", Metric::Gbps, 1.0),
    ("mbps", Metric::Gbps, 0.001),
    ("throughput_mbps", Metric::Gbps, 0.001),
];
/// A title with one of these was probably meant to be read.
const TELLING: [&str; 9] =
    ["loss", "lost", "delay", "latency", "rtt", "throughput", "bandwidth", "bps", "time"];

pub(super) fn read(text: String, path: &Path, samples: &mut Samples) -> Result<(), InputError> {
    let open_line = (!text.ends_with(['\n', '\r'])).then(|| text.lines().count());
    let names = COLUMNS.map(|column| column.0);
    let mut table = Table::of_text(text, path, &[SOURCE, DESTINATION, &names])?;
    let ends = [SOURCE, DESTINATION].map(|names| table.column(names).expect("the header has it"));
    let time = table.column(TIME);
    let date = table.column(&["date"]).filter(|&date| Some(date) != time);
    let columns: Vec<(usize, Metric, f64)> = (COLUMNS.iter())
        .filter_map(|&(name, metric, factor)| Some((table.column(&[name])?, metric, factor)))
        .collect();
    let is_read = |at: usize| Some(at) == time || columns.iter().any(|column| column.0 == at);
    let is_telling = |title: &str| TELLING.iter().any(|word| key(title).contains(word));
    let unread = table.titles().iter().zip(0..).filter(|&(it, at)| !is_read(at) && is_telling(it));
    let unread = some_of(unread.map(|column| column.0));
    if !unread.is_empty() {
        let doubt = format!("column {unread} has no known name, such as loss_pct or delay_ms");
        samples.doubts.add(Origin::file(path).error(doubt), "it is not read");
    }

    while let Some(row) = table.next_ragged_row()? {
        let origin = row.origin();
        let timed = match row.whole() {
            // The file is still being written.
            Err(fault) if origin.line == open_line => return Err(fault),
            whole => whole.and_then(|row| Ok((time_s(&row, time, date)?, row))),
        };
        let (time_s, row) = match timed {
            Ok(timed) => timed,
            Err(fault) => {
                samples.leave_out("row", fault);
                continue;
            }
        };
        let mut filled: Vec<_> = columns.iter().filter(|it| !row.is_missing(it.0)).collect();
        filled.dedup_by_key(|column| column.1);
        if filled.is_empty() {
            samples.leave_out("empty", origin.error("the row has no value"));
        }
        for &(column, metric, factor) in filled {
            let percent = row.text(column).strip_suffix('%').filter(|_| metric == Metric::Loss);
            let value = match percent {
                Some(text) => row.number_in(column, text.trim()).map(|value| value * 0.01),
                None => row.number(column).map(|value| value * factor),
            };
            match value {
                // Then the column is in percent, and its small values would be misread.
                Ok(value)
                    if metric == Metric::Loss && factor == 1.0 && value > 1.0 && value <= 100.0 =>
                {
                    let cause = "loss is a share from 0 to 1; name the column loss_pct for percent";
                    return Err(origin.error(cause));
                }
                Ok(value) => {
                    let added = samples.add(ends.map(|end| row.text(end)), time_s, (metric, value));
                    added.unwrap_or_else(|cause| samples.leave_out(cause, origin.error(cause)));
                }
                Err(fault) => samples.leave_out("number", fault),
            }
        }
    }
    Ok(())
}

/// A spreadsheet may give the day a column of its own.
fn time_s(row: &Row, time: Option<usize>, date: Option<usize>) -> Result<Option<f64>, InputError> {
    let Some(time) = time else { return Ok(None) };
    let joined = date.map(|date| format!("{} {}", row.text(date), row.text(time)));
    let joined = joined.and_then(|text| crate::base::time::unix_s(&text).ok());
    joined.map_or_else(|| row.time_s(time), Ok).map(Some)
}

//! MaDDash's grids, which have a cell for each pair of hosts.

use serde_json::Value;

use super::formats::Samples;
use super::pscheduler::time_s;
use crate::base::input::Origin;
use crate::fabric::Metric;

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn read(grid: &Value, origin: &Origin, samples: &mut Samples) {
    for (row, cells) in items(&grid["grid"]).iter().enumerate() {
        for (column, checks) in items(cells).iter().enumerate() {
            let ends = grid["rows"][row]["name"].as_str().zip(grid["columnNames"][column].as_str());
            // The second check of a cell is the reverse direction.
            for (check, reverse) in items(checks).iter().zip([false, true]) {
                let ends = ends.map(|(from, to)| if reverse { [to, from] } else { [from, to] });
                if let Err(cause) = add(check, ends, samples) {
                    let fault = format!("row {}, column {}: {cause}", row + 1, column + 1);
                    samples.leave_out(cause, origin.error(fault));
                }
            }
        }
    }
}

fn add(check: &Value, ends: Option<[&str; 2]>, samples: &mut Samples) -> Result<(), &'static str> {
    if check.is_null() {
        return Ok(());
    }
    let ends = ends.ok_or("the row or the column has no name")?;
    let value = check["message"].as_str().and_then(in_message);
    let value = value.ok_or("its message gives no loss, delay or throughput")?;
    samples.add(ends, time_s(&check["prevCheckTime"])?, value)
}

/// The value is only in a sentence, such as " Average throughput is 9.929Gbps ".
fn in_message(message: &str) -> Option<(Metric, f64)> {
    let message = message.to_lowercase();
    let (what, rest) = message.split_once(" is ")?;
    let rest = rest.trim();
    let unit = rest.trim_start_matches(|c: char| c.is_ascii_digit() || ".e-+".contains(c));
    let value: f64 = rest[..rest.len() - unit.len()].parse().ok()?;
    let is_round_trip = ["rtt", "round"].iter().any(|word| what.contains(word));
    match unit.split_whitespace().next()?.trim_end_matches(['.', ',']) {
        "gbps" => Some((Metric::Gbps, value)),
        "mbps" => Some((Metric::Gbps, value / 1e3)),
        "kbps" => Some((Metric::Gbps, value / 1e6)),
        "%" if what.contains("loss") => Some((Metric::Loss, value / 100.0)),
        "ms" if is_round_trip => Some((Metric::DelayMs, value / 2.0)),
        "ms" => Some((Metric::DelayMs, value)),
        _ => None,
    }
}

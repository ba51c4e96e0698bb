//! Other tools' files. Profiles come from PyTorch's traces, byte counters and measured step times.

pub(crate) mod infiniband;
mod kineto;
pub mod monitoring;

use std::path::Path;

use crate::base::files::{self, Lines};
use crate::base::input::{Doubts, InputError, Origin, quoted};
use crate::base::table::Table;
use crate::profile::Measured;
use crate::profile::activity::{self, Stretch};
use crate::profile::throughput::{Observation, Shape};

/// As many as a model may have.
pub(crate) const MAX_BURSTS: usize = 64;
const MAX_ROWS: usize = 5_000_000;

/// `assumed_gbps` is the rate of communication whose size a trace does not give.
pub fn profile(path: &Path, assumed_gbps: f64) -> Result<Measured, InputError> {
    let mut text = files::open(path)?;
    let start = text.fill_buf().map_err(|error| Origin::file(path).error(error))?;
    let is_json = matches!(start.trim_ascii_start(), [b'{' | b'[', ..]);
    let name = path.to_string_lossy().to_lowercase();
    if name.ends_with(".json") || name.ends_with(".json.gz") || is_json && !name.contains(".csv") {
        return kineto::read(text, path, assumed_gbps);
    }
    activity::from_counters(&counters(Lines::new(text, path), path)?, MAX_BURSTS)
        .map_err(|why| Origin::file(path).error(why))
}

/// A time, and the bytes sent so far.
fn counters(lines: Lines, path: &Path) -> Result<Vec<Stretch>, InputError> {
    const TIMES: [(&str, f64); 7] = [
        ("time_ms", 1.0),
        ("time_s", 1e3),
        ("time_us", 1e-3),
        ("time_ns", 1e-6),
        ("time", 1e3),
        ("timestamp", 1e3),
        ("seconds", 1e3),
    ];
    // InfiniBand counts in words of four bytes.
    const COUNTS: [(&str, f64); 3] = [("tx_bytes", 1.0), ("bytes", 1.0), ("port_xmit_data", 4.0)];
    let mut table =
        Table::of_lines(lines, &[&TIMES.map(|time| time.0), &COUNTS.map(|count| count.0)])?;
    let find = |names: &[(&str, f64)]| {
        names
            .iter()
            .find_map(|&(name, factor)| Some((table.column(&[name])?, factor)))
            .expect("the header has it")
    };
    let (time, count) = (find(&TIMES), find(&COUNTS));
    let (mut stretches, mut last, mut resets) = (Vec::new(), None, 0);
    let (mut doubts, unit_is_named) = (Doubts::default(), time.1 != 1e3);
    while let Some(row) = table.next_row()? {
        let now_ms = match row.number(time.0) {
            Ok(count) if unit_is_named || count < crate::base::time::MAX_UNIX_S => count * time.1,
            Err(ambiguous) if row.text(time.0).replace(',', "").parse::<u64>().is_ok() => {
                return Err(ambiguous);
            }
            _ => row.time_s(time.0)? * 1e3,
        };
        let Some(bytes) = row.optional(Some(count.0))?.map(|sent| sent * count.1) else {
            doubts.add(row.origin().error("it has no count"), "the row is left out");
            continue;
        };
        if now_ms > 1e15 || bytes > 1e21 {
            return Err(row.origin().error("its time or its count is too large to be one"));
        }
        if let Some((from_ms, before)) = last {
            if now_ms < from_ms || stretches.len() == MAX_ROWS {
                return Err(row.origin().error(format!(
                    "times must not go back, and there may be {MAX_ROWS} rows at most"
                )));
            } else if now_ms == from_ms {
                let cause =
                    "its time is that of the row above, as if times were rounded or ports mixed";
                doubts.add(row.origin().error(cause), "only the first row of a time counts");
                continue;
            } else if bytes < before {
                resets += 1;
                doubts.add(row.origin().error("the count goes down"), "that is taken for a reset");
            }
            let gbps = f64::max(bytes - before, 0.0) * 8e-6 / (now_ms - from_ms);
            stretches.push(Stretch { from_ms, to_ms: now_ms, gbps });
        }
        last = Some((now_ms, bytes));
    }
    if resets > 2 + stretches.len() / 200 {
        return Err(Origin::file(path)
            .error("the bytes often go down: give the counter's running total, not its steps"));
    }
    doubts.warn();
    Ok(stretches)
}

/// Step times with the columns of Pollux's traces: `local_bsz`, `step_time`, perhaps `sync_time`,
/// and either `placement`, a digit of GPUs for each node, or `num_nodes` and `num_replicas`.
pub fn observations(path: &Path) -> Result<Vec<Observation>, InputError> {
    const BATCH: &[&str] = &["local_bsz", "batch"];
    const STEP: &[&str] = &["step_time", "step_s"];
    let mut table = Table::open(path, &[BATCH, STEP, &["placement", "num_nodes", "nodes"]])?;
    let [batch, step] = [BATCH, STEP].map(|names| table.column(names).expect("the header has it"));
    let (sync, placement) = (table.column(&["sync_time", "sync_s"]), table.column(&["placement"]));
    let (nodes, replicas) = (
        table.column(&["num_nodes", "nodes"]),
        table.column(&["num_replicas", "replicas", "gpus"]),
    );
    let mut observations = Vec::new();
    while let Some(row) = table.next_row()? {
        let (nodes, replicas) = match placement.map(|column| row.text(column)) {
            Some(digits) => {
                let gpus: Option<u32> = digits.chars().map(|digit| digit.to_digit(10)).sum();
                let wrong = || {
                    row.origin()
                        .error(format!("placement {} is not a digit for each node", quoted(digits)))
                };
                (digits.len() as u32, gpus.ok_or_else(wrong)?)
            }
            None => {
                let nodes = row.optional(nodes)?.unwrap_or(0.0);
                (nodes as u32, row.optional(replicas)?.unwrap_or(nodes) as u32)
            }
        };
        let shape = Shape { nodes, replicas, batch: row.number(batch)? };
        let seen = Observation { shape, step_s: row.number(step)?, sync_s: row.optional(sync)? };
        if nodes == 0
            || replicas < nodes
            || shape.batch == 0.0
            || seen.step_s == 0.0
            || observations.len() == 20_000
        {
            return Err(row.origin().error(
                "a row needs nodes, a replica on each, a batch and a time; 20000 rows at most",
            ));
        }
        observations.push(seen);
    }
    Ok(observations)
}

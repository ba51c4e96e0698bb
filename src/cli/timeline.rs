//! Bursts along a line of the terminal.

use crate::profile::MeasuredBurst;

const COLUMNS: usize = 60;
const BARS: [char; 5] = ['·', '▂', '▄', '▆', '█'];

/// The rate at a time, of bursts that repeat from `shift_ms`.
pub(super) fn gbps_at(
    bursts: &[MeasuredBurst],
    period_ms: f64,
    shift_ms: f64,
    time_ms: f64,
) -> f64 {
    let at_ms = (time_ms - shift_ms).rem_euclid(period_ms);
    let sending = bursts
        .iter()
        .filter(|burst| (burst.start_ms..burst.start_ms + burst.length_ms).contains(&at_ms));
    sending.map(|burst| burst.gbps).sum()
}

/// `fill` is the share of the link that is asked for at a time. `!` marks more than it has.
pub(super) fn line(window_ms: f64, fill: impl Fn(f64) -> f64) -> String {
    let bar = |column: usize| match fill(window_ms * (column as f64 + 0.5) / COLUMNS as f64) {
        over if over > 1.0 + 1e-6 => '!',
        fill => BARS[(fill * 4.0 - 1e-6).ceil() as usize],
    };
    (0..COLUMNS).map(bar).collect()
}

pub(super) fn axis(window_ms: f64) -> String {
    format!("0{:>width$}", format!("{window_ms:.0} ms"), width = COLUMNS - 1)
}

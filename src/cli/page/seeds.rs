//! Each policy's slowdown with each seed, and how the last policy compares with it.

use super::charts::{WIDTH, rectangle, svg, text, ticks};
use crate::base::stats::mean;
use crate::cli::compare::Series;
use crate::cli::output::COLOURS;

const LEFT: f64 = 130.0;
const RIGHT: f64 = 590.0;
const TOP: f64 = 34.0;
const ROW: f64 = 38.0;

/// Every row has the same seeds, and at least two.
pub(crate) fn chart(rows: &[Series]) -> String {
    let last = &rows[rows.len() - 1];
    let high = 1.02 * rows.iter().flat_map(Series::slowdowns).fold(1.05, f64::max);
    let x = |slowdown: f64| LEFT + (RIGHT - LEFT) * (slowdown - 1.0) / (high - 1.0);
    let bottom = TOP + ROW * rows.len() as f64;

    let seeds = last.slowdowns().len();
    let title = format!("Simulated: the mean, and a dot for each of {seeds} seeds");
    let mut content = text(LEFT, 22.0, "start", &title) + &text(RIGHT + 40.0, 22.0, "end", "mean");
    let against = format!("against it, {} (95% interval)", last.contender);
    content += &text(RIGHT + 60.0, 22.0, "start", &against);
    for tick in ticks(1.0, high) {
        content += &format!("<path d='M{:.1} {TOP}V{bottom}' stroke='#d8dee4' />\n", x(tick));
        content += &text(x(tick), bottom + 16.0, "middle", &tick.to_string());
    }
    let axis = "slowdown: iteration time over that on a private network";
    content += &text(f64::midpoint(LEFT, RIGHT), bottom + 36.0, "middle", axis);

    for (at, row) in rows.iter().enumerate() {
        let (y, is_last) = (TOP + ROW * (at as f64 + 0.5), at + 1 == rows.len());
        let (slowdown, name) = (mean(row.slowdowns()), row.contender.to_string());
        let colour = if is_last { COLOURS[5] } else { "#c4ccd4" };
        content += &text(LEFT - 10.0, y + 4.0, "end", &name);
        content += &rectangle([LEFT, y - 11.0, x(slowdown) - LEFT, 22.0], colour, &name);
        content.extend(row.slowdowns().into_iter().map(|slowdown| {
            format!("<circle cx='{:.1}' cy='{y}' r='3.5' fill-opacity='0.55' />\n", x(slowdown))
        }));
        content += &text(RIGHT + 40.0, y + 4.0, "end", &format!("{:.3}", row.summary().slowdown));
        if !is_last {
            content += &text(RIGHT + 60.0, y + 4.0, "start", &last.against(row).to_string());
        }
    }
    svg(WIDTH + 30.0, bottom + 48.0, "the slowdown under each policy, by seed", &content)
}

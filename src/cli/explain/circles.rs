//! CASSINI's circles: on each link, every job is a ring, and its bursts are arcs.

use std::f64::consts::TAU;
use std::fmt::Write;

use num_integer::Integer;

use super::words::slot_of;
use crate::cli::output::{COLOURS, escaped};
use crate::scheduler::explain::Explanation;

const SIZE: f64 = 340.0;
/// A longer common period would be a blur, so the circle shows the longest job's instead.
const MAX_TURNS: u64 = 12;

pub(super) fn draw(decision: &Explanation) -> String {
    let mut content = String::new();
    for (link, column) in decision.links.iter().zip(0..) {
        let periods = || link.jobs.iter().map(|user| (user.pace_ms().round() as u64).max(1));
        let longest = periods().max().unwrap_or(1);
        let common = periods().try_fold(1, |all: u64, period| {
            Some(all.lcm(&period)).filter(|&all| all <= MAX_TURNS * longest)
        });
        let perimeter_ms = common.unwrap_or(longest) as f64;
        let score =
            link.score.map(|score| format!(", predicted score {score:.2}")).unwrap_or_default();
        let _ = write!(
            content,
            "<g transform='translate({} 190)' text-anchor='middle'><text y='-170'>{}{score}</text><text y='4'>{perimeter_ms} ms</text>",
            SIZE * (f64::from(column) + 0.5),
            escaped(&link.name)
        );
        let width = (100.0 / link.jobs.len() as f64).min(24.0);
        for ((user, colour), ring) in link.jobs.iter().zip(COLOURS.iter().cycle()).zip(0..) {
            let radius = 140.0 - width * f64::from(ring);
            let (period_ms, shift_ms) = (user.pace_ms(), user.shift_ms());
            let circle = format!(
                "<circle r='{radius}' fill='none' stroke-width='{}' transform='rotate(-90)'",
                width - 3.0
            );
            let _ = write!(content, "{circle} stroke='#eaeef2'/>");
            let turns = (-2..(perimeter_ms / period_ms).ceil().min(200.0) as i32).map(f64::from);
            for (turn, burst) in
                turns.flat_map(|turn| user.bursts.iter().map(move |burst| (turn, burst)))
            {
                let from_ms = shift_ms + turn * period_ms + burst.start_ms;
                let [from, to] = [from_ms, from_ms + burst.length_ms]
                    .map(|ms| TAU * radius * (ms / perimeter_ms).clamp(0.0, 1.0));
                if to > from {
                    let _ = write!(
                        content,
                        "{circle} stroke='{colour}' stroke-dasharray='0 {from:.1} {:.1} 9999'/>",
                        to - from
                    );
                }
            }
            let slot = slot_of(user);
            let _ = write!(
                content,
                "<text y='{}' fill='{colour}'>{}: {slot}</text>",
                175 + 18 * ring,
                escaped(&user.job)
            );
        }
        content += "</g>\n";
    }
    if content.is_empty() {
        content += "<text x='20' y='30'>It contends for no link.</text>";
    }
    if decision.observed {
        content += "<text x='20' y='348'>Only observed: no job keeps these slots.</text>";
    }
    let rows = decision.links.iter().map(|link| link.jobs.len()).max().unwrap_or(0);
    let (width, height) = (SIZE * decision.links.len().max(1) as f64, 365 + 18 * rows);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{content}</svg>\n"
    )
}

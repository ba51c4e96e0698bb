//! The page's pictures, as SVG.

use itertools::Itertools;

use crate::base::hostlist;
use crate::base::stats::Histogram;
use crate::cli::compare::Series;
use crate::cli::output::{COLOURS, escaped};
use crate::fabric::{Fabric, LinkId, SwitchId};
use crate::sim::scenario::Scenario;
use crate::sim::timeline::CloseUp;

pub(super) const WIDTH: f64 = 940.0;
/// The leaves that fit in one row of the fabric.
const ROW: usize = 64;

/// It is whole, so that it can also be a file of its own.
pub(super) fn svg(width: f64, height: f64, label: &str, content: &str) -> String {
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' role='img' aria-label='{label}' font-family='sans-serif' font-size='12' fill='#1f2328'>\n\
         <rect width='100%' height='100%' fill='#fff' />\n{content}</svg>\n"
    )
}

pub(super) fn text(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{}</text>\n", escaped(text))
}

pub(super) fn rectangle([x, y, width, height]: [f64; 4], colour: &str, title: &str) -> String {
    format!(
        "<rect x='{x:.1}' y='{y:.1}' width='{width:.1}' height='{height:.1}' fill='{colour}'><title>{}</title></rect>\n",
        escaped(title)
    )
}

/// Round values from `low` to `high`.
pub(super) fn ticks(low: f64, high: f64) -> impl Iterator<Item = f64> {
    let power = 10_f64.powf(((high - low) / 6.0).log10().floor());
    let step = [1.0, 2.0, 5.0, 10.0]
        .map(|m| m * power)
        .into_iter()
        .find(|step| (high - low) / step <= 7.0)
        .unwrap_or(power);
    ((low / step).ceil() as i64..=(high / step) as i64)
        .map(move |count| crate::cli::output::rounded(count as f64 * step, 6))
}

pub(super) fn distributions(runs: &[Series]) -> String {
    let slowdowns = |run: &Series| {
        let mut histogram = Histogram::default();
        run.first.spanning_slowdowns().for_each(|slowdown| histogram.add(slowdown, 1.0));
        histogram
    };
    cdf(runs, "iteration time, ms", "share of iterations", |run| run.first.iteration_ms.clone())
        + &cdf(runs, "slowdown of a job", "share of jobs", slowdowns)
}

fn cdf(
    runs: &[Series],
    across: &str,
    up: &str,
    histogram: impl Fn(&Series) -> Histogram,
) -> String {
    let histograms: Vec<Histogram> = runs.iter().map(histogram).collect();
    let high = histograms.iter().map(|h| h.quantile(0.995)).fold(1.1, f64::max);
    let low = histograms.iter().map(|h| h.quantile(0.001)).fold(high / 1.2, f64::min).max(1.0);
    let (x, y) = (
        |value: f64| 45.0 + 400.0 * (value.clamp(low, high) - low) / (high - low),
        |share: f64| 250.0 - 225.0 * share,
    );
    let mut content = text(245.0, 288.0, "middle", across) + &text(0.0, 12.0, "start", up);
    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        content += &format!("<path d='M45 {}h400' stroke='#d8dee4' />", y(share));
        content += &text(39.0, y(share) + 4.0, "end", &format!("{}%", 100.0 * share));
    }
    content
        .extend(ticks(low, high).map(|value| text(x(value), 268.0, "middle", &value.to_string())));
    // The last, which is the one in question, is drawn on top and in the first colour.
    for (at, (run, histogram)) in runs.iter().zip(&histograms).enumerate() {
        let from_last = runs.len() - 1 - at;
        let (colour, row) = (COLOURS[from_last % COLOURS.len()], 240.0 - 16.0 * from_last as f64);
        let points = histogram.cumulative().take_while(|point| point.0 <= high);
        let points: String =
            points.map(|(value, share)| format!("{:.1},{:.1} ", x(value), y(share))).collect();
        content +=
            &format!("<polyline points='{points}' fill=none stroke='{colour}' stroke-width=2 />");
        content += &(rectangle([310.0, row - 6.0, 16.0, 4.0], colour, "")
            + &text(332.0, row, "start", &run.contender.to_string()));
    }
    svg(460.0, 295.0, across, &content)
}

/// Each switch is a box above its leaves, as dark as the time that jobs lost to its uplink. The
/// rails of one group share a box.
pub(super) fn fabric(fabric: &Fabric, runs: &[&Series]) -> String {
    let tree = &fabric.wires;
    let parent = |id: SwitchId| tree.switch(id).parents.first().copied();
    let path =
        |leaf: SwitchId| std::iter::successors(Some(leaf), |&id| parent(id)).collect::<Vec<_>>();
    let mut leaves: Vec<SwitchId> =
        tree.node_ids().map(|node| tree.home(node)).sorted_unstable().dedup().collect();
    leaves.sort_by_cached_key(|&leaf| path(leaf).into_iter().rev().collect::<Vec<_>>());
    let levels = tree.switches.iter().map(|switch| switch.level).max().unwrap_or(0);
    let hours = |run: &Series, id: SwitchId| {
        let nodes = tree.switch(id).nodes.iter().map(|&node| fabric.node_link(node));
        nodes.chain([LinkId(id.0)]).map(|link| run.first.lost_s[link.index()]).sum::<f64>() / 3600.0
    };
    let most =
        runs.iter().flat_map(|run| tree.switch_ids().map(|id| hours(run, id))).fold(1e-9, f64::max);
    let colour = |share: f64| format!("hsl(18 90% {:.0}%)", 96.0 - 52.0 * share);

    let members = |id: SwitchId| {
        let rails = tree.switch(id).nodes.first().map(|&node| tree.leaves_of(node));
        let own = [id];
        hostlist::compress(rails.unwrap_or(&own).iter().flat_map(|&id| tree.switch(id).members()))
    };
    // With many rows, each is lower, so that a policy's picture still fits on a screen.
    let leaf_height = if leaves.len() > 2 * ROW { 14.0 } else { 30.0 };

    let (mut content, mut top) = (String::new(), 0.0);
    let width = WIDTH / leaves.len().clamp(1, ROW) as f64;
    for run in runs {
        content += &text(0.0, top + 16.0, "start", &run.contender.to_string());
        top += 22.0;
        for row in leaves.chunks(ROW) {
            // A switch above everything says nothing, so only the first row has it.
            for level in (0..=levels)
                .rev()
                .filter(|&level| row[0] == leaves[0] || level == 0 || level < levels)
            {
                let at_level = |&leaf: &SwitchId| {
                    path(leaf).into_iter().find(|&id| tree.switch(id).level == level)
                };
                let mut left = 0.0;
                for group in row.iter().map(at_level).collect::<Vec<_>>().chunk_by(|a, b| a == b) {
                    let (span, height) =
                        (width * group.len() as f64, if level == 0 { leaf_height } else { 18.0 });
                    if let Some(id) = group[0] {
                        let (name, lost) = (&tree.switch(id).name, hours(run, id));
                        let shade = if parent(id).is_none() && level > 0 {
                            "#eaeef2".into()
                        } else {
                            colour(lost / most)
                        };
                        content += &rectangle(
                            [left, top, span - 2.0, height],
                            &shade,
                            &format!("{}: {lost:.2} node-hours", members(id)),
                        );
                        if 7.0 * (name.len() as f64) < span {
                            content +=
                                &text(left + span / 2.0, top + height / 2.0 + 4.0, "middle", name);
                        }
                    }
                    left += span;
                }
                top += if level == 0 { leaf_height + 6.0 } else { 20.0 };
            }
        }
    }
    content.extend((0..10).map(|step| {
        rectangle(
            [20.0 + 12.0 * f64::from(step), top + 6.0, 12.0, 12.0],
            &colour(f64::from(step) / 9.0),
            "",
        )
    }));
    content += &(text(14.0, top + 16.0, "end", "0")
        + &text(146.0, top + 16.0, "start", &format!("{most:.1} node-hours lost to the uplink")));
    svg(WIDTH, top + 26.0, "the switches, by the time lost to their uplinks", &content)
}

pub(super) fn timelines(scenario: &Scenario, close_up: &CloseUp) -> String {
    let x = |ms: f64| 150.0 + (WIDTH - 170.0) * ms / close_up.window_ms;
    let paced = if close_up.paced {
        "with stagger's rank order, taking turns"
    } else {
        "with stagger's rank order; turns would not pay here"
    };
    let (mut content, mut top) = (String::new(), 0.0);
    for (title, spans) in ["running free", paced].into_iter().zip(&close_up.spans) {
        content += &text(150.0, top + 16.0, "start", title);
        top += 22.0;
        for (&id, colour) in close_up.jobs.iter().zip(COLOURS.iter().cycle()) {
            let name: String = scenario.jobs[id as usize].name.chars().take(20).collect();
            content += &(text(142.0, top + 12.0, "end", &name)
                + &rectangle([150.0, top, WIDTH - 170.0, 16.0], "#f6f8fa", ""));
            for span in spans.iter().filter(|span| span.job == id) {
                content += &rectangle(
                    [x(span.from_ms), top, x(span.to_ms) - x(span.from_ms), 16.0],
                    colour,
                    "",
                );
            }
            top += 19.0;
        }
    }
    content.extend(
        ticks(0.0, close_up.window_ms)
            .map(|ms| text(x(ms), top + 14.0, "middle", &format!("{ms} ms"))),
    );
    svg(WIDTH, top + 20.0, "bursts on the link", &content)
        + "<p class=note>The same jobs on the same nodes; of ten such windows, the one with the most sending.</p>\n"
}

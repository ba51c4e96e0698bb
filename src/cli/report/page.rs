//! The report as one page, with no script and nothing to fetch.

use super::Report;
use super::words::{self, Line, Section};
use crate::cli::page::{self, elements};

const TITLE: &str = "What the network cost, and what stagger gave back";

pub(super) fn of(report: &Report) -> String {
    let sections: String = words::sections(report).iter().map(section).collect();
    let verdict = elements("p", words::verdict(report));
    page::whole(TITLE, &format!("<div class=verdict>{verdict}</div>\n{sections}"))
}

fn section(Section { title, header, rows, notes }: &Section) -> String {
    let ends = || rows.iter().filter_map(|row| row.bar).flatten();
    let (least, most) = (ends().fold(0.0, f64::min), ends().fold(1e-9, f64::max));
    let place = |value: f64| 100.0 * (value - least) / (most - least);
    let row = |Line { cells, bar }: &Line| {
        let span = |tag: &str, from: f64, to: f64| {
            let (left, width) = (place(from.min(to)), (place(to) - place(from)).abs());
            format!("<{tag} style='left:{left:.1}%;width:{width:.1}%'></{tag}>")
        };
        let bar = bar.map(|[low, value, high]| {
            span("b", 0.0, value) + &span("u", low, high) + &span("i", 0.0, 0.0)
        });
        let cell = ends()
            .next()
            .map(|_| format!("<td class=bar><div>{}</div></td>", bar.unwrap_or_default()));
        format!("<tr>{}{}</tr>\n", elements("td", cells), cell.unwrap_or_default())
    };
    let heading = |name: &&str| name.to_lowercase().replace("gpu_", "GPU-").replace('_', " ");
    let table = match rows.is_empty() {
        true => String::new(),
        false => format!(
            "<div class=wide><table class=named><tr>{}</tr>\n{}</table></div>\n",
            elements("th", header.iter().map(heading)),
            rows.iter().map(row).collect::<String>()
        ),
    };
    format!(
        "<section>{}\n{table}<div class=note>{}</div></section>\n",
        elements("h2", [title]),
        elements("p", notes)
    )
}

//! One self-contained page, with no script, that compares the last policy with the others.

mod charts;
pub(super) mod seeds;

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::compare::{Loss, Series, Summary};
use super::output::escaped;
use crate::fabric::LinkId;
use crate::sim::scenario::Scenario;
use crate::sim::{Driver, timeline};

const COLUMNS: [&str; 9] = [
    "policy",
    "slowdown",
    "mean ms",
    "p99 ms",
    "completion s",
    "wait s",
    "nodes used",
    "fairness",
    "fragmented",
];

pub(super) struct Page<'a> {
    pub scenario: &'a Scenario,
    pub runs: &'a [Series],
    pub verdict: &'a [String],
    /// HTML with the figures that the verdict rests on, if `runs` are not all of them.
    pub grounds: &'a str,
    pub assumptions: &'a [String],
}

/// `title` is no user's text.
pub(super) fn whole(title: &str, body: &str) -> String {
    include_str!("page.html").replace("TITLE", title).replacen("BODY", body, 1)
}

pub(super) fn elements(tag: &str, texts: impl IntoIterator<Item: AsRef<str>>) -> String {
    texts.into_iter().map(|text| format!("<{tag}>{}</{tag}>", escaped(text.as_ref()))).collect()
}

pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: String = rows.map(|row| format!("<tr>{}</tr>\n", elements("td", row))).collect();
    format!("<div class=wide><table><tr>{}</tr>\n{rows}</table></div>\n", elements("th", header))
}

impl Page<'_> {
    pub(super) fn write(&self, file: &Path) -> Result<()> {
        let (scenario, base) = (self.scenario, &self.runs[0]);
        let recorded = self.runs.partition_point(|run| run.contender.driver == Driver::Recorded);
        let simulated = &self.runs[recorded..];
        let mut mapped = vec![base, &simulated[0], &simulated[simulated.len() - 1]];
        mapped.dedup_by_key(|run| run.contender);
        let mut body = format!("<div class=verdict>{}</div>\n", elements("p", self.verdict));
        body += self.grounds;
        body += &table(COLUMNS, self.runs.iter().map(|run| Summary::row(&run.summary())));
        body += "<p class=note>Slowdown is iteration time over that on a private network, for the jobs that span nodes, weighted by their size and length. Fairness is Jain's index of the jobs' slowdowns.</p>\n";
        if simulated[0].slowdowns().len() > 1 {
            body += &format!("<h2>Seed by seed</h2>\n{}", seeds::chart(simulated));
            body += "<p class=note>The tables above give means over the seeds. What follows is for the first seed alone.</p>\n";
        }
        body += &format!(
            "<h2>Iteration times</h2>\n<div class=pair>{}</div>\n",
            charts::distributions(self.runs)
        );
        body += &format!(
            "<h2>Where the time is lost</h2>\n{}",
            charts::fabric(&scenario.cluster.fabric, &mapped)
        );
        let losses = [("link", base.worst_links(scenario)), ("job", base.worst_jobs(scenario))];
        let losses = losses.iter().filter(|entry| !entry.1.is_empty());
        let header = format!("node-hours lost under {}", base.contender);
        body += &format!(
            "<div class=pair>{}</div>\n",
            losses
                .map(|(what, rows)| table([what, &header], rows.iter().map(Loss::row)))
                .collect::<String>()
        );

        let links = (0..).map(LinkId).zip(&base.first.lost_s);
        let worst = links.sorted_by(|a, b| b.1.total_cmp(a.1)).take(12);
        let close_ups = worst.filter_map(|link| timeline::close_up(scenario, &base.first, link.0));
        let shared = close_ups.filter(|close_up| close_up.jobs.len() > 1);
        for close_up in shared.sorted_by_key(|close_up| !close_up.paced).take(2) {
            let name = escaped(&scenario.cluster.fabric.link_name(close_up.link));
            body += &format!(
                "<h2>Who sends when on {name}</h2>\n{}",
                charts::timelines(scenario, &close_up)
            );
        }
        body += &format!("<h2>Assumptions</h2>\n<ul>{}</ul>\n", elements("li", self.assumptions));
        let page = whole("What stagger would gain", &body);
        std::fs::write(file, page).with_context(|| file.display().to_string())
    }
}

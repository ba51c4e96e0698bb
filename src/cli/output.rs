//! Tables for people and JSON for programs.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use stagger_gate::Slot;
use tabwriter::TabWriter;

use crate::doctor::in_force::InForce;
use crate::pace::{NoYield, Reason};

#[derive(clap::Args)]
pub(super) struct Format {
    /// Print one JSON value, not tables
    #[arg(long)]
    json: bool,
}

impl Format {
    pub(super) fn print<T: Serialize>(
        &self,
        value: &T,
        for_people: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        print(&if self.json { serde_json::to_string(value)? + "\n" } else { for_people(value) })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write the output")]
struct OutputError(#[source] io::Error);

pub(super) fn print(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(text.as_bytes()).map_err(OutputError)?)
}

/// Whether the only trouble is a closed pipe, as under `head`.
pub(super) fn reader_left(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<OutputError>()
        .is_some_and(|error| error.0.kind() == io::ErrorKind::BrokenPipe)
}

/// Someone's text, with nothing left in it that a terminal would obey.
pub(super) fn plain(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// The same for HTML and SVG.
pub(super) fn escaped(text: &str) -> String {
    html_escape::encode_quoted_attribute(&plain(text)).into_owned()
}

/// Okabe and Ito's, which the colour-blind can tell apart.
pub(super) const COLOURS: [&str; 7] =
    ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555"];

pub(super) fn list(title: &str, items: &[String]) -> String {
    format!(
        "\n{title}:\n{}",
        items.iter().map(|item| format!("- {}\n", plain(item))).collect::<String>()
    )
}

pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    grid(&header, rows)
}

/// A table whose width is not known beforehand.
pub(super) fn grid(header: &[&str], rows: impl IntoIterator<Item: AsRef<[String]>>) -> String {
    let mut writer = TabWriter::new(Vec::new());
    let cell = |cell: &String| if cell.is_empty() { "-".into() } else { plain(cell) };
    let rows = rows.into_iter().map(|row| Vec::from_iter(row.as_ref().iter().map(cell)).join("\t"));
    for line in [header.join("\t")].into_iter().chain(rows) {
        writeln!(writer, "{line}").expect("a vector takes any write");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("a vector takes any write")).into_owned()
}

/// When a job's iterations start, such as `104 ms into every 208 ms`.
pub(super) fn slot(slot: Option<Slot>) -> String {
    let words = |slot: Slot| format!("{} ms into every {} ms", slot.shift_ms, slot.period_ms);
    slot.map(words).unwrap_or_default()
}

/// Why a job takes turns or does not.
pub(super) fn why(reason: Reason, no_yield: Option<NoYield>) -> String {
    let more = no_yield.map(|why| format!("; it does not yield: {}", why.describe()));
    format!("{}{}", reason.describe(), more.unwrap_or_default())
}

pub(super) const SLOTS: &str =
    "A slot says when a job starts each iteration, by a clock that all jobs share.\n";
pub(super) const SCORES: &str = "Scores are predicted. At 1 the jobs' bursts can take turns on the link, and below 1 they\ncollide. Jobs with no slot drift, so they may collide at any score.\n";

/// The mode of each partition, and who says so.
pub(super) fn modes(in_force: &InForce) -> String {
    let source = plain(&in_force.describe()) + "\n";
    if in_force.partitions.is_empty() {
        return source;
    }
    let rows = in_force.partitions.iter().map(|(name, mode)| [name.clone(), mode.to_string()]);
    source + &table(["PARTITION", "MODE"], rows)
}

pub(super) fn rounded(value: f64, places: i32) -> f64 {
    (value * 10_f64.powi(places)).round() / 10_f64.powi(places)
}

/// A link that jobs share, as `plan` and `status` print it.
#[derive(Serialize)]
pub(super) struct Link<Job> {
    pub name: String,
    pub jobs: Vec<Job>,
    pub score: Option<f64>,
}

pub(super) fn links<Job: ToString>(links: &[Link<Job>]) -> String {
    if links.is_empty() {
        return "\nNo jobs contend for a link.\n".into();
    }
    let row = |link: &Link<Job>| {
        let jobs: Vec<String> = link.jobs.iter().map(Job::to_string).collect();
        [
            link.name.clone(),
            link.score.map(|score| format!("{score:.2}")).unwrap_or_default(),
            jobs.join(","),
        ]
    };
    format!("\n{}{SCORES}", table(["LINK", "SCORE", "JOBS"], links.iter().map(row)))
}

mod page;
mod words;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::output::{self, Format};
use crate::audit::summary::{Adder, Summary};
use crate::audit::{Flag, Record, Snapshot, Spell};
use crate::base::clock::now;
use crate::base::stats::mean;
use crate::base::time::unix_s;
use crate::service::{history, journal};

const OWN_FILES: [&str; 3] = [history::FOLDER, history::SNAPSHOT, journal::FILES[1]];

/// Say what the network has cost, and what stagger has given back, from jobs' own measurements
///
/// Run it as root or SlurmUser on the controller, or give it a copy of the controller's folder.
#[derive(clap::Args)]
pub(super) struct Args {
    /// How far back to look, such as 12h, 7d or 2w, or a date such as 2026-09-04 (UTC)
    #[arg(long, default_value = "7d", value_parser = since_ms)]
    since: u64,
    /// Also write it as one page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// [default: the folder stagger in the controller's StateSaveLocation]
    #[arg(long, value_name = "FOLDER")]
    state: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    since_ms: u64,
    #[serde(flatten)]
    summary: Summary,
    slow: Vec<Flag>,
    earlier: Option<Earlier>,
    /// The lines of the history that were damaged, or are of a later version.
    unread_lines: usize,
}

/// The jobs from before the history began, of which the journal has only predictions.
#[derive(Serialize)]
struct Earlier {
    jobs: usize,
    /// The mean share of an iteration that taking turns was to save.
    predicted_saving: f64,
}

fn since_ms(text: &str) -> Result<u64, String> {
    let relative = jiff::SpanRelativeTo::days_are_24_hours();
    let span = text.trim().to_lowercase().parse::<jiff::Span>().ok();
    let is_number = text.trim().parse::<f64>().is_ok_and(|number| number < 1e8);
    match span.and_then(|span| span.to_duration(relative).ok()) {
        Some(back) => Ok(now().whole_ms().saturating_sub(back.unsigned_abs().as_millis() as u64)),
        None if is_number => Err("give it a unit, as in 12h, 7d or 2w".into()),
        None => unix_s(text.trim())
            .map(|s| (1000.0 * s) as u64)
            .map_err(|why| format!("{why}; a span such as 12h, 7d or 2w will do too")),
    }
}

pub(super) fn main(args: &Args) -> Result<()> {
    let folder = args.state.clone().map_or_else(super::site::own_state_folder, Ok)?;
    let folder =
        Some(folder.join(crate::service::FOLDER)).filter(|it| it.is_dir()).unwrap_or(folder);
    let is_ours = folder
        .read_dir()
        .with_context(|| folder.display().to_string())?
        .flatten()
        .any(|entry| OWN_FILES.iter().any(|name| entry.file_name() == *name));
    ensure!(
        is_ours,
        "{} is not stagger's folder: it has no history and no journal",
        folder.display()
    );
    ensure!(args.since <= now().whole_ms(), "--since is in the future");
    let report = gather(&folder, args.since)?;
    if let Some(file) = &args.html {
        std::fs::write(file, page::of(&report)).with_context(|| file.display().to_string())?;
    }
    args.format.print(&report, |report| {
        let section = |it: &words::Section| {
            let notes: String = it.notes.iter().map(|note| output::plain(note) + "\n").collect();
            let table = if it.rows.is_empty() {
                String::new()
            } else {
                output::grid(&it.header, it.rows.iter().map(|row| &row.cells))
            };
            format!("\n{}\n{table}{notes}", it.title)
        };
        let verdict: String =
            words::verdict(report).iter().map(|line| format!("{line}\n")).collect();
        verdict + &words::sections(report).iter().map(section).collect::<String>()
    })
}

fn gather(folder: &Path, since_ms: u64) -> Result<Report> {
    // The snapshot first: whatever moves from it to the history meanwhile is then counted once.
    let snapshot = match history::load::<Snapshot>(&folder.join(history::SNAPSHOT)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Snapshot::default(),
        loaded => loaded
            .inspect_err(|error| log::warn!("{error}; running jobs are left out"))
            .unwrap_or_default(),
    };
    let (mut adder, mut began_ms) = (Adder::new(since_ms), u64::MAX);
    let mut take = |record: Record| {
        if let Record::Spell(spell) = &record {
            began_ms = began_ms.min(spell.run.started_ms);
        }
        adder.add(record);
    };
    let unread_lines = history::read(folder, "", &mut take)?;
    for account in snapshot.jobs.into_iter().filter(|it| it.open.run.is_tagged()) {
        take(Record::Spell(Spell { to_ms: snapshot.time_ms, ..account.open }.into()));
    }
    let earlier = earlier(folder, since_ms..began_ms);
    Ok(Report { since_ms, summary: adder.finish(), slow: snapshot.flags, earlier, unread_lines })
}

fn earlier(folder: &Path, time_ms: std::ops::Range<u64>) -> Option<Earlier> {
    let entries = journal::entries(folder).take_while(|entry| entry.time_ms < time_ms.end);
    let decisions =
        entries.filter(|entry| time_ms.contains(&entry.time_ms)).map(|entry| entry.decision);
    let savings: FxHashMap<String, f64> = decisions
        .map(|it| (it.job, 1.0 - it.predicted_ms / it.unpaced_ms.max(it.predicted_ms).max(1e-9)))
        .collect();
    (!savings.is_empty())
        .then(|| Earlier { jobs: savings.len(), predicted_saving: mean(savings.into_values()) })
}

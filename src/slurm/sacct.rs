//! The output of `sacct --parsable2`, as people really save it.
//!
//! sacct escapes nothing. A row with too many cells has the delimiter inside a free text, and it is
//! read only if every way to join cells that makes sense gives the same job.

use std::collections::BTreeMap;
use std::path::Path;

use super::{hostlist, tag};
use crate::input::{self, InputError, Origin, quoted};
use crate::table::key;
use crate::time;

const MAX_TITLE_LINES: usize = 20;
const MAX_RUNS: usize = 2_000_000;
/// The lines that are named for each cause.
const NAMED_LINES: usize = 10;
const FREE_TEXT: [&str; 12] = [
    "jobname",
    "comment",
    "nodelist",
    "partition",
    "alloctres",
    "reqtres",
    "workdir",
    "submitline",
    "constraints",
    "admincomment",
    "systemcomment",
    "extra",
];

/// One run of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: String,
    pub name: String,
    pub model: Option<String>,
    pub nodes: String,
    pub eligible_s: f64,
    pub start_s: f64,
    /// `None` if it was still running.
    pub end_s: Option<f64>,
    pub limit_s: Option<f64>,
}

/// The rows that are not runs, by cause.
#[derive(Debug, Default, serde::Serialize)]
pub struct Skipped(pub BTreeMap<&'static str, Rows>);

#[derive(Debug, Default, serde::Serialize)]
pub struct Rows {
    pub count: usize,
    /// The first few, each with what is wrong with it.
    pub lines: Vec<(usize, String)>,
}

pub const UNREADABLE: &str = "cannot be read";

impl Skipped {
    pub fn add(&mut self, cause: &'static str, line: usize, detail: String) {
        let rows = self.0.entry(cause).or_default();
        rows.count += 1;
        if rows.lines.len() < NAMED_LINES {
            rows.lines.push((line, detail));
        }
    }
}

struct Header {
    delimiter: String,
    columns: Vec<String>,
}

enum Row {
    Run(Run),
    Step,
    NeverRan,
}

/// Each run comes with its line.
pub fn read(
    path: &Path,
    delimiter: Option<&str>,
) -> Result<(Vec<(usize, Run)>, Skipped), InputError> {
    let mut file = input::open(path).map_err(|error| Origin::file(path).error(error))?;
    let (mut header, mut runs, mut skipped) = (None::<Header>, Vec::new(), Skipped::default());
    for number in 1.. {
        let origin = || Origin::line(path, number);
        let text = input::next_line(&mut file).map_err(|error| origin().error(error))?;
        if text.is_empty() {
            break;
        } else if runs.len() == MAX_RUNS {
            return Err(origin().error(format!("more than {MAX_RUNS} jobs")));
        }
        let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        if !line.contains(char::is_alphanumeric) {
            continue;
        }
        // Exports of several weeks are often joined, each with its header.
        if let Some(found) = Header::find(line, delimiter) {
            header = Some(found.map_err(|cause| origin().error(cause))?);
            continue;
        }
        match header.as_ref().map(|header| header.row(line)) {
            None if number < MAX_TITLE_LINES => {}
            None => break,
            Some(Ok(Row::Run(run))) => runs.push((number, run)),
            Some(Ok(Row::Step)) => skipped.add("are steps of a job", number, String::new()),
            Some(Ok(Row::NeverRan)) => skipped.add("never ran", number, String::new()),
            Some(Err(why)) => skipped.add(UNREADABLE, number, why),
        }
    }
    let cause = "no header line with JobID and NodeList; export with sacct --parsable2, and without --noheader";
    header.map(|_| (runs, skipped)).ok_or_else(|| Origin::file(path).error(cause))
}

impl Header {
    fn find(line: &str, delimiter: Option<&str>) -> Option<Result<Self, &'static str>> {
        let lower = line.to_ascii_lowercase();
        if !lower.contains("jobid") || !lower.contains("nodelist") {
            return None;
        }
        let between = line
            .split(|c: char| c.is_ascii_alphanumeric() || c == '"')
            .map(|text| text.trim_matches(' '));
        let Some(delimiter) = delimiter.or(between.into_iter().find(|text| !text.is_empty()))
        else {
            return Some(Err(
                "these columns are padded and cut short; export with sacct --parsable2",
            ));
        };
        let header =
            Self { delimiter: delimiter.into(), columns: line.split(delimiter).map(key).collect() };
        let has = |names: &[&str]| {
            names.iter().any(|name| header.columns.iter().any(|column| column == name))
        };
        let named = has(&["jobid", "jobidraw"]) && has(&["nodelist"]);
        let timed = has(&["start"]) && has(&["end", "elapsed", "elapsedraw"]);
        named.then(|| {
            timed.then_some(header).ok_or("it needs the columns Start, and End or Elapsed")
        })
    }

    fn row(&self, line: &str) -> Result<Row, String> {
        let cells: Vec<&str> = line.split(&self.delimiter).collect();
        // A spreadsheet quotes the cells that hold its delimiter.
        if let [delimiter] = self.delimiter.as_bytes()
            && cells.iter().any(|cell| cell.starts_with('"'))
            && let Some(Ok(record)) = csv::ReaderBuilder::new()
                .has_headers(false)
                .delimiter(*delimiter)
                .from_reader(line.as_bytes())
                .records()
                .next()
            && record.len() == self.columns.len()
        {
            return self.parse(&record.iter().collect::<Vec<_>>());
        }
        let mismatch =
            || format!("{} cells, where the header has {}", cells.len(), self.columns.len());
        let extra = cells.len().checked_sub(self.columns.len()).ok_or_else(mismatch)?;
        if extra == 0 {
            return self.parse(&cells);
        }
        let joined_at = |at: usize| {
            let text = cells[at..=at + extra].join(&self.delimiter);
            self.parse(&[&cells[..at], &[&*text], &cells[at + extra + 1..]].concat()).ok()
        };
        // Only a comma is at home in a list.
        let free = |name: &str| {
            FREE_TEXT.contains(&name) && (self.delimiter == "," || !FREE_TEXT[2..6].contains(&name))
        };
        let joinable = (0..self.columns.len()).filter(|&at| free(&self.columns[at]));
        let mut readings: Vec<Row> = joinable.filter_map(joined_at).collect();
        // A tag is a whole word, so a reading that finds one has the comment's true start.
        readings.sort_by_key(|row| matches!(row, Row::Run(Run { model: Some(_), .. })));
        let best = readings.pop().ok_or_else(mismatch)?;
        let facts = |row: &Row| match row {
            Row::Run(run) => Some(Run { name: String::new(), model: None, ..run.clone() }),
            _ => None,
        };
        if readings.iter().all(|other| facts(other) == facts(&best)) {
            return Ok(best);
        }
        Err(format!(
            "{}, and more than one way to join them; export with another --delimiter",
            mismatch()
        ))
    }

    fn parse(&self, cells: &[&str]) -> Result<Row, String> {
        let absent =
            ["", "Unknown", "None", "None assigned", "Partition_Limit", "UNLIMITED", "INVALID"];
        let cell = |name: &str| {
            let text = cells[self.columns.iter().position(|column| column == name)?].trim();
            Some(text).filter(|text| !absent.iter().any(|word| word.eq_ignore_ascii_case(text)))
        };
        let time = |name: &str| {
            cell(name)
                .map(|text| time::unix_s(text).map_err(|why| format!("{name}: {why}")))
                .transpose()
        };
        let span = |name: &str, raw: &str, unit_s: f64| {
            let seconds =
                |text: &str| text.parse::<u32>().ok().map(|count| f64::from(count) * unit_s);
            let found = cell(raw)
                .map(|text| (text, seconds(text)))
                .or(cell(name).map(|text| (text, duration_s(text))));
            found
                .map(|(text, seconds)| {
                    seconds.ok_or_else(|| format!("{name}: {} is not a duration", quoted(text)))
                })
                .transpose()
        };
        let id = cell("jobid")
            .or(cell("jobidraw"))
            .filter(|id| id.starts_with(|c: char| c.is_ascii_digit()));
        let id = id.ok_or("it has no job id")?;
        if id.contains('.') {
            return Ok(Row::Step);
        }
        let (Some(start_s), Some(nodes)) = (time("start")?, cell("nodelist")) else {
            return Ok(Row::NeverRan);
        };
        let count = hostlist::expand(nodes).map_err(|error| error.to_string())?.len();
        if cell("nnodes").is_some_and(|text| text.parse().is_ok_and(|said: usize| said != count)) {
            return Err(format!("NNodes does not match the NodeList {}", quoted(nodes)));
        }
        let (end_s, elapsed_s) = (time("end")?, span("elapsed", "elapsedraw", 1.0)?);
        let end_s = end_s.or(elapsed_s.map(|elapsed_s| start_s + elapsed_s));
        // The clock may have been set back for the winter meanwhile.
        let end_s =
            end_s.map(|end_s| elapsed_s.filter(|_| end_s < start_s).map_or(end_s, |s| start_s + s));
        match end_s {
            Some(end_s) if end_s < start_s => Err("it ends before it starts".into()),
            Some(end_s) if end_s == start_s => Ok(Row::NeverRan),
            _ => Ok(Row::Run(Run {
                id: id.into(),
                name: cell("jobname").unwrap_or_default().chars().take(64).collect(),
                model: cell("comment").and_then(tag::model),
                nodes: nodes.into(),
                eligible_s: time("eligible")?.or(time("submit")?).unwrap_or(start_s).min(start_s),
                start_s,
                end_s,
                limit_s: span("timelimit", "timelimitraw", 60.0)?,
            })),
        }
    }
}

/// `[DD-][HH:]MM:SS`.
fn duration_s(text: &str) -> Option<f64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let number = |text: &str| text.parse::<u32>().ok().map(f64::from);
    let seconds =
        clock.split(':').try_fold(0.0, |so_far, part| Some(so_far * 60.0 + number(part)?))?;
    Some(number(days)? * 86_400.0 + seconds)
        .filter(|_| (1..=2).contains(&clock.matches(':').count()))
}

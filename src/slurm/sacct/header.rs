//! An export's columns, and how a line is cut into them.
//!
//! sacct escapes nothing. A row with too many cells has the delimiter inside a free text, and it is
//! read only if every way to join cells that makes sense gives the same job. A row with too few may
//! have a line break there.

use super::Run;
use super::cells::{Cells, Row};
use crate::base::table::key;

/// The columns in which a user may write anything.
const FREE_TEXT: [&str; 8] = [
    "jobname",
    "comment",
    "workdir",
    "submitline",
    "constraints",
    "admincomment",
    "systemcomment",
    "extra",
];
const LISTS: [&str; 4] = ["nodelist", "partition", "alloctres", "reqtres"];
/// The names of Slurm's job completion log and of scontrol, with sacct's.
const ALIASES: [(&str, &str); 5] = [
    ("submittime", "submit"),
    ("eligibletime", "eligible"),
    ("starttime", "start"),
    ("endtime", "end"),
    ("name", "jobname"),
];
const MAX_HEADER_BYTES: usize = 4096;

pub(super) struct Header {
    delimiter: String,
    columns: Vec<String>,
}

impl Header {
    /// `None` if the line is no header.
    pub(super) fn find(line: &str, delimiter: Option<&str>) -> Option<Result<Self, &'static str>> {
        if line.len() > MAX_HEADER_BYTES || !key(line).contains("nodelist") {
            return None;
        }
        // A title may have blanks and signs of its own, so whatever is between two words is tried.
        let between = line.split(|c: char| c.is_alphanumeric() || c == '"');
        let between = between.map(|text| text.trim_matches(' ')).filter(|text| !text.is_empty());
        let candidates = match delimiter {
            Some(delimiter) => vec![delimiter],
            None => between.chain(["|", ",", ";", "\t"]).collect(),
        };
        let header = (candidates.into_iter().map(|delimiter| Self::new(line, delimiter)))
            .filter(|header| header.has(&["jobid", "jobidraw"]) && header.has(&["nodelist"]))
            .max_by_key(|header| (header.columns.len(), header.delimiter.len()))?;
        let timed = header.has(&["start"]) && header.has(&["end", "elapsed", "elapsedraw"]);
        Some(timed.then_some(header).ok_or("it needs the columns Start, and End or Elapsed"))
    }

    fn new(line: &str, delimiter: &str) -> Self {
        let column = |title| {
            let key = key(title);
            ALIASES.iter().find(|alias| alias.0 == key).map_or(key, |alias| alias.1.into())
        };
        Self { delimiter: delimiter.into(), columns: line.split(delimiter).map(column).collect() }
    }

    fn has(&self, names: &[&str]) -> bool {
        self.columns.iter().any(|column| names.contains(&column.as_str()))
    }

    /// A spreadsheet quotes the cells that hold its delimiter.
    fn quoted_cells(&self, line: &str) -> Option<csv::StringRecord> {
        let &[delimiter] = self.delimiter.as_bytes() else { return None };
        line.split(&self.delimiter).find(|cell| cell.starts_with('"'))?;
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).delimiter(delimiter);
        builder.from_reader(line.as_bytes()).records().next()?.ok()
    }

    /// Whether `line`, which is no row by itself, is the rest of a free text in the row `above`.
    pub(super) fn continues(&self, above: &str, line: &str) -> bool {
        let quoted = self.quoted_cells(above);
        let in_quotes = quoted.is_some() && above.matches('"').count() % 2 == 1;
        let cells = quoted.map_or_else(|| above.split(&self.delimiter).count(), |it| it.len());
        let broken = &self.columns[cells.min(self.columns.len()) - 1];
        let only_text = !line.contains(&self.delimiter) && line.contains(char::is_alphanumeric);
        // It may be a damaged row of its own, which is to be counted.
        let is_id = |cell: &str| cell.trim_end_matches('.').parse::<u32>().is_ok();
        let starts_a_row = self.columns[0].starts_with("jobid")
            && line.split_once(&self.delimiter).is_some_and(|cells| is_id(cells.0));
        !starts_a_row
            && FREE_TEXT.contains(&broken.as_str())
            && (cells < self.columns.len() || in_quotes || only_text)
    }

    pub(super) fn row(&self, line: &str) -> Result<Row, String> {
        let parse = |cells: &[&str]| Cells { columns: &self.columns, cells }.parse();
        if let Some(record) = self.quoted_cells(line).filter(|it| it.len() == self.columns.len()) {
            return parse(&record.iter().collect::<Vec<_>>());
        }
        let cells: Vec<&str> = line.split(&self.delimiter).collect();
        let mismatch =
            || format!("{} cells, where the header has {}", cells.len(), self.columns.len());
        let extra = cells.len().checked_sub(self.columns.len()).ok_or_else(mismatch)?;
        if extra == 0 {
            return parse(&cells);
        }
        let joined_at = |at: usize| {
            let text = cells[at..=at + extra].join(&self.delimiter);
            parse(&[&cells[..at], &[&*text], &cells[at + extra + 1..]].concat()).ok()
        };
        // Only a comma is at home in a list.
        let free = |name: &str| {
            FREE_TEXT.contains(&name) || self.delimiter == "," && LISTS.contains(&name)
        };
        let joinable = (0..self.columns.len()).filter(|&at| free(&self.columns[at]));
        let mut readings: Vec<Row> = joinable.filter_map(joined_at).collect();
        let doubts = |row: &Row| if let Row::Run { doubts, .. } = row { doubts.len() } else { 0 };
        let fewest = readings.iter().filter(|row| row.run().is_some()).map(doubts).min();
        readings.retain(|row| doubts(row) <= fewest.unwrap_or(0));
        // A tag is a whole word, so a reading that finds one has the comment's true start.
        readings.sort_by_key(|row| row.run().is_some_and(|run| run.model.is_some()));
        let best = readings.pop().ok_or_else(mismatch)?;
        let facts = |row: &Row| {
            row.run().map(|run| Run { name: String::new(), model: None, ..run.clone() })
        };
        if readings.iter().all(|other| facts(other) == facts(&best)) {
            return Ok(best);
        }
        Err(format!(
            "{}, and more than one way to join them; export with another --delimiter",
            mismatch()
        ))
    }
}

//! Tables as people save them: any common separator, any letter case in the header, a title above
//! it, and empty rows.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::input::{self, InputError, Origin, quoted};

/// The header must come within this many lines.
const MAX_TITLE_LINES: usize = 20;
const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

pub struct Table {
    path: PathBuf,
    header: Vec<String>,
    header_line: usize,
    reader: csv::Reader<Box<dyn Read>>,
    record: csv::ByteRecord,
}

pub struct Row<'a> {
    table: &'a Table,
    cells: csv::StringRecord,
}

/// A column's name with only its letters and digits, in lower case; `%` reads as `pct`.
pub fn key(name: &str) -> String {
    name.replace('%', "pct")
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

impl Table {
    /// The header is the first line that has a column for each entry of `required`, which lists
    /// that column's possible names.
    pub fn open(path: &Path, required: &[&[&str]]) -> Result<Self, InputError> {
        let mut lines = input::open(path).map_err(|error| Origin::file(path).error(error))?;
        for header_line in 1..=MAX_TITLE_LINES {
            let text =
                input::next_line(&mut lines).map_err(|error| Origin::file(path).error(error))?;
            let split = |separator: u8| {
                (separator, text.split(char::from(separator)).map(key).collect::<Vec<_>>())
            };
            let complete = |header: &[String]| {
                required.iter().all(|names| names.iter().any(|name| header.contains(&key(name))))
            };
            let Some((separator, header)) =
                SEPARATORS.map(split).into_iter().find(|split| complete(&split.1))
            else {
                continue;
            };
            let rest: Box<dyn Read> = Box::new(lines);
            let mut builder = csv::ReaderBuilder::new();
            builder.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(separator);
            let (reader, record) = (builder.from_reader(rest), csv::ByteRecord::new());
            return Ok(Self { path: path.to_owned(), header, header_line, reader, record });
        }
        let columns: Vec<_> = required.iter().map(|names| names.join(" or ")).collect();
        Err(Origin::file(path)
            .error(format!("no header line names these columns: {}", columns.join("; "))))
    }

    /// The first of these names that is a column.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.header.iter().position(|column| *column == key(name)))
    }

    /// The next row that is not empty.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, InputError> {
        while self
            .reader
            .read_byte_record(&mut self.record)
            .map_err(|e| Origin::file(&self.path).error(e))?
        {
            if self.record.iter().all(<[u8]>::is_empty) {
                continue;
            }
            let row = Row {
                cells: csv::StringRecord::from_byte_record_lossy(self.record.clone()),
                table: self,
            };
            let (found, expected) = (row.cells.len(), self.header.len());
            if found < expected || row.cells().skip(expected).any(|cell| !cell.is_empty()) {
                return Err(row
                    .origin()
                    .error(format!("{found} cells, where the header has {expected}")));
            }
            return Ok(Some(row));
        }
        Ok(None)
    }
}

impl Row<'_> {
    pub fn origin(&self) -> Origin {
        let line = self.table.record.position().map_or(0, csv::Position::line);
        Origin::line(&self.table.path, self.table.header_line + line as usize)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter()
    }

    pub fn text(&self, column: usize) -> &str {
        &self.cells[column]
    }

    /// `None` for an empty cell or a missing column.
    pub fn optional(&self, column: Option<usize>) -> Result<Option<f64>, InputError> {
        column
            .filter(|&column| !self.text(column).is_empty())
            .map(|column| self.number(column))
            .transpose()
    }

    /// Not negative. A decimal comma is read, unless it could as well mark thousands.
    pub fn number(&self, column: usize) -> Result<f64, InputError> {
        let text = self.text(column);
        let refuse = |why: &str| {
            self.origin().error(format!("{}: {} {why}", self.table.header[column], quoted(text)))
        };
        if let Some((whole, part)) = text.split_once(',')
            && part.len() == 3
            && (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
        {
            return Err(refuse("has a comma that may mark decimals or thousands; use a point"));
        }
        let number = text.replacen(',', ".", 1).parse::<f64>().ok();
        number
            .filter(|number| number.is_finite() && *number >= 0.0)
            .ok_or_else(|| refuse("is not a number of 0 or more"))
    }

    /// Unix seconds, from a number or a date.
    pub fn time_s(&self, column: usize) -> Result<f64, InputError> {
        crate::time::unix_s(self.text(column))
            .map_err(|why| self.origin().error(format!("{}: {why}", self.table.header[column])))
    }
}

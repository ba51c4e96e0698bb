//! Tables as people save them: any common separator, any letter case in the header, a title above
//! it, comments, and empty rows.

use std::io::{self, Cursor, Read};
use std::path::Path;

use super::files::{self, Lines, MAX_LINE_BYTES};
use super::input::{InputError, Origin, quoted};

/// The header must come within this many lines.
const MAX_TITLE_LINES: usize = 20;
const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// What programs and people write for a value that is missing.
const MISSING: [&str; 8] = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"];

pub(crate) struct Table {
    /// As they are written, and by their `key`.
    titles: Vec<String>,
    header: Vec<String>,
    reader: csv::Reader<Feed>,
    record: csv::StringRecord,
}

pub(crate) struct Row<'a> {
    table: &'a Table,
}

/// Hands the parser one line at a time, so that a row's line is known and its size is bounded.
struct Feed {
    lines: Lines,
    line: Cursor<String>,
    row_line: usize,
    row_bytes: usize,
    ended: bool,
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.line.position() == self.line.get_ref().len() as u64 {
            let next = self.lines.next_line().map_err(|error| io::Error::other(error.cause))?;
            self.ended = next.is_none();
            let Some(line) = next else { break };
            if self.row_bytes == 0 {
                self.row_line = self.lines.number;
                if line.is_empty() || line.starts_with('#') {
                    continue;
                }
            }
            self.row_bytes += line.len() + 1;
            if self.row_bytes > 2 * MAX_LINE_BYTES {
                return Err(io::Error::other("a quote is not closed"));
            }
            self.line = Cursor::new(line + "\n");
        }
        self.line.read(buffer)
    }
}

fn parser<R: Read>(separator: u8, text: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text)
}

/// The parser takes a quote that follows a blank for text.
fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// A column's name with only its letters and digits, in lower case; `%` reads as `pct`.
pub(crate) fn key(name: &str) -> String {
    name.replace('%', "pct")
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

impl Table {
    /// The header is the first line that has a column for each entry of `required`, which lists
    /// that column's possible names.
    pub(crate) fn open(path: &Path, required: &[&[&str]]) -> Result<Self, InputError> {
        Self::of_lines(Lines::new(files::open(path)?, path), required)
    }

    /// The same for a file that has been read already.
    pub(crate) fn of_text(
        text: String,
        path: &Path,
        required: &[&[&str]],
    ) -> Result<Self, InputError> {
        Self::of_lines(Lines::new(Box::new(Cursor::new(text)), path), required)
    }

    pub(crate) fn of_lines(mut lines: Lines, required: &[&[&str]]) -> Result<Self, InputError> {
        while lines.number < MAX_TITLE_LINES
            && let Some(text) = lines.next_line()?
        {
            let split = |separator: u8| {
                let record = parser(separator, text.as_bytes()).into_records().next()?.ok()?;
                let header: Vec<_> = record.iter().map(key).collect();
                let has = |names: &&[&str]| names.iter().any(|name| header.contains(&key(name)));
                (header.len() > 1 && required.iter().all(has))
                    .then_some((separator, record, header))
            };
            let Some((separator, record, header)) = SEPARATORS.into_iter().find_map(split) else {
                continue;
            };
            let titles = record.iter().map(|title| bare(title).to_owned()).collect();
            let feed =
                Feed { lines, line: Cursor::default(), row_line: 0, row_bytes: 0, ended: false };
            return Ok(Self { titles, header, reader: parser(separator, feed), record });
        }
        let columns: Vec<_> = required.iter().map(|names| names.join(" or ")).collect();
        Err(Origin { line: None, ..lines.origin() }
            .error(format!("no header line names these columns: {}", columns.join("; "))))
    }

    pub(crate) fn titles(&self) -> &[String] {
        &self.titles
    }

    /// The first of these names that is a column.
    pub(crate) fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.header.iter().position(|column| *column == key(name)))
    }

    /// The next row that is not empty. It has a cell for each column.
    pub(crate) fn next_row(&mut self) -> Result<Option<Row<'_>>, InputError> {
        self.next_ragged_row()?.map(Row::whole).transpose()
    }

    /// For a reader that goes on after a bad row, and so asks itself whether it is `whole`.
    pub(crate) fn next_ragged_row(&mut self) -> Result<Option<Row<'_>>, InputError> {
        loop {
            self.reader.get_mut().row_bytes = 0;
            match self.reader.read_record(&mut self.record) {
                Ok(true) => {}
                Ok(false) => return Ok(None),
                Err(error) => return Err(self.row_origin().error(error)),
            }
            // Files that were joined each bring their header.
            let is_header = self.record.iter().map(key).eq(self.header.iter().map(String::as_str));
            if !is_header && !self.record.iter().all(|cell| bare(cell).is_empty()) {
                return Ok(Some(Row { table: self }));
            }
        }
    }

    fn row_origin(&self) -> Origin {
        let feed = self.reader.get_ref();
        Origin { line: Some(feed.row_line.max(1)), ..feed.lines.origin() }
    }
}

impl Row<'_> {
    pub(crate) fn origin(&self) -> Origin {
        self.table.row_origin()
    }

    pub(crate) fn whole(self) -> Result<Self, InputError> {
        let Table { titles, record, .. } = self.table;
        // A separator at the end of the header makes no column.
        let expected = titles.iter().rposition(|title| !title.is_empty()).map_or(0, |at| at + 1);
        let found = record.len();
        if record.as_slice().ends_with('\n') && self.table.reader.get_ref().ended {
            return Err(self.origin().error("a quote is not closed"));
        } else if found >= expected && self.cells().skip(titles.len()).all(str::is_empty) {
            return Ok(self);
        }
        Err(self.origin().error(format!("{found} cells, where the header has {expected}")))
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &str> {
        self.table.record.iter().map(bare)
    }

    pub(crate) fn text(&self, column: usize) -> &str {
        bare(self.table.record.get(column).unwrap_or_default())
    }

    pub(crate) fn is_missing(&self, column: usize) -> bool {
        MISSING.iter().any(|word| word.eq_ignore_ascii_case(self.text(column)))
    }

    /// `None` for a missing value or column.
    pub(crate) fn optional(&self, column: Option<usize>) -> Result<Option<f64>, InputError> {
        let column = column.filter(|&column| !self.is_missing(column));
        column.map(|column| self.number(column)).transpose()
    }

    /// Not negative. A decimal comma is read, unless it could as well mark thousands.
    pub(crate) fn number(&self, column: usize) -> Result<f64, InputError> {
        self.number_in(column, self.text(column))
    }

    /// The same for a part of the cell.
    pub(crate) fn number_in(&self, column: usize, text: &str) -> Result<f64, InputError> {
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
    pub(crate) fn time_s(&self, column: usize) -> Result<f64, InputError> {
        super::time::unix_s(self.text(column))
            .map_err(|why| self.origin().error(format!("{}: {why}", self.table.header[column])))
    }
}

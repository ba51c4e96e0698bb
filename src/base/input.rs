//! Saying where a file that people wrote is wrong.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

/// A file, and a line in it where one is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub file: PathBuf,
    pub line: Option<usize>,
}

impl Origin {
    pub fn file(file: &Path) -> Self {
        Self { file: file.to_owned(), line: None }
    }

    pub fn line(file: &Path, line: usize) -> Self {
        Self { file: file.to_owned(), line: Some(line) }
    }

    pub fn error(&self, cause: impl fmt::Display) -> InputError {
        InputError { origin: self.clone(), cause: cause.to_string() }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        self.line.map_or(Ok(()), |line| write!(f, ": line {line}"))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{origin}: {cause}")]
pub struct InputError {
    pub origin: Origin,
    pub cause: String,
}

/// What a reader left out or doubted. A file may hold a million of a kind, so each kind gets one
/// line, which names the first.
#[derive(Debug, Default)]
pub struct Doubts(BTreeMap<[&'static str; 2], (InputError, usize)>);

impl Doubts {
    /// `outcome` says what the reader did about it, and tells the kinds apart.
    pub(crate) fn add(&mut self, doubt: InputError, outcome: &'static str) {
        self.add_as("", doubt, outcome);
    }

    /// For kinds that have the same outcome.
    pub(crate) fn add_as(&mut self, kind: &'static str, doubt: InputError, outcome: &'static str) {
        self.0.entry([outcome, kind]).or_insert((doubt, 0)).1 += 1;
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (kind, (first, count)) in other.0 {
            self.0.entry(kind).or_insert((first, 0)).1 += count;
        }
    }

    pub(crate) fn warn(&self) {
        for ([outcome, _], (first, count)) in &self.0 {
            match count - 1 {
                0 => log::warn!("{first}; {outcome}"),
                more => log::warn!("{first}; {outcome} (and {more} more like it)"),
            }
        }
    }
}

/// The first few of some names, for a message.
pub(crate) fn some_of<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(5).map(|name| quoted(name.as_ref())).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// Someone's text as it may appear in a message: short, quoted, control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

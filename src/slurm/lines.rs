//! The line grammar that slurm.conf and topology.conf share: comments, continuations,
//! escapes, `Include`, and `Key=Value` pairs.

use std::path::{Path, PathBuf};

use super::Release;
use crate::input::{self, InputError, Origin, quoted};

const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_FILES: usize = 4096;
const MAX_TOTAL_BYTES: usize = 32 << 20;
const MAX_LINES: usize = 300_000;
const MAX_PAIRS: usize = 256;

/// One logical line.
pub(super) struct Record {
    pub origin: Origin,
    pub pairs: Vec<(String, String)>,
}

impl Record {
    /// The value of a key in any letter case. The last one counts.
    pub fn get(&self, key: &str) -> Option<&str> {
        let pair = self.pairs.iter().rev().find(|(name, _)| name.eq_ignore_ascii_case(key));
        pair.map(|(_, value)| value.as_str())
    }

    pub fn starts_with(&self, key: &str) -> bool {
        self.pairs.first().is_some_and(|(name, _)| name.eq_ignore_ascii_case(key))
    }
}

/// Reads the files of one Slurm configuration.
pub(super) struct Reader {
    release: Option<Release>,
    directory: PathBuf,
    cluster_name: Option<String>,
    open: Vec<PathBuf>,
    files: usize,
    bytes: usize,
}

impl Reader {
    pub fn new(main: &Path, release: Option<Release>) -> Self {
        let directory = main.parent().unwrap_or(main).to_owned();
        Self { release, directory, cluster_name: None, open: Vec::new(), files: 0, bytes: 0 }
    }

    pub fn read(&mut self, path: &Path) -> Result<Vec<Record>, InputError> {
        let mut records = Vec::new();
        self.read_into(path, &mut records, &|cause| Origin::file(path).error(cause))?;
        Ok(records)
    }

    /// `refuse` blames the place that asked for the file.
    fn read_into(
        &mut self,
        path: &Path,
        records: &mut Vec<Record>,
        refuse: &dyn Fn(String) -> InputError,
    ) -> Result<(), InputError> {
        let identity = path.canonicalize().map_err(|error| refuse(error.to_string()))?;
        if self.open.contains(&identity) {
            return Err(refuse("an include loop: that file is already being read".into()));
        }
        if self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(refuse(format!("includes nest more than {MAX_INCLUDE_DEPTH} deep")));
        }
        let text = input::read(path).map_err(|error| refuse(error.to_string()))?;
        self.files += 1;
        self.bytes += text.len();
        if self.files > MAX_FILES || self.bytes > MAX_TOTAL_BYTES {
            let mebibytes = MAX_TOTAL_BYTES >> 20;
            return Err(refuse(format!("more than {MAX_FILES} files or {mebibytes} MiB in all")));
        }
        if text.starts_with('\u{feff}') {
            let cause = "Slurm refuses a byte order mark; save the file as plain UTF-8";
            return Err(Origin::line(path, 1).error(cause));
        }
        self.open.push(identity);
        for (number, line) in logical_lines(&text) {
            let origin = Origin::line(path, number);
            if let Some(target) = include_target(&line) {
                let included = self.resolve(target, path).map_err(|cause| origin.error(cause))?;
                let refuse = |cause| origin.error(format!("Include {}: {cause}", quoted(target)));
                self.read_into(&included, records, &refuse)?;
                continue;
            }
            if records.len() == MAX_LINES {
                return Err(origin.error(format!("more than {MAX_LINES} lines of settings")));
            }
            let pairs = pairs(&line).map_err(|cause| origin.error(cause))?;
            let record = Record { origin, pairs };
            if let Some(name) = record.get("ClusterName") {
                self.cluster_name = Some(name.to_lowercase());
            }
            records.push(record);
        }
        self.open.pop();
        Ok(())
    }

    fn resolve(&self, target: &str, including: &Path) -> Result<PathBuf, &'static str> {
        let target = match &self.cluster_name {
            Some(name) => target.replace("%c", name),
            None if target.contains("%c") => {
                return Err("Include uses %c, which needs slurm.conf's ClusterName to come first");
            }
            None => target.to_owned(),
        };
        let beside_including = including.with_file_name("").join(&target);
        let old_rule = match self.release {
            Some(release) => release < Release(23, 2),
            None => beside_including.exists(),
        };
        Ok(if old_rule { beside_including } else { self.directory.join(target) })
    }
}

/// The lines of a text that is no file, and so includes none.
pub(super) fn of_text(text: &str, name: &Path) -> Result<Vec<Record>, InputError> {
    let record = |(number, line): (usize, String)| {
        let origin = Origin::line(name, number);
        Ok(Record { pairs: pairs(&line).map_err(|cause| origin.error(cause))?, origin })
    };
    logical_lines(text).map(record).collect()
}

/// Each line that says something, with the number of the line that it starts on.
fn logical_lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let mut physical = text.lines().zip(1..);
    let joined = std::iter::from_fn(move || {
        let (first, number) = physical.next()?;
        let mut line = String::new();
        let mut continues = append_unescaped(first, &mut line);
        while continues && let Some((next, _)) = physical.next() {
            continues = append_unescaped(next, &mut line);
        }
        Some((number, line))
    });
    joined.filter(|(_, line)| !line.trim_ascii().is_empty())
}

/// Appends a physical line up to its comment, and says whether the next one continues it.
fn append_unescaped(physical: &str, line: &mut String) -> bool {
    let mut rest = physical;
    while let Some(at) = rest.find(['#', '\\']) {
        line.push_str(&rest[..at]);
        let Some(escaped) = rest[at..].strip_prefix('\\') else { return false };
        let after_blanks = escaped.trim_ascii_start();
        if after_blanks.is_empty() || (after_blanks.starts_with('#') && after_blanks != escaped) {
            return true;
        }
        let mut chars = escaped.chars();
        line.extend(chars.next());
        rest = chars.as_str();
    }
    line.push_str(rest);
    false
}

fn include_target(line: &str) -> Option<&str> {
    let (word, target) = line.split_once([' ', '\t'])?;
    word.eq_ignore_ascii_case("include").then(|| target.trim_ascii())
}

fn pairs(line: &str) -> Result<Vec<(String, String)>, String> {
    let mut pairs = Vec::new();
    let mut rest = line.trim_ascii();
    while !rest.is_empty() {
        let tail = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.".contains(c));
        let key = &rest[..rest.len() - tail.len()];
        let tail = tail.trim_ascii_start();
        let tail = tail.strip_prefix(['+', '-', '*', '/']).unwrap_or(tail);
        let Some(tail) = tail.strip_prefix('=').filter(|_| !key.is_empty()) else {
            return Err(match include_target(rest) {
                Some(_) => "Include must start in the first column".into(),
                None => format!("expected Key=Value, found {}", quoted(rest)),
            });
        };
        if pairs.len() == MAX_PAIRS {
            return Err(format!("more than {MAX_PAIRS} keys on a line"));
        }
        let tail = tail.trim_ascii_start();
        let in_quotes = tail.strip_prefix('"').and_then(|inside| inside.split_once('"'));
        let (value, tail) = in_quotes
            .or_else(|| tail.split_once(|c: char| c.is_ascii_whitespace()))
            .unwrap_or((tail, ""));
        // Slurm reads a key with nothing after it as no key at all.
        if in_quotes.is_some() || !value.is_empty() {
            pairs.push((key.to_owned(), value.to_owned()));
        }
        rest = tail.trim_ascii_start();
    }
    Ok(pairs)
}

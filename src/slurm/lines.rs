//! The line grammar that slurm.conf and topology.conf share: comments, continuations,
//! escapes, `Include`, and `Key=Value` pairs.

use std::path::{Path, PathBuf};

use super::Release;
use crate::base::files;
use crate::base::input::{InputError, Origin, quoted};

const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_FILES: usize = 4096;
const MAX_TOTAL_BYTES: usize = 32 << 20;
const MAX_LINES: usize = 300_000;
const MAX_PAIRS: usize = 256;
const MAX_TOTAL_PAIRS: usize = 1_000_000;
/// Each line keeps the path of its file.
const MAX_INCLUDE_BYTES: usize = 512;

/// One logical line.
pub(super) struct Record {
    pub origin: Origin,
    pub pairs: Vec<(String, String)>,
}

impl Record {
    /// The value of a key in any letter case. The last one counts.
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        let pair = self.pairs.iter().rev().find(|(name, _)| name.eq_ignore_ascii_case(key));
        pair.map(|(_, value)| value.as_str())
    }

    pub(super) fn starts_with(&self, key: &str) -> bool {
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
    pairs: usize,
}

impl Reader {
    pub(super) fn new(main: &Path, release: Option<Release>) -> Self {
        let directory = main.parent().unwrap_or(main).to_owned();
        let open = Vec::new();
        Self { release, directory, cluster_name: None, open, files: 0, bytes: 0, pairs: 0 }
    }

    pub(super) fn read(&mut self, path: &Path) -> Result<Vec<Record>, InputError> {
        self.parse(path, &files::read_bytes(path).map_err(|error| Origin::file(path).error(error))?)
    }

    /// The same for a file that has been read already.
    pub(super) fn parse(&mut self, path: &Path, bytes: &[u8]) -> Result<Vec<Record>, InputError> {
        let mut records = Vec::new();
        self.parse_into(path, bytes, &mut records, &|cause| Origin::file(path).error(cause))?;
        Ok(records)
    }

    /// `refuse` blames the place that asked for the file.
    fn parse_into(
        &mut self,
        path: &Path,
        bytes: &[u8],
        records: &mut Vec<Record>,
        refuse: &dyn Fn(String) -> InputError,
    ) -> Result<(), InputError> {
        // A pipe has no true path.
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.open.contains(&identity) {
            return Err(refuse("an include loop: that file is already being read".into()));
        }
        if self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(refuse(format!("includes nest more than {MAX_INCLUDE_DEPTH} deep")));
        }
        self.files += 1;
        self.bytes += bytes.len();
        if self.files > MAX_FILES || self.bytes > MAX_TOTAL_BYTES {
            let mebibytes = MAX_TOTAL_BYTES >> 20;
            return Err(refuse(format!("more than {MAX_FILES} files or {mebibytes} MiB in all")));
        }
        let text = files::text(bytes);
        // What scontrol printed is not for Slurm to read, so it may be saved in any way.
        let shown = text.contains(" Level=") || text.contains(" BlockIndex=");
        if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(bytes).filter(|_| !shown) {
            return Err(Origin::line(path, 1).error(format!(
                "Slurm refuses {} with a byte order mark; save the file as plain UTF-8",
                encoding.name()
            )));
        } else if !text.contains('\n') && text.trim_ascii_end().contains('\r') {
            let cause = "its lines end in CR alone, so Slurm reads them as one; end them with LF";
            return Err(Origin::line(path, 1).error(cause));
        }
        self.open.push(identity);
        for (number, line) in logical_lines(&text) {
            let origin = Origin::line(path, number);
            if let Some(target) = include_target(&line) {
                let included = self.resolve(target, path).map_err(|cause| origin.error(cause))?;
                let refuse = |cause| origin.error(format!("Include {}: {cause}", quoted(target)));
                let bytes = files::read_bytes(&included).map_err(|why| refuse(why.to_string()))?;
                self.parse_into(&included, &bytes, records, &refuse)?;
                continue;
            }
            if records.len() == MAX_LINES {
                return Err(origin.error(format!("more than {MAX_LINES} lines of settings")));
            }
            let pairs = pairs(&line).map_err(|cause| origin.error(cause))?;
            self.pairs += pairs.len();
            if self.pairs > MAX_TOTAL_PAIRS {
                return Err(origin.error(format!("more than {MAX_TOTAL_PAIRS} keys in all")));
            }
            let record = Record { origin, pairs };
            if let Some(name) = record.get("ClusterName") {
                self.cluster_name = Some(name.to_lowercase());
            }
            records.push(record);
        }
        self.open.pop();
        Ok(())
    }

    fn resolve(&self, target: &str, including: &Path) -> Result<PathBuf, String> {
        let too_long = || format!("Include's path is longer than {MAX_INCLUDE_BYTES} bytes");
        let name_bytes = self.cluster_name.as_ref().map_or(0, String::len);
        if target.len() + target.matches("%c").count() * name_bytes > MAX_INCLUDE_BYTES {
            return Err(too_long());
        }
        let target = match &self.cluster_name {
            Some(name) => target.replace("%c", name),
            None if target.contains("%c") => {
                let cause = "Include uses %c, which needs slurm.conf's ClusterName to come first";
                return Err(cause.into());
            }
            None => target.to_owned(),
        };
        let beside_including = including.with_file_name("").join(&target);
        let old_rule = match self.release {
            Some(release) => release < Release(23, 2),
            None => beside_including.exists(),
        };
        let path = if old_rule { beside_including } else { self.directory.join(target) };
        if path.as_os_str().len() > MAX_INCLUDE_BYTES {
            return Err(too_long());
        } else if files::is_from_shell(&path) {
            return Err("Include needs a regular file".into());
        }
        Ok(path)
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

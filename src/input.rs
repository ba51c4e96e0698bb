//! Reading the files that people write, and saying where one is wrong.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// The largest file that stagger reads whole, and the longest line of one that it streams.
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_LINE_BYTES: u64 = 1 << 20;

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

pub(crate) fn read(path: &Path) -> io::Result<String> {
    // Opening a pipe would hang the worker, and with it the controller's shutdown.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A file to be read as a stream, gzipped or not.
pub(crate) fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let file = BufReader::new(File::open(path)?);
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        return Ok(Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(file))));
    }
    Ok(Box::new(file))
}

/// The next line with its end, which is LF, CR or both; empty at the end of the stream.
pub(crate) fn next_line(stream: &mut dyn BufRead) -> io::Result<String> {
    let (mut line, mut bytes) = (Vec::new(), stream.take(MAX_LINE_BYTES).bytes());
    while !matches!(line.last(), Some(b'\n' | b'\r'))
        && let Some(byte) = bytes.next()
    {
        line.push(byte?);
    }
    if line.len() as u64 == MAX_LINE_BYTES {
        return Err(io::Error::other("a line is longer than 1 MiB"));
    }
    if line.last() == Some(&b'\r') && stream.fill_buf()?.first() == Some(&b'\n') {
        stream.consume(1);
    }
    Ok(String::from_utf8_lossy(&line).into_owned())
}

/// Someone's text as it may appear in a message: short, quoted, control characters escaped.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

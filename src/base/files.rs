//! Reading the files that people write, and replacing stagger's own.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::input::{InputError, Origin};

/// The largest file that stagger reads whole, and the longest line of one that it streams.
pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;
pub(crate) const MAX_LINE_BYTES: usize = 1 << 20;
/// The largest table or history, once it is unpacked.
const MAX_STREAM_BYTES: u64 = 2 << 30;

/// A whole file's text.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    read_bytes(path).map(|bytes| text(&bytes))
}

pub(crate) fn text(bytes: &[u8]) -> String {
    UTF_8.decode(bytes).0.into_owned()
}

/// Whether the path is how a shell hands a pipe to a command.
pub(crate) fn is_from_shell(path: &Path) -> bool {
    is_standard_input(path) || ["/dev/fd", "/proc/self/fd"].iter().any(|it| path.starts_with(it))
}

fn is_standard_input(path: &Path) -> bool {
    ["-", "/dev/stdin"].iter().any(|name| path == Path::new(name))
}

/// Standard input is not opened by its name, which fails if it is a socket, as under ssh.
fn open_any(path: &Path) -> io::Result<File> {
    if is_standard_input(path) {
        return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    File::open(path)
}

pub(crate) fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    Start::of(Box::new(open_safely(path)?))?.whole()
}

/// As much of a file as may be read whole, for a reader that must look before it knows the form.
pub(crate) struct Start {
    pub bytes: Vec<u8>,
    rest: Box<dyn Read>,
}

impl Start {
    /// It may be gzipped.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Self::of(unzipped(open_safely(path)?)?)
    }

    fn of(mut rest: Box<dyn Read>) -> io::Result<Self> {
        let mut bytes = Vec::new();
        rest.by_ref().take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        Ok(Self { bytes, rest })
    }

    pub(crate) fn whole(self) -> io::Result<Vec<u8>> {
        if self.bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        Ok(self.bytes)
    }

    /// The text from its first line.
    pub(crate) fn stream(self) -> Box<dyn BufRead> {
        decoded(io::Cursor::new(self.bytes).chain(self.rest))
    }
}

fn open_safely(path: &Path) -> io::Result<File> {
    if is_from_shell(path) { open_any(path) } else { open_regular(path) }
}

/// A pipe or a device could hang the worker, and with it the controller's shutdown.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // It may have been replaced since, and some files of /proc block although they are regular.
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// A file's text as a stream, gzipped or not. It may block, so it is for commands only.
pub(crate) fn open(path: &Path) -> Result<Box<dyn BufRead>, InputError> {
    open_any(path).and_then(unzipped).map(decoded).map_err(|error| Origin::file(path).error(error))
}

fn unzipped(file: File) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::new(file);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        _ => Box::new(file),
    })
}

fn decoded(bytes: impl Read + 'static) -> Box<dyn BufRead> {
    let text =
        DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).build(bytes);
    Box::new(BufReader::new(text))
}

/// The lines of a text, which end in LF, CR or both.
pub(crate) struct Lines {
    stream: Box<dyn BufRead>,
    path: PathBuf,
    /// Of the line that was read last.
    pub number: usize,
    bytes: u64,
}

impl Lines {
    /// `path` is only named in errors.
    pub(crate) fn new(stream: Box<dyn BufRead>, path: &Path) -> Self {
        Self { stream, path: path.to_owned(), number: 0, bytes: 0 }
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin::line(&self.path, self.number)
    }

    /// Without its end.
    pub(crate) fn next_line(&mut self) -> Result<Option<String>, InputError> {
        let line = self.read();
        let line = line.map_err(|error| Origin::line(&self.path, self.number + 1).error(error))?;
        self.number += usize::from(line.is_some());
        // Files that were joined each bring their byte order mark.
        Ok(line.map(|line| String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').into()))
    }

    fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let buffer = self.stream.fill_buf()?;
            if buffer.is_empty() {
                return Ok(Some(line).filter(|line| !line.is_empty()));
            }
            let length = buffer.iter().take_while(|byte| !b"\r\n".contains(byte)).count();
            self.bytes += length as u64 + 1;
            if line.len() + length > MAX_LINE_BYTES {
                return Err(io::Error::other("a line is longer than 1 MiB"));
            } else if self.bytes > MAX_STREAM_BYTES {
                return Err(io::Error::other(format!(
                    "larger than {} GiB",
                    MAX_STREAM_BYTES >> 30
                )));
            }
            line.extend(&buffer[..length]);
            let end = buffer.get(length).copied();
            self.stream.consume(length + usize::from(end.is_some()));
            if end == Some(b'\r') && self.stream.fill_buf()?.first() == Some(&b'\n') {
                self.stream.consume(1);
            }
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }
}

pub(crate) fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// A reader finds the old file or the new one, whenever the writer dies.
pub(crate) fn replace(file: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let draft = file.with_extension("new");
    let write = || {
        let mut out =
            File::options().write(true).create(true).truncate(true).mode(mode).open(&draft)?;
        out.write_all(bytes)?;
        out.sync_data()?;
        std::fs::rename(&draft, file)
    };
    write().inspect_err(|_| _ = std::fs::remove_file(&draft)).map_err(about(file))
}

//! The audit's files.
//!
//! `history/NUMBER.jsonl` has one [`Record`] to a line, and is only ever appended to. When the
//! folder is full its oldest file goes. `measured.json` and `traffic.json` are replaced as a whole.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::store;
use crate::audit::Record;
use crate::base::files;

pub(crate) const SNAPSHOT: &str = "measured.json";
pub(crate) const READINGS: &str = "traffic.json";
pub(crate) const FOLDER: &str = "history";
const VERSION: u32 = 1;
/// The history is in so many files, of which one is lost at a time.
const PARTS: usize = 16;
const MAX_WHOLE_BYTES: u64 = 256 << 20;

#[derive(Deserialize, Serialize)]
struct Stored<T> {
    version: u32,
    data: T,
}

/// By number, the oldest first.
fn parts(folder: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let number = |path: &Path| path.file_name()?.to_str()?.strip_suffix(".jsonl")?.parse().ok();
    let mut parts = Vec::new();
    for entry in folder.read_dir().map_err(files::about(folder))? {
        let path = entry?.path();
        parts.extend(number(&path).filter(|_| path.is_file()).map(|number| (number, path)));
    }
    parts.sort();
    Ok(parts)
}

pub fn append(folder: &Path, records: &[Record], max_bytes: u64) -> io::Result<()> {
    let folder = folder.join(FOLDER);
    store::make(&folder)?;
    let mut parts = parts(&folder)?;
    let size = |part: &(u64, PathBuf)| part.1.metadata().map_or(0, |it| it.len());
    if parts.last().is_none_or(|last| size(last) >= max_bytes / PARTS as u64) {
        let number = parts.last().map_or(1, |last| last.0 + 1);
        parts.push((number, folder.join(format!("{number:06}.jsonl"))));
    }
    let mut text = Vec::new();
    for data in records {
        serde_json::to_writer(&mut text, &Stored { version: VERSION, data })?;
        text.push(b'\n');
    }
    let mut bytes = text.len() as u64 + parts.iter().map(size).sum::<u64>();
    while bytes > max_bytes && parts.len() > 1 {
        bytes = bytes.saturating_sub(size(&parts[0]));
        std::fs::remove_file(parts.remove(0).1)?;
    }

    let path = &parts[parts.len() - 1].1;
    let write = || {
        let mut file =
            File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
        // A crash may have left half a line, which must not spoil the next.
        let (length, mut last) = (file.metadata()?.len(), [b'\n']);
        file.read_at(&mut last, length.saturating_sub(1))?;
        let start: &[u8] = if last == [b'\n'] { b"" } else { b"\n" };
        file.write_all(&[start, &text].concat()).inspect_err(|_| _ = file.set_len(length))?;
        file.sync_data()
    };
    write().map_err(files::about(path))
}

/// Gives `take` each record whose line has `word` in it, the oldest first. Returns how many lines
/// were damaged, or of a later version.
pub fn read(folder: &Path, word: &str, mut take: impl FnMut(Record)) -> io::Result<usize> {
    let parts = match parts(&folder.join(FOLDER)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && folder.exists() => Vec::new(),
        parts => parts?,
    };
    let mut unread = 0;
    for (_, path) in parts {
        let file = match File::open(&path) {
            // The controller has just dropped it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            file => file.map_err(files::about(&path))?,
        };
        for line in BufReader::new(file).split(b'\n') {
            let line = files::text(&line?);
            if !line.trim().is_empty() && line.contains(word) {
                let stored = serde_json::from_str::<Stored<Record>>(&line).ok();
                match stored.filter(|it| it.version == VERSION) {
                    Some(stored) => take(stored.data),
                    None => unread += 1,
                }
            }
        }
    }
    Ok(unread)
}

pub(crate) fn save(file: &Path, data: &impl Serialize, mode: u32) -> io::Result<()> {
    files::replace(file, &serde_json::to_vec(&Stored { version: VERSION, data })?, mode)
}

pub(crate) fn load<T: DeserializeOwned>(file: &Path) -> io::Result<T> {
    let read = || {
        let text = io::Read::take(files::open_regular(file)?, MAX_WHOLE_BYTES);
        match serde_json::from_reader::<_, Stored<T>>(BufReader::new(text))? {
            Stored { version: VERSION, data } => Ok(data),
            Stored { version, .. } => {
                Err(io::Error::other(format!("version {version} is a later stagger's")))
            }
        }
    };
    read().map_err(files::about(file))
}

//! `stagger profile forget` leaves its request in a file, since the controller holds the profiles.

use std::io;
use std::path::{Path, PathBuf};

use super::history;
use crate::controller::Forgetting;

const PREFIX: &str = "forget-";
const MAX_AT_ONCE: usize = 64;

/// The controller deletes the file once it has saved the profiles without them.
pub(crate) fn ask(folder: &Path, request: &Forgetting) -> io::Result<PathBuf> {
    let file = folder.join(format!("{PREFIX}{}-{}.json", request.before_ms, std::process::id()));
    // root may write it, and SlurmUser reads it.
    history::save(&file, request, 0o644).map(|()| file)
}

pub(super) fn requests(folder: &Path) -> Vec<(PathBuf, io::Result<Forgetting>)> {
    let is_one = |name: &str| name.starts_with(PREFIX) && name.ends_with(".json");
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let files = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_one));
    files.take(MAX_AT_ONCE).map(|entry| (entry.path(), history::load(&entry.path()))).collect()
}

//! `profiles.json`: `{"version": 1, "profiles": [...]}`, always replaced as a whole.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::files;
use crate::controller::{Learned, LearnedProfile};

pub const FILE: &str = "profiles.json";
const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Stored<Profiles> {
    version: u32,
    profiles: Profiles,
}

/// A missing file holds no profiles. `InvalidData` means that the file is corrupt.
pub fn read(file: &Path) -> io::Result<Vec<LearnedProfile>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let text = match files::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        text => text?,
    };
    let corrupt = |error| io::Error::new(io::ErrorKind::InvalidData, error);
    match serde_json::from_str::<Versioned>(&text).map_err(corrupt)?.version {
        VERSION => Ok(serde_json::from_str::<Stored<_>>(&text).map_err(corrupt)?.profiles),
        later => Err(io::Error::other(format!("version {later} is a later stagger's"))),
    }
}

/// Also returns whether the file may be overwritten. One that cannot be read never is.
pub(super) fn open(folder: &Path) -> (Learned, bool) {
    let (file, aside) = (folder.join(FILE), folder.join("profiles.corrupt"));
    match read(&file) {
        Ok(profiles) => (Learned::new(profiles), true),
        Err(error) => {
            let moved = error.kind() == io::ErrorKind::InvalidData
                && std::fs::rename(&file, &aside).is_ok();
            let outcome = if moved {
                "it is kept as profiles.corrupt, and learning starts afresh"
            } else {
                "it stays as it is, and nothing is saved"
            };
            log::error!("{}: {error}; {outcome}", file.display());
            (Learned::default(), moved)
        }
    }
}

pub(super) fn save(folder: &Path, profiles: &[Arc<LearnedProfile>]) -> io::Result<()> {
    make(folder)?;
    files::replace(
        &folder.join(FILE),
        &serde_json::to_vec(&Stored { version: VERSION, profiles })?,
        0o600,
    )
}

/// What is in it concerns every user's jobs, so only SlurmUser may look.
pub(super) fn make(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(files::about(folder))
}

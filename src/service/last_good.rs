//! A copy of the last stagger.toml that loaded. Memory would not do: from Slurm 23.11 on, a
//! reconfigure starts a new process.

use std::io;
use std::path::Path;

use super::store;
use crate::base::files;
use crate::config::Config;
use crate::slurm::Release;
use crate::slurm::site::Files;

const FILE: &str = "last-good.toml";
const FIRST_LINE: &str = "# stagger:last-good:1\n";

pub(super) fn save(folder: &Path, files: &Files) -> io::Result<()> {
    let (file, text) = (folder.join(FILE), format!("{FIRST_LINE}{}", files.config_text));
    if files::read(&file).is_ok_and(|kept| kept == text) {
        return Ok(());
    }
    store::make(folder)?;
    files::replace(&file, text.as_bytes(), 0o600)
}

fn text(folder: &Path) -> Option<String> {
    Some(files::read(&folder.join(FILE)).ok()?.strip_prefix(FIRST_LINE)?.into())
}

pub(super) fn config(folder: &Path) -> Option<Config> {
    Config::parse(&text(folder)?, &folder.join(FILE)).ok()
}

/// Slurm's files as they are now, with the copy in place of stagger.toml.
pub(super) fn load(folder: &Path, slurm_conf: &Path, release: Release) -> Option<Files> {
    Files::with_config(slurm_conf, Some(release), text(folder)?).ok()
}

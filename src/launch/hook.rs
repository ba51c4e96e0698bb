//! The Python that the binary carries, and how it reaches an unmodified script.

use std::ffi::OsString;
use std::hash::BuildHasher;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use rustc_hash::FxBuildHasher;

use super::job;

const FILES: [(&str, &str); 9] = [
    ("sitecustomize.py", include_str!("python/sitecustomize.py")),
    ("stagger/__init__.py", include_str!("python/stagger/__init__.py")),
    ("stagger/_board.py", include_str!("python/stagger/_board.py")),
    ("stagger/_gate.py", include_str!("python/stagger/_gate.py")),
    ("stagger/_imports.py", include_str!("python/stagger/_imports.py")),
    ("stagger/_pieces.py", include_str!("python/stagger/_pieces.py")),
    ("stagger/_signals.py", include_str!("python/stagger/_signals.py")),
    ("stagger/_steps.py", include_str!("python/stagger/_steps.py")),
    ("stagger/_torch.py", include_str!("python/stagger/_torch.py")),
];

/// Makes a folder that only this user can write to, or checks that it is one.
pub(super) fn private_folder(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = folder.symlink_metadata()?;
    if found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0 {
        Ok(())
    } else {
        Err(io::Error::other(format!("{} is not a folder of this user's alone", folder.display())))
    }
}

/// `PYTHONPATH` with the hook's folder first. Every job of one user on a node shares that folder.
pub(super) fn python_path() -> io::Result<OsString> {
    let name = format!("stagger-{}-{:016x}", geteuid(), FxBuildHasher.hash_one(FILES));
    let unpacked = |parent: PathBuf| {
        let folder = std::path::absolute(parent)?.join(&name);
        unpack(&folder).map(|()| folder)
    };
    let folder = unpacked(std::env::temp_dir()).or_else(|_| unpacked("/dev/shm".into()))?;
    let before = job::variable_os("PYTHONPATH").unwrap_or_default();
    let others =
        std::env::split_paths(&before).filter(|path| !before.is_empty() && !path.ends_with(&name));
    std::env::join_paths([folder].into_iter().chain(others)).map_err(io::Error::other)
}

fn unpack(folder: &Path) -> io::Result<()> {
    private_folder(folder)?;
    std::fs::create_dir_all(folder.join("stagger"))?;
    // A cleaner of old files may have taken some, and another task may be unpacking too.
    for (name, text) in FILES.iter().filter(|file| !folder.join(file.0).exists()) {
        let draft = folder.join(format!("draft-{:x}", fastrand::u64(..)));
        std::fs::write(&draft, text)?;
        std::fs::rename(draft, folder.join(name))?;
    }
    Ok(())
}

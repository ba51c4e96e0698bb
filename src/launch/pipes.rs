//! The follower's ends of the pipes that the gate crate's `pieces.rs` describes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use nix::fcntl::OFlag;
use stagger_gate::Mark;

/// It keeps both ends of each, so that neither breaks when a gate goes.
pub(super) struct Pipes {
    marks: [File; 2],
    holds: [File; 2],
}

impl Pipes {
    /// Makes them, and tells the gate where they are.
    pub(super) fn new(slot_file: &File) -> io::Result<Self> {
        let pipe = || {
            let ends = nix::unistd::pipe2(OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)?;
            let ends = <[_; 2]>::from(ends).map(File::from);
            io::Result::Ok(([ends[0].as_raw_fd() as u64, ends[0].metadata()?.ino()], ends))
        };
        let (marks, holds) = (pipe()?, pipe()?);
        stagger_gate::Pipes { marks: marks.0, holds: holds.0 }.write(slot_file)?;
        Ok(Self { marks: marks.1, holds: holds.1 })
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.marks[0].as_fd()
    }

    pub(super) fn marks(&self) -> Vec<(Mark, f64)> {
        let mut records = [[0; Mark::BYTES]; 64];
        let length = (&self.marks[0]).read(records.as_flattened_mut()).unwrap_or(0);
        records[..length / Mark::BYTES].iter().filter_map(Mark::parse).collect()
    }

    /// A gate that sends no piece for a long time leaves the pipe full, and only the last counts.
    pub(super) fn hold(&self, until_ms: f64) {
        let write = || (&self.holds[1]).write(&until_ms.to_le_bytes());
        if write().is_err() {
            let _ = (&self.holds[0]).read(&mut vec![0; 1 << 16]).and_then(|_| write());
        }
    }
}

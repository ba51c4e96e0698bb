//! The follower's side of the board and the bells that the gate crate's `pieces.rs` describes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::MetadataExt;

use nix::fcntl::OFlag;
use stagger_gate::{Bells, Board, Mark};

/// It keeps both ends of each bell, so that neither breaks when a gate goes.
pub(super) struct GateLink {
    board: Board,
    marks: [File; 2],
    holds: [File; 2],
}

impl GateLink {
    /// Makes them, and tells the gate where they are.
    pub(super) fn new(slot_file: &File) -> io::Result<Self> {
        let pipe = || {
            let ends = nix::unistd::pipe2(OFlag::O_NONBLOCK | OFlag::O_CLOEXEC)?;
            let ends = <[_; 2]>::from(ends).map(File::from);
            io::Result::Ok(([ends[0].as_raw_fd() as u64, ends[0].metadata()?.ino()], ends))
        };
        let (marks, holds) = (pipe()?, pipe()?);
        slot_file.set_len(Board::BYTES as u64)?;
        let board = Board::map(slot_file).ok_or_else(io::Error::last_os_error)?;
        Bells { marks: marks.0, holds: holds.0 }.write(slot_file)?;
        Ok(Self { board, marks: marks.1, holds: holds.1 })
    }

    pub(super) fn descriptors(&self) -> Vec<RawFd> {
        self.marks.iter().chain(&self.holds).map(File::as_raw_fd).collect()
    }

    /// What to wait on.
    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.marks[0].as_fd()
    }

    pub(super) fn marks(&mut self) -> Vec<(Mark, f64)> {
        let _ = (&self.marks[0]).read(&mut [0; 512]);
        self.board.take()
    }

    /// As [`Board::hush`].
    pub(super) fn hush(&self, marks: usize) -> bool {
        self.board.hush(marks)
    }

    /// A bell that is full wakes the gate all the same.
    pub(super) fn hold(&self, until_ms: f64) {
        self.board.hold(until_ms);
        let _ = (&self.holds[1]).write(&[0]);
    }
}

//! The gate's side of yielding. The Python hook's `_board.py` mirrors it.
//!
//! The follower decides, and keeps the [`Board`] saying in advance whether the next piece is to be
//! held. So a piece that need not wait asks no one. Each side wakes the other through a *bell*: a
//! pipe whose bytes mean nothing.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::board::{Board, Mark};
use crate::held::Held;
use crate::slot_file::Bells;

/// No piece waits longer, whatever the follower or the clock says.
const MAX_HOLD: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Pieces {
    board: Board,
    marks: Held,
    holds: Held,
}

impl Pieces {
    /// `folder` has the follower's descriptors.
    pub(crate) fn open(folder: &Path, slot_file: &File) -> Option<Self> {
        let Bells { marks, holds } = Bells::read(slot_file)?;
        let open = |[number, inode]: [u64; 2]| {
            Held::open(&folder.join(number.to_string()), &format!("pipe:[{inode}]"))
        };
        Some(Self { board: Board::map(slot_file)?, marks: open(marks)?, holds: open(holds)? })
    }

    pub fn mark(&self, mark: Mark, at_ms: f64) {
        if self.board.put(mark, at_ms) {
            let _ = self.marks.file().map(|mut bell| bell.write(&[0]));
        }
    }

    /// How much longer a piece is to wait that has waited so long. `None` if it may go.
    pub fn hold(&self, now_ms: f64, waited: Duration) -> Option<Duration> {
        let left = Duration::try_from_secs_f64((self.board.hold_until_ms() - now_ms) / 1e3).ok()?;
        (!left.is_zero() && left <= MAX_HOLD.saturating_sub(waited)).then_some(left)
    }

    /// Waits until the next piece may go, and returns how long that was.
    pub(crate) fn begin(&self, now_ms: impl Fn() -> f64) -> Duration {
        let mut since = None;
        loop {
            let left = self.hold(now_ms(), since.as_ref().map_or(Duration::ZERO, Instant::elapsed));
            let Some((left, mut bell)) = left.and_then(|left| Some((left, self.holds.file()?)))
            else {
                break;
            };
            since.get_or_insert_with(|| {
                self.mark(Mark::Hold, now_ms());
                Instant::now()
            });
            let mut wanted =
                libc::pollfd { fd: bell.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: it points to one entry, whose descriptor is open.
            unsafe { libc::poll(&mut wanted, 1, left.as_millis() as libc::c_int + 1) };
            let _ = self.holds.file().map(|_| bell.read(&mut [0; 4096]));
        }
        self.mark(Mark::Begin, now_ms());
        since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

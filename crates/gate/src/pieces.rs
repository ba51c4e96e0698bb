//! The gate's side of yielding. The Python hook's `_gate.py` mirrors it.
//!
//! The follower decides, and keeps the gate told in advance whether the next piece is to be held.
//! So a piece that need not wait asks no one. They talk through two pipes, in little-endian doubles:
//!
//! ```text
//! marks, from the gate      the number of a `Mark`, and its Unix time in ms
//! holds, from the follower  the Unix time in ms until which the next piece waits; the last counts
//! ```

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::held::Held;
use crate::slot_file::Pipes;

/// No piece waits longer, whatever the follower or the clock says.
pub const MAX_HOLD: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// The job has reached its gate.
    Lap,
    /// A piece is ready, and waits.
    Hold,
    Begin,
    End,
}

impl Mark {
    pub const BYTES: usize = 16;

    pub fn parse(bytes: &[u8; Self::BYTES]) -> Option<(Self, f64)> {
        let [kind, at_ms] = [0, 1].map(|at| f64::from_le_bytes(bytes.as_chunks().0[at]));
        let marks = [Self::Lap, Self::Hold, Self::Begin, Self::End];
        let mark = marks.into_iter().find(|&mark| f64::from(mark as u8) == kind)?;
        (0.0..1e15).contains(&at_ms).then_some((mark, at_ms))
    }
}

#[derive(Debug)]
pub(crate) struct Pieces {
    marks: Held,
    holds: Held,
    until_ms: f64,
}

impl Pieces {
    /// `folder` has the follower's descriptors.
    pub(crate) fn open(folder: &Path, pipes: Pipes) -> Option<Self> {
        let open = |[number, inode]: [u64; 2]| {
            Held::open(&folder.join(number.to_string()), &format!("pipe:[{inode}]"))
        };
        Some(Self { marks: open(pipes.marks)?, holds: open(pipes.holds)?, until_ms: 0.0 })
    }

    /// A follower that has stopped reading loses the mark.
    pub(crate) fn mark(&self, mark: Mark, at_ms: f64) {
        let bytes = [f64::from(mark as u8), at_ms].map(f64::to_le_bytes);
        let _ = self.marks.file().map(|mut file| file.write(bytes.as_flattened()));
    }

    /// Waits until the next piece may go, and returns how long that was.
    pub(crate) fn begin(&mut self, now_ms: impl Fn() -> f64) -> Duration {
        let mut since = None;
        while let Some(mut file) = self.holds.file() {
            let mut news = [[0; 8]; 64];
            while let Ok(length @ 8..) = file.read(news.as_flattened_mut()) {
                self.until_ms = f64::from_le_bytes(news[length / 8 - 1]);
            }
            let asked = Duration::try_from_secs_f64((self.until_ms - now_ms()) / 1000.0);
            let allowed =
                MAX_HOLD.saturating_sub(since.as_ref().map_or(Duration::ZERO, Instant::elapsed));
            let Some(left) = asked.ok().filter(|left| !left.is_zero() && *left <= allowed) else {
                break;
            };
            since.get_or_insert_with(|| {
                self.mark(Mark::Hold, now_ms());
                Instant::now()
            });
            let mut wanted =
                libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: it points to one entry, whose descriptor is open.
            unsafe { libc::poll(&mut wanted, 1, left.as_millis() as libc::c_int + 1) };
        }
        self.mark(Mark::Begin, now_ms());
        since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

//! The memory through which a gate and its follower speak of pieces, with no system call. The
//! Python hook's `_board.py` mirrors the gate's side.
//!
//! It is the slot file, mapped, as 64-bit words in the machine's byte order:
//!
//! ```text
//! word  72       from the follower: the Unix time in ns until which the next piece waits
//! word  73       from the follower: the gate rings for no mark whose number is below this
//! word  74       from the gate: the number of its next mark
//! words 256..512 a ring of marks, each a Unix time in ns whose last two bits are the `Mark`;
//!                the follower leaves 0 for each that it has taken
//! ```

use std::fs::File;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::words::Words;

const WORDS: usize = 512;
const HOLD_UNTIL: usize = 72;
const QUIET_UNTIL: usize = 73;
const NEXT: usize = 74;
const RING: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// The job has reached its gate.
    Lap,
    /// A piece is ready, and waits.
    Hold,
    Begin,
    End,
}

#[derive(Debug)]
pub struct Board {
    words: Words<[AtomicU64; WORDS]>,
    /// The number of the next mark for the follower to take.
    taken: u64,
}

impl Board {
    pub const BYTES: usize = 8 * WORDS;

    /// `None` if the file is too short.
    pub fn map(file: &File) -> Option<Self> {
        Some(Self { words: Words::map(file)?, taken: 0 })
    }

    fn word(&self, at: usize) -> &AtomicU64 {
        &self.words.get()[at]
    }

    fn place_of(&self, number: u64) -> &AtomicU64 {
        self.word((RING + number % RING) as usize)
    }

    pub(crate) fn hold_until_ms(&self) -> f64 {
        self.word(HOLD_UNTIL).load(SeqCst) as f64 / 1e6
    }

    /// Returns whether the follower is to be woken. One that falls behind loses the oldest marks.
    pub(crate) fn put(&self, mark: Mark, at_ms: f64) -> bool {
        let number = self.word(NEXT).load(SeqCst);
        self.place_of(number).store((at_ms * 1e6) as u64 & !3 | mark as u64, SeqCst);
        self.word(NEXT).store(number.wrapping_add(1), SeqCst);
        matches!(mark, Mark::Lap | Mark::Hold) || number >= self.word(QUIET_UNTIL).load(SeqCst)
    }

    pub fn hold(&self, until_ms: f64) {
        self.word(HOLD_UNTIL).store((until_ms * 1e6) as u64, SeqCst);
    }

    /// The marks that have come, each with its Unix time in ms.
    pub fn take(&mut self) -> Vec<(Mark, f64)> {
        // It goes back if two threads mark at once. That loses marks, but the two sides stay in step.
        let next = self.word(NEXT).load(SeqCst);
        let first = std::mem::replace(&mut self.taken, next).max(next.saturating_sub(RING));
        let words = (first..next).map(|number| self.place_of(number).swap(0, SeqCst));
        let marks = [Mark::Lap, Mark::Hold, Mark::Begin, Mark::End];
        let parse = |word: u64| (marks[word as usize & 3], word as f64 / 1e6);
        words.filter(|&word| word != 0).map(parse).collect()
    }

    /// The follower is not to be woken for so many more beginnings and ends. Returns whether a mark
    /// has come that may have missed this word.
    pub fn hush(&self, marks: usize) -> bool {
        let until = self.taken.saturating_add((marks as u64).min(RING / 2));
        self.word(QUIET_UNTIL).store(until, SeqCst);
        self.word(NEXT).load(SeqCst) != self.taken
    }
}

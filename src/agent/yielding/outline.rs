//! The pieces of an iteration, as the job has lately sent them.

/// An iteration's pieces beyond so many are all taken for its last.
const MAX_PIECES: usize = 1024;
/// A piece's time falls by this part of the way to a shorter one, and rises by this factor at most.
/// So it stays near the times that met no contention, and still follows a job that has changed.
const FALL: f64 = 0.7;
const RISE: f64 = 1.01;
/// The next piece follows at once if it is ready within this share of the piece's time, and the
/// time that a peer would take to hear of the gap.
const AT_ONCE: f64 = 0.25;
const HEARING_MS: f64 = 0.2;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Piece {
    /// With no contention.
    pub length_ms: f64,
    /// Of its burst, from its start.
    pub left_ms: f64,
    /// The pieces after it that each follow at once.
    pub followers: usize,
}

#[derive(Default)]
pub(super) struct Outline {
    known: Vec<Piece>,
    /// This iteration's pieces so far: when each was ready, began and ended.
    sent: Vec<[f64; 3]>,
}

impl Outline {
    /// The piece that is so many after those that have been sent in this iteration. After an
    /// iteration's last comes the next one's first. `None` until an iteration has been seen.
    pub(super) fn ahead(&self, count: usize) -> Option<Piece> {
        Some(self.known[(self.sent.len() + count).checked_rem(self.known.len())?])
    }

    pub(super) fn sending_ms(&self) -> f64 {
        self.known.iter().map(|piece| piece.length_ms).sum()
    }

    pub(super) fn note(&mut self, ready_ms: f64, begun_ms: f64, ended_ms: f64) {
        match self.sent.get_mut(MAX_PIECES - 1) {
            Some(last) => last[2] += ended_ms - begun_ms,
            None => self.sent.push([ready_ms, begun_ms, ended_ms]),
        }
    }

    pub(super) fn forget_lap(&mut self) {
        self.sent.clear();
    }

    /// Ends the iteration.
    pub(super) fn learn(&mut self) {
        let unknown = Piece { length_ms: f64::INFINITY, ..Piece::default() };
        if self.known.len() != self.sent.len() {
            self.known = vec![unknown; self.sent.len()];
        }
        let (mut next_ms, mut left_ms, mut followers) = (f64::INFINITY, 0.0, 0);
        for (piece, [ready_ms, begun_ms, ended_ms]) in
            self.known.iter_mut().zip(self.sent.drain(..)).rev()
        {
            let taken_ms = (ended_ms - begun_ms).max(1e-3);
            let length_ms = match piece.length_ms {
                f64::INFINITY => taken_ms,
                known_ms if taken_ms < known_ms => known_ms - FALL * (known_ms - taken_ms),
                known_ms => taken_ms.min(RISE * known_ms),
            };
            let gap_ms = std::mem::replace(&mut next_ms, ready_ms) - ended_ms;
            left_ms = length_ms + if gap_ms < length_ms { left_ms } else { 0.0 };
            followers = if gap_ms < AT_ONCE * length_ms + HEARING_MS { followers + 1 } else { 0 };
            *piece = Piece { length_ms, left_ms, followers };
        }
    }
}

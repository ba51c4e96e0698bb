//! What happens around a send, on NCCL's proxy threads.
//!
//! A wait here also stops the thread's receives, and an abort joins the thread. So it waits only for
//! the clock, and with a cap. It takes no lock and allocates nothing.
//!
//! Each GPU of a node may send on a rail of its own, so to hold one would not hold the job. The first
//! rank to reach the gate sets the time of release, and all wait for that same time.

use std::time::{Duration, Instant, UNIX_EPOCH};

use stagger_gate::tally::{INDEX_BITS, PEERS, Row, Tally, mixed};
use stagger_gate::{Mark, Pieces, Turns};

use crate::handle::{CHOSEN, FIRST, FLOW, GATE, Handle, INDEX, KIND, NUMBER, OP, PIECE, RHYTHM};

/// Well under the timeouts of frameworks, which keep running.
const MAX_WAIT_NS: u64 = 60_000_000_000;
/// How often a piece that is held looks whether it still is.
const LOOK_EVERY: Duration = Duration::from_micros(100);
/// The last bits of the time of release say which slot it was in, or are 0.
const SLOT_BITS: u64 = 0xff;
/// A row's `piece` is the piece's number, and below that the count of its ops that are sending.
const OPEN_BITS: u32 = 32;
/// A piece whose number is at most so far behind the last one's has already begun.
const BEHIND: u64 = 256;

pub(crate) fn now_ns() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

fn ms(ns: u64) -> f64 {
    ns as f64 / 1e6
}

fn has_begun(piece: Handle, last: u64) -> bool {
    last.wrapping_sub(piece.get(NUMBER)) & NUMBER.mask() <= BEHIND
}

/// The tally and the board of the leader's node.
pub(crate) struct Node {
    pub tally: Tally,
    pub pieces: Pieces,
}

impl Node {
    /// Takes the row that has been idle longest, so none is lost with a process that dies.
    pub(crate) fn claim(&self, nodes: u64) -> Option<Handle> {
        let rows = &self.tally.rows;
        let take = |_| {
            let (since, at) = rows.iter().map(|row| row.active.get()).zip(0..).min()?;
            rows[at].active.update(|found| (found == since).then(now_ns)).ok().map(|_| at)
        };
        let at = (0..rows.len()).find_map(take)?;
        let row = &rows[at];
        let keys = row.flows.iter().map(|flow| &flow.key);
        keys.chain([&row.cue, &row.piece]).for_each(|word| word.set(0));
        row.nodes.set(nodes);
        Some(Handle::of_row(at))
    }

    fn row(&self, handle: Handle) -> &Row {
        &self.tally.rows[handle.row()]
    }

    fn marks(&self, piece: Handle) -> bool {
        piece.is(CHOSEN) && self.tally.lead.get() == piece.row() as u64 + 1
    }

    /// One channel's share of a call, to one peer.
    pub(crate) fn op(&self, call: Handle, peer: u32) -> Handle {
        let key = (u64::from(peer) + 1) << 2 | call.get(KIND);
        let flow = self.row(call).flows.iter().position(|flow| {
            flow.key.update(|found| (found == 0).then_some(key)).err().is_none_or(|it| it == key)
        });
        call.with(OP, true).with(FLOW, flow.unwrap_or(PEERS - 1) as u64)
    }

    /// An op of a piece is about to send its first bytes.
    pub(crate) fn ready(&self, piece: Handle) {
        let (row, number) = (self.row(piece), piece.get(NUMBER));
        let begin =
            |last: u64| (!has_begun(piece, last >> OPEN_BITS)).then_some(number << OPEN_BITS);
        // Only the first op of a piece finds one before it.
        let was_sending = row.piece.update(begin).ok().map(|last| last as u32 > 0);
        let marks = was_sending.is_some() && self.marks(piece);
        if let Some(was_sending) = was_sending {
            let now = now_ns();
            row.active.set(now);
            let gap_ns = if was_sending { 0 } else { now.saturating_sub(row.ended.get()) };
            time(row, piece, self.without_waits(now), gap_ns);
            if marks && was_sending {
                self.pieces.mark(Mark::End, ms(now));
            }
            if piece.is(GATE) {
                self.pass(now);
            }
            if marks && piece.is(GATE) {
                self.pieces.mark(Mark::Lap, ms(now));
            }
        }
        if piece.is(GATE) {
            self.wait_for_release();
        }
        if piece.is(CHOSEN) && self.tally.lead.get() != 0 {
            self.give_way(piece, marks);
        }
    }

    /// A clock that stands still while the gate waits.
    fn without_waits(&self, now: u64) -> u64 {
        now.max(self.tally.released.get()).wrapping_sub(self.tally.waited_ns.get())
    }

    /// Sets the time of release, unless another rank has just done so.
    fn pass(&self, now: u64) {
        let tally = &self.tally;
        let lease = tally.lease().filter(|lease| ms(now) < lease.until_ms as f64);
        let slot = lease.map(|lease| lease.slot);
        let name = slot.map_or(0, |slot| {
            1 + (mixed(slot.period_ms.into(), slot.open_ms().into()) >> 32) % SLOT_BITS
        });
        let (mut released, mut missed) = (now, 0);
        let release = |last: u64| {
            let this_lap = last.saturating_sub(MAX_WAIT_NS + SLOT_BITS)
                ..last.saturating_add(tally.apart_ns.get().min(MAX_WAIT_NS));
            let followed = slot.filter(|_| last & SLOT_BITS == name);
            let mut turns =
                followed.map_or_else(Turns::default, |slot| Turns::after(slot, ms(last)));
            let until_ms = lease.map_or(0.0, |lease| lease.until_ms as f64);
            let wait_ms = turns.pass(slot, ms(now)).min(until_ms) - ms(now);
            (released, missed) = (now + MAX_WAIT_NS.min((wait_ms * 1e6) as u64), turns.missed);
            (!this_lap.contains(&now)).then_some(released & !SLOT_BITS | name)
        };
        if tally.released.update(release).is_ok() {
            tally.arrived.set(now);
            tally.missed.add(missed);
            tally.waited_ns.add(released - now);
            tally.count.add(1);
        }
    }

    fn wait_for_release(&self) {
        let Some(lease) = self.tally.lease() else { return };
        let left_ns = self.tally.released.get().saturating_sub(now_ns());
        if left_ns <= MAX_WAIT_NS.min(u64::from(lease.slot.period_ms) * 1_000_000) + SLOT_BITS {
            std::thread::sleep(Duration::from_nanos(left_ns));
        }
    }

    /// Once any rank has begun a piece, the follower's word is about the next one.
    fn give_way(&self, piece: Handle, marks: bool) {
        let (begun, mut since) = (&self.tally.begun, None::<Instant>);
        let waited = |since: Option<Instant>| since.map_or(Duration::ZERO, |it| it.elapsed());
        while !has_begun(piece, begun.get())
            && let Some(left) = self.pieces.hold(ms(now_ns()), waited(since))
        {
            if marks && since.is_none() {
                self.pieces.mark(Mark::Hold, ms(now_ns()));
            }
            since.get_or_insert_with(Instant::now);
            std::thread::sleep(left.min(LOOK_EVERY));
        }
        let _ = begun.update(|last| (!has_begun(piece, last)).then_some(piece.get(NUMBER)));
        if marks {
            self.tally.yielded_ns.add(waited(since).as_nanos() as u64);
            self.pieces.mark(Mark::Begin, ms(now_ns()));
        }
    }

    pub(crate) fn sent(&self, step: Handle, bytes: u64) {
        let row = self.row(step);
        row.flows[step.get(FLOW) as usize].bytes.add(bytes);
        if step.is(PIECE) && step.is(FIRST) {
            let _ = row.piece.update(|it| (it >> OPEN_BITS == step.get(NUMBER)).then(|| it + 1));
        }
    }

    /// An op of a piece has sent all that it had.
    pub(crate) fn done(&self, op: Handle) {
        let row = self.row(op);
        let close = |it: u64| (it >> OPEN_BITS == op.get(NUMBER) && it as u32 > 0).then(|| it - 1);
        if row.piece.update(close).is_ok_and(|before| before as u32 == 1) {
            let now = now_ns();
            row.ended.set(now);
            if self.marks(op) {
                self.pieces.mark(Mark::End, ms(now));
            }
        }
    }
}

/// Times the row's laps, and proposes for the gate the piece that follows the longest silence.
fn time(row: &Row, piece: Handle, now: u64, gap_ns: u64) {
    let (rhythm, index) = (row.rhythm.get(), piece.get(INDEX));
    if rhythm & RHYTHM.mask() != piece.get(RHYTHM) {
        return;
    }
    let longest = row.longest_gap.get().max(gap_ns.min(1 << 48) << INDEX_BITS | index);
    let origin = row.origin.get();
    if origin == index + 1 {
        let lap_ns = now.saturating_sub(row.lap_began.get());
        // A pause, as for a checkpoint, must not pass for a long period.
        let last_ns = Some(row.last_lap_ns.swap(lap_ns)).filter(|&ns| ns > 0);
        row.lap_ns.set(lap_ns.min(last_ns.unwrap_or(lap_ns)));
        row.lap_bytes.set(row.bytes().wrapping_sub(row.bytes_before.get()));
        row.cue.set(rhythm << INDEX_BITS | longest & INDEX.mask());
    } else if origin != 0 {
        return row.longest_gap.set(longest);
    }
    row.origin.set(index + 1);
    row.lap_began.set(now);
    row.bytes_before.set(row.bytes());
    row.longest_gap.set(0);
}

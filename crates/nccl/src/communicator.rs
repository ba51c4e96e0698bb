//! A communicator's calls, as they are queued. The thread is the trainer's or CUDA's, and runs ahead
//! of the GPU, so nothing here waits or reads a clock.

use stagger_gate::tally::{INDEX_BITS, Kind, Sheet, mixed};

use crate::handle::{CHOSEN, GATE, Handle, INDEX, KIND, NUMBER, PIECE, RHYTHM};
use crate::rhythm::{Call, Function, Listener};

pub(crate) struct Communicator {
    handle: Handle,
    ranks: u64,
    listener: Listener,
    rhythm: u64,
    pieces: u64,
    /// The first send and the first receive of the group that is being queued, which stand for the
    /// others. So an all-to-all is two calls, not many.
    firsts: [Option<Handle>; 2],
}

/// NCCL's name for a type has its bits, except that of `ncclUint8`.
fn size_of(datatype: &[u8]) -> u64 {
    match datatype {
        [.., b'1', b'6'] => 2,
        [.., b'3', b'2'] => 4,
        [.., b'6', b'4'] => 8,
        _ => 1,
    }
}

impl Communicator {
    pub(crate) fn new(handle: Handle, ranks: u64) -> Self {
        Self {
            handle,
            ranks,
            listener: Listener::default(),
            rhythm: 0,
            pieces: 0,
            firsts: [None; 2],
        }
    }

    pub(crate) fn begin_group(&mut self) {
        self.firsts = [None; 2];
    }

    pub(crate) fn collective(
        &mut self,
        sheet: &Sheet,
        [name, datatype, algorithm]: [&[u8]; 3],
        count: u64,
    ) -> Handle {
        let (function, parts) = match name {
            b"AllReduce" => (Function::AllReduce, 2),
            // Their count is one rank's part.
            b"AllGather" | b"ReduceScatter" => (Function::Other, self.ranks),
            _ => (Function::Other, 1),
        };
        let bytes = count.saturating_mul(size_of(datatype)).saturating_mul(parts);
        let signature = name.iter().map(|&byte| byte.into()).chain([count, bytes]).fold(0, mixed);
        let kind = if algorithm.ends_with(b"TREE") { Kind::Tree } else { Kind::Ring };
        self.queue(sheet, Call { signature, bytes, function }, kind)
    }

    pub(crate) fn point_to_point(
        &mut self,
        sheet: &Sheet,
        [name, datatype]: [&[u8]; 2],
        count: u64,
        distance: i64,
    ) -> Handle {
        let (way, function, bytes) = match name {
            b"Send" => (0, Function::Send, count.saturating_mul(size_of(datatype))),
            _ => (1, Function::Receive, 0),
        };
        // Without its size, which varies in a mixture of experts.
        let signature = mixed(1 + way as u64, distance.rem_euclid(self.ranks as i64) as u64);
        let call = Call { signature, bytes, function };
        let handle = self.firsts[way].unwrap_or_else(|| self.queue(sheet, call, Kind::Send));
        *self.firsts[way].insert(handle)
    }

    fn queue(&mut self, sheet: &Sheet, call: Call, kind: Kind) -> Handle {
        let handle = self.handle.with(KIND, kind as u64);
        let Some(beat) = self.listener.hear(call).filter(|beat| beat.is_piece) else {
            return handle;
        };
        let (rhythm, cue) = (beat.cue >> INDEX_BITS, sheet.cue.get());
        if std::mem::replace(&mut self.rhythm, rhythm) != rhythm {
            let row = &sheet.rows[handle.row()];
            row.rhythm.set(rhythm);
            [&row.cue, &row.origin, &row.last_lap_ns].iter().for_each(|word| word.set(0));
        }
        self.pieces += 1;
        let piece = handle.with(PIECE, true).with(INDEX, beat.cue).with(NUMBER, self.pieces);
        let piece = piece.with(RHYTHM, rhythm).with(CHOSEN, cue >> INDEX_BITS == rhythm);
        piece.with(GATE, cue == beat.cue)
    }
}

//! All that the send path must know of a collective, packed into the number that NCCL hands back.
//!
//! With PXN, another process sends for this one and is given this one's contexts and handles. A
//! pointer would mean nothing there. These numbers do, since both processes map the same tally.

use stagger_gate::tally::{INDEX_BITS, PEERS, ROWS};

use crate::abi::Opaque;

/// Where a field starts, and its bits.
#[derive(Clone, Copy)]
pub(crate) struct Field(u32, u32);

impl Field {
    const fn then(self, bits: u32) -> Self {
        Self(self.0 + self.1, bits)
    }

    pub(crate) const fn mask(self) -> u64 {
        (1 << self.1) - 1
    }
}

pub(crate) const ROW: Field = Field(0, ROWS.ilog2());
pub(crate) const FLOW: Field = ROW.then(PEERS.ilog2());
pub(crate) const KIND: Field = FLOW.then(2);
/// It is one of the larger collectives of its communicator's rhythm.
pub(crate) const PIECE: Field = KIND.then(1);
/// Of a piece: its place in the rhythm, the last bits of the rhythm's name, and a running number.
pub(crate) const INDEX: Field = PIECE.then(INDEX_BITS);
pub(crate) const RHYTHM: Field = INDEX.then(6);
pub(crate) const NUMBER: Field = RHYTHM.then(16);
/// Of a piece: the follower has chosen its rhythm, and has chosen this very piece for the gate.
pub(crate) const CHOSEN: Field = NUMBER.then(1);
pub(crate) const GATE: Field = CHOSEN.then(1);
/// It is a proxy's op, or the first step of one.
pub(crate) const OP: Field = GATE.then(1);
pub(crate) const FIRST: Field = OP.then(1);
/// No pointer of another profiler's starts like this.
const TAG: Field = FIRST.then(9);
const OURS: u64 = 0x15b;
const _: () = assert!(TAG.0 + TAG.1 == u64::BITS);

#[derive(Clone, Copy)]
pub(crate) struct Handle(pub Opaque);

impl Handle {
    pub(crate) fn of_row(row: usize) -> Self {
        Self(0).with(TAG, OURS).with(ROW, row as u64)
    }

    pub(crate) fn parse(opaque: Opaque) -> Option<Self> {
        Some(Self(opaque)).filter(|it| it.get(TAG) == OURS)
    }

    pub(crate) fn get(self, field: Field) -> u64 {
        self.0 >> field.0 & field.mask()
    }

    pub(crate) fn is(self, field: Field) -> bool {
        self.get(field) != 0
    }

    pub(crate) fn with(self, field: Field, value: impl Into<u64>) -> Self {
        Self(self.0 & !(field.mask() << field.0) | (value.into() & field.mask()) << field.0)
    }

    pub(crate) fn row(self) -> usize {
        self.get(ROW) as usize
    }
}

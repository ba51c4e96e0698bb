//! The memory through which the NCCL plugin, in every process on the leader's node, speaks with the
//! follower. It comes after the board in the slot file.
//!
//! The job can write anything here, so no reader lets a word decide an address or an unbounded wait.
//! The plugin and `stagger run` must be of one release: a change to the layout changes `LAYOUT`, and
//! then they do not find each other.

use std::fs::File;
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::held::Held;
use crate::pieces::Pieces;
use crate::words::{Atomics, Words};
use crate::{Board, Lease, Slot, slot_file};

/// A number that all tasks of a step on the leader's node share, by which they know its tally.
pub const KEY: &str = "STAGGER_NCCL_KEY";
const LAYOUT: u64 = 0x7461_6c6c_7900_0001;
pub const ROWS: usize = 256;
pub const PEERS: usize = 16;
/// The bits of a cue that say which collective of a rhythm is meant. The others name the rhythm.
pub const INDEX_BITS: u32 = 14;

/// A number in shared memory.
#[derive(Debug)]
#[repr(transparent)]
pub struct Word(AtomicU64);

impl Word {
    pub fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, SeqCst);
    }

    pub fn swap(&self, value: u64) -> u64 {
        self.0.swap(value, SeqCst)
    }

    pub fn add(&self, more: u64) {
        self.0.fetch_add(more, SeqCst);
    }

    /// Changes it in one step, unless `change` declines. Either way, it gives the value before.
    pub fn update(&self, change: impl FnMut(u64) -> Option<u64>) -> Result<u64, u64> {
        self.0.fetch_update(SeqCst, SeqCst, change)
    }
}

/// What kind of call sent the bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Ring,
    Tree,
    Send,
}

impl Kind {
    pub fn from_bits(bits: u64) -> Self {
        [Self::Ring, Self::Tree, Self::Send, Self::Ring][bits as usize & 3]
    }
}

/// The bytes to one peer. The last of a row also has those of all that found no room.
#[derive(Debug)]
#[repr(C)]
pub struct Flow {
    /// 0, or one more than the peer's rank, followed by the two bits of a [`Kind`].
    pub key: Word,
    /// It only grows, also when the row changes hands.
    pub bytes: Word,
}

/// One rank of a communicator that spans nodes. Times are Unix times in ns.
#[derive(Debug)]
#[repr(C, align(64))]
pub struct Row {
    /// When it was made or last began a collective; 0 if the row has never been used.
    pub active: Word,
    pub nodes: Word,
    /// The cue that it proposes for the gate, or 0, with an iteration's bytes and its length without
    /// the gate's wait.
    pub cue: Word,
    pub lap_ns: Word,
    pub lap_bytes: Word,
    /// The plugin's own. They are here because, with PXN, another process sends for this one.
    pub rhythm: Word,
    pub piece: Word,
    pub ended: Word,
    pub origin: Word,
    pub lap_began: Word,
    pub last_lap_ns: Word,
    pub bytes_before: Word,
    pub longest_gap: Word,
    pub flows: [Flow; PEERS],
}

impl Row {
    pub fn bytes(&self) -> u64 {
        self.flows.iter().fold(0, |sum, flow| sum.wrapping_add(flow.bytes.get()))
    }
}

#[derive(Debug)]
#[repr(C)]
pub struct Sheet {
    board: [AtomicU64; Board::BYTES / 8],
    key: Word,
    /// From the follower: the collective before which the gate stands, or 0.
    pub cue: Word,
    /// From the follower: a rank that comes to the gate within this time of the last release is late
    /// for that one.
    pub apart_ns: Word,
    /// From the follower, while the job yields: one more than the row that marks the pieces.
    pub lead: Word,
    /// From the follower: the lease to keep to, and a checksum against torn and stray writes.
    lease: [Word; 7],
    /// From the plugin, of the last pass of the gate. `count` is written last.
    pub released: Word,
    pub arrived: Word,
    pub missed: Word,
    pub waited_ns: Word,
    pub count: Word,
    /// From the plugin: the last piece that some rank has begun, and all the time that pieces waited.
    pub begun: Word,
    pub yielded_ns: Word,
    pub rows: [Row; ROWS],
}

// SAFETY: every field is an atomic or is made of them.
unsafe impl Atomics for Sheet {}

/// A hash of one more number.
pub fn mixed(hash: u64, number: u64) -> u64 {
    (hash.rotate_left(26) ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Sheet {
    pub fn set_lease(&self, lease: Option<Lease>) {
        let numbers = lease.map_or([0; 6], |Lease { slot, until_ms }| {
            let Slot { period_ms, shift_ms, gate_ms, early_ms, late_ms } = slot;
            let [a, b, c, d, e] = [period_ms, shift_ms, gate_ms, early_ms, late_ms].map(u64::from);
            [a, b, c, d, e, until_ms]
        });
        let all = numbers.into_iter().chain([numbers.into_iter().fold(LAYOUT, mixed)]);
        self.lease.iter().zip(all).for_each(|(word, number)| word.set(number));
    }

    pub fn lease(&self) -> Option<Lease> {
        let [numbers @ .., check] = self.lease.each_ref().map(Word::get);
        let [period_ms, shift_ms, gate_ms, early_ms, late_ms, _] = numbers.map(|it| it as u32);
        let slot = Slot { period_ms, shift_ms, gate_ms, early_ms, late_ms };
        (numbers.into_iter().fold(LAYOUT, mixed) == check && slot.is_sound())
            .then_some(Lease { slot, until_ms: numbers[5] })
    }
}

#[derive(Debug)]
pub struct Tally(Words<Sheet>);

impl Deref for Tally {
    type Target = Sheet;

    fn deref(&self) -> &Sheet {
        self.0.get()
    }
}

impl Tally {
    /// For the follower.
    pub fn new(slot_file: &File, key: u64) -> std::io::Result<Self> {
        slot_file.set_len(size_of::<Sheet>() as u64)?;
        let tally = Self(Words::map(slot_file).ok_or_else(std::io::Error::last_os_error)?);
        tally.key.set(key ^ LAYOUT);
        Ok(tally)
    }

    /// For the plugin. `None` unless `path`, one of `/proc/PID/fd`, is a follower's with this key.
    pub fn open(path: &Path, key: u64) -> Option<(Self, Pieces)> {
        let held = Held::open(path, slot_file::LINK)?;
        let tally = Self(Words::map(held.file()?)?);
        let is_ours = tally.key.get() == key ^ LAYOUT;
        Some((is_ours.then_some(tally)?, Pieces::open(path.parent()?, held.file()?)?))
    }
}

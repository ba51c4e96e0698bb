//! Finding a job's iterations in the calls of one communicator, which NCCL does not mark.
//!
//! The *rhythm* is the run of calls that makes one training step. It is sought for each communicator
//! apart, since only there is the order of calls the same on all ranks and in every step.
//!
//! - A run is a candidate once it has come twice in a row. Its length is the distance to the last
//!   time that the same three calls came, so it is anchored on something that comes once in a run.
//! - Layers and microbatches repeat too, so a heavier run takes over from a lighter one. The
//!   exception is a run of whole steps with some logging or evaluation between them.
//! - Calls that do not belong to the rhythm are passed over. So an evaluation only lengthens one lap.
//!
//! It reads no clock, so ranks that make the same calls find the same rhythm at the same call.

use stagger_gate::tally::{INDEX_BITS, mixed};

/// The most calls of one communicator in a step.
pub const MAX_CALLS: usize = 1 << INDEX_BITS;
const ANCHOR: usize = 3;
const ANCHOR_BITS: u32 = 12;
/// New kinds of call are a part of the step if they carry more than one in so many of its bytes.
const NEGLIGIBLE: u64 = 100;
/// A call is a piece if the step's largest has at most so many times its bytes.
const PIECE: u64 = 64;
/// A rhythm that has stopped gives way to a lighter run after as many calls as it had, or those of
/// so many steps.
const LONGEST_PAUSE: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    AllReduce,
    Send,
    /// It has no bytes, but at either end of a pipeline only receives set the steps apart.
    Receive,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The same for calls that are alike.
    pub signature: u64,
    pub bytes: u64,
    pub function: Function,
}

/// Where in the rhythm a call stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Beat {
    /// The rhythm's name, followed by the call's place in it. Ranks with the same calls agree on it.
    pub cue: u64,
    pub is_piece: bool,
}

struct Rhythm {
    calls: Vec<Call>,
    name: u64,
    /// Sorted.
    signatures: Vec<u64>,
    bytes: u64,
    largest: u64,
    is_step: bool,
    next: usize,
    /// The calls in a row that have belonged to it.
    streak: usize,
    laps: usize,
    /// The calls since the last lap that have not belonged to it.
    strays: usize,
}

fn bytes<'a>(calls: impl IntoIterator<Item = &'a Call>) -> u64 {
    calls.into_iter().fold(0, |sum, call| sum.saturating_add(call.bytes))
}

impl Rhythm {
    /// The last call of `run` is the one that is being made.
    fn new(run: &[Call]) -> Self {
        let (name, first) = least_rotation(run);
        let mut calls = run.to_vec();
        calls.rotate_left(first);
        let mut sorted = calls.clone();
        sorted.sort_unstable_by_key(|call| call.signature);
        // A step reduces its gradients or their norm, and is more than one bucket. A pipeline's may
        // only send, but unlike its microbatches it sends to the same peer again.
        let reduces = run.len() > 1 && run.iter().any(|call| call.function == Function::AllReduce);
        let sends_again =
            run.iter().all(|call| matches!(call.function, Function::Send | Function::Receive))
                && sorted.windows(2).any(|pair| pair[0].signature == pair[1].signature);
        Self {
            name: (name | 1 << 63) >> INDEX_BITS,
            is_step: reduces || sends_again,
            signatures: sorted.iter().map(|call| call.signature).collect(),
            bytes: bytes(run),
            largest: run.iter().map(|call| call.bytes).max().unwrap_or(0),
            next: run.len() - 1 - first,
            streak: 0,
            calls,
            laps: 2,
            strays: 0,
        }
    }

    fn gives_way_to(&self, run: &[Call]) -> bool {
        let is_new = |call: &&Call| self.signatures.binary_search(&call.signature).is_err();
        let all = bytes(run);
        // The sizes of sends may vary, so more bytes alone do not make a run a heavier one.
        if all > self.bytes && (run.len() > self.calls.len() || run.iter().any(|it| is_new(&it))) {
            !self.is_step || bytes(run.iter().filter(is_new)) > all / NEGLIGIBLE
        } else {
            self.strays > self.laps.min(LONGEST_PAUSE) * self.calls.len()
        }
    }

    fn follow(&mut self, call: Call) -> Option<Beat> {
        let (index, expected) = (self.next, self.calls[self.next]);
        if call.signature != expected.signature {
            (self.streak, self.strays) = (0, self.strays + 1);
            return None;
        }
        (self.next, self.streak) = (index + 1, self.streak + 1);
        if self.next == self.calls.len() {
            (self.next, self.laps, self.strays) = (0, self.laps + 1, 0);
        }
        let is_piece = match call.function {
            // It stands for its whole group, so its size says little and differs between ranks.
            Function::Send => true,
            Function::Receive => false,
            _ => expected.bytes >= self.largest / PIECE,
        };
        Some(Beat { cue: self.name << INDEX_BITS | index as u64, is_piece })
    }
}

/// The least hash of any rotation of a run, and where that rotation starts.
fn least_rotation(run: &[Call]) -> (u64, usize) {
    const BASE: u64 = 0x0100_0000_01b3;
    let push = |hash: u64, call: &Call| hash.wrapping_mul(BASE).wrapping_add(call.signature);
    let (mut hash, power) = (run.iter().fold(0, push), BASE.wrapping_pow(run.len() as u32));
    let rotate = |(at, call): (usize, &Call)| {
        let turned = push(hash, call).wrapping_sub(call.signature.wrapping_mul(power));
        (mixed(0, std::mem::replace(&mut hash, turned)), at)
    };
    run.iter().enumerate().map(rotate).min().unwrap_or_default()
}

pub struct Listener {
    /// The last calls, and how many there have been.
    calls: Vec<Call>,
    count: usize,
    /// By the hash of an anchor, the count when it last came.
    anchors: Vec<usize>,
    rhythm: Option<Rhythm>,
}

impl Default for Listener {
    fn default() -> Self {
        let calls = Vec::with_capacity(3 * MAX_CALLS);
        Self { calls, count: 0, anchors: vec![0; 1 << ANCHOR_BITS], rhythm: None }
    }
}

impl Listener {
    /// `None` for a call outside the rhythm. It allocates only when it finds a new rhythm.
    pub fn hear(&mut self, call: Call) -> Option<Beat> {
        if self.calls.len() == 3 * MAX_CALLS {
            self.calls.drain(..MAX_CALLS);
        }
        self.calls.push(call);
        self.count += 1;
        let anchor = self.calls.iter().rev().take(ANCHOR).map(|it| it.signature).fold(0, mixed);
        let last = &mut self.anchors[(anchor >> (u64::BITS - ANCHOR_BITS)) as usize];
        let length = self.count - std::mem::replace(last, self.count);

        let is_steady = |known: &Rhythm| {
            known.streak > known.calls.len() + ANCHOR
                && known.calls[known.next].signature == call.signature
        };
        if !self.rhythm.as_ref().is_some_and(is_steady)
            && let Some(run) = repeated(&self.calls, length)
            && self.rhythm.as_ref().is_none_or(|known| known.gives_way_to(run))
        {
            self.rhythm = Some(Rhythm::new(run));
        }
        self.rhythm.as_mut()?.follow(call)
    }
}

/// The last `length` calls, if the same ones came just before.
fn repeated(calls: &[Call], length: usize) -> Option<&[Call]> {
    let start = calls.len().checked_sub(2 * length).filter(|_| length <= MAX_CALLS)?;
    let (before, run) = calls[start..].split_at(length);
    before.iter().zip(run).rev().all(|(a, b)| a.signature == b.signature).then_some(run)
}

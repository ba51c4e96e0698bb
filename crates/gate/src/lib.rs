//! The part of stagger that runs inside a trainer.
//!
//! The API is [`Gate`]. The hidden items are shared with `stagger run`, the NCCL plugin and the
//! simulator, and change without notice.

#![warn(unreachable_pub)]

mod board;
mod held;
mod keeper;
mod pieces;
mod slot;
#[doc(hidden)]
pub mod slot_file;
mod summary;
#[doc(hidden)]
pub mod tally;
mod words;

use std::io::Write;
use std::time::{Duration, Instant, UNIX_EPOCH};

#[doc(hidden)]
pub use {
    board::{Board, Mark},
    keeper::{Keeper, OUT_OF_BOUNDS},
    pieces::Pieces,
    slot::{Lease, MAX_PERIOD_MS, Slot, Turns},
    slot_file::{Bells, Notice, Pulse, SLOT_FILE},
    summary::Summary,
};

/// The point in a training loop that waits for the job's slot.
///
/// Every rank may have one. It only ever waits in the process that `stagger run` made the leader,
/// and only while the job holds a slot or yields. There, when it is dropped, it writes one line to
/// standard error: iterations, mean time, time spent waiting, and slots missed.
///
/// ```
/// let mut gate = stagger_gate::Gate::new();
/// for _ in 0..3 {
///     // forward pass
///     gate.wait();
///     for _bucket in 0..4 {
///         // backward pass
///         gate.piece(|| { /* this bucket's all-reduce */ });
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Gate {
    keeper: Keeper,
    first_call: Option<Instant>,
    since_first_call: Duration,
    waited: Duration,
    held: Duration,
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}

impl Gate {
    pub fn new() -> Self {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (since_first_call, waited, held) = Default::default();
        Self { keeper: Keeper::new(variable), first_call: None, since_first_call, waited, held }
    }

    /// Waits for the job's turn, at most one period, and returns how long that was. Call it once
    /// in each iteration, just before communication starts.
    pub fn wait(&mut self) -> Duration {
        let Some(wait_ms) = self.keeper.pass(now_ms, &mut say) else { return Duration::ZERO };
        self.since_first_call = self.first_call.get_or_insert_with(Instant::now).elapsed();
        let wait = Duration::from_secs_f64(wait_ms / 1000.0);
        self.waited += wait;
        std::thread::sleep(wait);
        wait
    }

    /// Runs `send`, which sends one piece of the iteration's traffic and returns when that has
    /// gone. If the job yields, it first waits while a neighbour that ranks first is sending.
    /// [`Gate::wait`] must still be called in each iteration.
    pub fn piece<T>(&mut self, send: impl FnOnce() -> T) -> T {
        let Some(pieces) = self.keeper.pieces() else { return send() };
        self.held += pieces.begin(now_ms);
        let result = send();
        pieces.mark(Mark::End, now_ms());
        result
    }

    /// How long its pieces have waited in all.
    #[doc(hidden)]
    pub fn held(&self) -> Duration {
        self.held
    }

    /// The slot that it last kept to.
    #[doc(hidden)]
    pub fn slot(&self) -> Option<Slot> {
        self.keeper.slot
    }

    #[doc(hidden)]
    pub fn missed(&self) -> u64 {
        self.keeper.turns.missed
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if self.first_call.is_none() || !self.keeper.has_gate() {
            return;
        }
        let (iterations, waited, missed) = (self.keeper.count, self.waited, self.missed());
        let mean_ms = self.since_first_call.as_secs_f64() * 1000.0 / (iterations - 1).max(1) as f64;
        say(&Summary { iterations, mean_ms, waited, missed, yielded: self.held }.to_string());
    }
}

fn now_ms() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() * 1000.0
}

#[doc(hidden)]
pub fn say(text: &str) {
    let _ = std::io::stderr().write_all(format!("stagger: {text}\n").as_bytes());
}

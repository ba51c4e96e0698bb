//! The gate.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use super::job;
use super::slot_file::{Notice, Pulse, SLOT_FILE};
use crate::phase::{Slot, Turns};
use crate::time::now_ms;

/// The point in a training loop that waits for the job's slot.
///
/// Every rank may have one. It only ever waits in the process that `stagger run` made the leader,
/// and only while the job holds a slot that pays. There, when it is dropped, it writes one line to
/// standard error: iterations, mean time, time spent waiting, and slots missed.
///
/// ```
/// let mut gate = stagger::Gate::new();
/// for _ in 0..3 {
///     // forward pass
///     gate.wait();
///     // backward pass, with its all-reduce
/// }
/// ```
#[derive(Debug)]
pub struct Gate {
    file: Option<File>,
    turns: Turns,
    count: u64,
    /// Its first and its last call.
    span: Option<(Instant, Instant)>,
    waited: Duration,
    slot: Option<Slot>,
    said: Option<String>,
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}

impl Gate {
    pub fn new() -> Self {
        let leads = job::variable("LOCAL_RANK").is_none_or(|rank| rank == "0");
        let file = job::variable(SLOT_FILE)
            .and_then(|path| File::options().read(true).write(true).open(path).ok());
        let ours = |file: &File| {
            // Of several workers on the leader's node, the first takes the gate.
            leads
                && Notice::read(file).is_ok_and(|notice| Some(notice.job) == job::id())
                && file.try_lock().is_ok()
        };
        let (turns, waited) = Default::default();
        Self {
            file: file.filter(ours),
            turns,
            count: 0,
            span: None,
            waited,
            slot: None,
            said: None,
        }
    }

    /// Waits for the job's turn, at most one period, and returns how long that was. Call it once
    /// in each iteration, just before communication starts.
    pub fn wait(&mut self) -> Duration {
        let Some(file) = &self.file else { return Duration::ZERO };
        let (notice, arrived_ms) = (Notice::read(file).unwrap_or_default(), now_ms());
        let lease =
            notice.lease.filter(|lease| notice.closed && arrived_ms < lease.until_ms as f64);
        self.slot = lease.map(|lease| lease.slot).filter(Slot::is_sound);
        let released_ms = self.turns.pass(self.slot, arrived_ms);
        self.count += 1;
        let _ = Pulse {
            count: self.count as f64,
            arrived_ms,
            released_ms,
            missed: self.turns.missed as f64,
        }
        .write(file);
        if let Some(text) = notice.say.filter(|text| self.said.as_ref() != Some(text)) {
            let _ = writeln!(std::io::stderr(), "stagger: {text}");
            self.said = Some(text);
        }
        self.span = Some((self.span.map_or_else(Instant::now, |span| span.0), Instant::now()));
        let wait = Duration::from_secs_f64((released_ms - arrived_ms) / 1000.0);
        self.waited += wait;
        std::thread::sleep(wait);
        wait
    }

    /// The slot that it last kept to.
    pub(super) fn slot(&self) -> Option<Slot> {
        self.slot
    }

    pub(super) fn missed(&self) -> u64 {
        self.turns.missed
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let Some((first, last)) = self.span else { return };
        let mean_ms = (last - first).as_secs_f64() * 1000.0 / (self.count - 1).max(1) as f64;
        let (count, waited_s, missed) = (self.count, self.waited.as_secs_f64(), self.turns.missed);
        let _ = writeln!(
            std::io::stderr(),
            "stagger: {count} iterations, mean {mean_ms:.1} ms, waited {waited_s:.1} s, missed {missed} slots"
        );
    }
}

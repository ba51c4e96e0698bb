//! The gate, and the file through which it learns the slot.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{job, unix_ms};
use crate::phase::{Slot, Turns};
use crate::slurm::token::Lease;

pub(super) const SLOT_FILE: &str = "STAGGER_SLOT_FILE";
/// The file always has this size, so that one write replaces it all.
const NOTICE_BYTES: usize = 256;

#[derive(Deserialize, Serialize)]
pub(super) struct Notice {
    pub job: u32,
    pub lease: Option<Lease>,
}

impl Notice {
    pub fn write(&self, file: &File) -> io::Result<()> {
        file.write_all_at(format!("{:NOTICE_BYTES$}", serde_json::to_string(self)?).as_bytes(), 0)
    }

    fn read(file: &File) -> io::Result<Self> {
        let mut bytes = [0; NOTICE_BYTES];
        file.read_exact_at(&mut bytes, 0)?;
        Ok(serde_json::from_slice(&bytes)?)
    }
}

/// The point in a training loop that waits for the job's slot.
///
/// Every rank may have one. It only ever waits in the process that `stagger run` made the leader,
/// and only while the job holds a slot.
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
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}

impl Gate {
    pub fn new() -> Self {
        let file = job::variable(SLOT_FILE).and_then(|path| File::open(path).ok());
        let ours =
            |file: &File| Notice::read(file).is_ok_and(|notice| Some(notice.job) == job::id());
        Self { file: file.filter(ours), turns: Turns::default() }
    }

    /// Waits for the job's turn, at most one period, and returns how long that was. Call it once
    /// in each iteration, just before communication starts.
    pub fn wait(&mut self) -> Duration {
        let (slot, now_ms) = (self.slot(), unix_ms());
        let wait = Duration::from_secs_f64((self.turns.pass(slot, now_ms) - now_ms) / 1000.0);
        std::thread::sleep(wait);
        wait
    }

    /// The slot in force.
    pub(super) fn slot(&self) -> Option<Slot> {
        let lease = Notice::read(self.file.as_ref()?).ok()?.lease?;
        (lease.slot.is_sound() && unix_ms() < lease.until_ms as f64).then_some(lease.slot)
    }

    pub(super) fn missed(&self) -> u64 {
        self.turns.missed
    }
}

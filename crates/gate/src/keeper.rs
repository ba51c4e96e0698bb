//! What a gate decides, apart from its clock, its sleep and its output.
//!
//! The Python hook's `_gate.py` mirrors it, and `tests/gates/vectors.toml` holds both to the same
//! behaviour.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::held::Held;
use crate::pieces::Pieces;
use crate::{Mark, Notice, Pulse, SLOT_FILE, Slot, Turns, slot_file};

/// A first notice that is torn is read again, since nothing else says whose the file is.
const FIRST_READS: usize = 5;
pub const OUT_OF_BOUNDS: &str =
    "the job's slot has a period that is not between a millisecond and an hour, so it runs free";
const NO_BOARD: &str =
    "this gate cannot share memory and pipes with `stagger run`, so it does not yield";

/// Why this process is not the one that waits.
type Aside = &'static str;

#[derive(Debug)]
pub struct Keeper {
    /// The file is opened at the first pass, so that a process that never passes takes no gate.
    unopened: Option<String>,
    held: Option<Held>,
    process: u32,
    /// Where the follower's descriptors are, until its bells have been tried.
    folder: Option<PathBuf>,
    pieces: Option<Pieces>,
    ids: Vec<String>,
    node: Option<String>,
    notice: Notice,
    said: Option<String>,
    pub(crate) turns: Turns,
    pub(crate) count: u64,
    pub(crate) slot: Option<Slot>,
}

/// The job's id and, in a heterogeneous job, those of all its components.
fn job_ids(variable: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let Some(first) = variable("SLURM_JOB_ID") else { return Vec::new() };
    let of_group = |group: u8| variable(&format!("SLURM_JOB_ID_HET_GROUP_{group}"));
    let components: Vec<String> = (0..=u8::MAX).map_while(of_group).collect();
    if components.contains(&first) { components } else { vec![first] }
}

impl Keeper {
    /// `variable` gives those that are set and not empty.
    pub fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let leads = variable("LOCAL_RANK").is_none_or(|rank| rank == "0");
        Self {
            unopened: variable(SLOT_FILE).filter(|_| leads),
            held: None,
            process: 0,
            folder: None,
            pieces: None,
            node: variable("SLURMD_NODENAME"),
            ids: job_ids(variable),
            notice: Notice::default(),
            said: None,
            turns: Turns::default(),
            count: 0,
            slot: None,
        }
    }

    /// How long to wait: at most a period, and not past the end of the lease. `None` in a process
    /// that does not have the gate.
    pub fn pass(&mut self, now_ms: impl Fn() -> f64, say: &mut dyn FnMut(&str)) -> Option<f64> {
        if let Err(why) = self.read() {
            (self.slot, self.held, self.pieces) = (None, None, None);
            say(&format!("this gate never waits: {why}"));
        }
        let (file, arrived_ms) = (self.held.as_ref()?.file()?, now_ms());
        let Notice { lease, closed, .. } = self.notice;
        let mut lease = lease.filter(|lease| closed && arrived_ms < lease.until_ms as f64);
        let unsound = lease.take_if(|lease| !lease.slot.is_sound()).map(|_| OUT_OF_BOUNDS);
        let text = unsound.or(self.notice.say.as_deref());
        if let Some(text) = text.filter(|&text| self.said.as_deref() != Some(text)) {
            say(text);
            self.said = Some(text.into());
        }
        self.slot = lease.map(|lease| lease.slot);
        let until_ms = lease.map_or(arrived_ms, |lease| lease.until_ms as f64);
        let released_ms = self.turns.pass(self.slot, arrived_ms).min(until_ms);
        self.count += 1;
        let (count, missed) = (self.count as f64, self.turns.missed as f64);
        let _ = Pulse { count, arrived_ms, released_ms, missed }.write(file);
        if let Some(folder) = self.folder.take_if(|_| self.notice.pieces) {
            self.pieces = Pieces::open(&folder, file);
            if self.pieces.is_none() {
                say(NO_BOARD);
            }
        }
        self.pieces().inspect(|pieces| pieces.mark(Mark::Lap, arrived_ms));
        Some(released_ms - arrived_ms)
    }

    pub(crate) fn has_gate(&self) -> bool {
        self.held.is_some() && self.process == std::process::id()
    }

    /// The last notice stands while the follower is in the middle of writing one.
    fn read(&mut self) -> Result<(), Aside> {
        if let Some(path) = self.unopened.take() {
            return self.take(path.as_ref());
        }
        let Some(held) = &self.held else { return Ok(()) };
        if !self.has_gate() {
            return Err("this process was forked from the one that has the gate");
        }
        let file = held.file().ok_or("the program has closed the slot file")?;
        Notice::read(file).map_or(Ok(()), |notice| self.accept(notice))
    }

    fn take(&mut self, path: &Path) -> Result<(), Aside> {
        let held = Held::open(path, slot_file::LINK);
        let file = held.as_ref().and_then(Held::file).ok_or(
            "STAGGER_SLOT_FILE names no slot file on this node; put `stagger run` after srun",
        )?;
        let pause = |_: &_| std::thread::sleep(Duration::from_millis(1));
        let notice = (0..FIRST_READS).find_map(|_| Notice::read(file).inspect_err(pause).ok());
        self.accept(notice.ok_or("the slot file cannot be read")?)?;
        // Of several workers on the leader's node, the first takes the gate.
        file.try_lock().or(Err("another gate of this job already waits for its slot"))?;
        (self.held, self.process) = (held, std::process::id());
        self.folder = path.parent().map(Path::to_owned);
        Ok(())
    }

    fn accept(&mut self, notice: Notice) -> Result<(), Aside> {
        if !self.ids.contains(&notice.job.to_string()) {
            return Err("STAGGER_SLOT_FILE is another job's; start this one with `stagger run`");
        }
        if self.node.is_some() && notice.node.is_some() && self.node != notice.node {
            return Err("STAGGER_SLOT_FILE is another node's; put `stagger run` after srun");
        }
        self.notice = notice;
        Ok(())
    }

    /// `None` unless this process has the gate and the job has neighbours to yield to.
    pub(crate) fn pieces(&self) -> Option<&Pieces> {
        self.pieces.as_ref().filter(|_| self.notice.pieces && self.has_gate())
    }
}

//! What the simulator asks of a network, and what it gets back.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use stagger_gate::Slot;

use super::traffic::Traffic;
use crate::fabric::LinkId;
use crate::message::Report;
use crate::pace::{JobId, Peers};

pub trait Network {
    fn now_ms(&self) -> f64;

    fn start(&mut self, id: JobId, traffic: Arc<Traffic>, iterations: f64);

    /// The controller has a new slot or new peers for a job, which learns of them at its next poll.
    fn publish(&mut self, id: JobId, slot: Option<Slot>, peers: Option<Peers>);

    /// Runs until a job has done its iterations, and names it, or else until `until_ms`. It may
    /// stop early for a report.
    fn advance(&mut self, until_ms: f64) -> Option<JobId>;

    /// What a job has reported since the last call.
    fn take_report(&mut self) -> Option<Report> {
        None
    }

    fn stop(&mut self, id: JobId) -> Tally;
}

/// What happened to a job over some time.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub times: Vec<Time>,
    pub iterations: f64,
    /// The time lost to each link.
    pub lost_ms: Vec<(LinkId, f64)>,
    /// How often its gate made it wait.
    pub holds: f64,
    /// What the same iterations would have taken in all on a private network.
    pub private_ms: f64,
}

/// An iteration time, and the number of iterations that it stands for.
#[derive(Clone, Copy, Debug)]
pub struct Time {
    pub ms: f32,
    pub count: f32,
}

impl Time {
    pub fn once(ms: f64) -> Self {
        Self { ms: ms as f32, count: 1.0 }
    }
}

impl Tally {
    pub fn lose(&mut self, link: LinkId, lost_ms: f64) {
        match self.lost_ms.iter_mut().find(|entry| entry.0 == link) {
            Some(entry) => entry.1 += lost_ms,
            None => self.lost_ms.push((link, lost_ms)),
        }
    }

    pub fn add(&mut self, other: &Self, times: f64) {
        self.times
            .extend(other.times.iter().map(|&it| Time { count: it.count * times as f32, ..it }));
        self.iterations += other.iterations * times;
        self.holds += other.holds * times;
        self.private_ms += other.private_ms * times;
        other.lost_ms.iter().for_each(|&(link, lost_ms)| self.lose(link, lost_ms * times));
    }

    /// Leaves out the first iterations, and their share of the losses and the holds.
    pub fn skip(&mut self, count: usize) {
        let kept = 1.0 - count as f64 / self.iterations;
        self.times.drain(..count);
        self.iterations -= count as f64;
        self.holds *= kept;
        self.lost_ms.iter_mut().for_each(|lost| lost.1 *= kept);
    }

    pub fn total_ms(&self) -> f64 {
        self.times.iter().map(|time| f64::from(time.ms) * f64::from(time.count)).sum()
    }

    pub fn mean_ms(&self) -> f64 {
        self.total_ms() / self.iterations.max(f64::MIN_POSITIVE)
    }

    /// The least time that 99% of the iterations do not exceed.
    pub fn p99_ms(&mut self) -> f64 {
        self.times.sort_unstable_by(|a, b| b.ms.total_cmp(&a.ms));
        let mut above = 0.0;
        let found = self.times.iter().find(|time| {
            above += f64::from(time.count);
            above > self.iterations * 0.01 + 1e-9
        });
        found.map_or(0.0, |time| time.ms.into())
    }
}

/// When each job is next due. An entry counts only while the job still has its stamp.
#[derive(Default)]
pub(crate) struct Agenda {
    /// Times that are not negative sort as their bits do.
    heap: BinaryHeap<Reverse<(u64, JobId, u64)>>,
    stamps: u64,
}

impl Agenda {
    /// Returns the entry's stamp.
    pub(crate) fn push(&mut self, at_ms: f64, id: JobId) -> u64 {
        self.stamps += 1;
        if at_ms.is_finite() {
            self.heap.push(Reverse((at_ms.to_bits(), id, self.stamps)));
        }
        self.stamps
    }

    pub(crate) fn pop(
        &mut self,
        until_ms: f64,
        stamp_of: impl Fn(JobId) -> Option<u64>,
    ) -> Option<(f64, JobId)> {
        while let Some(&Reverse((bits, id, stamp))) = self.heap.peek()
            && f64::from_bits(bits) <= until_ms
        {
            self.heap.pop();
            if stamp_of(id) == Some(stamp) {
                return Some((f64::from_bits(bits), id));
            }
        }
        None
    }
}

//! A network for weeks of history, of which no one could follow every iteration.
//!
//! Between two changes in its neighbourhood a job's iterations are all alike. So at each change a
//! few of them are run in full, by [`Exact`], and stand for the rest. Slots take effect at once.
//!
//! In a long history a job sees hundreds of changes. There it is sampled when it starts and then
//! by the clock, at moments that do not depend on the changes and so favour none of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use stagger_gate::Slot;

use super::crowd::{Crowd, Habit};
use super::exact::{Exact, Gates};
use super::network::{Agenda, Network, Tally};
use super::traffic::{Lanes, Traffic};
use crate::base::stats::mean;
use crate::pace::{JobId, Peers};
use crate::profile::Stragglers;

/// The most jobs in a sample, unless one job alone has more rivals.
const MAX_SAMPLED: usize = 6;
/// Iterations that run before a sample counts, so that gates have found their slots.
const WARM_UP: f64 = 2.0;
/// The same where jobs yield, which first learn their pieces and run some laps free.
const YIELDING_WARM_UP: f64 = 16.0;
/// Over the running jobs' mean age, there is one round of samples for so many iterations in one.
const ITERATIONS_A_ROUND: f64 = 4.0;
/// More rivals than this are a [`Crowd`], unless the job keeps step with some.
const FEW: usize = 3;

struct Runner {
    traffic: Arc<Traffic>,
    slot: Option<Slot>,
    peers: Option<Peers>,
    iterations: f64,
    started_ms: f64,
    /// It has stood for the job since `since_ms`.
    sample: Tally,
    habit: Habit,
    since_ms: f64,
    stamp: u64,
    tally: Tally,
}

impl Runner {
    fn progress(&mut self, now_ms: f64) {
        if now_ms > self.since_ms {
            self.tally.add(&self.sample, (now_ms - self.since_ms) / self.sample.total_ms());
        }
        self.since_ms = now_ms;
    }
}

#[derive(Default)]
pub(super) struct Sampled {
    now_ms: f64,
    stragglers: Stragglers,
    /// The iterations in a sample.
    length: f64,
    runners: FxHashMap<JobId, Runner>,
    /// The jobs that have no sample yet, and those whose samples are out of date.
    started: BTreeSet<JobId>,
    changed: BTreeSet<JobId>,
    round_ms: f64,
    lanes: Lanes,
    agenda: Agenda,
}

impl Sampled {
    pub(super) fn new(stragglers: Stragglers, length: u32) -> Self {
        Self { stragglers, length: length.into(), ..Self::default() }
    }

    fn rivals(&self, id: JobId) -> Vec<JobId> {
        self.lanes.rivals(id, &self.runners[&id].traffic)
    }

    fn disturb(&mut self, id: JobId) {
        self.changed.extend(self.rivals(id));
        self.changed.insert(id);
    }

    /// When the changed jobs are next sampled.
    fn next_round_ms(&mut self) -> f64 {
        if self.round_ms <= self.now_ms {
            let ages_ms = self.runners.values().map(|runner| self.now_ms - runner.started_ms);
            let step_ms = mean(ages_ms) * ITERATIONS_A_ROUND / self.length;
            let wait_ms = step_ms - (self.now_ms - self.round_ms) % step_ms;
            self.round_ms = self.now_ms + if step_ms >= 1.0 { wait_ms } else { 0.0 };
        }
        self.round_ms
    }

    /// Samples a job. In a `round`, also every changed job whose rivals all fit in the same sample.
    fn sample(&mut self, focus: JobId, round: bool) {
        let (rivals, runner) = (self.rivals(focus), &self.runners[&focus]);
        if rivals.len() > FEW && runner.slot.is_none() && runner.peers.is_none() {
            let seen = |id| (id, &*self.runners[&id].traffic, &self.runners[&id].habit);
            let (rivals, salt) = (rivals.into_iter().map(seen).collect(), self.now_ms.to_bits());
            let crowd = Crowd { lanes: &self.lanes, rivals, stragglers: self.stragglers, salt };
            return self.adopt(focus, crowd.sample(&runner.traffic, self.length as usize), 0);
        }
        let (mut members, mut measured) = (vec![focus], Vec::new());
        let mut next = 0;
        while let Some(&id) = members.get(next) {
            if id == focus || round && self.changed.contains(&id) {
                let mut unseen = self.rivals(id);
                unseen.retain(|rival| !members.contains(rival));
                if id == focus || members.len() + unseen.len() <= MAX_SAMPLED {
                    members.extend(unseen);
                    measured.push(id);
                }
            }
            next += 1;
        }

        let mut exact = Exact::new(self.stragglers, Gates::Obedient);
        let periods_ms = measured.iter().map(|id| self.runners[id].traffic.ideal_ms());
        let (period_ms, count) = (periods_ms.fold(0.0, f64::max), measured.len());
        exact.salt = self.now_ms.to_bits();
        let yields = members.iter().any(|id| self.runners[id].peers.is_some());
        let warm_up = if yields { YIELDING_WARM_UP } else { WARM_UP };
        let warm_ms = if members.len() > 1 { warm_up * period_ms } else { 0.0 };
        for &id in &members {
            let runner = &self.runners[&id];
            let warm_up = (warm_ms / runner.traffic.alone_ms).round();
            let iterations =
                if measured.contains(&id) { warm_up + self.length } else { f64::INFINITY };
            exact.start(id, runner.traffic.clone(), iterations);
            exact.publish(id, runner.slot, runner.peers);
        }
        // A job that has its sample goes on sending until all have theirs.
        for _ in 0..count {
            let id = exact.advance(f64::INFINITY).expect("a measured job is still running");
            let sample = exact.prolong(id);
            let warm_up = (sample.iterations - self.length) as usize;
            self.adopt(id, sample, warm_up);
        }
    }

    /// `sample` has a job's iterations from its first, and the first `warm_up` do not count.
    fn adopt(&mut self, id: JobId, mut sample: Tally, warm_up: usize) {
        let runner = self.runners.get_mut(&id).expect("only running jobs are sampled");
        sample.skip(warm_up);
        let private_ms = runner.traffic.private_times_ms(self.stragglers).skip(warm_up);
        sample.private_ms = private_ms.take(sample.times.len()).sum();
        runner.progress(self.now_ms);
        let left = (runner.iterations - runner.tally.iterations).max(0.0);
        runner.stamp = self.agenda.push(self.now_ms + left * sample.mean_ms(), id);
        (runner.habit, runner.sample) = (Habit::new(&runner.traffic, &sample), sample);
        self.changed.remove(&id);
        self.started.remove(&id);
    }
}

impl Network for Sampled {
    fn now_ms(&self) -> f64 {
        self.now_ms
    }

    fn start(&mut self, id: JobId, traffic: Arc<Traffic>, iterations: f64) {
        self.lanes.insert(id, &traffic);
        let (sample, tally, since_ms) = (Tally::default(), Tally::default(), self.now_ms);
        let habit = Habit::new(&traffic, &sample);
        let runner = Runner {
            habit,
            traffic,
            slot: None,
            peers: None,
            iterations,
            started_ms: since_ms,
            sample,
            since_ms,
            stamp: 0,
            tally,
        };
        self.runners.insert(id, runner);
        self.started.insert(id);
        self.disturb(id);
    }

    fn publish(&mut self, id: JobId, slot: Option<Slot>, peers: Option<Peers>) {
        let runner = self.runners.get_mut(&id).expect("only running jobs are named");
        if (runner.slot, runner.peers) != (slot, peers) {
            (runner.slot, runner.peers) = (slot, peers);
            self.disturb(id);
        }
    }

    fn advance(&mut self, until_ms: f64) -> Option<JobId> {
        // The samples of jobs that start together depend on each other.
        if self.started.len() > FEW {
            Vec::from_iter(self.started.clone())
                .repeat(FEW)
                .into_iter()
                .for_each(|id| self.sample(id, false));
        }
        let mut round_ms =
            if self.changed.is_empty() { f64::INFINITY } else { self.next_round_ms() };
        loop {
            if round_ms <= self.now_ms && !self.changed.is_empty() {
                while let Some(id) = self.changed.pop_first() {
                    self.sample(id, true);
                }
            }
            while let Some(id) = self.started.pop_first() {
                self.sample(id, false);
            }
            if self.changed.is_empty() {
                round_ms = f64::INFINITY;
            }
            let stop_ms = until_ms.min(round_ms);
            let due =
                self.agenda.pop(stop_ms, |id| self.runners.get(&id).map(|runner| runner.stamp));
            self.now_ms = due.map_or(stop_ms, |due| due.0);
            if due.is_some() || stop_ms == until_ms {
                return due.map(|due| due.1);
            }
        }
    }

    fn stop(&mut self, id: JobId) -> Tally {
        self.disturb(id);
        self.changed.remove(&id);
        self.started.remove(&id);
        let mut runner = self.runners.remove(&id).expect("only running jobs are named");
        self.lanes.remove(id, &runner.traffic);
        runner.progress(self.now_ms);
        runner.tally
    }
}

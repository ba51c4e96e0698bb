//! Every iteration of every job, from event to event.
//!
//! A job computes, passes its gate, sends, computes again, and so on. One that yields sends in
//! pieces, and may hold back before each. Whenever one starts or stops sending, the rates of all
//! that it is connected to through busy lanes are shared out anew.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use stagger_gate::{Mark, Slot};

use super::leader::Leader;
use super::network::{Agenda, Network, Tally, Time};
use super::post::Post;
use super::runner::{Runner, State};
use super::share::{self, Sender};
use super::traffic::{LaneLoad, Lanes, Sending, Traffic};
use crate::message::Report;
use crate::pace::{JobId, Peers};
use crate::profile::Stragglers;

/// One burst of one job, for a timeline.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub job: JobId,
    pub from_ms: f64,
    pub to_ms: f64,
}

/// Who decides whether a gate is closed.
#[derive(Clone, Copy, Default)]
pub enum Gates {
    /// No one: a job keeps to its slot at once, come what may. One that has peers gets an agent all
    /// the same, whose reports no one hears.
    #[default]
    Obedient,
    /// The job's agent, which polls for its token so often.
    Agents { poll: Duration },
}

#[derive(Default)]
pub struct Exact {
    now_ms: f64,
    stragglers: Stragglers,
    gates: Gates,
    report: Option<Report>,
    /// The phases at which jobs start depend on it, besides their own seeds.
    pub salt: u64,
    /// Iterations that end before this are not counted.
    pub warm_ms: f64,
    /// Filled if it is `Some`.
    pub timeline: Option<Vec<Span>>,
    pub post: Post,
    runners: FxHashMap<JobId, Runner>,
    lanes: Lanes,
    agenda: Agenda,
    scratch: (Vec<JobId>, Vec<Sender>, Vec<(usize, LaneLoad)>),
}

impl Exact {
    pub fn new(stragglers: Stragglers, gates: Gates) -> Self {
        Self { stragglers, gates, ..Self::default() }
    }

    /// Lets a job that has done its iterations go on for ever, and returns its tally so far.
    pub fn prolong(&mut self, id: JobId) -> Tally {
        let runner = self.runner(id);
        let tally = std::mem::take(&mut runner.tally);
        (runner.iterations, runner.state) = (f64::INFINITY, State::Launching);
        self.step(id);
        tally
    }

    fn runner(&mut self, id: JobId) -> &mut Runner {
        self.runners.get_mut(&id).expect("only running jobs are named")
    }

    fn wake(&mut self, id: JobId, state: State, at_ms: f64) {
        let stamp = self.agenda.push(at_ms, id);
        let runner = self.runner(id);
        (runner.state, runner.stamp) = (state, stamp);
    }

    /// Looks up again whom a job contends with, and where.
    fn meet(&mut self, id: JobId) {
        let runner = self.runners.get_mut(&id).expect("only running jobs are named");
        let tight = |load: &&LaneLoad| !self.lanes.contenders(load).is_empty();
        let bursts = runner.traffic.bursts.iter();
        runner.contended =
            bursts.map(|b| b.loads.iter().filter(tight).copied().collect()).collect();
        runner.rivals = self.lanes.rivals(id, &runner.traffic);
    }

    /// Moves a job on to its next state. Returns whether it has done its iterations.
    fn step(&mut self, id: JobId) -> bool {
        let (now_ms, warm_ms) = (self.now_ms, self.warm_ms);
        let runner = self.runners.get_mut(&id).expect("only running jobs are named");
        match runner.state {
            State::Computing if runner.step == 0 && !runner.traffic.bursts.is_empty() => {
                let release_ms = match &mut runner.leader {
                    Some(leader) => leader.pass(&mut runner.turns, now_ms, &mut self.post),
                    None => runner.turns.pass(runner.slot, now_ms),
                };
                runner.tally.holds += f64::from(release_ms > now_ms);
                let report = runner.leader.as_mut().and_then(|leader| leader.report.take());
                self.report = report.filter(|_| matches!(self.gates, Gates::Agents { .. }));
                self.wake(id, State::AtGate, release_ms);
            }
            State::Computing | State::AtGate if runner.step < runner.traffic.bursts.len() => {
                runner.pieces_left = runner.pieces();
                self.offer_piece(id);
            }
            State::Holding => self.offer_piece(id),
            State::Sending => {
                runner.progress(now_ms);
                runner.mark(now_ms, Mark::End, &mut self.post);
                runner.pieces_left -= 1;
                if runner.pieces_left > 0 {
                    self.offer_piece(id);
                } else {
                    runner.step += 1;
                    let until_ms = now_ms + runner.gaps_ms[runner.step];
                    self.fall_silent(id, State::Computing, until_ms);
                }
            }
            state => {
                if state == State::Launching || runner.iteration_start_ms < warm_ms {
                    runner.tally.lost_ms.clear();
                    runner.tally.holds = 0.0;
                } else {
                    runner.tally.times.push(Time::once(now_ms - runner.iteration_start_ms));
                    runner.tally.iterations += 1.0;
                }
                if runner.tally.iterations >= runner.iterations {
                    return true;
                }
                runner.gaps_ms.clear();
                runner.gaps_ms.extend(runner.noise.iteration(&runner.traffic.gaps_ms));
                (runner.step, runner.iteration_start_ms) = (0, now_ms);
                let until_ms = now_ms + runner.gaps_ms[0];
                self.wake(id, State::Computing, until_ms);
            }
        }
        false
    }

    /// A job is ready to send a piece, and does unless it is to hold back.
    fn offer_piece(&mut self, id: JobId) {
        let runner = self.runners.get_mut(&id).expect("only running jobs are named");
        let (now_ms, until_ms, before) = (self.now_ms, runner.hold_until_ms(), runner.state);
        if until_ms > now_ms {
            if before != State::Holding {
                runner.since_ms = now_ms;
                runner.mark(now_ms, Mark::Hold, &mut self.post);
            }
            return self.fall_silent(id, State::Holding, until_ms);
        }
        if before == State::Holding {
            runner.end_hold(now_ms);
        }
        runner.mark(now_ms, Mark::Begin, &mut self.post);
        runner.left_ms = runner.traffic.bursts[runner.step].length_ms / f64::from(runner.pieces());
        if before == State::Sending {
            let until_ms = now_ms + runner.left_ms / runner.speed;
            return self.wake(id, State::Sending, until_ms);
        }
        (runner.state, runner.since_ms, runner.speed) = (State::Sending, now_ms, 0.0);
        if let Some(timeline) = &mut self.timeline {
            timeline.push(Span { job: id, from_ms: now_ms, to_ms: f64::INFINITY });
        }
        self.share_around(id);
    }

    fn fall_silent(&mut self, id: JobId, state: State, until_ms: f64) {
        let runner = self.runner(id);
        let was_sending = runner.state == State::Sending;
        runner.bottleneck = None;
        self.wake(id, state, until_ms);
        if was_sending {
            if let Some(span) = self.timeline.iter_mut().flatten().rfind(|span| span.job == id) {
                span.to_ms = self.now_ms;
            }
            self.share_around(id);
        }
    }

    /// Hands over the next announcement. Returns false if there is none by `until_ms`.
    fn deliver(&mut self, until_ms: f64) -> bool {
        let Some((at_ms, id, word)) = self.post.take(until_ms) else { return false };
        self.now_ms = at_ms;
        if let Some(runner) = self.runners.get_mut(&id) {
            runner.leader.iter_mut().for_each(|leader| leader.hear(at_ms, word));
            if runner.state == State::Holding {
                self.offer_piece(id);
            }
        }
        true
    }

    fn share_around(&mut self, origin: JobId) {
        let (mut ids, mut senders, mut loads) = std::mem::take(&mut self.scratch);
        let is_sending = |id: &JobId| self.runners[id].state == State::Sending;
        ids.push(origin);
        let mut next = 0;
        while let Some(id) = ids.get(next) {
            for rival in self.runners[id].rivals.iter().filter(|rival| is_sending(rival)) {
                if !ids.contains(rival) {
                    ids.push(*rival);
                }
            }
            next += 1;
        }
        ids.retain(is_sending);
        for (at, runner) in ids.iter().map(|id| &self.runners[id]).enumerate() {
            let Sending { alone: speed, bottleneck, .. } = runner.traffic.bursts[runner.step];
            senders.push(Sender { speed, bottleneck, settled: false });
            loads.extend(runner.contended[runner.step].iter().map(|&load| (at, load)));
        }
        if ids.len() > 1 {
            share::fill(&mut senders, &mut loads);
        }
        let now_ms = self.now_ms;
        for (id, Sender { speed, bottleneck, .. }) in ids.drain(..).zip(senders.drain(..)) {
            let runner = self.runner(id);
            if runner.speed != speed {
                runner.progress(now_ms);
                (runner.speed, runner.bottleneck) = (speed, bottleneck);
                let until_ms = now_ms + runner.left_ms / speed;
                self.wake(id, State::Sending, until_ms);
            }
        }
        loads.clear();
        self.scratch = (ids, senders, loads);
    }
}

impl Network for Exact {
    fn now_ms(&self) -> f64 {
        self.now_ms
    }

    fn start(&mut self, id: JobId, traffic: Arc<Traffic>, iterations: f64) {
        self.lanes.insert(id, &traffic);
        let runner = Runner::new(traffic, iterations, self.stragglers, self.now_ms, self.salt);
        let first_ms = runner.first_poll_ms;
        self.runners.insert(id, runner);
        self.wake(id, State::Launching, first_ms);
        self.meet(id);
        self.runner(id).rivals.clone().into_iter().for_each(|rival| self.meet(rival));
    }

    fn publish(&mut self, id: JobId, slot: Option<Slot>, peers: Option<Peers>) {
        let (now_ms, gates) = (self.now_ms, self.gates);
        let Runner { slot: kept, leader, first_poll_ms, polls, .. } = self.runner(id);
        let poll_ms = match gates {
            Gates::Agents { poll } => 1000.0 * poll.as_secs_f64(),
            Gates::Obedient if peers.is_some() => f64::INFINITY,
            Gates::Obedient => return *kept = slot,
        };
        let new = || Box::new(Leader::new(id, *first_poll_ms, poll_ms, polls.clone()));
        leader.get_or_insert_with(new).publish(now_ms, slot, peers);
    }

    fn advance(&mut self, until_ms: f64) -> Option<JobId> {
        loop {
            let stamp = |id| self.runners.get(&id).map(|runner| runner.stamp);
            let Some((at_ms, id)) = self.agenda.pop(until_ms.min(self.post.next_ms()), stamp)
            else {
                if self.deliver(until_ms) {
                    continue;
                }
                self.now_ms = until_ms;
                return None;
            };
            self.now_ms = at_ms;
            if self.step(id) {
                return Some(id);
            } else if self.report.is_some() {
                return None;
            }
        }
    }

    fn take_report(&mut self) -> Option<Report> {
        self.report.take()
    }

    fn stop(&mut self, id: JobId) -> Tally {
        let runner = self.runners.remove(&id).expect("only running jobs are named");
        self.lanes.remove(id, &runner.traffic);
        runner.rivals.iter().for_each(|&rival| self.meet(rival));
        if runner.state == State::Sending {
            runner.rivals.iter().for_each(|&rival| self.share_around(rival));
        }
        runner.tally
    }
}

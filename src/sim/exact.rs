//! Every iteration of every job, from event to event.
//!
//! A job computes, passes its gate, sends, computes again, and so on. Whenever one starts or stops
//! sending, the rates of all that it is connected to through busy lanes are shared out anew.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use stagger_gate::Turns;

use super::network::{Agenda, Network, Tally, Told};
use super::share::{self, Sender};
use super::traffic::{LaneLoad, Lanes, Traffic};
use crate::agent::judge::{Judge, Lap};
use crate::fabric::LinkId;
use crate::pace::JobId;
use crate::profile::Stragglers;
use crate::profile::noise::Noise;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Launching,
    Computing,
    AtGate,
    Sending,
}

struct Runner {
    traffic: Arc<Traffic>,
    rivals: Vec<JobId>,
    /// By burst, its loads on the lanes that can overfill.
    contended: Vec<Vec<LaneLoad>>,
    noise: Noise,
    state: State,
    /// The gap or burst that it is in.
    step: usize,
    gaps_ms: Vec<f64>,
    iteration_start_ms: f64,
    iterations: f64,
    /// While it sends: the work that was left at `since_ms`, and how fast that goes.
    left_ms: f64,
    since_ms: f64,
    speed: f64,
    bottleneck: Option<LinkId>,
    stamp: u64,
    turns: Turns,
    judge: Judge,
    /// When it last reached its gate, and when it left it.
    passed_ms: Option<(f64, f64)>,
    told: Told,
    published: Told,
    next_poll_ms: f64,
    polls: fastrand::Rng,
    tally: Tally,
}

impl Runner {
    /// Books what it has sent and lost up to now.
    fn progress(&mut self, now_ms: f64) {
        let elapsed_ms = now_ms - std::mem::replace(&mut self.since_ms, now_ms);
        self.left_ms = (self.left_ms - elapsed_ms * self.speed).max(0.0);
        if let Some(link) = self.bottleneck {
            self.tally
                .lose(link, elapsed_ms * (1.0 - self.speed / self.traffic.bursts[self.step].ideal));
        }
    }

    fn poll(&mut self, now_ms: f64, every_ms: f64) {
        while self.next_poll_ms <= now_ms {
            self.told = self.published;
            self.next_poll_ms += every_ms * (0.75 + 0.5 * self.polls.f64());
        }
    }
}

/// One burst of one job, for a timeline.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub job: JobId,
    pub from_ms: f64,
    pub to_ms: f64,
}

pub struct Exact {
    now_ms: f64,
    stragglers: Stragglers,
    poll_ms: f64,
    /// The phases at which jobs start depend on it, besides their own seeds.
    pub salt: u64,
    /// Iterations that end before this are not counted.
    pub warm_ms: f64,
    /// Filled if it is `Some`.
    pub timeline: Option<Vec<Span>>,
    runners: FxHashMap<JobId, Runner>,
    lanes: Lanes,
    agenda: Agenda,
    scratch: (Vec<JobId>, Vec<Sender>, Vec<(usize, LaneLoad)>),
}

impl Exact {
    /// With an infinite `poll_ms`, jobs keep to their first slots from the start, come what may.
    pub fn new(stragglers: Stragglers, poll_ms: f64) -> Self {
        Self {
            now_ms: 0.0,
            stragglers,
            poll_ms,
            salt: 0,
            warm_ms: 0.0,
            timeline: None,
            runners: FxHashMap::default(),
            lanes: Lanes::default(),
            agenda: Agenda::default(),
            scratch: Default::default(),
        }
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
        let (now_ms, warm_ms, poll_ms) = (self.now_ms, self.warm_ms, self.poll_ms);
        let judged = poll_ms.is_finite();
        let runner = self.runner(id);
        match runner.state {
            State::Computing if runner.step == 0 && !runner.traffic.bursts.is_empty() => {
                runner.poll(now_ms, poll_ms);
                let slot = runner.told.slot;
                let allowed = if judged { runner.judge.allow(slot) } else { slot };
                let release_ms = runner.turns.pass(allowed, now_ms);
                runner.tally.holds += f64::from(release_ms > now_ms);
                // The job's measurement of its own period is taken to be right.
                let before = runner.passed_ms.replace((now_ms, release_ms));
                if let Some((arrived_ms, left_ms)) = before.filter(|_| judged) {
                    let lap = Lap { waited_ms: left_ms - arrived_ms, worked_ms: now_ms - left_ms };
                    runner.judge.observe(slot, lap, runner.traffic.alone_ms);
                }
                self.wake(id, State::AtGate, release_ms);
            }
            State::Computing | State::AtGate if runner.step < runner.traffic.bursts.len() => {
                (runner.state, runner.since_ms) = (State::Sending, now_ms);
                (runner.left_ms, runner.speed) =
                    (runner.traffic.bursts[runner.step].length_ms, 0.0);
                if let Some(timeline) = &mut self.timeline {
                    timeline.push(Span { job: id, from_ms: now_ms, to_ms: f64::INFINITY });
                }
                self.share_around(id);
            }
            State::Sending => {
                runner.progress(now_ms);
                (runner.step, runner.bottleneck) = (runner.step + 1, None);
                let until_ms = now_ms + runner.gaps_ms[runner.step];
                self.wake(id, State::Computing, until_ms);
                if let Some(span) = self.timeline.iter_mut().flatten().rfind(|span| span.job == id)
                {
                    span.to_ms = now_ms;
                }
                self.share_around(id);
            }
            state => {
                if state == State::Launching || runner.iteration_start_ms < warm_ms {
                    runner.tally.lost_ms.clear();
                    runner.tally.holds = 0.0;
                } else {
                    runner.tally.times_ms.push(((now_ms - runner.iteration_start_ms) as f32, 1.0));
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
            let (speed, bottleneck) = runner.traffic.bursts[runner.step].alone;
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
        let mut polls = fastrand::Rng::with_seed(!traffic.seed ^ self.salt);
        // Jobs that all start in phase would flatter any scheduler.
        let first_ms = self.now_ms + polls.f64() * traffic.ideal_ms();
        self.lanes.insert(id, &traffic);
        let runner = Runner {
            rivals: Vec::new(),
            contended: Vec::new(),
            noise: Noise::new(traffic.seed, traffic.jitter, self.stragglers),
            state: State::Launching,
            step: 0,
            gaps_ms: Vec::new(),
            iteration_start_ms: first_ms,
            iterations,
            left_ms: 0.0,
            since_ms: first_ms,
            speed: 0.0,
            bottleneck: None,
            stamp: 0,
            turns: Turns::default(),
            judge: Judge::default(),
            passed_ms: None,
            told: Told::default(),
            published: Told::default(),
            next_poll_ms: first_ms,
            polls,
            tally: Tally::default(),
            traffic,
        };
        self.runners.insert(id, runner);
        self.wake(id, State::Launching, first_ms);
        self.meet(id);
        self.runner(id).rivals.clone().into_iter().for_each(|rival| self.meet(rival));
    }

    fn publish(&mut self, id: JobId, told: Told) {
        let (now_ms, poll_ms) = (self.now_ms, self.poll_ms);
        let runner = self.runner(id);
        runner.poll(now_ms, poll_ms);
        runner.published = told;
    }

    fn advance(&mut self, until_ms: f64) -> Option<JobId> {
        while let Some((at_ms, id)) =
            self.agenda.pop(until_ms, |id| self.runners.get(&id).map(|runner| runner.stamp))
        {
            self.now_ms = at_ms;
            if self.step(id) {
                return Some(id);
            }
        }
        self.now_ms = until_ms;
        None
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

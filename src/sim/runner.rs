//! One job of an [`Exact`](super::exact::Exact) network.

use std::sync::Arc;

use stagger_gate::{Mark, Slot, Turns};

use super::leader::Leader;
use super::network::Tally;
use super::post::Post;
use super::traffic::{LaneLoad, Traffic};
use crate::fabric::LinkId;
use crate::pace::JobId;
use crate::profile::Stragglers;
use crate::profile::activity::Stretch;
use crate::profile::noise::Noise;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Launching,
    Computing,
    AtGate,
    /// For a neighbour, before a piece.
    Holding,
    Sending,
}

pub(super) struct Runner {
    pub traffic: Arc<Traffic>,
    pub rivals: Vec<JobId>,
    /// By burst, its loads on the lanes that can overfill.
    pub contended: Vec<Vec<LaneLoad>>,
    pub noise: Noise,
    pub state: State,
    /// The gap or burst that it is in.
    pub step: usize,
    /// Of that burst, with the one that it is at.
    pub pieces_left: u32,
    pub gaps_ms: Vec<f64>,
    pub iteration_start_ms: f64,
    pub iterations: f64,
    /// While it sends: the work that was left at `since_ms`, and how fast that goes.
    pub left_ms: f64,
    pub since_ms: f64,
    pub speed: f64,
    pub bottleneck: Option<LinkId>,
    pub stamp: u64,
    pub turns: Turns,
    /// What its gate keeps to, unless it has a leader.
    pub slot: Option<Slot>,
    /// From its first token on.
    pub leader: Option<Box<Leader>>,
    pub first_poll_ms: f64,
    pub polls: fastrand::Rng,
    pub tally: Tally,
}

impl Runner {
    pub(super) fn new(
        traffic: Arc<Traffic>,
        iterations: f64,
        stragglers: Stragglers,
        now_ms: f64,
        salt: u64,
    ) -> Self {
        let mut polls = fastrand::Rng::with_seed(!traffic.seed ^ salt);
        // Jobs that all start in phase would flatter any scheduler.
        let first_ms = now_ms + polls.f64() * traffic.ideal_ms();
        Self {
            rivals: Vec::new(),
            contended: Vec::new(),
            noise: Noise::new(traffic.seed, traffic.jitter, stragglers),
            state: State::Launching,
            step: 0,
            pieces_left: 0,
            gaps_ms: Vec::new(),
            iteration_start_ms: first_ms,
            iterations,
            left_ms: 0.0,
            since_ms: first_ms,
            speed: 0.0,
            bottleneck: None,
            stamp: 0,
            turns: Turns::default(),
            slot: None,
            leader: None,
            first_poll_ms: first_ms,
            polls,
            tally: Tally::default(),
            traffic,
        }
    }

    /// Of each burst in this iteration. Unless it yields, they can be taken as one.
    pub(super) fn pieces(&self) -> u32 {
        if self.leader.as_ref().is_some_and(|leader| leader.marks) {
            self.traffic.pieces
        } else {
            1
        }
    }

    pub(super) fn hold_until_ms(&self) -> f64 {
        self.leader
            .as_ref()
            .filter(|leader| leader.marks)
            .map_or(0.0, |leader| leader.hold_until_ms)
    }

    pub(super) fn mark(&mut self, now_ms: f64, mark: Mark, post: &mut Post) {
        self.leader.iter_mut().for_each(|leader| leader.mark(now_ms, mark, post));
    }

    /// Books a hold that ends now as lost to a link that it contends for.
    pub(super) fn end_hold(&mut self, now_ms: f64) {
        if let Some(load) = self.contended[self.step].first() {
            self.tally.lose(load.lane.link, now_ms - self.since_ms);
        }
    }

    /// Books what it has sent and lost up to now.
    pub(super) fn progress(&mut self, now_ms: f64) {
        let from_ms = std::mem::replace(&mut self.since_ms, now_ms);
        let elapsed_ms = now_ms - from_ms;
        if let Some(leader) = &mut self.leader {
            let gbps = self.speed * self.traffic.bursts[self.step].gbps;
            leader.sent(Stretch { from_ms, to_ms: now_ms, gbps });
        }
        self.left_ms = (self.left_ms - elapsed_ms * self.speed).max(0.0);
        if let Some(link) = self.bottleneck {
            self.tally
                .lose(link, elapsed_ms * (1.0 - self.speed / self.traffic.bursts[self.step].ideal));
        }
    }
}

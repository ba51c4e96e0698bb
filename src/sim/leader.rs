//! A simulated job's leader: the [`Agent`] that `stagger run` drives, with the gate, the port
//! counters and the polls that it would have on a node.

use std::time::Duration;

use stagger_gate::{Lease, Notice, Pulse, Slot, Turns};

use crate::agent::{Action, Agent, Event};
use crate::base::time::UnixTime;
use crate::message::{Report, Token};
use crate::profile::activity::{self, Stretch};

/// The counters are read so often in an iteration: as on a node, for one of 200 ms.
const SAMPLES: usize = 50;

#[derive(Default)]
pub(super) struct Leader {
    agent: Agent,
    notice: Notice,
    pulse: Pulse,
    /// Since the gate was last passed.
    sent: Vec<Stretch>,
    /// A token that the next poll will bring.
    unread: Option<Box<Token>>,
    next_poll_ms: f64,
    poll_ms: f64,
    polls: fastrand::Rng,
    /// What the controller is yet to hear.
    pub report: Option<Report>,
}

impl Leader {
    pub(super) fn new(first_poll_ms: f64, poll_ms: f64, polls: fastrand::Rng) -> Self {
        Self { next_poll_ms: first_poll_ms, poll_ms, polls, ..Self::default() }
    }

    /// The controller has written a token. Its lease never lapses.
    pub(super) fn publish(&mut self, now_ms: f64, slot: Option<Slot>) {
        self.poll(now_ms);
        let lease = slot.map(|slot| Lease { slot, until_ms: u64::MAX });
        self.unread = Some(Box::new(Token { lease, ..Token::default() }));
    }

    pub(super) fn sent(&mut self, stretch: Stretch) {
        self.sent.push(stretch);
    }

    /// The job reaches its gate. Returns when it may pass.
    pub(super) fn pass(&mut self, turns: &mut Turns, now_ms: f64) -> f64 {
        self.poll(now_ms);
        let slot = self.notice.lease.filter(|_| self.notice.closed).map(|lease| lease.slot);
        let released_ms = turns.pass(slot, now_ms);
        if self.agent.measuring().is_some() {
            let from_ms = self.pulse.released_ms;
            let edge =
                |at: usize| now_ms - (now_ms - from_ms) * (SAMPLES - at) as f64 / SAMPLES as f64;
            let rates = activity::resample(&self.sent, from_ms, now_ms, SAMPLES);
            let now = moment(now_ms);
            for (at, gbps) in rates.into_iter().enumerate() {
                self.tell(
                    now,
                    Event::Sent(Stretch { from_ms: edge(at), to_ms: edge(at + 1), gbps }),
                );
            }
        }
        self.sent.clear();
        let (count, missed) = (self.pulse.count + 1.0, turns.missed as f64);
        self.pulse = Pulse { count, arrived_ms: now_ms, released_ms, missed };
        self.tell(moment(now_ms), Event::Pulse(self.pulse));
        released_ms
    }

    fn poll(&mut self, now_ms: f64) {
        while self.next_poll_ms <= now_ms {
            if let Some(token) = self.unread.take() {
                self.tell(moment(now_ms), Event::Token(Some(token)));
            }
            self.next_poll_ms += self.poll_ms * (0.75 + 0.5 * self.polls.f64());
        }
    }

    fn tell(&mut self, now: UnixTime, event: Event) {
        for action in self.agent.handle(now, event) {
            match action {
                Action::Notice(notice) => self.notice = notice,
                Action::Report(report) => self.report = Some(report),
            }
        }
    }
}

fn moment(ms: f64) -> UnixTime {
    UnixTime(Duration::from_secs_f64(ms / 1000.0))
}

//! A simulated job's leader: the [`Agent`] that `stagger run` drives, with the gate, the port
//! counters and the polls that it would have on a node.

use std::time::Duration;

use stagger_gate::{Lease, Mark, Notice, Pulse, Slot, Turns};

use super::post::Post;
use crate::agent::{Action, Agent, Event};
use crate::base::time::UnixTime;
use crate::message::{Announcement, Peer, Report, Token, YieldLease};
use crate::pace::{JobId, Peers};
use crate::profile::activity::{self, Stretch};

/// The counters are read so often in an iteration: as on a node, for one of 200 ms.
const SAMPLES: usize = 50;
/// What a poll takes.
const ASKING_MS: f64 = 100.0;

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
    peers: Vec<JobId>,
    /// What they are yet to be sent.
    announcement: Option<Announcement>,
    /// Whether the gate marks its pieces in this iteration, and until when it holds the next.
    pub marks: bool,
    pub hold_until_ms: f64,
}

impl Leader {
    pub(super) fn new(job: JobId, first_poll_ms: f64, poll_ms: f64, polls: fastrand::Rng) -> Self {
        let agent = Agent::new(Notice { job, ..Notice::default() });
        Self { agent, next_poll_ms: first_poll_ms, poll_ms, polls, ..Self::default() }
    }

    /// The controller has written a token. Its lease never lapses.
    pub(super) fn publish(&mut self, now_ms: f64, slot: Option<Slot>, peers: Option<Peers>) {
        self.poll(now_ms);
        let lease = slot.map(|slot| Lease { slot, until_ms: u64::MAX });
        let poll_s = (self.poll_ms / 1000.0) as u32;
        let yielding = peers.map(|peers| YieldLease {
            port: 0,
            peers: peers.jobs().map(|job| Peer { job, node: String::new(), port: 0 }).collect(),
            free_stretch: peers.free_stretch,
            until_ms: u64::MAX,
        });
        self.unread = Some(Box::new(Token { lease, yielding, poll_s, ..Token::default() }));
    }

    pub(super) fn mark(&mut self, now_ms: f64, mark: Mark, post: &mut Post) {
        if self.marks {
            self.tell(moment(now_ms), Event::Mark(mark, now_ms));
            if let Some(word) = self.announcement.take() {
                self.peers.iter().for_each(|&peer| post.send(now_ms, peer, word));
            }
        }
    }

    pub(super) fn hear(&mut self, now_ms: f64, word: Announcement) {
        let is_peer = self.peers.contains(&word.job);
        self.tell(moment(now_ms), if is_peer { Event::Peer(word) } else { Event::Stranger });
    }

    pub(super) fn sent(&mut self, stretch: Stretch) {
        self.sent.push(stretch);
    }

    /// The job reaches its gate. Returns when it may pass.
    pub(super) fn pass(&mut self, turns: &mut Turns, now_ms: f64, post: &mut Post) -> f64 {
        self.poll(now_ms);
        self.marks = self.notice.pieces;
        self.mark(now_ms, Mark::Lap, post);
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
                self.peers =
                    token.yielding.iter().flat_map(|it| &it.peers).map(|it| it.job).collect();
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
                Action::Hold(until_ms) => self.hold_until_ms = until_ms,
                Action::Announce(word) => self.announcement = Some(word),
                Action::Poll => self.next_poll_ms = self.next_poll_ms.min(now.ms() + ASKING_MS),
            }
        }
    }
}

fn moment(ms: f64) -> UnixTime {
    UnixTime(Duration::from_secs_f64(ms / 1000.0))
}

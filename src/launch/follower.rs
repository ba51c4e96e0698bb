//! What the leader's companion does: it gives the [`Agent`] its clock, its counters, the slot file,
//! a channel to the controller and, while the job yields, its peers.

use std::cell::RefCell;
use std::fs::File;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use stagger_gate::{Notice, Pulse};

use super::channel::Channel;
use super::counters::Counters;
use super::gate_link::GateLink;
use super::peers::{Addresses, Peers};
use crate::agent::{Action, Agent, Event};
use crate::base::clock::now;
use crate::message::Report;
use crate::pace::NoYield;

/// The counters are read so often in an iteration, within these bounds on the time between.
const SAMPLES: u32 = 400;
const SHORTEST_SAMPLE: Duration = Duration::from_millis(4);
const LONGEST_SAMPLE: Duration = Duration::from_millis(100);
const WATCH_EVERY: Duration = Duration::from_millis(20);
const UNKNOWN_HOST: &str =
    "the name of a neighbour's node has no IPv4 address here, so the job does not yield with it";
const FLOODED: &str =
    "the job's UDP port is flooded, and it holds back for no one while that lasts";

/// With no channel, the first lease is all there is.
pub(super) fn follow(
    file: &File,
    first: &Notice,
    channel: Option<Channel>,
    poll: Duration,
    alive: &dyn Fn() -> bool,
) {
    let ((errands, outbox), (inbox, news)) = (mpsc::channel(), mpsc::channel());
    if let Some(channel) = channel {
        let job = first.job;
        // Names are looked up on the thread that may wait.
        let known = RefCell::new(Addresses::default());
        let tell = move |event: Event| {
            let lease =
                if let Event::Token(Some(token)) = &event { token.yielding.as_ref() } else { None };
            let addresses = lease.map(|lease| known.borrow().renewed(lease));
            known.replace(addresses.clone().unwrap_or_default());
            let _ = inbox.send((event, addresses));
        };
        std::thread::spawn(move || channel.serve(job, poll, &outbox, &tell));
    }
    let (agent, mut counters) = (Agent::new(first.clone()), Counters::open());
    let mut follower =
        Follower { agent, errands, unwritten: None, peers: Peers::new(), gate: None };
    while alive() {
        let lap = follower.agent.measuring();
        match lap {
            Some(_) => counters
                .sample(now().ms())
                .into_iter()
                .for_each(|it| follower.tell(Event::Sent(it))),
            None => counters.pause(),
        }
        follower.tell(Pulse::read(file).map_or(Event::Tick, Event::Pulse));
        // After the pulse, by whose count the agent tells whether the gate has read its last line.
        for (event, addresses) in news.try_iter() {
            if let Some(addresses) = addresses {
                if !addresses.is_complete() {
                    follower.tell(Event::Say(UNKNOWN_HOST));
                }
                follower.peers.addresses = addresses;
            }
            if let Event::Token(Some(token)) = &event {
                counters.adapters = token.adapters.unwrap_or(1);
            }
            follower.tell(event);
        }
        follower.tend(file);
        let sample = |lap: Duration| (lap / SAMPLES).clamp(SHORTEST_SAMPLE, LONGEST_SAMPLE);
        follower.relay(Instant::now() + lap.map_or(WATCH_EVERY, sample));
    }
}

struct Follower {
    agent: Agent,
    errands: mpsc::Sender<Option<Report>>,
    unwritten: Option<Notice>,
    peers: Peers,
    /// From the first time that the job has peers.
    gate: Option<GateLink>,
}

impl Follower {
    fn tell(&mut self, event: Event) {
        for action in self.agent.handle(now(), event) {
            match action {
                Action::Notice(notice) => self.unwritten = Some(notice),
                Action::Report(report) => _ = self.errands.send(Some(report)),
                Action::Poll => _ = self.errands.send(None),
                Action::Hold(until_ms) => self.gate.iter().for_each(|gate| gate.hold(until_ms)),
                Action::Announce(word) => self.peers.announce(&word),
            }
        }
    }

    fn tend(&mut self, file: &File) {
        if self.gate.is_none() && self.unwritten.as_ref().is_some_and(|notice| notice.pieces) {
            // Without it, the gate says so.
            self.gate = GateLink::new(file).ok();
        }
        if self.peers.is_flooded() {
            self.tell(Event::Say(FLOODED));
        }
        if self.peers.tend(self.agent.listens(now())).is_err() {
            self.tell(Event::CannotYield(NoYield::NoPort));
        }
        self.unwritten.take_if(|notice| notice.write(file).is_ok());
    }

    /// Hands the agent the gate's marks and the peers' announcements as they come.
    fn relay(&mut self, until: Instant) {
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            let (marks, patience) = self.agent.patience(now());
            let has_news = self.gate.as_ref().is_some_and(|gate| gate.hush(marks));
            let wait = if has_news { Duration::ZERO } else { left.min(patience) };
            let sources = self.gate.iter().map(GateLink::descriptor).chain(self.peers.descriptor());
            let mut sources: Vec<_> =
                sources.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
            let _ = ppoll(&mut sources, Some(wait.into()), None);
            // A peer's word is to be weighed against the piece that the job is at by now.
            for (mark, at_ms) in self.gate.as_mut().map(GateLink::marks).unwrap_or_default() {
                self.tell(Event::Mark(mark, at_ms));
            }
            while let Some(event) = self.peers.receive() {
                self.tell(event);
            }
        }
    }
}

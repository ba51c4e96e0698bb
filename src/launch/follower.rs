//! What the leader's companion does: it gives the [`Agent`] its clock, its counters, the slot file,
//! what the NCCL plugin has seen, a channel to the controller and, while the job yields, its peers.

use std::cell::RefCell;
use std::fs::File;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use stagger_gate::{Notice, Pulse};

use super::channel::Channel;
use super::companion::Command;
use super::counters::Counters;
use super::gate_link::GateLink;
use super::nccl::Watch;
use super::output::Output;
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

pub(super) struct Follower<'a> {
    agent: Agent,
    file: &'a File,
    /// The agent's last notice, and what the slot file holds.
    notice: Notice,
    written: Notice,
    errands: Option<mpsc::Sender<Option<Report>>>,
    peers: Peers,
    gate: GateLink,
    /// If the NCCL plugin is to be loaded.
    watch: Option<Watch>,
    counters: Counters,
    output: Output,
}

impl<'a> Follower<'a> {
    /// `first` is what `file` holds.
    pub(super) fn new(
        first: Notice,
        file: &'a File,
        gate: GateLink,
        watch: Option<Watch>,
        output: Output,
        unordered: bool,
    ) -> Self {
        let (mut agent, notice, written) = (Agent::new(first.clone()), first.clone(), first);
        agent.unordered = unordered;
        let (peers, counters) = (Peers::new(), Counters::open());
        Self { agent, file, notice, written, errands: None, peers, gate, watch, counters, output }
    }

    /// With no channel, the first lease is all there is.
    pub(super) fn follow(mut self, channel: Option<Channel>, poll: Duration, command: &Command) {
        let ((errands, outbox), (inbox, news)) = (mpsc::channel(), mpsc::channel());
        if let Some(channel) = channel {
            let job = self.notice.job;
            // Names are looked up on the thread that may wait.
            let known = RefCell::new(Addresses::default());
            let tell = move |event: Event| {
                let token = if let Event::Token(token) = &event { token.as_ref() } else { None };
                let lease = token.and_then(|token| token.yielding.as_ref());
                let addresses = lease.map(|lease| known.borrow().renewed(lease));
                known.replace(addresses.clone().unwrap_or_default());
                let _ = inbox.send((event, addresses));
            };
            std::thread::spawn(move || channel.serve(job, poll, &outbox, &tell));
            self.errands = Some(errands);
        }
        while command.runs() {
            let lap = self.agent.measuring();
            self.sample(lap.is_some());
            self.feel_pulse(false);
            // After the pulse, by whose count the agent tells whether the gate has read its last line.
            news.try_iter().for_each(|(event, addresses)| self.hear(event, addresses));
            self.tend();
            let sample = |lap: Duration| (lap / SAMPLES).clamp(SHORTEST_SAMPLE, LONGEST_SAMPLE);
            self.relay(Instant::now() + lap.map_or(WATCH_EVERY, sample), command);
        }
        // Slurm is about to kill what is left of the step.
        self.feel_pulse(true);
        self.watch.iter().filter_map(Watch::summary).for_each(|line| self.output.say(&line));
    }

    fn tell(&mut self, event: Event) {
        for action in self.agent.handle(now(), event) {
            match action {
                Action::Notice(notice) => self.notice = notice,
                Action::Report(report) => _ = self.errands.as_ref().map(|it| it.send(Some(report))),
                Action::Poll => _ = self.errands.as_ref().map(|it| it.send(None)),
                Action::Hold(until_ms) => self.gate.hold(until_ms),
                Action::Announce(word) => self.peers.announce(&word),
            }
        }
    }

    /// NCCL's own count is of this job alone, so it stands before the node's.
    fn sample(&mut self, is_wanted: bool) {
        if !is_wanted {
            self.watch.iter_mut().for_each(Watch::pause);
            return self.counters.pause();
        }
        let now_ms = now().ms();
        let events = self.watch.as_mut().and_then(|watch| watch.sample(now_ms));
        let of_node = || Vec::from_iter(self.counters.sample(now_ms).map(Event::Sent));
        events.unwrap_or_else(of_node).into_iter().for_each(|event| self.tell(event));
    }

    fn feel_pulse(&mut self, has_ended: bool) {
        let pulse = Pulse::read(self.file);
        let tended = self.watch.as_mut().map(|watch| watch.tend(pulse, now().ms()));
        let (news, pulse) = tended.unwrap_or((Vec::new(), pulse));
        self.output.tend(pulse.is_some_and(|pulse| pulse.count > 0.0), has_ended);
        news.into_iter()
            .chain([pulse.map_or(Event::Tick, Event::Pulse)])
            .for_each(|it| self.tell(it));
    }

    fn hear(&mut self, event: Event, addresses: Option<Addresses>) {
        if let Some(addresses) = addresses {
            if !addresses.is_complete() {
                self.tell(Event::Say(UNKNOWN_HOST));
            }
            self.peers.addresses = addresses;
        }
        if let Event::Token(Some(token)) = &event {
            (self.counters.adapters, self.output.is_tagged) = (token.adapters.unwrap_or(1), true);
        }
        self.tell(event);
    }

    fn tend(&mut self) {
        if self.peers.is_flooded() {
            self.tell(Event::Say(FLOODED));
        }
        if self.peers.tend(self.agent.listens(now())).is_err() {
            self.tell(Event::CannotYield(NoYield::NoPort));
        }
        if self.watch.as_ref().is_some_and(|watch| watch.has_gate) {
            self.notice.say.iter().for_each(|line| self.output.say(line));
        }
        let notice = self.watch.as_ref().map_or(self.notice.clone(), |it| it.post(&self.notice));
        if notice != self.written && notice.write(self.file).is_ok() {
            self.written = notice;
        }
    }

    /// Hands the agent the gate's marks and the peers' announcements as they come.
    fn relay(&mut self, until: Instant, command: &Command) {
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            let (marks, patience) = self.agent.patience(now());
            let wait = if self.gate.hush(marks) { Duration::ZERO } else { left.min(patience) };
            let sources =
                [command.descriptor(), Some(self.gate.descriptor()), self.peers.descriptor()];
            let mut sources: Vec<_> = sources
                .into_iter()
                .flatten()
                .map(|it| PollFd::new(it, PollFlags::POLLIN))
                .collect();
            let _ = ppoll(&mut sources, Some(wait.into()), None);
            if command.descriptor().is_some() && sources[0].any() == Some(true) {
                return;
            }
            // A peer's word is to be weighed against the piece that the job is at by now.
            for (mark, at_ms) in self.gate.marks() {
                self.tell(Event::Mark(mark, at_ms));
            }
            while let Some(event) = self.peers.receive() {
                self.tell(event);
            }
        }
    }
}

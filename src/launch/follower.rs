//! What the leader's companion does: it gives the [`Agent`] its clock, its counters, the slot file
//! and a channel to the controller.

use std::fs::File;
use std::sync::mpsc;
use std::time::Duration;

use stagger_gate::{Notice, Pulse};

use super::channel::Channel;
use super::counters::Counters;
use crate::agent::{Action, Agent, Event};
use crate::base::clock::now;

/// The counters are read so often in an iteration, within these bounds on the time between.
const SAMPLES: u32 = 400;
const SHORTEST_SAMPLE: Duration = Duration::from_millis(4);
const LONGEST_SAMPLE: Duration = Duration::from_millis(100);
const WATCH_EVERY: Duration = Duration::from_millis(20);

/// With no channel, the first lease is all there is.
pub(super) fn follow(
    file: &File,
    first: &Notice,
    channel: Option<Channel>,
    poll: Duration,
    alive: &dyn Fn() -> bool,
) {
    let ((reports, outbox), (inbox, news)) = (mpsc::channel(), mpsc::channel());
    if let Some(channel) = channel {
        let job = first.job;
        std::thread::spawn(move || channel.serve(job, poll, &outbox, &inbox));
    }
    let (mut agent, mut counters, mut unwritten) =
        (Agent::new(first.clone()), Counters::open(), None);
    while alive() {
        let (mut events, lap) = (Vec::new(), agent.measuring());
        match lap {
            Some(_) => events.extend(counters.sample(now().ms()).map(Event::Sent)),
            None => counters.pause(),
        }
        events.push(Pulse::read(file).map_or(Event::Tick, Event::Pulse));
        // After the pulse, by whose count the agent tells whether the gate has read its last line.
        events.extend(news.try_iter());
        for action in events.into_iter().flat_map(|event| agent.handle(now(), event)) {
            match action {
                Action::Notice(notice) => unwritten = Some(notice),
                Action::Report(report) => _ = reports.send(report),
            }
        }
        unwritten.take_if(|notice| notice.write(file).is_ok());
        let sample = |lap: Duration| (lap / SAMPLES).clamp(SHORTEST_SAMPLE, LONGEST_SAMPLE);
        std::thread::sleep(lap.map_or(WATCH_EVERY, sample));
    }
}

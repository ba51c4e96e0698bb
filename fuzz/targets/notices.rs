//! Datagrams from a peer, through the parser and the agent of a job that yields.
#![no_main]

use stagger::internal::{Action, Agent, Announcement, Event, Peer, Token, UnixTime, YieldLease};
use stagger_gate::Mark;

const PERIOD_MS: u64 = 40;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let peers = vec![Peer { job: 0, node: String::new(), port: 0 }];
    let yielding = Some(YieldLease { port: 0, peers, free_stretch: 1.5, until_ms: u64::MAX });
    let mut agent = Agent::default();
    agent.handle(
        UnixTime::from_ms(0),
        Event::Token(Some(Token { yielding, ..Token::default() }.into())),
    );
    let marks = [Mark::Lap, Mark::Begin, Mark::End, Mark::End].into_iter().cycle();
    for ((datagram, mark), step) in bytes.chunks(24).zip(marks).zip(1..) {
        let now = UnixTime::from_ms(step * PERIOD_MS / 4);
        let word = Announcement::parse(datagram);
        word.inspect(|word| assert!(datagram.starts_with(&word.bytes())));
        for event in word.map(Event::Peer).into_iter().chain([Event::Mark(mark, now.ms())]) {
            for action in agent.handle(now, event) {
                if let Action::Hold(until_ms) = action {
                    assert!(until_ms <= now.ms() + PERIOD_MS as f64);
                }
            }
        }
    }
});

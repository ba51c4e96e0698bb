//! Histories of slurmctld, through the whole C API.
#![no_main]

#[path = "../../tests/host/mod.rs"]
mod host;

use std::time::Duration;

use host::{Call, counting, events};

/// The fuzzer's instruments make the code about so many times slower.
const SLOWER: u32 = 5;
const UNDER_LOCK: Duration = Duration::from_millis(20);
const ON_THE_WORKER: Duration = Duration::from_millis(400);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    counting::reset();
    let host = events::play(bytes);
    assert!(counting::counts().peak < 256 << 20, "{:?}", counting::counts());
    for (&call, cost) in host.costs.borrow().iter() {
        let budget = if call < Call::Load { UNDER_LOCK } else { ON_THE_WORKER };
        assert!(cost.longest < SLOWER * budget, "{call:?} took {:?}", cost.longest);
    }
});

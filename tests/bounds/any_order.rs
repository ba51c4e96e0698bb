//! Seeded histories, of the kind that the fuzz target `c_api` searches.

use crate::host::{Call, counting, events};

/// `STAGGER_SEEDS=FROM..TO` tries others.
fn seeds() -> std::ops::Range<u64> {
    let given = std::env::var("STAGGER_SEEDS").unwrap_or("0..120".into());
    let (from, to) = given.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn no_history_breaks_a_rule_or_takes_much_memory() {
    let mut paced = 0;
    for seed in seeds() {
        let mut bytes = [0; 400];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        println!("seed {seed}");
        counting::reset();
        let host = events::play(&bytes);
        assert!(counting::counts().peak < 128 << 20, "{:?}", counting::counts());
        for (&call, cost) in host.costs.borrow().iter().filter(|it| *it.0 < Call::Load) {
            assert!(cost.bytes < 64 << 20, "{call:?} asked for {} bytes", cost.bytes);
        }
        let journal = std::fs::read_to_string(host.folder.path().join("stagger/decisions.jsonl"));
        paced += usize::from(journal.is_ok_and(|lines| lines.contains("\"paced\"")));
    }
    assert!(paced > 0, "the histories never reach the planner");
}

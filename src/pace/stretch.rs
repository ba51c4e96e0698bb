//! How much longer a burst takes while others share its link.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::fabric::Link;

/// What one job's pinned flows on one link lose, by the count and the rate of all flows there. Few
/// sums occur, each is dear to work out, and the planner's budget bounds their number.
pub(super) type Collisions = RefCell<FxHashMap<[u64; 2], f64>>;

/// The flows of one job on one link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Flows {
    pub gbps: f64,
    pub count: f64,
}

impl Flows {
    pub(super) fn each_gbps(self) -> f64 {
        self.gbps / self.count
    }
}

/// Marks a link that is overfull although this job's small flows get through.
const BARELY: f64 = 1.0 + 1e-6;

/// The factor on `own`'s time, when flows share the link fairly. `others` come in ascending order
/// of their rate for each flow.
pub(super) fn on_link(
    link: Link,
    own: Flows,
    others: impl Iterator<Item = Flows> + Clone,
    known: &Collisions,
) -> f64 {
    let add = |sum: Flows, next: Flows| Flows {
        gbps: sum.gbps + next.gbps,
        count: sum.count + next.count,
    };
    let all = others.clone().fold(own, add);
    // What its flows do to each other is already in the length of its burst. Others may meet
    // them on the way up and on the way down.
    let among = |flows: Flows| {
        let expected = || link.collisions(own.count, flows.count, flows.each_gbps(), 2.0);
        *known
            .borrow_mut()
            .entry([flows.count, flows.gbps].map(f64::to_bits))
            .or_insert_with(expected)
    };
    let hashed = if link.lanes == 1 { 1.0 } else { (among(all) / among(own)).max(1.0) };
    if all.gbps <= link.gbps * (1.0 + 1e-9) {
        return hashed;
    }
    // Flows that want less than an equal share get it all, and the rest split what remains.
    let (mut gbps, mut count) = (link.gbps, all.count);
    for flows in others {
        if flows.each_gbps() * count > gbps {
            break;
        }
        gbps -= flows.gbps;
        count -= flows.count;
    }
    (own.each_gbps() * count / gbps).max(BARELY).max(hashed)
}

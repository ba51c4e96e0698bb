//! How much longer a burst takes while others share its link.

use crate::fabric::Link;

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
pub(super) fn on_link(link: Link, own: Flows, others: impl Iterator<Item = Flows> + Clone) -> f64 {
    let add = |sum: Flows, next: Flows| Flows {
        gbps: sum.gbps + next.gbps,
        count: sum.count + next.count,
    };
    let all = others.clone().fold(own, add);
    let hashed = if link.lanes > 1 { collisions(link, own, all) } else { 1.0 };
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

/// The expected factor on the unluckiest of a job's flows, when each flow is hashed to one lane.
fn collisions(link: Link, own: Flows, all: Flows) -> f64 {
    let lanes = f64::from(link.lanes);
    let fill = all.each_gbps() * lanes / link.gbps;
    if all.count > 128.0 {
        let mean = all.count / lanes;
        return (fill * (mean + (2.0 * mean * own.count.min(lanes).ln()).sqrt())).max(1.0);
    }
    // The number of other flows in a lane is binomial.
    let others = all.count - 1.0;
    let mut chance = (1.0 - 1.0 / lanes).powf(others);
    let (mut at_most, mut worst_at_most, mut expected) = (0.0, 0.0, 0.0);
    for sharers in (0..=others as u32).map(f64::from) {
        at_most += chance;
        let worst: f64 = f64::powi(at_most, own.count.min(lanes) as i32);
        expected += (worst - worst_at_most) * (fill * (sharers + 1.0)).max(1.0);
        worst_at_most = worst;
        chance *= (others - sharers) / (sharers + 1.0) / (lanes - 1.0);
    }
    expected.max(1.0)
}

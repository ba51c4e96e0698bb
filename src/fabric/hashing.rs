//! What flows can expect to lose when each is pinned to one of a link's cables.

use itertools::Itertools;

use super::{Fabric, Link, Load};

/// With more flows than this on a rail, their number on a cable is taken to be normal.
const MAX_COUNTED_FLOWS: f64 = 128.0;

impl Fabric {
    /// The expected factor on the time of a burst that has the fabric to itself.
    pub(crate) fn collisions(&self, loads: &[Load]) -> f64 {
        let pinned = |load: &Load| {
            let link = self.link(load.link).filter(|link| link.lanes > 1)?;
            Some((*link, load.flows, load.gbps))
        };
        let key = |(link, flows, gbps): &(Link, u32, f64)| {
            (link.lanes, *flows, link.gbps.to_bits(), gbps.to_bits())
        };
        let kinds = loads.iter().filter_map(pinned).sorted_unstable_by_key(key).dedup_with_count();
        let expected = |(links, (link, flows, gbps)): (usize, (Link, u32, f64))| {
            let flows = f64::from(flows);
            link.collisions(flows, flows, gbps / flows, links as f64)
        };
        kinds.map(expected).fold(1.0, f64::max)
    }
}

impl Link {
    /// The expected factor on the time of the unluckiest of a job's `own` flows, among `all` flows
    /// of `each_gbps`. The job meets the same on `links` links like this one.
    pub(crate) fn collisions(&self, own: f64, all: f64, each_gbps: f64, links: f64) -> f64 {
        if self.lanes == 1 {
            return 1.0;
        }
        let fill = each_gbps * f64::from(self.lanes) / self.gbps;
        let tries = own.min(self.lanes.into()) * links;
        // Flows on different rails never meet.
        let rails = f64::from(self.rails);
        let cables = f64::from(self.lanes) / rails;
        let (own, all) = ((own / rails).ceil(), (all / rails).ceil());
        if all > MAX_COUNTED_FLOWS {
            let mean = all / cables;
            return (fill * (mean + (2.0 * mean * tries.ln()).sqrt())).max(1.0);
        }
        // The number of other flows on a flow's cable is binomial.
        let others = all - 1.0;
        let mut chance = (1.0 - 1.0 / cables).powf(others);
        let (mut at_most, mut worst_at_most, mut expected) = (0.0, 0.0, 0.0);
        for sharers in (0..=others as u32).map(f64::from) {
            at_most += chance;
            // The job's own flows on a fuller cable are unlucky together, and count as one try.
            let together = 1.0 + (sharers + 1.0) * (own - 1.0) / others.max(1.0);
            let worst = f64::powf(at_most, (tries / together).max(1.0));
            expected += (worst - worst_at_most) * (fill * (sharers + 1.0)).max(1.0);
            worst_at_most = worst;
            if worst > 1.0 - 1e-6 {
                break;
            }
            chance *= (others - sharers) / (sharers + 1.0) / (cables - 1.0);
        }
        expected.max(1.0)
    }
}

//! Max-min fair sharing among flows, where a collective goes at the pace of its slowest flow.

use super::traffic::LaneLoad;
use crate::fabric::LinkId;

/// A job that is sending.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sender {
    /// On the way in, its speed alone; on the way out, its fair speed.
    pub speed: f64,
    pub bottleneck: Option<LinkId>,
    pub settled: bool,
}

/// Progressive filling: the lane that can give its flows least settles the jobs that it holds
/// back, and what they leave on other lanes goes to the rest. Each load names its sender.
pub(super) fn fill(senders: &mut [Sender], loads: &mut [(usize, LaneLoad)]) {
    let wish = |senders: &[Sender], (at, load): &(usize, LaneLoad)| {
        senders[*at].speed * load.gbps / load.flows
    };
    loads.sort_unstable_by(|a, b| {
        a.1.lane.cmp(&b.1.lane).then_with(|| wish(senders, a).total_cmp(&wish(senders, b)))
    });
    let lanes = || loads.chunk_by(|a, b| a.1.lane == b.1.lane).filter(|lane| lane.len() > 1);
    let mut levels = Vec::new();
    loop {
        levels.clear();
        levels.extend(lanes().map(|lane| level(senders, lane)));
        let lowest = lanes().zip(&levels).min_by(|a, b| a.1.total_cmp(b.1));
        let Some((lane, &lowest)) = lowest.filter(|lane| lane.1.is_finite()) else { return };
        for entry in lane {
            if senders[entry.0].settled || wish(senders, entry) <= lowest {
                continue;
            }
            let sender = &mut senders[entry.0];
            sender.settled = true;
            for (lane, level) in lanes().zip(&levels) {
                for (_, load) in lane.iter().filter(|other| other.0 == entry.0) {
                    let speed = level * load.flows / load.gbps;
                    if speed < sender.speed {
                        (sender.speed, sender.bottleneck) = (speed, Some(load.lane.link));
                    }
                }
            }
        }
    }
}

/// The rate that a lane can give each flow that wants more; infinite if none does. The loads
/// come in the order of what they want for each flow.
fn level(senders: &[Sender], lane: &[(usize, LaneLoad)]) -> f64 {
    let (mut gbps, mut flows) = (lane[0].1.capacity, 0.0);
    for (at, load) in lane {
        if senders[*at].settled {
            gbps -= senders[*at].speed * load.gbps;
        } else {
            flows += load.flows;
        }
    }
    for (at, load) in lane.iter().filter(|entry| !senders[entry.0].settled) {
        let wanted = senders[*at].speed * load.gbps;
        if wanted / load.flows * flows > gbps * (1.0 + 1e-9) {
            return (gbps / flows).max(1e-12);
        }
        gbps -= wanted;
        flows -= load.flows;
    }
    f64::INFINITY
}

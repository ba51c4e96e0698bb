//! From what GPUs exchange to the bursts that leave a node.

use super::Hardware;
use super::layout::{Exchange, When};
use crate::fabric::{Pattern, Traffic};
use crate::profile::Burst;

/// The forward pass, and the backward pass, which takes twice as long.
const THIRDS: usize = 3;
/// With more kinds of traffic than this, each is one burst, so that a profile stays short.
const MAX_KINDS_IN_THIRDS: usize = 2;
const MAX_PERIOD_MS: f64 = 3.6e6;
/// Of an NVL72 rack, and of each GPU in it.
const DOMAIN_GPUS: u64 = 72;
pub(crate) const NVLINK_GBPS: f64 = 7200.0;

/// The period and the bursts. `step_ms` is from measured jobs, so it has their sending in it, but
/// that is taken to be no more than half.
pub(super) fn bursts(
    exchanges: &[Exchange],
    step_ms: f64,
    hardware: Hardware,
    node_gbps: f64,
) -> (f64, Vec<Burst>) {
    let node_gpus = hardware.node_gpus;
    // A group that fits in a domain sends at NVLink's rate, and waits for the network if it is split.
    let gbps = |traffic: Traffic| {
        let span = u64::from(traffic.group.unwrap_or(u32::MAX)) * u64::from(traffic.stride);
        let fits = hardware.nvlink && span <= DOMAIN_GPUS / u64::from(node_gpus);
        if fits { node_gbps.max(NVLINK_GBPS * f64::from(node_gpus)) } else { node_gbps }
    };
    let sendings = |when: When| {
        let mut kinds: Vec<(Traffic, f64)> = Vec::new();
        let leaving = exchanges.iter().filter(|it| it.when == when);
        for (traffic, bytes) in leaving.filter_map(|it| between_nodes(it, node_gpus.into())) {
            let length_ms = 8e-6 * bytes / gbps(traffic);
            match kinds.iter_mut().find(|kind| kind.0 == traffic) {
                Some(kind) => kind.1 += length_ms,
                None => kinds.push((traffic, length_ms)),
            }
        }
        kinds
    };
    let (throughout, at_the_end) = (sendings(When::Throughout), sendings(When::AtTheEnd));
    let sending_ms: f64 = throughout.iter().chain(&at_the_end).map(|kind| kind.1).sum();
    let compute_ms = (step_ms - sending_ms).max(step_ms / 2.0).max(1.0);
    let scale = (MAX_PERIOD_MS / (compute_ms + sending_ms)).min(1.0);

    let parts = if throughout.len() <= MAX_KINDS_IN_THIRDS { THIRDS } else { 1 };
    let gap_ms = compute_ms / (parts * throughout.len()).max(1) as f64;
    let spread = throughout.iter().map(|&(traffic, ms)| (gap_ms, traffic, ms / parts as f64));
    let last = at_the_end.iter().map(|&(traffic, ms)| (0.0, traffic, ms));
    let mut now_ms = if throughout.is_empty() { scale * compute_ms } else { 0.0 };
    let burst = |(gap_ms, traffic, length_ms): (f64, Traffic, f64)| {
        let (start_ms, length_ms) = (now_ms + scale * gap_ms, scale * length_ms);
        now_ms = start_ms + length_ms;
        Burst { start_ms, length_ms, gbps: gbps(traffic), traffic }
    };
    let bursts = std::iter::repeat_n(spread, parts).flatten().chain(last).map(burst).collect();
    (now_ms, bursts)
}

/// Who sends to whom among nodes, and the bytes that leave each. `None` if the groups stay inside.
fn between_nodes(exchange: &Exchange, node_gpus: u64) -> Option<(Traffic, f64)> {
    let &Exchange { bytes, size, stride, .. } = exchange;
    let node_stride = (stride / node_gpus).max(1);
    let nodes = (size * stride).div_ceil(node_gpus) / node_stride;
    let groups_on_a_node = stride.min(node_gpus) as f64;
    let leaving = match exchange.pattern() {
        Pattern::AllToAll => {
            let here = node_gpus as f64 / groups_on_a_node;
            node_gpus as f64 * (size as f64 - here) / (size - 1) as f64
        }
        // A ring passes through all of its GPUs on a node, and leaves it once.
        _ => groups_on_a_node,
    };
    let (group, stride) = (Some(nodes.min(size) as u32), node_stride as u32);
    let traffic = Traffic { group, stride, ..Traffic::whole(exchange.pattern()) };
    (nodes > 1 && leaving > 0.0).then_some((traffic, bytes * leaving))
}

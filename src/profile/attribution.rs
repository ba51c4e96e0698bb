//! Who sends to whom in a measured profile.
//!
//! A node's counters give times and rates, and the job's tag gives the groups and their patterns.
//! The two are matched by each burst's share of the data. The measurement starts at the job's
//! gate, which may be at any of the tag's bursts, and bursts that follow closely look like one.
//! The NCCL plugin also gives each burst's pattern and the size of its groups.

use super::transformer::NVLINK_GBPS;
use super::{Among, Burst, MeasuredBurst, Profile};
use crate::fabric::{Pattern, Traffic};

/// A piece of a burst that is shorter than this share of it comes from the tag's imprecision.
const SLIVER: f64 = 0.1;

/// Each measured burst as one burst or, where it stands for several of the tag's, as its pieces.
pub(super) fn attribute(measured: &[MeasuredBurst], tagged: Option<&Profile>) -> Vec<Vec<Burst>> {
    let mut tagged: Vec<Burst> = tagged.map(|profile| profile.bursts.clone()).unwrap_or_default();
    // No counter sees what a node sends over NVLink.
    let is_counted = |burst: &Burst| burst.gbps < NVLINK_GBPS;
    if tagged.iter().any(is_counted) {
        tagged.retain(is_counted);
    }
    let whole = |&MeasuredBurst { start_ms, length_ms, gbps, .. }: &MeasuredBurst, traffic| {
        vec![Burst { start_ms, length_ms, gbps, traffic }]
    };
    if let Some(groups) = measured.iter().map(|burst| burst.among).collect::<Option<Vec<_>>>() {
        // The tag knows better which nodes form a group of that size.
        let traffic = |Among(pattern, group, stride)| {
            let mut known = tagged.iter().map(|burst| burst.traffic);
            let same = known.find(|it| (it.pattern, it.group) == (pattern, group));
            same.unwrap_or(Traffic { pattern, group, stride, adapters: None })
        };
        return measured.iter().zip(groups).map(|(own, its)| whole(own, traffic(its))).collect();
    }
    let first = tagged.first().map_or(Traffic::whole(Pattern::Ring), |burst| burst.traffic);
    if tagged.iter().all(|burst| burst.traffic == first) {
        return measured.iter().map(|burst| whole(burst, first)).collect();
    }

    let own_ends = ends(measured.iter().map(|burst| burst.gbps * burst.length_ms));
    let tagged_ends = |tagged: &[Burst], turn: usize| {
        ends(tagged[turn..].iter().chain(&tagged[..turn]).map(|burst| burst.gbps * burst.length_ms))
    };
    let one_to_one = measured.len() == tagged.len();
    let mismatch = |turn: usize| {
        let theirs = tagged_ends(&tagged, turn);
        let distance = |(at, own): (usize, &f64)| match one_to_one {
            true => (theirs[at] - own).abs(),
            false => theirs.iter().map(|end| (end - own).abs()).fold(1.0, f64::min),
        };
        (own_ends.iter().enumerate().map(distance).sum::<f64>() * 1e6) as u64
    };
    let turn = (0..tagged.len()).min_by_key(|&turn| mismatch(turn)).unwrap_or(0);
    tagged.rotate_left(turn);
    if one_to_one {
        return measured.iter().zip(&tagged).map(|(own, its)| whole(own, its.traffic)).collect();
    }

    let (theirs, mut from) = (tagged_ends(&tagged, 0), 0.0);
    let in_pieces = |(burst, &to): (&MeasuredBurst, &f64)| {
        let shares = shares_between(&tagged, &theirs, std::mem::replace(&mut from, to), to);
        let (all, mut start_ms) = (shares.iter().map(|share| share.1).sum::<f64>(), burst.start_ms);
        let piece = |&(traffic, share): &(Traffic, f64)| {
            let length_ms = burst.length_ms * share / all;
            start_ms += length_ms;
            Burst { start_ms: start_ms - length_ms, length_ms, gbps: burst.gbps, traffic }
        };
        if shares.is_empty() { whole(burst, first) } else { shares.iter().map(piece).collect() }
    };
    measured.iter().zip(&own_ends).map(in_pieces).collect()
}

/// The share of all data that has been sent by the end of each burst.
fn ends(megabits: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let all = megabits.clone().sum::<f64>().max(f64::MIN_POSITIVE);
    let mut sent = 0.0;
    let end = |megabits| {
        sent += megabits;
        sent / all
    };
    megabits.map(end).collect()
}

/// The tag's traffic between two shares of the data, with how much of it each kind has.
fn shares_between(tagged: &[Burst], ends: &[f64], from: f64, to: f64) -> Vec<(Traffic, f64)> {
    let mut shares: Vec<(Traffic, f64)> = Vec::new();
    let starts = std::iter::once(&0.0).chain(ends);
    for ((burst, start), end) in tagged.iter().zip(starts).zip(ends) {
        let overlap = (end.min(to) - start.max(from)).max(0.0);
        match shares.iter_mut().find(|share| share.0 == burst.traffic) {
            Some(share) => share.1 += overlap,
            None if overlap > 0.0 => shares.push((burst.traffic, overlap)),
            None => {}
        }
    }
    let largest = shares.iter().map(|share| share.1).fold(0.0, f64::max);
    shares.retain(|share| share.1 >= largest.min(SLIVER * (to - from)));
    shares
}

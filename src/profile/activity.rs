//! From a record of when a node sent to bursts, and to a period.

use super::{Measured, MeasuredBurst};
use crate::base::stats::{mean, median, quantile};

/// Sending counts as a burst above this share of the usual rate of sending. Acknowledgements of
/// what others send stay below it.
const QUIET: f64 = 0.1;
/// The most points on which a period is sought.
const MAX_POINTS: usize = 12_000;
/// The least autocorrelation at which a period counts as steady.
const STEADY: f64 = 0.5;
/// The same for the spread of step times, as a share of their median.
const MAX_SPREAD: f64 = 0.2;
const PHASES: usize = 200;
/// Of more steps than this, an even sample gives the bursts.
const MAX_STEPS: usize = 20_000;

/// A stretch of time in which a node sent at one rate.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub from_ms: f64,
    pub to_ms: f64,
    pub gbps: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum NoProfile {
    #[error("it shows no communication")]
    Silent,
    #[error("it shows no steady period")]
    Unsteady,
    #[error("it has no steady period: its steps take from {0:.0} to {1:.0} ms")]
    Uneven(f64, f64),
}

/// The rate at which the median byte was sent.
fn usual_gbps(stretches: &[Stretch]) -> f64 {
    let mut sorted = stretches.to_vec();
    sorted.sort_by(|a, b| a.gbps.total_cmp(&b.gbps));
    let bits = |stretch: &Stretch| stretch.gbps * (stretch.to_ms - stretch.from_ms);
    let mut left: f64 = sorted.iter().map(bits).sum::<f64>() / 2.0;
    let middle = sorted.iter().find(|stretch| {
        left -= bits(stretch);
        left <= 0.0
    });
    middle.map_or(0.0, |stretch| stretch.gbps)
}

/// The bursts in consecutive stretches, with gaps up to `gap_ms` closed, and then the shortest
/// others until `limit` are left.
pub(crate) fn bursts(stretches: &[Stretch], gap_ms: f64, limit: usize) -> Vec<MeasuredBurst> {
    let usual = usual_gbps(stretches);
    let busy = |stretch: &Stretch| stretch.gbps > QUIET * usual;
    // As start, end and bits.
    let mut runs: Vec<[f64; 3]> = Vec::new();
    for run in stretches.chunk_by(|a, b| busy(a) == busy(b)).filter(|run| busy(&run[0])) {
        // A sample at the edge was busy for only part of its time.
        let idle_ms =
            |edge: &Stretch| (edge.to_ms - edge.from_ms) * (1.0 - edge.gbps / usual).max(0.0);
        let (first, last) = (&run[0], &run[run.len() - 1]);
        let start_ms = first.from_ms + idle_ms(first);
        let end_ms = last.to_ms - if run.len() > 1 { idle_ms(last) } else { 0.0 };
        runs.push([start_ms, end_ms, run.iter().map(|s| s.gbps * (s.to_ms - s.from_ms)).sum()]);
    }
    let mut gaps_ms: Vec<f64> = runs.windows(2).map(|pair| pair[1][0] - pair[0][1]).collect();
    gaps_ms.sort_by(|a, b| b.total_cmp(a));
    let closed_ms = gaps_ms.get(limit - 1).map_or(gap_ms, |&ms| ms.max(gap_ms));
    let merged = runs.chunk_by(|a, b| b[0] - a[1] <= closed_ms).map(|runs| {
        let (start_ms, length_ms) = (runs[0][0], runs[runs.len() - 1][1] - runs[0][0]);
        MeasuredBurst {
            start_ms,
            length_ms,
            gbps: runs.iter().map(|run| run[2]).sum::<f64>() / length_ms,
            among: None,
        }
    });
    merged.filter(|burst| burst.length_ms > 0.0).collect()
}

/// The mean rate in each of `count` equal parts of a time. `stretches` are in order of their ends.
pub(crate) fn resample(stretches: &[Stretch], from_ms: f64, to_ms: f64, count: usize) -> Vec<f64> {
    let (mut rates, width_ms) = (vec![0.0; count], (to_ms - from_ms) / count as f64);
    let later = &stretches[stretches.partition_point(|stretch| stretch.to_ms <= from_ms)..];
    for stretch in later.iter().take_while(|stretch| stretch.from_ms < to_ms) {
        let [from, to] = [stretch.from_ms, stretch.to_ms].map(|ms| (ms - from_ms) / width_ms);
        for (part, rate) in
            rates.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize)
        {
            *rate += stretch.gbps * (to.min(part as f64 + 1.0) - from.max(part as f64));
        }
    }
    rates
}

/// The profile of some steps, each a start and an end, from stretches that do not overlap.
pub(crate) fn fold(
    stretches: &[Stretch],
    steps: &[(f64, f64)],
    limit: usize,
) -> Result<Measured, NoProfile> {
    let mut lengths_ms: Vec<f64> = steps.iter().map(|step| step.1 - step.0).collect();
    let [low_ms, period_ms, high_ms] =
        [0.1, 0.5, 0.9].map(|share| quantile(&mut lengths_ms, share));
    if usual_gbps(stretches) <= 0.0 {
        return Err(NoProfile::Silent);
    } else if period_ms <= 0.0 {
        return Err(NoProfile::Unsteady);
    } else if high_ms - low_ms > 2.0 * MAX_SPREAD * period_ms {
        return Err(NoProfile::Uneven(low_ms, high_ms));
    }
    let sample = steps.iter().step_by(steps.len().div_ceil(MAX_STEPS).max(1));
    let rows: Vec<Vec<f64>> =
        sample.map(|step| resample(stretches, step.0, step.1, PHASES)).collect();
    let phase = |at: usize| {
        let [from_ms, to_ms] = [at, at + 1].map(|at| period_ms * at as f64 / PHASES as f64);
        Stretch {
            from_ms,
            to_ms,
            gbps: median(&mut rows.iter().map(|row| row[at]).collect::<Vec<_>>()),
        }
    };
    let bursts = bursts(&(0..PHASES).map(phase).collect::<Vec<_>>(), 0.02 * period_ms, limit);
    if bursts.is_empty() {
        return Err(NoProfile::Silent);
    }
    let compute_ms = period_ms - bursts.iter().map(|burst| burst.length_ms).sum::<f64>();
    Ok(Measured { period_ms, jitter: deviation(&lengths_ms) / compute_ms.max(1e-9), bursts }
        .rounded())
}

/// The standard deviation, estimated so that a few outliers do not sway it.
pub(crate) fn deviation(values: &[f64]) -> f64 {
    let middle = median(&mut values.to_vec());
    1.4826 * median(&mut values.iter().map(|value| (value - middle).abs()).collect::<Vec<_>>())
}

/// The profile in a node's byte counters. An iteration is taken to end with its last burst.
///
/// Autocorrelation finds the period roughly. The ends of the bursts then mark the steps, since
/// their spacing stays true under contention.
pub(crate) fn from_counters(stretches: &[Stretch], limit: usize) -> Result<Measured, NoProfile> {
    if usual_gbps(stretches) <= 0.0 {
        return Err(NoProfile::Silent);
    }
    let middle = stretches.len().saturating_sub(MAX_POINTS) / 2;
    let finely = &stretches[middle..stretches.len().min(middle + MAX_POINTS)];
    let period_ms = rough_period_ms(finely)
        .or_else(|| rough_period_ms(stretches))
        .ok_or(NoProfile::Unsteady)?;

    let all = bursts(stretches, 0.02 * period_ms, usize::MAX);
    let end_ms = |burst: &MeasuredBurst| burst.start_ms + burst.length_ms;
    let gaps: Vec<(f64, f64)> = all
        .windows(2)
        .map(|pair| (end_ms(&pair[0]), pair[1].start_ms - end_ms(&pair[0])))
        .collect();
    // A step starts at the longest silence within a period of the last one's start.
    let longest = |from_ms: f64, to_ms: f64| {
        let within = gaps[gaps.partition_point(|gap| gap.0 < from_ms)..]
            .iter()
            .take_while(|gap| gap.0 < to_ms);
        within.max_by(|a, b| a.1.total_cmp(&b.1)).map(|gap| gap.0)
    };
    // Later, even where a time is so large that a period is lost in its rounding.
    let soonest_ms = |start_ms: f64| (start_ms + 0.6 * period_ms).max(start_ms.next_up());
    let (mut steps, mut from_ms) = (Vec::new(), f64::NEG_INFINITY);
    while let Some(first) = gaps.get(gaps.partition_point(|gap| gap.0 < from_ms)) {
        let mut start_ms = longest(first.0, first.0 + period_ms).unwrap_or(first.0);
        while let Some(next_ms) = longest(soonest_ms(start_ms), start_ms + 1.4 * period_ms) {
            steps.push((start_ms, next_ms));
            start_ms = next_ms;
        }
        from_ms = soonest_ms(start_ms);
    }
    if steps.len() < 3 {
        return Err(NoProfile::Unsteady);
    }
    // Unlike the samples, the bursts have their edges where the steps have theirs.
    let sharp = |burst: &MeasuredBurst| Stretch {
        from_ms: burst.start_ms,
        to_ms: end_ms(burst),
        gbps: burst.gbps,
    };
    fold(&all.iter().map(sharp).collect::<Vec<_>>(), &steps, limit)
}

fn rough_period_ms(stretches: &[Stretch]) -> Option<f64> {
    let (from_ms, to_ms) = (stretches.first()?.from_ms, stretches.last()?.to_ms);
    let mut rates = resample(stretches, from_ms, to_ms, stretches.len().min(MAX_POINTS));
    let (level, ceiling) = (mean(rates.iter().copied()), usual_gbps(stretches));
    rates.iter_mut().for_each(|rate| *rate = rate.min(ceiling) - level);
    let product = |lag: usize| mean(rates.iter().zip(&rates[lag..]).map(|(a, b)| a * b));
    let likeness: Vec<f64> = (0..rates.len() / 3).map(product).collect();
    let past_zero = likeness.iter().position(|&value| value < 0.0)?;
    let best = likeness[past_zero..].iter().copied().fold(0.0, f64::max);
    // Multiples of the period are about as good as the period itself.
    let near = past_zero + likeness[past_zero..].iter().position(|&value| value >= 0.85 * best)?;
    let peak = (near..likeness.len().min(near + near / 3 + 1))
        .max_by(|&a, &b| likeness[a].total_cmp(&likeness[b]))?;
    (best >= STEADY * likeness[0]).then(|| peak as f64 * (to_ms - from_ms) / rates.len() as f64)
}

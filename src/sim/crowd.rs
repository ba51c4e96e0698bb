//! A sample of a job among so many rivals that following them all would take too long.
//!
//! Such a crowd keeps no step. So a burst meets a random draw of its rivals, each of which sends
//! as often as in its own last sample, and the lanes are shared out max-min among them.

use std::hash::BuildHasher;
use std::ops::Range;

use itertools::{Itertools, izip};
use rustc_hash::FxBuildHasher;

use super::network::{Tally, Time};
use super::traffic::{LaneLoad, Lanes, Traffic};
use crate::fabric::LinkId;
use crate::pace::JobId;
use crate::profile::Stragglers;
use crate::profile::noise::Noise;

/// Rivals come and go during a burst, so it meets this many draws in turn.
const DRAWS: usize = 2;
/// So many draws are worked on together.
const BATCH: usize = 16;

type Batch = [f32; BATCH];

/// How a job sends, as its rivals see it.
#[derive(Clone, Debug, Default)]
pub(super) struct Habit {
    /// The share of its time that it spends in each burst.
    shares: Vec<f64>,
    /// How many times longer its bursts are than on a private network.
    stretch: f64,
    bottleneck: Option<LinkId>,
}

impl Habit {
    /// An empty `sample` stands for a private network.
    pub(super) fn new(traffic: &Traffic, sample: &Tally) -> Self {
        let lengths_ms = || traffic.bursts.iter().map(|burst| burst.length_ms / burst.ideal);
        let lost_ms =
            sample.lost_ms.iter().map(|lost| lost.1).sum::<f64>() / sample.iterations.max(1.0);
        let stretch = 1.0 + lost_ms / lengths_ms().sum::<f64>().max(f64::MIN_POSITIVE);
        let period_ms = sample.mean_ms().max(traffic.ideal_ms() + lost_ms);
        let worst = sample.lost_ms.iter().max_by(|a, b| a.1.total_cmp(&b.1));
        let shares = lengths_ms().map(|length_ms| length_ms * stretch / period_ms).collect();
        Self { shares, stretch, bottleneck: worst.map(|lost| lost.0) }
    }
}

/// One burst's load on a lane. It is there when its job's draw falls in `when`.
struct Claim {
    job: usize,
    when: Range<f32>,
    flows: f32,
    each_gbps: f32,
}

impl Claim {
    /// Its flows in each draw.
    fn met(&self, draws: &[Batch]) -> Batch {
        let (Range { start, end }, mut met) = (self.when.clone(), draws[self.job]);
        for it in &mut met {
            *it = f32::from(u8::from((start <= *it) & (*it < end))) * self.flows;
        }
        met
    }
}

pub(super) struct Crowd<'a> {
    pub lanes: &'a Lanes,
    /// In order of id.
    pub rivals: Vec<(JobId, &'a Traffic, &'a Habit)>,
    pub stragglers: Stragglers,
    pub salt: u64,
}

impl Crowd<'_> {
    pub(super) fn sample(&self, traffic: &Traffic, iterations: usize) -> Tally {
        let claims: Vec<_> = traffic.peaks.iter().map(|own| self.claims(own)).collect();
        let bursts = traffic.bursts.len();
        let mut random =
            fastrand::Rng::with_seed(FxBuildHasher.hash_one((traffic.seed, self.salt)));
        let mut noise = Noise::new(traffic.seed, traffic.jitter, self.stragglers);
        let mut tally = Tally { iterations: iterations as f64, ..Tally::default() };
        // By burst and job. The last draws are the sampled job's, and decide nothing.
        let mut draws = vec![vec![Batch::default(); self.rivals.len() + 1]; bursts];
        let together = BATCH / DRAWS;
        for first in (0..iterations).step_by(together) {
            let mut times_ms = Vec::with_capacity(together);
            for at in 0..together.min(iterations - first) {
                times_ms.push(noise.iteration(&traffic.gaps_ms).sum::<f64>());
                for (burst, draw) in (0..bursts).cartesian_product(0..DRAWS) {
                    draws[burst]
                        .iter_mut()
                        .for_each(|job| job[DRAWS * at + draw] = random.f64() as f32);
                }
            }
            for (burst, draws) in traffic.bursts.iter().zip(&draws) {
                let mut met = [(burst.alone, burst.bottleneck); BATCH];
                // Rounding must not count as a slowdown.
                let mut to_beat = [burst.alone as f32 * (1.0 - 1e-5); BATCH];
                for (peak, claims) in
                    traffic.peaks.iter().zip(&claims).filter(|it| !it.1.is_empty())
                {
                    let Some(own) = burst.load(peak.lane) else { continue };
                    let speeds = speeds(own, burst.alone, claims, draws);
                    for (slowest, to_beat, speed) in izip!(&mut met, &mut to_beat, speeds) {
                        if speed < *to_beat {
                            (*slowest, *to_beat) = ((speed.into(), Some(own.lane.link)), speed);
                        }
                    }
                }
                for (time_ms, met) in times_ms.iter_mut().zip(met.chunks(DRAWS)) {
                    let each_ms = burst.length_ms / met.iter().map(|met| met.0).sum::<f64>();
                    *time_ms += each_ms * DRAWS as f64;
                    for &(speed, link) in met {
                        link.inspect(|&it| tally.lose(it, each_ms * (1.0 - speed / burst.ideal)));
                    }
                }
            }
            tally.times.extend(times_ms.into_iter().map(Time::once));
        }
        tally
    }

    /// What rivals may send on the lane of `own`, the most modest first. None if it cannot overfill.
    fn claims(&self, own: &LaneLoad) -> Vec<Claim> {
        let mut claims = Vec::new();
        for (id, _) in self.lanes.contenders(own) {
            let Ok(job) = self.rivals.binary_search_by_key(id, |rival| rival.0) else { continue };
            let ((_, traffic, habit), mut from) = (self.rivals[job], 0.0);
            for (burst, share) in traffic.bursts.iter().zip(&habit.shares) {
                if let Some(&LaneLoad { gbps, flows, .. }) = burst.load(own.lane) {
                    // One that another link holds back asks for no more than it gets there.
                    let held = habit.bottleneck.is_some_and(|link| link != own.lane.link);
                    let speed =
                        burst.alone.min(burst.ideal / if held { habit.stretch } else { 1.0 });
                    claims.push(Claim {
                        job,
                        when: from as f32..(from + share) as f32,
                        flows: flows as f32,
                        each_gbps: (speed * gbps / flows) as f32,
                    });
                }
                from += share;
            }
        }
        claims.sort_unstable_by(|a, b| a.each_gbps.total_cmp(&b.each_gbps));
        claims
    }
}

/// The speed that a lane allows `own` in each draw, where that is less than the `wanted` one.
///
/// If the first few claims get all they ask, the rest can each have an equal part of what is left.
/// The max-min share is the largest such part. A replay spends much of its time here, so the loops
/// over the draws are written for vector instructions, which the compiler drops if it inlines them.
#[inline(never)]
fn speeds(own: &LaneLoad, wanted: f64, claims: &[Claim], draws: &[Batch]) -> Batch {
    let at_full_gbps = (own.gbps / own.flows) as f32;
    let (mut left, mut flows) =
        ([own.capacity as f32 / at_full_gbps; BATCH], [own.flows as f32; BATCH]);
    for claim in claims {
        flows.iter_mut().zip(&claim.met(draws)).for_each(|(flows, more)| *flows += more);
    }
    let mut speeds: Batch = std::array::from_fn(|at| left[at] / flows[at]);
    for claim in claims.iter().take_while(|it| it.each_gbps < wanted as f32 * at_full_gbps) {
        let (met, each) = (claim.met(draws), claim.each_gbps / at_full_gbps);
        for at in 0..BATCH {
            left[at] -= met[at] * each;
            flows[at] -= met[at];
            let part = left[at] / flows[at];
            speeds[at] = if part > speeds[at] { part } else { speeds[at] };
        }
    }
    speeds
}

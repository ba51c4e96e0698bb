//! A sample of a job among so many rivals that following them all would take too long.
//!
//! Such a crowd keeps no step. So a burst meets a random draw of its rivals, each of which sends
//! as often as in its own last sample, and the lanes are shared out max-min among them.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::network::{Tally, Time};
use super::share::{self, Sender};
use super::traffic::{LaneLoad, Lanes, Traffic};
use crate::fabric::LinkId;
use crate::pace::JobId;
use crate::profile::Stragglers;
use crate::profile::noise::Noise;

/// Rivals come and go during a burst, so it meets this many draws in turn.
const DRAWS: usize = 2;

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
    when: std::ops::Range<f64>,
    load: LaneLoad,
    speed: f64,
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
        let claims = |burst: &super::traffic::Sending| -> Vec<Vec<Claim>> {
            burst.loads.iter().filter_map(|load| self.claims(load, burst.alone)).collect()
        };
        let claims: Vec<_> = traffic.bursts.iter().map(claims).collect();
        let mut random =
            fastrand::Rng::with_seed(FxBuildHasher.hash_one((traffic.seed, self.salt)));
        let mut noise = Noise::new(traffic.seed, traffic.jitter, self.stragglers);
        let mut tally = Tally { iterations: iterations as f64, ..Tally::default() };
        // The last is the job's own, which is always there.
        let mut draws = vec![0.0; self.rivals.len() + 1];
        let (mut senders, mut present) = (Vec::new(), Vec::new());
        for _ in 0..iterations {
            let mut time_ms: f64 = noise.iteration(&traffic.gaps_ms).sum();
            for (burst, lanes) in traffic.bursts.iter().zip(&claims) {
                let met = [(); DRAWS].map(|()| {
                    draws.fill_with(|| random.f64());
                    lanes.iter().fold((burst.alone, burst.bottleneck), |slowest, claims| {
                        senders.clear();
                        present.clear();
                        let mut own = claims[0].load;
                        for claim in claims.iter().filter(|c| c.when.contains(&draws[c.job])) {
                            own = if claim.job == self.rivals.len() { claim.load } else { own };
                            present.push((senders.len(), claim.load));
                            senders.push(Sender {
                                speed: claim.speed,
                                bottleneck: None,
                                settled: false,
                            });
                        }
                        let speed = share::level(&senders, &present) * own.flows / own.gbps;
                        if speed < slowest.0 { (speed, Some(own.lane.link)) } else { slowest }
                    })
                });
                let each_ms = burst.length_ms / met.iter().map(|met| met.0).sum::<f64>();
                time_ms += each_ms * DRAWS as f64;
                for (speed, link) in met {
                    link.inspect(|&link| tally.lose(link, each_ms * (1.0 - speed / burst.ideal)));
                }
            }
            tally.times.push(Time::once(time_ms));
        }
        tally
    }

    /// All that may be on the lane of `own`, the most modest first. `None` if it cannot overfill.
    fn claims(&self, own: &LaneLoad, speed: f64) -> Option<Vec<Claim>> {
        let mut claims = vec![Claim { job: self.rivals.len(), when: 0.0..1.0, load: *own, speed }];
        for (id, _) in self.lanes.contenders(own) {
            let Ok(job) = self.rivals.binary_search_by_key(id, |rival| rival.0) else { continue };
            let ((_, traffic, habit), mut from) = (self.rivals[job], 0.0);
            for (burst, share) in traffic.bursts.iter().zip(&habit.shares) {
                if let Some(&load) = burst.loads.iter().find(|load| load.lane == own.lane) {
                    // One that another link holds back asks for no more than it gets there.
                    let held = habit.bottleneck.is_some_and(|link| link != own.lane.link);
                    let speed =
                        burst.alone.min(burst.ideal / if held { habit.stretch } else { 1.0 });
                    claims.push(Claim { job, when: from..from + share, load, speed });
                }
                from += share;
            }
        }
        let wish = |claim: &Claim| claim.speed * claim.load.gbps / claim.load.flows;
        claims.sort_by(|a, b| wish(a).total_cmp(&wish(b)));
        (claims.len() > 1).then_some(claims)
    }
}

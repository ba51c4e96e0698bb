//! CASSINI's unified circle: the jobs on a link, rolled around a circle whose perimeter is the
//! least common multiple of their periods.

use num_integer::Integer;

use super::{SharedLink, Slot};
use crate::budget::Budget;
use crate::profile::Demand;

/// Rotations are searched exhaustively up to this many steps, and one job at a time beyond.
const EXHAUSTIVE_STEPS: usize = 20_000_000;
/// A longer perimeter is cut here, where a float no longer tells one millisecond from the next.
const MAX_PERIMETER_MS: u64 = 1 << 50;

pub struct Circle {
    pub perimeter_ms: u64,
    periods_ms: Vec<u64>,
    samples: usize,
    /// For each job, for each link in turn, its demand at each angle as a share of capacity.
    demand: Vec<Vec<f64>>,
}

/// A job as it is laid on the circle.
#[derive(Clone, Copy)]
pub struct Track<'a> {
    pub demand: &'a Demand,
    pub period_ms: u64,
    pub shift_ms: f64,
}

impl<'a> Track<'a> {
    /// At its own period, in whole milliseconds, and not shifted.
    pub fn own(demand: &'a Demand) -> Self {
        Self { demand, period_ms: (demand.period_ms.round() as u64).max(1), shift_ms: 0.0 }
    }
}

#[derive(Clone, Debug)]
pub struct Rotations {
    pub score: f64,
    /// For each job, the delay that its rotation stands for (the paper's Eq. 5).
    pub shifts_ms: Vec<f64>,
}

pub fn samples(precision_degrees: f64) -> usize {
    (360.0 / precision_degrees).round() as usize
}

impl Circle {
    /// `links` all carry exactly these jobs; the score is the mean over them.
    pub fn new(tracks: &[Track], links: &[&SharedLink], samples: usize) -> Self {
        let lcm = |so_far: u64, period: u64| {
            (so_far / so_far.gcd(&period)).saturating_mul(period).min(MAX_PERIMETER_MS)
        };
        let periods_ms: Vec<u64> = tracks.iter().map(|track| track.period_ms).collect();
        let perimeter_ms = periods_ms.iter().copied().fold(1, lcm);
        let sampled = |track: &Track| {
            let mut row = Vec::with_capacity(links.len() * samples);
            for shared in links {
                row.extend((0..samples).map(|angle| {
                    let time = angle as f64 * perimeter_ms as f64 / samples as f64;
                    let at = (time - track.shift_ms + 1e-6).rem_euclid(track.period_ms as f64);
                    let mut bursts = track.demand.bursts.iter();
                    let burst =
                        bursts.find(|b| (b.start_ms..b.start_ms + b.length_ms).contains(&at));
                    burst
                        .and_then(|b| b.load(shared.id))
                        .map_or(0.0, |load| load.gbps / shared.link.gbps)
                }));
            }
            row
        };
        Self { perimeter_ms, periods_ms, samples, demand: tracks.iter().map(sampled).collect() }
    }

    /// The compatibility score with each job turned by a number of steps.
    pub fn score(&self, steps: &[usize]) -> f64 {
        let mut total = vec![0.0; self.demand[0].len()];
        steps.iter().enumerate().for_each(|(job, &step)| self.add(&mut total, job, step, 1.0));
        score_of(&total)
    }

    /// The rotations with the best score. The first job stays, since only differences matter.
    pub fn best(&self, budget: &Budget) -> Rotations {
        let jobs = self.demand.len();
        let work =
            (1..jobs).fold(self.demand[0].len(), |work, job| work.saturating_mul(self.reach(job)));
        let mut steps = vec![0; jobs];
        // These loops vectorise, so that a unit of work buys many of their steps.
        if work <= EXHAUSTIVE_STEPS && budget.afford(work / 8) {
            let mut best = (f64::NEG_INFINITY, steps.clone());
            self.search(1, &mut self.demand[0].clone(), &mut steps, &mut best);
            steps = best.1;
        }
        self.descend(&mut steps, budget);
        let shift = |(&step, &period): (&usize, &u64)| {
            (step as f64 / self.samples as f64 * self.perimeter_ms as f64) % period as f64
        };
        Rotations {
            score: self.score(&steps),
            shifts_ms: steps.iter().zip(&self.periods_ms).map(shift).collect(),
        }
    }

    /// The number of steps that differ for a job: one of its periods, and no more (Eq. 4).
    fn reach(&self, job: usize) -> usize {
        let turn = self.samples as f64 * self.periods_ms[job] as f64 / self.perimeter_ms as f64;
        (turn as usize + 1).min(self.samples)
    }

    fn add(&self, total: &mut [f64], job: usize, step: usize, sign: f64) {
        for (total, row) in
            total.chunks_mut(self.samples).zip(self.demand[job].chunks(self.samples))
        {
            let (head, tail) = row.split_at(self.samples - step);
            let (wrapped, rest) = total.split_at_mut(step);
            wrapped.iter_mut().zip(tail).for_each(|(sum, share)| *sum += sign * share);
            rest.iter_mut().zip(head).for_each(|(sum, share)| *sum += sign * share);
        }
    }

    fn search(
        &self,
        job: usize,
        total: &mut [f64],
        steps: &mut [usize],
        best: &mut (f64, Vec<usize>),
    ) {
        // More jobs can only add excess.
        let score = score_of(total);
        if score <= best.0 + 1e-9 {
            return;
        }
        if job == steps.len() {
            *best = (score, steps.to_vec());
            return;
        }
        for step in 0..self.reach(job) {
            steps[job] = step;
            self.add(total, job, step, 1.0);
            self.search(job + 1, total, steps, best);
            self.add(total, job, step, -1.0);
        }
    }

    /// Turns one job at a time to the middle of its best positions, where drift does least harm.
    fn descend(&self, steps: &mut [usize], budget: &Budget) {
        let mut total = vec![0.0; self.demand[0].len()];
        steps.iter().enumerate().for_each(|(job, &step)| self.add(&mut total, job, step, 1.0));
        for job in (1..steps.len()).cycle().take(3 * (steps.len() - 1)) {
            if !budget.afford(self.reach(job) * total.len() / 8) {
                return;
            }
            self.add(&mut total, job, steps[job], -1.0);
            let mut turned = |step| {
                self.add(&mut total, job, step, 1.0);
                let score = score_of(&total);
                self.add(&mut total, job, step, -1.0);
                score
            };
            let scores: Vec<f64> = (0..self.reach(job)).map(&mut turned).collect();
            let top = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let is_best = |score: &f64| *score >= top - 1e-9;
            let first = scores.iter().position(is_best).unwrap_or(0);
            steps[job] =
                first + scores[first..].iter().take_while(|score| is_best(score)).count() / 2;
            self.add(&mut total, job, steps[job], 1.0);
        }
    }
}

/// The score of one link: at the jobs' slots if they all keep step, else the best that rotations
/// could reach.
pub fn link_score(
    jobs: &[(&Demand, Option<Slot>)],
    link: &SharedLink,
    samples: usize,
    budget: &Budget,
) -> f64 {
    let in_slot = |&(demand, slot): &(_, Option<Slot>)| {
        let Slot { period_ms, shift_ms, .. } = slot?;
        Some(Track { demand, period_ms: period_ms.into(), shift_ms: shift_ms.into() })
    };
    if jobs.len() < 2 {
        return 1.0;
    }
    budget.spend(jobs.len() * samples);
    match jobs.iter().map(in_slot).collect::<Option<Vec<Track>>>() {
        // A prime count, so that the samples fall evenly on any periods.
        Some(tracks) => Circle::new(&tracks, &[link], 1009).score(&vec![0; jobs.len()]),
        None => {
            let tracks: Vec<Track> = jobs.iter().map(|job| Track::own(job.0)).collect();
            Circle::new(&tracks, &[link], samples).best(budget).score
        }
    }
}

fn score_of(total: &[f64]) -> f64 {
    1.0 - total.iter().map(|share| (share - 1.0).max(0.0)).sum::<f64>() / total.len() as f64
}

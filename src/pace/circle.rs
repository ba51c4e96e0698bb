//! CASSINI's unified circle: the jobs on a link, rolled around a circle whose perimeter is the
//! least common multiple of their periods.

use num_integer::Integer;
use stagger_gate::Slot;

use super::SharedLink;
use crate::base::budget::Budget;
use crate::profile::{Demand, LinkBurst};

/// Rotations are searched exhaustively up to this many steps, and one job at a time beyond.
const EXHAUSTIVE_STEPS: usize = 20_000_000;
/// A longer perimeter is cut here, where a float no longer tells one millisecond from the next.
const MAX_PERIMETER_MS: u64 = 1 << 50;
/// A circle's samples show a job truly if it has this many in each period.
const SAMPLES_IN_A_PERIOD: u64 = 8;
/// The instants that are drawn to score a circle whose own samples do not.
pub(super) const DRAWS: usize = 512;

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
    /// `None` for a job that drifts past the others.
    pub shift_ms: Option<f64>,
}

impl<'a> Track<'a> {
    /// At its own period, in whole milliseconds, and not shifted.
    pub fn own(demand: &'a Demand) -> Self {
        Self { demand, period_ms: (demand.period_ms.round() as u64).max(1), shift_ms: Some(0.0) }
    }

    /// The burst that it is in at a time, if any.
    fn burst_at(&self, time_ms: f64) -> Option<usize> {
        let since_ms = time_ms - self.shift_ms.unwrap_or(0.0) + 1e-6;
        let period_ms = self.period_ms as f64;
        let at_ms = since_ms - (since_ms / period_ms).floor() * period_ms;
        let bursts = &self.demand.bursts;
        let last = bursts.partition_point(|burst| burst.start_ms <= at_ms).checked_sub(1)?;
        (at_ms < bursts[last].start_ms + bursts[last].length_ms).then_some(last)
    }

    /// Its demand on each link in turn, as a share of capacity, at each of these times.
    fn sampled(&self, links: &[&SharedLink], times_ms: impl Iterator<Item = f64>) -> Vec<f64> {
        let bursts: Vec<_> = times_ms.map(|time_ms| self.burst_at(time_ms)).collect();
        let mut row = Vec::with_capacity(links.len() * bursts.len());
        for shared in links {
            let share = |burst: &LinkBurst| {
                burst.load(shared.id).map_or(0.0, |load| load.gbps / shared.link.gbps)
            };
            let shares: Vec<f64> = self.demand.bursts.iter().map(share).collect();
            row.extend(bursts.iter().map(|burst| burst.map_or(0.0, |at| shares[at])));
        }
        row
    }
}

fn perimeter_ms(tracks: &[Track]) -> u64 {
    tracks.iter().fold(1, |so_far: u64, track| {
        let factor = so_far / so_far.gcd(&track.period_ms);
        factor.saturating_mul(track.period_ms).min(MAX_PERIMETER_MS)
    })
}

/// The score at the tracks' shifts, from one random instant in each of many equal arcs. Evenly
/// spaced ones can all fall on the same instant of a job's period, and so miss its bursts.
fn drawn_score(tracks: &[Track], links: &[&SharedLink]) -> f64 {
    let arc_ms = perimeter_ms(tracks) as f64 / DRAWS as f64;
    let mut total = vec![0.0; links.len() * DRAWS];
    // Generators with consecutive seeds are correlated, so those that drift fork theirs from one.
    let mut drift = fastrand::Rng::with_seed(1);
    for track in tracks {
        let (mut random, spread_ms) = match track.shift_ms {
            Some(_) => (fastrand::Rng::with_seed(0), arc_ms),
            None => (drift.fork(), track.period_ms as f64),
        };
        let times_ms = (0..DRAWS).map(|arc| arc as f64 * arc_ms + random.f64() * spread_ms);
        total.iter_mut().zip(track.sampled(links, times_ms)).for_each(|(sum, share)| *sum += share);
    }
    score_of(&total)
}

/// The rotations with the best score on a circle of so many samples, and their true score.
pub(crate) fn best_rotations(
    tracks: &[Track],
    links: &[&SharedLink],
    samples: usize,
    budget: &Budget,
) -> Rotations {
    let circle = Circle::new(tracks, links, samples);
    let best = circle.best(budget);
    let step_ms = circle.perimeter_ms / samples as u64;
    if tracks.iter().all(|track| step_ms.saturating_mul(SAMPLES_IN_A_PERIOD) <= track.period_ms) {
        return best;
    }
    let turned: Vec<Track> = tracks
        .iter()
        .zip(&best.shifts_ms)
        .map(|(track, &shift_ms)| Track { shift_ms: Some(shift_ms), ..*track })
        .collect();
    Rotations { score: drawn_score(&turned, links), ..best }
}

#[derive(Clone, Debug)]
pub struct Rotations {
    pub score: f64,
    /// For each job, the delay that its rotation stands for (the paper's Eq. 5).
    pub shifts_ms: Vec<f64>,
}

impl Circle {
    /// `links` all carry exactly these jobs; the score is the mean over them.
    pub fn new(tracks: &[Track], links: &[&SharedLink], samples: usize) -> Self {
        let periods_ms = tracks.iter().map(|track| track.period_ms).collect();
        let perimeter_ms = perimeter_ms(tracks);
        let time_ms = |angle: usize| angle as f64 * perimeter_ms as f64 / samples as f64;
        let sampled = |track: &Track| track.sampled(links, (0..samples).map(time_ms));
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

/// How a job on a link keeps time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keeps {
    Slot(Slot),
    /// It has no slot, and is scored by the best that one could do.
    Nothing,
    /// It is only observed, so it follows no slot that it is given.
    Drifting,
}

/// The score of one link: as the jobs run if they keep step or are only observed, else the best
/// that rotations could reach. `None` if the budget does not reach.
pub(crate) fn link_score(
    jobs: &[(&Demand, Keeps)],
    link: &SharedLink,
    samples: usize,
    budget: &Budget,
) -> Option<f64> {
    if jobs.len() < 2 {
        return Some(1.0);
    } else if !budget.afford(jobs.len() * (samples + DRAWS)) {
        return None;
    }
    let own = || jobs.iter().map(|job| Track::own(job.0));
    let keeps = |kind| jobs.iter().any(|job| job.1 == kind);
    if keeps(Keeps::Nothing) && !keeps(Keeps::Drifting) {
        return Some(best_rotations(&own().collect::<Vec<_>>(), &[link], samples, budget).score);
    }
    let tracks = own().zip(jobs).map(|(own, job)| match job.1 {
        Keeps::Slot(Slot { period_ms, shift_ms, .. }) => {
            Track { period_ms: period_ms.into(), shift_ms: Some(shift_ms.into()), ..own }
        }
        Keeps::Nothing | Keeps::Drifting => Track { shift_ms: None, ..own },
    });
    Some(drawn_score(&tracks.collect::<Vec<_>>(), &[link]))
}

fn score_of(total: &[f64]) -> f64 {
    1.0 - total.iter().map(|share| (share - 1.0).max(0.0)).sum::<f64>() / total.len() as f64
}

//! Paced jobs that keep step, and what a choice of their shifts leads to.
//!
//! Their periods are small multiples of one beat, so the pattern repeats after at most twelve
//! beats, whatever the jobs' own periods are.

use std::ops::Range;

use num_integer::Integer;

use super::Timing;
use super::group::{Group, Mask, Rival};
use super::predict::{self, Lap};
use super::proposal::MAX_BEATS;

/// An overlap lengthens a burst, which may cause another. This many rounds follow that.
const ROUNDS: usize = 4;
const MAX_CYCLE_BEATS: u32 = 12;
/// Timers and clocks are no better than this.
const MIN_DEVIATION_MS: f64 = 0.3;
/// A rival that keeps no step drifts past slowly, so that its delays come in runs and add up.
const RUN_OF_ENCOUNTERS: f64 = 2.0;
/// How dearly the search pays for a job that pacing would not help.
const PENALTY: f64 = 10.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub predicted_ms: f64,
    /// How late the job may pass its gate and still meet no one.
    pub late_ms: f64,
}

pub struct Cohort<'a> {
    group: &'a Group<'a>,
    pub seats: Vec<Seat>,
    /// Where each member's bursts lie, from the opening of its gate.
    spans: Vec<Vec<Range<f64>>>,
    edges: Vec<(f64, Mask)>,
}

pub struct Seat {
    pub job: usize,
    pub period_ms: u32,
    /// `None` while the search has not placed it, and it is in no one's way.
    pub open_ms: Option<u32>,
    pub outcome: Outcome,
    /// With no overlap inside the cohort.
    pub(super) lap: Lap,
    turns: u32,
    parts: Vec<Part>,
}

/// One burst of a member.
struct Part {
    mates: Vec<Mate>,
    encounters: Vec<(Mask, f64)>,
    /// Its expected length with no mate in its way.
    length_ms: f64,
    /// A burst after the first has no gate, so it wanders by about this much.
    wander_ms: f64,
}

/// A rival inside the cohort.
struct Mate {
    bit: Mask,
    seat: usize,
    burst: usize,
}

impl<'a> Cohort<'a> {
    /// `members` are ascending, and all have timings with the same beat.
    pub fn new(group: &'a Group<'a>, timings: &[Option<Timing>], members: &[usize]) -> Self {
        let timing = |job: usize| timings[job].expect("a member is paced");
        let beats = |job: usize| timing(job).period_ms / timing(job).beat_ms;
        let cycle =
            members.iter().fold(1, |cycle: u32, &job| cycle.lcm(&beats(job)).min(MAX_CYCLE_BEATS));
        let seat = |&job: &usize| {
            let demand = group.demand(job);
            let (mut delay_ms, mut variance, mut sent_ms) = (0.0, 0.0, 0.0);
            let mut parts = Vec::with_capacity(demand.bursts.len());
            for (at, (burst, contest)) in demand.bursts.iter().zip(&group.contests[job]).enumerate()
            {
                let computed_ms = burst.start_ms - demand.gate_ms() - sent_ms;
                let wander_ms = ((demand.jitter * computed_ms).powi(2) + variance).sqrt();
                let encounters = predict::encounters(group, timings, job, at);
                let (mut mean, mut square) = (0.0, 0.0);
                for &(mask, chance) in &encounters {
                    let extra_ms = burst.length_ms * (contest.stretch(mask, group.budget) - 1.0);
                    mean += chance * extra_ms;
                    square += chance * extra_ms * extra_ms;
                }
                variance += RUN_OF_ENCOUNTERS * (square - mean * mean).max(0.0);
                delay_ms += mean;
                sent_ms += burst.length_ms;
                let mate = |(bit, &Rival { job, burst }): (usize, &Rival)| {
                    Some(Mate { bit: 1 << bit, seat: members.binary_search(&job).ok()?, burst })
                };
                let mates = contest.rivals.iter().enumerate().filter_map(mate).collect();
                parts.push(Part {
                    mates,
                    encounters,
                    length_ms: burst.length_ms + mean,
                    wander_ms,
                });
            }
            variance += (demand.jitter * demand.compute_ms()).powi(2);
            Seat {
                job,
                period_ms: timing(job).period_ms,
                open_ms: Some(timing(job).open_ms),
                outcome: Outcome::default(),
                lap: Lap {
                    mean_ms: demand.period_ms + delay_ms,
                    deviation_ms: variance.sqrt().max(MIN_DEVIATION_MS),
                },
                turns: (cycle / beats(job)).max(1),
                parts,
            }
        };
        let seats: Vec<Seat> = members.iter().map(seat).collect();
        let spans = seats.iter().map(|seat| vec![0.0..0.0; seat.parts.len()]).collect();
        group.budget.spend(20 * seats.len());
        Self { group, seats, spans, edges: Vec::new() }
    }

    /// Fills in every outcome, and returns the sum of the slowdowns, with a penalty for each job
    /// that is over its limit. Placing one more member never lowers it.
    pub fn evaluate(&mut self) -> f64 {
        for seat in 0..self.seats.len() {
            let demand = self.group.demand(self.seats[seat].job);
            let mut delay_ms = 0.0;
            for ((span, part), burst) in
                self.spans[seat].iter_mut().zip(&self.seats[seat].parts).zip(&demand.bursts)
            {
                let start_ms = burst.start_ms - demand.gate_ms() + delay_ms;
                *span = start_ms..start_ms + part.length_ms;
                delay_ms += part.length_ms - burst.length_ms;
            }
        }
        self.group.budget.spend(self.spans.iter().map(Vec::len).sum::<usize>() / 4);
        let mut unsettled_ms = 0.0;
        for _ in 0..ROUNDS {
            unsettled_ms = (0..self.seats.len()).map(|seat| self.follow(seat)).fold(0.0, f64::max);
            if unsettled_ms < 0.05 {
                break;
            }
        }

        let mut cost = 0.0;
        for (seat, spans) in self.seats.iter_mut().zip(&self.spans) {
            let demand = self.group.demand(seat.job);
            let length_ms: f64 = spans.iter().map(|span| span.end - span.start).sum();
            // Bursts that still grow will go on growing.
            let lap = Lap {
                mean_ms: demand.compute_ms() + length_ms + ROUNDS as f64 * unsettled_ms,
                ..seat.lap
            };
            let stragglers = &self.group.pacing.stragglers;
            let predicted_ms =
                predict::paced_ms(lap, f64::from(seat.period_ms), seat.outcome.late_ms, stragglers);
            seat.outcome.predicted_ms = predicted_ms;
            if self.group.role(seat.job) != super::Role::Context {
                let over_ms = (predicted_ms - self.group.limit_ms(seat.job)).max(0.0);
                cost += (predicted_ms + PENALTY * over_ms) / demand.ideal_ms;
            }
        }
        cost
    }

    /// Follows one member's bursts through the others'. Returns how far they moved.
    fn follow(&mut self, seat: usize) -> f64 {
        let Seat { job, period_ms, open_ms, turns, .. } = self.seats[seat];
        let demand = self.group.demand(job);
        let mut late_ms = f64::from(period_ms - 1);
        let (mut delay_ms, mut moved_ms) = (0.0, 0.0_f64);
        self.group.budget.spend(5);
        if let Some(open_ms) = open_ms {
            for (at, burst) in demand.bursts.iter().enumerate() {
                let start_ms = burst.start_ms - demand.gate_ms() + delay_ms;
                let mut length_ms = 0.0_f64;
                for turn in 0..turns {
                    let (taken_ms, gap_ms) =
                        self.pass(seat, at, f64::from(open_ms + turn * period_ms) + start_ms);
                    length_ms = length_ms.max(taken_ms);
                    late_ms = late_ms.min(gap_ms);
                }
                moved_ms = moved_ms.max((start_ms + length_ms - self.spans[seat][at].end).abs());
                self.spans[seat][at] = start_ms..start_ms + length_ms;
                delay_ms += length_ms - burst.length_ms;
            }
        }
        self.seats[seat].outcome.late_ms = (late_ms + 1e-6).floor();
        moved_ms
    }

    /// How long a burst that starts at `start_ms` takes, and the free gap after it.
    fn pass(&mut self, seat: usize, burst: usize, start_ms: f64) -> (f64, f64) {
        let Self { group, seats, spans, edges } = self;
        let (own, budget) = (&seats[seat], group.budget);
        let (part, contest) = (&own.parts[burst], &group.contests[own.job][burst]);
        if budget.is_overdrawn() {
            return (part.length_ms, 0.0);
        }
        // A burst that outlasts its own period has lost its slot, whomever it meets after that.
        let horizon_ms = f64::from(own.period_ms) + part.length_ms.min(own.period_ms.into());

        let mut sending = 0;
        edges.clear();
        for &Mate { bit, seat: mate, burst } in &part.mates {
            let Some(open_ms) = seats[mate].open_ms else { continue };
            let period_ms = f64::from(seats[mate].period_ms);
            let (span, wander_ms) = (&spans[mate][burst], seats[mate].parts[burst].wander_ms);
            let margin_ms = wander_ms.hypot(part.wander_ms) / 2.0;
            let length_ms = (span.end - span.start + 2.0 * margin_ms).min(period_ms);
            let offset_ms = f64::from(open_ms) + span.start - margin_ms - start_ms;
            let mut from_ms = offset_ms - (offset_ms / period_ms).ceil() * period_ms;
            if from_ms + length_ms > 1e-9 {
                sending |= bit;
                edges.push((from_ms + length_ms, bit));
            }
            for _ in 0..=2 * MAX_BEATS {
                from_ms += period_ms;
                if from_ms >= horizon_ms {
                    break;
                }
                edges.extend([(from_ms, bit), (from_ms + length_ms, bit)]);
            }
        }
        edges.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        budget.spend(2 + edges.len() + part.encounters.len());

        let unhindered = contest.stretch(0, budget);
        let (mut now_ms, mut left_ms) = (0.0, group.demand(own.job).bursts[burst].length_ms);
        let mut done_ms = None;
        for &(until_ms, bit) in edges.iter().chain(&[(f64::INFINITY, 0)]) {
            if done_ms.is_none() {
                budget.spend(part.encounters.len() / 4);
                let sets = part.encounters.iter();
                let stretch: f64 = sets
                    .map(|(mask, chance)| chance * contest.stretch(mask | sending, budget))
                    .sum();
                if now_ms + left_ms * stretch <= until_ms + 1e-9 {
                    done_ms = Some(now_ms + left_ms * stretch);
                }
                left_ms -= (until_ms - now_ms) / stretch;
            }
            if let Some(done_ms) = done_ms
                && until_ms > now_ms.max(done_ms) + 1e-9
                && contest.stretch(sending, budget) > unhindered
            {
                return (done_ms, (now_ms - done_ms).max(0.0));
            }
            sending ^= bit;
            now_ms = until_ms;
        }
        (done_ms.unwrap_or(horizon_ms), horizon_ms)
    }

    pub(super) fn has_placed_mate(&self, seat: usize) -> bool {
        let mut mates = self.seats[seat].parts.iter().flat_map(|part| &part.mates);
        mates.any(|mate| self.seats[mate.seat].open_ms.is_some())
    }

    /// Openings for a member that put one of its bursts `gap_ms` behind a placed mate's.
    pub(super) fn openings_behind_mates(&self, seat: usize, gap_ms: f64) -> Vec<u32> {
        let own = &self.seats[seat];
        let demand = self.group.demand(own.job);
        let mut openings = Vec::new();
        for (part, burst) in own.parts.iter().zip(&demand.bursts) {
            for &Mate { seat: mate, burst: at, .. } in &part.mates {
                let Seat { open_ms: Some(open_ms), period_ms, turns, .. } = self.seats[mate] else {
                    continue;
                };
                let behind_ms =
                    self.spans[mate][at].end + gap_ms - (burst.start_ms - demand.gate_ms());
                let opening = |turn| {
                    (f64::from(open_ms + turn * period_ms) + behind_ms)
                        .ceil()
                        .rem_euclid(f64::from(own.period_ms)) as u32
                };
                openings.extend((0..turns).map(opening));
            }
        }
        self.group.budget.spend(openings.len() / 2);
        openings.sort_unstable();
        openings.dedup();
        openings
    }

    pub(super) fn group(&self) -> &'a Group<'a> {
        self.group
    }
}

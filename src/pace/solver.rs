//! The joint solver: periods and shifts for a connected group of jobs, loops included.
//!
//! 1. Start from the slots that the jobs hold, less those that no longer pay.
//! 2. List the sets of jobs that could keep step, at each beat that pads none of them too much,
//!    the most promising first ([`proposal`]).
//! 3. Unless its best hope is no better than what there is, search a proposal's shifts
//!    ([`shifts`]), and adopt it if the sum of all predicted slowdowns falls and no job is worse
//!    off than with no pacing.
//!
//! Any step leaves a sound plan, so the budget may end the search anywhere. A step that overdraws
//! it is thrown away.

use num_integer::Integer;

use super::cohort::{Cohort, Outcome};
use super::group::Group;
pub use super::proposal::MAX_BEATS;
use super::proposal::{self, Proposal};
use super::{Reason, Role, Timing, predict, shifts};

const PASSES: usize = 3;
/// A bystander's prediction may rise by this factor, which is the model's own rounding.
const TOLERANCE: f64 = 1.002;

#[derive(Clone, Debug)]
pub struct Plan {
    pub timings: Vec<Option<Timing>>,
    pub outcomes: Vec<Outcome>,
    /// The sum of the predicted slowdowns.
    pub cost: f64,
}

impl Plan {
    pub fn assess(group: &Group, timings: Vec<Option<Timing>>) -> Self {
        let mut outcomes = vec![None; timings.len()];
        group.budget.spend(timings.len() / 4);
        for job in group.jobs().filter(|&job| group.role(job) != Role::Context) {
            if timings[job].is_none() {
                let predicted_ms = predict::unpaced_ms(group, &timings, job);
                outcomes[job] = Some(Outcome { predicted_ms, late_ms: 0.0 });
            } else if outcomes[job].is_none() {
                let mut cohort = Cohort::new(group, &timings, &group.cohort_of(&timings, job));
                cohort.evaluate();
                cohort.seats.iter().for_each(|seat| outcomes[seat.job] = Some(seat.outcome));
            }
        }
        let outcomes = outcomes.into_iter().map(Option::unwrap_or_default).collect();
        let mut plan = Self { timings, outcomes, cost: 0.0 };
        plan.cost =
            plan.cost_of(group, group.jobs().filter(|&job| group.role(job) != Role::Context));
        plan
    }

    /// The slots that the jobs hold, less those that no longer pay.
    fn held(group: &Group) -> Option<Self> {
        Self::settle(group, group.sharing.jobs.iter().map(|job| job.timing).collect())
    }

    fn likely_gain(&self, group: &Group, proposal: &Proposal) -> f64 {
        self.cost_of(group, proposal.members.iter().copied()) - proposal.likely
    }

    fn cost_of(&self, group: &Group, jobs: impl Iterator<Item = usize>) -> f64 {
        jobs.map(|job| self.outcomes[job].predicted_ms / group.demand(job).ideal_ms).sum()
    }

    /// Whether a job would be better off with no one paced.
    pub fn wrongs(&self, group: &Group, job: usize) -> bool {
        let predicted_ms = self.outcomes[job].predicted_ms;
        let Some(own) = self.timings[job] else {
            return predicted_ms > group.unpaced_ms[job] * TOLERANCE;
        };
        let paced = || group.neighbours[job].iter().filter_map(|&other| self.timings[other]);
        // Periods in a small ratio do not drift past each other, so they cannot be left to chance.
        let locked = |other: Timing| {
            other.beat_ms != own.beat_ms
                && 8 * own.period_ms.gcd(&other.period_ms) > own.period_ms.min(other.period_ms)
        };
        predicted_ms > group.limit_ms(job)
            || !group.periods_ms(job).contains(&own.period_ms)
            || !paced().any(|other| other.beat_ms == own.beat_ms)
            || paced().any(locked)
    }

    /// Frees paced jobs, the worst served first, until the plan wrongs no one. `None` if that
    /// overdraws the budget.
    fn settle(group: &Group, mut timings: Vec<Option<Timing>>) -> Option<Self> {
        loop {
            let plan =
                Some(Self::assess(group, timings)).filter(|_| !group.budget.is_overdrawn())?;
            let can_free =
                |job: &usize| group.role(*job) == Role::Movable && plan.timings[*job].is_some();
            let loss = |job: &usize| plan.outcomes[*job].predicted_ms / group.unpaced_ms[*job];
            let wronged = group
                .jobs()
                .filter(|&job| group.role(job) != Role::Context && plan.wrongs(group, job));
            let remedy = |job: usize| {
                std::iter::once(job).chain(group.neighbours[job].iter().copied()).find(can_free)
            };
            let worst = wronged.filter_map(remedy).max_by(|a, b| loss(a).total_cmp(&loss(b)));
            let Some(job) = worst else { return Some(plan) };
            timings = plan.timings;
            timings[job] = None;
        }
    }

    /// The cost, with a charge for each job that is taken from the slot it holds.
    fn price(&self, group: &Group) -> f64 {
        let place = |timing: Timing| (timing.period_ms, timing.open_ms);
        let moved = |job: &usize| {
            let held = group.sharing.jobs[*job].timing;
            held.is_some() && held.map(place) != self.timings[*job].map(place)
        };
        self.cost + group.pacing.move_gain.get() * group.jobs().filter(moved).count() as f64
    }

    pub fn reason(&self, group: &Group, job: usize) -> Reason {
        let fits = |&other: &usize| {
            group.role(other) != Role::Fixed && proposal::can_keep_step(group, job, other)
        };
        match &group.neighbours[job] {
            _ if self.timings[job].is_some() => Reason::Paced,
            none if none.is_empty() => Reason::Alone,
            neighbours if !neighbours.iter().any(fits) => Reason::Periods,
            _ => Reason::NoGain,
        }
    }
}

/// Improves on the slots that the group's jobs hold, looking around `focus` first. `None` if the
/// budget is too small even to judge those.
pub fn solve(group: &Group, focus: usize) -> Option<Plan> {
    let mut best = Plan::held(group)?;
    for _ in 0..PASSES {
        let before = best.cost;
        let proposals = proposal::all(group, &best.timings, focus, group.budget.left() / 2);
        let mut ranked: Vec<_> =
            proposals.into_iter().map(|p| (best.likely_gain(group, &p), p)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, proposal) in &ranked {
            for keep_seats in [true, false] {
                let hopeless =
                    proposal.hopeful >= best.cost_of(group, proposal.members.iter().copied());
                if hopeless || group.budget.is_spent() {
                    break;
                }
                let plan = attempt(group, &best, proposal, keep_seats);
                if let Some(plan) = plan.filter(|plan| plan.price(group) < best.price(group) - 1e-6)
                {
                    best = plan;
                }
            }
        }
        // With two or three jobs there is one cohort at most, and nothing to build on.
        if best.cost == before || group.jobs().len() < 4 || group.budget.is_spent() {
            break;
        }
    }
    Some(best)
}

/// The plan with a proposal worked in. With `keep_seats`, members that already hold a slot on
/// that beat stay in it.
fn attempt(group: &Group, base: &Plan, proposal: &Proposal, keep_seats: bool) -> Option<Plan> {
    let &Proposal { beat_ms, ref members, .. } = proposal;
    let held = |seat: usize| {
        let timing = group.sharing.jobs[members[seat]].timing?;
        (timing.period_ms == proposal.periods_ms[seat]).then_some(timing.open_ms)
    };
    let holders = (0..members.len()).filter(|&seat| held(seat).is_some()).count();
    if keep_seats && (holders < 2 || holders == members.len()) {
        return None;
    }
    let mut timings = base.timings.clone();
    for (&job, &period_ms) in members.iter().zip(&proposal.periods_ms) {
        timings[job] = Some(Timing { beat_ms, period_ms, open_ms: 0 });
    }
    let mut cohort = Cohort::new(group, &timings, members);
    for (at, seat) in cohort.seats.iter_mut().enumerate() {
        seat.open_ms = held(at).filter(|_| keep_seats);
    }
    shifts::arrange(&mut cohort, proposal.gap_ms, proposal.hopeful);

    // Only differences matter, so turn the whole until one member is where it was.
    let anchor = (0..members.len())
        .find_map(|seat| Some(i64::from(held(seat)?) - i64::from(cohort.seats[seat].open_ms?)));
    for seat in &cohort.seats {
        let open_ms = (i64::from(seat.open_ms?) + anchor.unwrap_or(0))
            .rem_euclid(i64::from(seat.period_ms)) as u32;
        timings[seat.job] = Some(Timing { beat_ms, period_ms: seat.period_ms, open_ms });
    }
    Plan::settle(group, timings)
}

/// The plan as it stands, and the cost that the best proposal around `focus` is likely to reach.
/// It searches no shifts, so it is cheap enough to compare placements with.
pub fn outlook(group: &Group, focus: Option<usize>) -> Option<(Plan, f64)> {
    let plan = Plan::held(group)?;
    let proposals =
        focus.map(|focus| proposal::all(group, &plan.timings, focus, 0)).unwrap_or_default();
    let involved =
        proposals.iter().filter(|p| focus.is_some_and(|focus| p.members.contains(&focus)));
    let cost =
        plan.cost - involved.map(|proposal| plan.likely_gain(group, proposal)).fold(0.0, f64::max);
    (!group.budget.is_overdrawn()).then_some((plan, cost))
}

//! The search for a cohort's shifts, once its periods are chosen.
//!
//! Members are seated one by one, each right behind a burst that is already there. Then each is
//! lifted and seated again, and nudged, for as long as that helps. Every link counts at once, so
//! a loop of jobs is no special case.

use super::cohort::Cohort;

/// A cost must fall by this much for the search to go on.
const PROGRESS: f64 = 2e-5;
const MAX_ORDERS: usize = 6;

/// Seats the members that have no opening yet, and leaves the others alone. `gap_ms` is a guess
/// at the free time between bursts. Returns the cohort's cost; `enough` is a cost that cannot be
/// beaten.
pub(super) fn arrange(cohort: &mut Cohort, gap_ms: f64, enough: f64) -> f64 {
    let budget = cohort.group().budget;
    let mut loose: Vec<usize> =
        (0..cohort.seats.len()).filter(|&seat| cohort.seats[seat].open_ms.is_none()).collect();
    let orders = match cohort.seats.len() {
        _ if loose.len() == 1 => 1,
        2 => 1,
        3 => 3,
        _ => MAX_ORDERS,
    };
    let mut shuffler = fastrand::Rng::with_seed(0);
    let mut best = (f64::INFINITY, Vec::new());
    for _ in 0..orders {
        loose.iter().for_each(|&seat| cohort.seats[seat].open_ms = None);
        let mut cost = cohort.evaluate();
        let mut waiting = loose.clone();
        while !waiting.is_empty() {
            if budget.is_overdrawn() {
                return f64::INFINITY;
            }
            // One with a seated neighbour goes first, or parts of a chain would start apart.
            let next = waiting.iter().position(|&seat| cohort.has_placed_mate(seat));
            cost = reseat(cohort, waiting.remove(next.unwrap_or(0)), gap_ms, f64::INFINITY);
        }
        cost = polish(cohort, &loose, gap_ms, cost);
        if cost < best.0 {
            best = (cost, cohort.seats.iter().map(|seat| seat.open_ms).collect());
        }
        if best.0 <= enough + PROGRESS || budget.is_spent() {
            break;
        }
        shuffler.shuffle(&mut loose);
    }
    cohort.seats.iter_mut().zip(best.1).for_each(|(seat, open_ms)| seat.open_ms = open_ms);
    best.0
}

/// Moves a member behind whichever burst suits best, if that beats `cost`.
fn reseat(cohort: &mut Cohort, seat: usize, gap_ms: f64, cost: f64) -> f64 {
    let mut best = (cost, cohort.seats[seat].open_ms);
    if cohort.group().budget.is_overdrawn() {
        return cost;
    }
    let mut openings = cohort.openings_behind_mates(seat, gap_ms);
    if openings.is_empty() {
        openings.push(0);
    }
    for open_ms in openings {
        if best.1.is_some() && cohort.group().budget.is_spent() {
            break;
        }
        cohort.seats[seat].open_ms = Some(open_ms);
        let cost = cohort.evaluate();
        if cost < best.0 - PROGRESS || best.1.is_none() {
            best = (cost, Some(open_ms));
        }
    }
    cohort.seats[seat].open_ms = best.1;
    best.0
}

fn polish(cohort: &mut Cohort, loose: &[usize], gap_ms: f64, mut cost: f64) -> f64 {
    // Pairs move together too: one gap can often widen only if the next job makes way.
    let pairs =
        loose.iter().enumerate().flat_map(|(at, &a)| loose[..at].iter().map(move |&b| vec![a, b]));
    let mut moves: Vec<Vec<usize>> = loose.iter().map(|&seat| vec![seat]).collect();
    if (4..=6).contains(&cohort.seats.len()) {
        moves.extend(pairs);
    } else if loose.len() == 2 && cohort.seats.len() == 2 {
        moves.pop();
    }
    let shortest_ms = cohort.seats.iter().map(|seat| seat.period_ms).min().unwrap_or(1);
    let finest_ms = (shortest_ms / 500).max(1);
    loop {
        let before = cost;
        let mut step_ms = (shortest_ms / 16).max(1);
        while step_ms >= finest_ms {
            for seats in &moves {
                cost = nudge(cohort, seats, step_ms, cost);
            }
            step_ms /= 2;
        }
        if cohort.seats.len() > 2 {
            cost = loose.iter().fold(cost, |cost, &seat| reseat(cohort, seat, gap_ms, cost));
        }
        if cost > before - 10.0 * PROGRESS || cohort.group().budget.is_spent() {
            return cost;
        }
    }
}

/// Moves members later, or else earlier, in steps for as long as the cost falls.
fn nudge(cohort: &mut Cohort, seats: &[usize], step_ms: u32, mut cost: f64) -> f64 {
    let turn = |cohort: &mut Cohort, by_ms: i64| {
        for &seat in seats {
            let seat = &mut cohort.seats[seat];
            let period_ms = i64::from(seat.period_ms);
            seat.open_ms = seat
                .open_ms
                .map(|open_ms| (i64::from(open_ms) + by_ms).rem_euclid(period_ms) as u32);
        }
    };
    for by_ms in [i64::from(step_ms), -i64::from(step_ms)] {
        let before = cost;
        while !cohort.group().budget.is_spent() {
            turn(cohort, by_ms);
            let moved = cohort.evaluate();
            if moved >= cost - PROGRESS {
                turn(cohort, -by_ms);
                break;
            }
            cost = moved;
        }
        if cost < before {
            break;
        }
    }
    cost
}

//! Which jobs could keep step, and at what periods.

use std::collections::BTreeSet;

use num_integer::Integer;

use super::cohort::Cohort;
use super::group::Group;
use super::predict::{self, Lap};
use super::{Role, Timing};

/// A period is at most this many beats.
pub const MAX_BEATS: u32 = 4;
/// Every connected set of up to this many jobs is considered; larger ones only as they come.
const SMALL_SET: usize = 4;
const MAX_SETS: usize = 400;
/// Beats are tried at steps of one part in this many, and at least a millisecond.
const BEAT_STEPS: u32 = 200;

pub(super) struct Proposal {
    /// Ascending.
    pub members: Vec<usize>,
    pub beat_ms: u32,
    pub periods_ms: Vec<u32>,
    /// The free time between bursts, if it is shared out evenly.
    pub gap_ms: f64,
    /// The members' cost with those gaps, and with the best that they can hope for.
    pub likely: f64,
    pub hopeful: f64,
}

/// The periods that a job may have on a beat.
fn periods_on(group: &Group, job: usize, beat_ms: u32) -> impl Iterator<Item = u32> + use<> {
    let allowed = group.periods_ms(job);
    (1..=MAX_BEATS).map(move |beats| beats * beat_ms).filter(move |ms| allowed.contains(ms))
}

/// The beats that suit a job.
fn beats(group: &Group, job: usize) -> impl Iterator<Item = u32> + use<> {
    let (shortest, longest) = group.periods_ms(job).into_inner();
    (1..=MAX_BEATS).flat_map(move |count| {
        let first = shortest.div_ceil(count);
        (first..=longest / count).step_by((first / BEAT_STEPS).max(1) as usize)
    })
}

/// Whether two jobs have a beat in common.
pub(super) fn can_keep_step(group: &Group, a: usize, b: usize) -> bool {
    let ranges = |job| {
        let (shortest, longest) = group.periods_ms(job).into_inner();
        (1..=MAX_BEATS).map(move |count| (shortest.div_ceil(count), longest / count))
    };
    ranges(a).any(|x| ranges(b).any(|y| x.0.max(y.0) <= x.1.min(y.1)))
}

/// Proposals that might pay, around `focus` first, until only `reserve` of the budget is left.
pub(super) fn all(
    group: &Group,
    timings: &[Option<Timing>],
    focus: usize,
    reserve: u64,
) -> Vec<Proposal> {
    let mut proposals = Vec::new();
    for members in sets(group, timings, focus) {
        if group.budget.left() <= reserve {
            break;
        }
        propose(group, timings, &members, &mut proposals);
    }
    proposals
}

fn sets(group: &Group, timings: &[Option<Timing>], focus: usize) -> Vec<Vec<usize>> {
    let movable = |job: &usize| group.role(*job) == Role::Movable;
    let partners_of = |job: usize| -> Vec<usize> {
        if !movable(&job) || group.budget.is_spent() {
            return Vec::new();
        }
        group.budget.spend(10 * group.neighbours[job].len());
        let neighbours = group.neighbours[job].iter().copied();
        neighbours.filter(|other| movable(other) && can_keep_step(group, job, *other)).collect()
    };
    let partners: Vec<Vec<usize>> = group.jobs().map(partners_of).collect();
    let (mut seen, mut sets) = (BTreeSet::new(), Vec::new());
    let mut add = |sets: &mut Vec<Vec<usize>>, mut set: Vec<usize>| {
        group.budget.spend(10);
        set.retain(|&job| !partners[job].is_empty());
        set.sort_unstable();
        set.dedup();
        if set.len() > 1 && sets.len() < MAX_SETS && seen.insert(set.clone()) {
            sets.push(set);
        }
    };

    let goes_on = |sets: &Vec<Vec<usize>>| sets.len() < MAX_SETS && !group.budget.is_spent();
    for job in std::iter::once(focus).chain(group.jobs()) {
        if !goes_on(&sets) {
            break;
        } else if !movable(&job) {
            continue;
        }
        let mut next = sets.len();
        group.budget.spend(group.sharing.links.len() / 2);
        for shared in group.sharing.links.iter().filter(|shared| shared.jobs.contains(&job)) {
            add(&mut sets, shared.jobs.clone());
        }
        for &other in partners[job].iter().take_while(|_| !group.budget.is_spent()) {
            add(
                &mut sets,
                [group.cohort_of(timings, job), group.cohort_of(timings, other)].concat(),
            );
            add(&mut sets, vec![job, other]);
        }
        add(&mut sets, group.cohort_of(timings, job));
        while let Some(set) = sets.get(next).filter(|_| goes_on(&sets)).cloned() {
            if set.len() < SMALL_SET {
                for &other in set.iter().flat_map(|&member| &partners[member]) {
                    add(&mut sets, [&set[..], &[other]].concat());
                }
            }
            next += 1;
        }
    }
    add(&mut sets, group.jobs().collect());
    sets
}

fn propose(
    group: &Group,
    timings: &[Option<Timing>],
    members: &[usize],
    proposals: &mut Vec<Proposal>,
) {
    let slowest = members
        .iter()
        .max_by_key(|&&job| group.periods_ms(job).into_inner())
        .expect("a set is not empty");
    let held = members.iter().filter_map(|&job| timings[job]).map(|timing| timing.beat_ms);
    let mut beats: Vec<u32> = beats(group, *slowest).chain(held).collect();
    beats.sort_unstable();
    beats.dedup();
    group.budget.spend(beats.len() * members.len());

    let mut laps = None;
    for beat_ms in beats.into_iter().take_while(|_| !group.budget.is_overdrawn()) {
        let periods = members.iter().map(|&job| periods_on(group, job, beat_ms).next());
        let Some(periods_ms) = periods.collect::<Option<Vec<u32>>>() else { continue };
        if periods_ms.iter().fold(0, |common: u32, period| common.gcd(period)) != beat_ms {
            continue;
        }
        let laps = laps.get_or_insert_with(|| laps_in_step(group, timings, members));
        group.budget.spend(25 * members.len());
        let Some(gaps) = gaps(group, members, &periods_ms) else { continue };

        let (mut likely, mut hopeful, mut helps_all) = (0.0, 0.0, true);
        for (((&job, &period_ms), &lap), gap) in
            members.iter().zip(&periods_ms).zip(laps.iter()).zip(&gaps)
        {
            let paced_ms = |late_ms| {
                predict::paced_ms(lap, f64::from(period_ms), late_ms, &group.pacing.stragglers)
            };
            let hopeful_ms = paced_ms(gap.widest_ms);
            helps_all &= hopeful_ms <= group.limit_ms(job);
            likely += paced_ms(gap.even_ms) / group.demand(job).ideal_ms;
            hopeful += hopeful_ms / group.demand(job).ideal_ms;
        }
        if helps_all {
            let gap_ms = gaps.iter().map(|gap| gap.even_ms).fold(f64::INFINITY, f64::min);
            proposals.push(Proposal {
                members: members.to_vec(),
                beat_ms,
                periods_ms,
                gap_ms,
                likely,
                hopeful,
            });
        }
    }
}

/// The members' laps if they never met each other, whatever the beat.
fn laps_in_step(group: &Group, timings: &[Option<Timing>], members: &[usize]) -> Vec<Lap> {
    let mut timings = timings.to_vec();
    let some_beat = Timing { beat_ms: u32::MAX, period_ms: u32::MAX, open_ms: 0 };
    members.iter().for_each(|&job| timings[job] = Some(some_beat));
    Cohort::new(group, &timings, members).seats.iter().map(|seat| seat.lap).collect()
}

#[derive(Clone, Copy)]
struct Gap {
    even_ms: f64,
    widest_ms: f64,
}

/// The free time behind each member on its fullest link. `None` if a link cannot carry them all.
fn gaps(group: &Group, members: &[usize], periods_ms: &[u32]) -> Option<Vec<Gap>> {
    let open =
        |&period_ms: &u32| Gap { even_ms: f64::from(period_ms), widest_ms: f64::from(period_ms) };
    let mut gaps: Vec<Gap> = periods_ms.iter().map(open).collect();
    for shared in &group.sharing.links {
        let seats = || shared.jobs.iter().filter_map(|job| members.binary_search(job).ok());
        group.budget.spend(shared.jobs.len() / 4);
        if seats().count() < 2 {
            continue;
        }
        // A burst that leaves no room for another like it occupies the whole link.
        let (mut carried, mut occupied, mut bursts_per_ms, mut peak) = (0.0, 0.0, 0.0, 0.0);
        for seat in seats() {
            let period_ms = f64::from(periods_ms[seat]);
            let mut own_peak = 0.0_f64;
            group.budget.spend(group.demand(members[seat]).bursts.len() / 2);
            for burst in &group.demand(members[seat]).bursts {
                let Some(load) = burst.load(shared.id) else { continue };
                let fill = load.gbps / shared.link.gbps;
                let width = 1.0 / (1.0 / fill + 1e-9).floor().max(1.0);
                carried += fill * burst.length_ms / period_ms;
                occupied += width * burst.length_ms / period_ms;
                bursts_per_ms += width / period_ms;
                own_peak = own_peak.max(fill);
            }
            peak += own_peak;
        }
        if carried > 1.0 {
            return None;
        }
        if peak * f64::from(shared.link.lanes) > 1.0 + 1e-9 {
            for seat in seats() {
                let even_ms = (1.0 - occupied).max(0.0) / bursts_per_ms;
                gaps[seat].even_ms = gaps[seat].even_ms.min(even_ms);
                gaps[seat].widest_ms =
                    gaps[seat].widest_ms.min(2.0 * (1.0 - carried) / bursts_per_ms);
            }
        }
    }
    Some(gaps)
}

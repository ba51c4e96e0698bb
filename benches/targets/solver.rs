//! The solver against a search of every set of paced jobs, every beat and every millisecond of shift.

use std::sync::Arc;

use num_integer::Integer;
use stagger::internal::solver::{MAX_BEATS, Plan};
use stagger::internal::{
    Budget, Cohort, Demand, Group, Link, LinkBurst, LinkId, Load, Member, Pacing, Role, SharedLink,
    Sharing, Timing, predict, solver,
};

use crate::{each_seed, verdict};

const CASES: u64 = 1000;

/// Two to four jobs, each across two of up to four leaves, so that loops are common.
fn case(seed: u64) -> Sharing {
    let mut random = fastrand::Rng::with_seed(seed);
    let (jobs, leaves) = (random.usize(2..=4), random.u32(2..=4));
    let job = |_| {
        let period_ms = f64::from(random.u32(100..=112) * if random.u8(..5) == 0 { 2 } else { 1 });
        let first = random.u32(..leaves);
        let mut links = [first, (first + random.u32(1..leaves)) % leaves];
        links.sort_unstable();
        let loads = links.map(|link| Load { link: LinkId(link), gbps: 50.0, flows: 1 }).to_vec();
        let length_ms = f64::from(random.u32(15..=52));
        let bursts = vec![LinkBurst { start_ms: period_ms - length_ms, length_ms, loads }];
        let demand = Demand { period_ms, ideal_ms: period_ms, jitter: 0.03, pieces: 1, bursts };
        Member {
            demand: Arc::new(demand),
            role: Role::Movable,
            timing: None,
            nodes: 2,
            team: None,
            unled: None,
        }
    };
    let jobs: Vec<Member> = (0..jobs).map(job).collect();
    let link = |id| {
        let on_it = |&job: &usize| jobs[job].demand.bursts[0].load(id).is_some();
        let link = Link::pooled(50.0);
        SharedLink { id, link, jobs: (0..jobs.len()).filter(on_it).collect() }
    };
    let links = (0..leaves).map(LinkId).map(link).filter(|link| link.jobs.len() > 1).collect();
    Sharing { jobs, links }
}

/// Every way to give each job from `job` on a beat and a period, or none.
fn periods(group: &Group, timings: &mut Vec<Option<Timing>>, best: &mut f64) {
    let job = timings.len();
    if job == group.jobs().len() {
        return shifts(group, timings.clone(), best);
    }
    let on_beats = |period_ms: u32| {
        let beats = (1..=MAX_BEATS).filter(move |beats| period_ms.is_multiple_of(*beats));
        beats.map(move |beats| Some(Timing { beat_ms: period_ms / beats, period_ms, open_ms: 0 }))
    };
    for timing in group.periods_ms(job).flat_map(on_beats).chain([None]) {
        timings.push(timing);
        periods(group, timings, best);
        timings.pop();
    }
}

fn shifts(group: &Group, mut timings: Vec<Option<Timing>>, best: &mut f64) {
    let paced = group.jobs().filter(|&job| timings[job].is_some());
    let mut cohorts: Vec<Vec<usize>> = paced.map(|job| group.cohort_of(&timings, job)).collect();
    cohorts.sort();
    cohorts.dedup();
    let in_lowest_terms = |members: &Vec<usize>| {
        let timings = || members.iter().filter_map(|&job| timings[job]);
        let common = timings().fold(0, |common: u32, timing| common.gcd(&timing.period_ms));
        members.len() > 1 && timings().all(|timing| timing.beat_ms == common)
    };
    if !cohorts.iter().all(in_lowest_terms) {
        return;
    }
    // No paced job is faster than its period, and shifts change nothing for the others.
    let at_least = |job: usize| {
        let free_ms = || predict::unpaced_ms(group, &timings, job);
        timings[job].map_or_else(free_ms, |timing| timing.period_ms.into())
            / group.demand(job).ideal_ms
    };
    let floors: Vec<f64> = group.jobs().map(at_least).collect();
    let room = *best - floors.iter().sum::<f64>();
    // A cohort's shifts matter to no one outside it.
    for members in cohorts {
        let mut cohort = Cohort::new(group, &timings, &members);
        cohort.seats[1..].iter_mut().for_each(|seat| seat.open_ms = None);
        let mut found = (members.iter().map(|&job| floors[job]).sum::<f64>() + room, Vec::new());
        seat(group, &mut cohort, 1, &mut found);
        if found.1.is_empty() {
            return;
        }
        for (&job, open_ms) in members.iter().zip(found.1) {
            timings[job] = timings[job].map(|timing| Timing { open_ms, ..timing });
        }
    }
    let plan = Plan::assess(group, timings);
    if !group.jobs().any(|job| plan.wrongs(group, job)) {
        *best = best.min(plan.cost);
    }
}

/// Seating one more job never makes anyone faster, which bounds the search.
fn seat(group: &Group, cohort: &mut Cohort, next: usize, best: &mut (f64, Vec<u32>)) {
    let cost = cohort.evaluate();
    if cost >= best.0 || cohort.seats.iter().any(|s| s.outcome.predicted_ms > group.limit_ms(s.job))
    {
        return;
    }
    if next == cohort.seats.len() {
        *best = (cost, cohort.seats.iter().filter_map(|seat| seat.open_ms).collect());
        return;
    }
    for open_ms in 0..cohort.seats[next].period_ms {
        cohort.seats[next].open_ms = Some(open_ms);
        seat(group, cohort, next + 1, best);
    }
    cohort.seats[next].open_ms = None;
}

pub fn against_exhaustive_search() {
    let pacing = Pacing::default();
    let results = each_seed(CASES, |seed| {
        let sharing = case(seed);
        let budget = Budget::new(
            1000 * u64::from(stagger::internal::Config::default().controller.worker_budget.get()),
        );
        let plan = solver::solve(&Group::new(&sharing, &pacing, &budget).unwrap(), 0).unwrap();
        // Only a plan that beats the solver's by more than 1% is of interest.
        let (unlimited, mut best) = (Budget::unlimited(), plan.cost / 1.01);
        periods(&Group::new(&sharing, &pacing, &unlimited).unwrap(), &mut Vec::new(), &mut best);
        (plan.cost / best - 1.0, plan.timings.iter().any(Option::is_some))
    });
    let within = results.iter().filter(|result| result.0 <= 0.01 + 1e-9).count();
    let worst = results.iter().map(|result| result.0).fold(0.0, f64::max);
    let paced = results.iter().filter(|result| result.1).count();
    println!(
        "{within} of {CASES} cases within 1% of exhaustive search (target 990): {}",
        verdict(within >= 990)
    );
    println!("none is more than {:.2}% behind; jobs are paced in {paced} cases", 100.0 * worst);
}

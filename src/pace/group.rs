//! A [`Sharing`] indexed for the planner: for each burst, the other jobs' bursts that can slow it.

use std::cell::Cell;
use std::ops::{Range, RangeInclusive};

use super::stretch::{self, Collisions, Flows};
use super::{Pacing, Role, Sharing, Timing, predict};
use crate::base::budget::Budget;
use crate::fabric::Link;
use crate::profile::Demand;

/// A set of a burst's rivals, one bit each.
pub(super) type Mask = u64;

/// Stretches are remembered for a burst with up to this many rivals.
const MEMO_RIVALS: usize = 8;
/// In a larger group, the jobs at the edge are taken not to slow each other.
const DETAILED_JOBS: usize = 100;

pub struct Group<'a> {
    pub sharing: &'a Sharing,
    pub pacing: &'a Pacing,
    pub(super) budget: &'a Budget,
    /// By job, then by burst.
    pub(super) contests: Vec<Vec<Contest>>,
    pub(super) neighbours: Vec<Vec<usize>>,
    /// For each job, the factor on its bursts' length as a neighbour finds them, with no one paced.
    pub(super) crowding: Vec<f64>,
    /// The predicted iteration time with no one paced, of each job that is not at the edge.
    pub unpaced_ms: Vec<f64>,
}

/// One burst and its rivals.
pub(super) struct Contest {
    /// Ascending.
    pub rivals: Vec<Rival>,
    links: Vec<ContestedLink>,
    memo: Vec<Cell<f64>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rival {
    pub job: usize,
    pub burst: usize,
}

#[derive(PartialEq)]
struct ContestedLink {
    link: Link,
    own: Flows,
    /// Each with its bit, in the order that `stretch::on_link` needs.
    rivals: Vec<(Mask, Flows)>,
    known: Collisions,
}

impl Contest {
    fn new(sharing: &Sharing, links: &[usize], job: usize, burst: usize, budget: &Budget) -> Self {
        let flows = |job: usize, burst: usize, at: usize| {
            let load = sharing.jobs[job].demand.bursts[burst].load(sharing.links[at].id)?;
            Some(Flows { gbps: load.gbps, count: f64::from(load.flows) })
        };
        let others = |at: usize| {
            let jobs = sharing.links[at].jobs.iter().filter(move |&&other| other != job);
            let bursts = jobs.flat_map(|&job| {
                (0..sharing.jobs[job].demand.bursts.len()).map(move |burst| Rival { job, burst })
            });
            bursts.filter_map(move |rival| Some((rival, flows(rival.job, rival.burst, at)?)))
        };
        let loaded = || {
            let links = links.iter().take_while(|_| !budget.is_overdrawn());
            links.filter_map(|&at| Some((at, flows(job, burst, at)?)))
        };

        budget.spend(20 + links.len());
        let mut rivals = Vec::new();
        for (at, _) in loaded() {
            let (before, jobs) = (rivals.len(), sharing.links[at].jobs.iter());
            rivals.extend(others(at).map(|(rival, _)| rival));
            let bursts: usize = jobs.map(|&job| sharing.jobs[job].demand.bursts.len()).sum();
            budget.spend(10 * (rivals.len() - before) + bursts / 4);
        }
        rivals.sort_unstable();
        rivals.dedup();
        if rivals.len() > Mask::BITS as usize {
            let length = |it: &Rival| sharing.jobs[it.job].demand.bursts[it.burst].length_ms;
            rivals.sort_by(|a, b| length(b).total_cmp(&length(a)));
            rivals.truncate(Mask::BITS as usize);
            rivals.sort_unstable();
        }

        let mut contested = Vec::new();
        for (at, own) in loaded() {
            let with_bit = |(rival, flows)| Some((1 << rivals.binary_search(&rival).ok()?, flows));
            let mut rivals: Vec<(Mask, Flows)> = others(at).filter_map(with_bit).collect();
            rivals.sort_by(|a, b| a.1.each_gbps().total_cmp(&b.1.each_gbps()));
            let link = ContestedLink {
                link: sharing.links[at].link,
                own,
                rivals,
                known: Collisions::default(),
            };
            budget.spend(contested.len() / 4);
            if !contested.contains(&link) {
                contested.push(link);
            }
        }
        let memo = if rivals.len() <= MEMO_RIVALS {
            vec![Cell::new(0.0); 1 << rivals.len()]
        } else {
            Vec::new()
        };
        Self { rivals, links: contested, memo }
    }

    /// The factor on the burst's time while these rivals send. A collective goes at the pace of
    /// its slowest link.
    pub(super) fn stretch(&self, sending: Mask, budget: &Budget) -> f64 {
        let memo = self.memo.get(sending as usize);
        if let Some(known) = memo.map(Cell::get).filter(|&known| known > 0.0) {
            return known;
        } else if budget.is_overdrawn() {
            return 1.0;
        }
        let on_link = |link: &ContestedLink| {
            budget.spend(2 + link.rivals.len() / 2 + if link.link.lanes > 1 { 20 } else { 0 });
            let others = link.rivals.iter().filter(|(bit, _)| sending & bit != 0);
            stretch::on_link(link.link, link.own, others.map(|rival| rival.1), &link.known)
        };
        let stretch = self.links.iter().map(on_link).fold(1.0, f64::max);
        memo.inspect(|memo| memo.set(stretch));
        stretch
    }
}

impl<'a> Group<'a> {
    /// `None` if the budget does not reach that far.
    pub fn new(sharing: &'a Sharing, pacing: &'a Pacing, budget: &'a Budget) -> Option<Self> {
        let count = sharing.jobs.len();
        let mut links_of = vec![Vec::new(); count];
        for (at, shared) in sharing.links.iter().enumerate() {
            shared.jobs.iter().for_each(|&job| links_of[job].push(at));
        }
        let mut group = Self {
            sharing,
            pacing,
            budget,
            contests: Vec::with_capacity(count),
            neighbours: Vec::with_capacity(count),
            crowding: vec![1.0; count],
            unpaced_ms: vec![0.0; count],
        };
        for (job, links) in links_of.iter().enumerate() {
            let contest = |burst| {
                (!budget.is_spent()).then(|| Contest::new(sharing, links, job, burst, budget))
            };
            let contests: Vec<_> =
                (0..group.demand(job).bursts.len()).map(contest).collect::<Option<_>>()?;
            let mut neighbours: Vec<_> =
                contests.iter().flat_map(|c| &c.rivals).map(|rival| rival.job).collect();
            neighbours.sort_unstable();
            neighbours.dedup();
            group.contests.push(contests);
            group.neighbours.push(neighbours);
        }

        // As in mean value analysis: a burst finds the others as they would be without it.
        let free = vec![None; count];
        for last in [false, false, true] {
            for job in 0..count {
                if budget.is_spent() {
                    return None;
                } else if group.role(job) == Role::Context && (last || count > DETAILED_JOBS) {
                    continue;
                }
                group.unpaced_ms[job] = predict::unpaced_ms(&group, &free, job);
                if last {
                    continue;
                }
                let demand = group.demand(job);
                let delay_ms =
                    group.unpaced_ms[job] - demand.period_ms - pacing.stragglers.mean_ms();
                let others = 1.0 - 1.0 / group.neighbours[job].len().max(1) as f64;
                group.crowding[job] =
                    1.0 + others * delay_ms / (demand.period_ms - demand.compute_ms()).max(1e-9);
            }
        }
        (!budget.is_overdrawn()).then_some(group)
    }

    pub fn demand(&self, job: usize) -> &'a Demand {
        &self.sharing.jobs[job].demand
    }

    pub fn role(&self, job: usize) -> Role {
        self.sharing.jobs[job].role
    }

    pub fn jobs(&self) -> Range<usize> {
        0..self.sharing.jobs.len()
    }

    /// The periods that a job may be given.
    pub fn periods_ms(&self, job: usize) -> RangeInclusive<u32> {
        let own = self.demand(job).period_ms;
        let shortest = (own * (1.0 + self.pacing.slack.get()) - 1e-6).ceil();
        let longest = own * (1.0 + self.pacing.max_padding.get()) + 1e-6;
        shortest as u32..=(longest as u32).min(stagger_gate::MAX_PERIOD_MS)
    }

    /// The slowest that a paced job may be: pacing must gain it something.
    pub fn limit_ms(&self, job: usize) -> f64 {
        self.unpaced_ms[job] * (1.0 - self.pacing.min_gain.get())
    }

    /// A paced job, and all that keep step with it directly or through others.
    pub fn cohort_of(&self, timings: &[Option<Timing>], job: usize) -> Vec<usize> {
        let beat = |job: usize| timings[job].map(|timing| timing.beat_ms);
        let mut members = vec![job];
        let mut next = 0;
        while let Some(&member) = members.get(next).filter(|_| !self.budget.is_overdrawn()) {
            self.budget.spend(self.neighbours[member].len() * members.len() / 16);
            for &other in &self.neighbours[member] {
                if beat(job).is_some() && beat(other) == beat(job) && !members.contains(&other) {
                    members.push(other);
                }
            }
            next += 1;
        }
        members.sort_unstable();
        members
    }
}

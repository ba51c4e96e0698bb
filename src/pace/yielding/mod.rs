//! Which jobs yield, and with whom.
//!
//! 1. Two jobs are peers if they lose next to nothing by sending one after the other.
//! 2. The group is played through ([`rehearsal`]).
//! 3. While some job comes out slower than with all running free, one job is left out, and the rest
//!    are played through again.

pub(crate) mod precedence;
mod rehearsal;

use serde::Deserialize;
use smart_default::SmartDefault;

use super::group::Group;
use super::verdict::MAX_PEERS;
use super::{JobId, NoYield, Role};
use crate::base::bounded::Count;

/// A job's port is one of so many, by its id, since leaders may share a node.
pub(crate) const PORTS: u16 = 64;
/// Jobs that get more than this done at once, in all, are better left to share the link.
const MAX_JOINT_SPEED: f64 = 1.25;
/// No job may be predicted to be slower than running free by more than this factor.
const MAX_LOSS: f64 = 1.028;
/// One rehearsal may take this part of what is left of the budget.
const SHARE_OF_BUDGET: u64 = 4;

/// The `[yielding]` table of stagger.toml.
#[derive(Clone, Copy, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Yielding {
    pub enabled: bool,
    /// The first of the UDP ports. Jobs cannot open one below 1024.
    #[default(Count(7460))]
    pub port: Count<65_472, 1024>,
}

impl Yielding {
    pub fn port_of(&self, job: JobId) -> u16 {
        (self.port.get() + job % u32::from(PORTS)) as u16
    }
}

/// Each field has an entry for each job of the group.
pub(super) struct Plan {
    pub peers: Vec<Vec<usize>>,
    /// Why a job that may yield has no peers.
    pub left_out: Vec<NoYield>,
    pub predicted_ms: Vec<f64>,
}

impl Plan {
    /// The plan in which no one keeps a slot that could be taken away.
    pub(super) fn new(group: &Group) -> Self {
        let count = group.jobs().len();
        let mut plan = Self {
            peers: vec![Vec::new(); count],
            left_out: vec![NoYield::NoPeer; count],
            predicted_ms: group.unpaced_ms.clone(),
        };
        plan.pair_up(group);
        while plan.has_peers() {
            let units = group.budget.left() / SHARE_OF_BUDGET;
            let Some(predicted_ms) = rehearsal::rehearse(group, &plan.peers, units) else {
                group.jobs().for_each(|job| plan.leave_out(job, NoYield::Crowded));
                break;
            };
            let Some(job) = plan.culprit(group, &predicted_ms) else {
                // Away from the jobs that yield, the formula is better than a short rehearsal.
                let touched =
                    group.jobs().filter(|&job| plan.yielders_around(group, job).next().is_some());
                for job in touched.collect::<Vec<_>>() {
                    plan.predicted_ms[job] = predicted_ms[job];
                }
                break;
            };
            plan.leave_out(job, NoYield::Unfair);
        }
        plan
    }

    pub(super) fn has_peers(&self) -> bool {
        self.peers.iter().any(|peers| !peers.is_empty())
    }

    /// The sum of the predicted slowdowns.
    pub(super) fn cost(&self, group: &Group) -> f64 {
        let inner = group.jobs().filter(|&job| group.role(job) != Role::Context);
        inner.map(|job| self.predicted_ms[job] / group.demand(job).ideal_ms).sum()
    }

    fn pair_up(&mut self, group: &Group) {
        let mut able: Vec<bool> = group
            .sharing
            .jobs
            .iter()
            .map(|job| job.role == Role::Movable && job.unled.is_some())
            .collect();
        for link in group.sharing.links.iter().filter(|link| link.jobs.len() > 1) {
            for &job in &link.jobs {
                if group.sharing.jobs[job]
                    .unled
                    .as_ref()
                    .is_some_and(|unled| unled.binary_search(&link.id).is_ok())
                {
                    (able[job], self.left_out[job]) = (false, NoYield::Unled);
                }
            }
        }
        for job in group.jobs().filter(|&job| able[job]) {
            for &other in group.neighbours[job].iter().filter(|&&other| other > job && able[other])
            {
                if speed_beside(group, job, other) + speed_beside(group, other, job)
                    <= MAX_JOINT_SPEED
                {
                    self.peers[job].push(other);
                    self.peers[other].push(job);
                }
            }
        }
        for job in group.jobs() {
            if self.peers[job].len() > MAX_PEERS {
                self.leave_out(job, NoYield::Crowded);
            }
        }
    }

    /// Its peers that have no other are left out with it.
    fn leave_out(&mut self, job: usize, why: NoYield) {
        for peer in std::mem::take(&mut self.peers[job]) {
            self.peers[peer].retain(|&other| other != job);
            (self.left_out[job], self.left_out[peer]) = (why, why);
        }
    }

    fn yielders_around(&self, group: &Group, job: usize) -> impl Iterator<Item = usize> {
        let around = std::iter::once(job).chain(group.neighbours[job].iter().copied());
        around.filter(|&job| !self.peers[job].is_empty())
    }

    /// The job that loses most, if that is too much; or if it does not yield, a neighbour that does.
    fn culprit(&self, group: &Group, predicted_ms: &[f64]) -> Option<usize> {
        let loss = |job: usize| predicted_ms[job] / group.unpaced_ms[job];
        let losers =
            group.jobs().filter(|&job| group.role(job) != Role::Context && loss(job) > MAX_LOSS);
        let blamed =
            losers.filter_map(|job| Some((loss(job), self.yielders_around(group, job).next()?)));
        blamed.max_by(|a, b| a.0.total_cmp(&b.0)).map(|worst| worst.1)
    }
}

/// How fast a job sends while only `other` does too, as a share of its speed alone.
fn speed_beside(group: &Group, job: usize, other: usize) -> f64 {
    let length_ms = |job: usize, burst: usize| group.demand(job).bursts[burst].length_ms;
    let mut work = 0.0;
    for (burst, contest) in group.contests[job].iter().enumerate() {
        group.budget.spend(contest.rivals.len());
        for (bit, rival) in contest.rivals.iter().enumerate().filter(|it| it.1.job == other) {
            let speed = contest.stretch(0, group.budget) / contest.stretch(1 << bit, group.budget);
            work += length_ms(job, burst) * length_ms(other, rival.burst) * (1.0 - speed);
        }
    }
    1.0 - work / (group.demand(job).sending_ms() * group.demand(other).sending_ms()).max(1e-9)
}

//! Planning one group of jobs, on a copy, so that the scheduler is not held meanwhile.

use std::sync::Arc;

use super::occupancy::Reach;
use super::{JobId, Scheduler, Verdict, samples};
use crate::budget::Budget;
use crate::config::{Cluster, Shifts};
use crate::fabric::LinkId;
use crate::phase::group::Group;
use crate::phase::{Reason, Role, Sharing, Slot, cassini, circle, crux, solver};

pub struct Task {
    cluster: Arc<Cluster>,
    shifts: Shifts,
    focus: usize,
    /// For each job of the sharing.
    jobs: Vec<Snapshot>,
    sharing: Sharing,
}

struct Snapshot {
    id: JobId,
    revision: u64,
    nodes: usize,
    /// `None` for an untagged job.
    shifts: Option<Shifts>,
    verdict: Verdict,
}

pub struct Solved {
    task: Task,
    scores: Vec<(LinkId, f64)>,
    /// False for a first plan, which the worker is to improve on.
    last_word: bool,
}

impl Task {
    pub(super) fn ids(&self) -> impl Iterator<Item = JobId> {
        self.jobs.iter().map(|job| job.id)
    }

    fn worker_budget(&self) -> Budget {
        Budget::new(1000 * u64::from(self.cluster.config.controller.worker_budget.get()))
    }

    pub(super) fn solve_slots(mut self) -> Solved {
        self.plan(&self.worker_budget());
        Solved { task: self, scores: Vec::new(), last_word: true }
    }

    pub fn solve(mut self) -> Solved {
        self.plan(&self.worker_budget());
        let budget = self.worker_budget();
        let score = |link: &crate::phase::SharedLink| {
            let tagged = link.jobs.iter().filter(|&&job| self.jobs[job].shifts.is_some());
            let jobs: Vec<_> = tagged
                .map(|&job| (&*self.sharing.jobs[job].demand, self.jobs[job].verdict.slot))
                .collect();
            (link.id, circle::link_score(&jobs, link, samples(&self.cluster), &budget))
        };
        let scores = self.sharing.links.iter().map(score).collect();
        Solved { task: self, scores, last_word: true }
    }

    pub(super) fn first_plan(mut self, budget: &Budget) -> Solved {
        self.plan(budget);
        Solved { task: self, scores: Vec::new(), last_word: false }
    }

    fn plan(&mut self, budget: &Budget) {
        let pacing = &self.cluster.config.pacing;
        let whole = self.sharing.jobs.iter().all(|job| job.role != Role::Context);
        let refusal = match self.shifts {
            Shifts::None => Some(Reason::Policy),
            _ if !self.cluster.fabric.rated => Some(Reason::NoCapacities),
            _ => None,
        };
        let published = refusal.is_none() && self.shifts == Shifts::Cassini;
        let shifts =
            (published && whole).then(|| cassini::solve(&self.sharing, pacing, budget)).flatten();
        let group = Group::new(&self.sharing, pacing, budget);
        let plan = group
            .as_ref()
            .filter(|_| refusal.is_none() && !published)
            .map(|group| solver::solve(group, self.focus));

        for (at, (job, member)) in self.jobs.iter_mut().zip(&self.sharing.jobs).enumerate() {
            if member.role == Role::Context {
                continue;
            }
            let unpaced_ms =
                group.as_ref().map_or(job.verdict.unpaced_ms, |group| group.unpaced_ms[at]);
            let free = |reason| Verdict {
                slot: None,
                beat_ms: None,
                reason,
                predicted_ms: unpaced_ms,
                unpaced_ms,
                class: None,
            };
            job.verdict = match (refusal, group.as_ref().zip(plan.as_ref()), &shifts) {
                (Some(reason), ..) => free(reason),
                (_, Some((group, plan)), _) => {
                    let (timing, outcome) = (plan.timings[at], plan.outcomes[at]);
                    Verdict {
                        slot: timing
                            .map(|timing| Slot::new(timing, &member.demand, outcome.late_ms)),
                        beat_ms: timing.map(|timing| timing.beat_ms),
                        predicted_ms: outcome.predicted_ms,
                        ..free(match job.shifts {
                            Some(Shifts::None) => Reason::Policy,
                            _ => plan.reason(group, at),
                        })
                    }
                }
                (.., Some(shifts)) => match shifts.slots[at] {
                    // CASSINI expects a compatible job to run as if it were alone.
                    Some(slot) if slot.late_ms < slot.period_ms => Verdict {
                        slot: Some(slot),
                        predicted_ms: slot.period_ms.into(),
                        ..free(Reason::Paced)
                    },
                    Some(slot) => Verdict { slot: Some(slot), ..free(Reason::Paced) },
                    None => free(Reason::Alone),
                },
                _ if published && whole => free(Reason::Loop),
                _ if published => free(Reason::Undecided),
                _ => job.verdict,
            };
        }
        if self.shifts == Shifts::Stagger && self.cluster.config.classes.len() > 1 {
            self.classify();
        }
    }

    /// Orders the jobs that contend and were left unpaced.
    fn classify(&mut self) {
        let Sharing { jobs: members, links } = &self.sharing;
        let mut on_links = vec![0_u64; members.len()];
        let free =
            |&at: &usize| members[at].role == Role::Movable && self.jobs[at].verdict.slot.is_none();
        let contends =
            |at: &usize| links.iter().any(|link| link.jobs.len() > 1 && link.jobs.contains(at));
        let unpaced: Vec<usize> =
            (0..members.len()).filter(free).filter(contends).take(64).collect();
        for link in links {
            let seats = || link.jobs.iter().filter_map(|job| unpaced.binary_search(job).ok());
            let all = seats().fold(0, |all, seat| all | 1 << seat);
            seats().for_each(|seat| on_links[seat] |= all);
        }
        let sender = |&at: &usize| {
            let (demand, nodes) = (&members[at].demand, self.jobs[at].nodes as f64);
            let compute_ms = demand.compute_ms();
            crux::Sender { send_ms: demand.period_ms - compute_ms, compute_ms, nodes }
        };
        let senders: Vec<_> = unpaced.iter().map(sender).collect();
        let count = self.cluster.config.classes.len();
        let classes = crux::classes(&senders, |a, b| on_links[a] >> b & 1 == 1, count);
        unpaced
            .iter()
            .zip(classes)
            .for_each(|(&at, class)| self.jobs[at].verdict.class = Some(class));
    }
}

impl Scheduler {
    /// The next group that needs solving.
    pub fn next_task(&mut self) -> Option<Task> {
        let id = self.stale.pop_first()?;
        Some(self.task(id, Reach::WORKER))
    }

    pub(super) fn task(&self, id: JobId, reach: Reach) -> Task {
        let shifts_of = |id: &JobId| self.occupancy.jobs[id].policy.map(|policy| policy.shifts);
        let shifts = shifts_of(&id).expect("only a tagged job is planned");
        let reach = if shifts == Shifts::Cassini { Reach::CASSINI } else { reach };
        let (ids, sharing) = self.occupancy.around(&self.cluster.fabric, id, reach);
        let snapshot = |&id: &JobId| {
            let job = &self.occupancy.jobs[&id];
            Snapshot {
                id,
                revision: job.revision,
                nodes: job.nodes.len(),
                shifts: shifts_of(&id),
                verdict: job.verdict,
            }
        };
        Task {
            cluster: self.cluster.clone(),
            shifts,
            focus: ids.binary_search(&id).expect("a job is around itself"),
            jobs: ids.iter().map(snapshot).collect(),
            sharing,
        }
    }

    /// Takes a solution over, unless its group has changed since the copy was made.
    pub fn apply(&mut self, Solved { task, scores, last_word }: Solved) {
        let unchanged =
            |seen: &Snapshot| self.job(seen.id).is_some_and(|job| job.revision == seen.revision);
        if !Arc::ptr_eq(&task.cluster, &self.cluster) || !task.jobs.iter().all(unchanged) {
            let focus = task.jobs[task.focus].id;
            if self.job(focus).is_some_and(|job| job.policy.is_some()) {
                self.stale.insert(focus);
            }
            return;
        }
        self.revision += 1;
        self.occupancy.scores.extend(scores);
        for (seen, member) in task
            .jobs
            .iter()
            .zip(&task.sharing.jobs)
            .filter(|(_, member)| member.role != Role::Context)
        {
            let job = self.occupancy.jobs.get_mut(&seen.id).expect("checked above");
            (job.verdict, job.revision) = (seen.verdict, self.revision);
            if !last_word {
                self.stale.insert(seen.id);
            } else if member.role == Role::Movable {
                self.stale.remove(&seen.id);
            }
        }
    }
}

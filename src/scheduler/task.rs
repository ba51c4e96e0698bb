//! Planning one group of jobs, on a copy, so that the scheduler is not held meanwhile.

use std::sync::Arc;

use super::around::Reach;
use super::{JobId, Scheduler, Verdict, samples};
use crate::base::budget::Budget;
use crate::config::{Cluster, Shifts};
use crate::fabric::LinkId;
use crate::pace::circle::{self, Keeps};
use crate::pace::group::Group;
use crate::pace::{Reason, Role, Sharing, cassini, crux, solver};

pub struct Task {
    cluster: Arc<Cluster>,
    shifts: Shifts,
    focus: usize,
    /// The factor by which a crowd slows the job in focus.
    overload: f64,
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
    observed: bool,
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
        self.plan_for_good();
        Solved { task: self, scores: Vec::new(), last_word: true }
    }

    pub fn solve(mut self) -> Solved {
        self.plan_for_good();
        let budget = self.worker_budget();
        let keeps = |job: &Snapshot| match job.verdict.slot {
            _ if job.observed => Keeps::Drifting,
            slot => slot.map_or(Keeps::Nothing, Keeps::Slot),
        };
        let score = |link: &crate::pace::SharedLink| {
            let tagged = link.jobs.iter().filter(|&&job| self.jobs[job].shifts.is_some());
            let jobs: Vec<_> = tagged
                .map(|&job| (&*self.sharing.jobs[job].demand, keeps(&self.jobs[job])))
                .collect();
            Some((link.id, circle::link_score(&jobs, link, samples(&self.cluster), &budget)?))
        };
        let scores = self.sharing.links.iter().filter_map(score).collect();
        Solved { task: self, scores, last_word: true }
    }

    pub(super) fn first_plan(mut self, budget: &Budget) -> Solved {
        self.plan(budget, budget.left().saturating_mul(super::CASSINI_BUDGETS));
        Solved { task: self, scores: Vec::new(), last_word: false }
    }

    /// A job whose group is too large even for the worker runs free, and is not tried again.
    fn plan_for_good(&mut self) {
        let budget = self.worker_budget();
        if !self.plan(&budget, budget.left()) {
            self.free_the_focus(self.jobs[self.focus].verdict.unpaced_ms);
        }
    }

    fn free_the_focus(&mut self, unpaced_ms: f64) {
        let members = self.sharing.jobs.iter_mut().enumerate();
        members.filter(|member| member.0 != self.focus).for_each(|it| it.1.role = Role::Context);
        let reason = self.refusal().unwrap_or(Reason::Crowded);
        self.jobs[self.focus].verdict = Verdict::free(reason, unpaced_ms);
    }

    fn refusal(&self) -> Option<Reason> {
        match self.shifts {
            Shifts::None => Some(Reason::Policy),
            _ if !self.cluster.fabric.rated => Some(Reason::NoCapacities),
            _ => None,
        }
    }

    /// Returns whether the budget was enough. `circles` is the work that CASSINI's may take besides.
    fn plan(&mut self, budget: &Budget, circles: u64) -> bool {
        let cluster = self.cluster.clone();
        let pacing = &cluster.config.pacing;
        if self.overload > 1.0 {
            let alone_ms = self.sharing.jobs[self.focus].demand.period_ms;
            let group = Group::new(&self.sharing, pacing, budget);
            let unpaced_ms = group.map_or(0.0, |group| group.unpaced_ms[self.focus]);
            self.free_the_focus(unpaced_ms.max(self.overload * alone_ms));
            return true;
        }
        let refusal = self.refusal();
        let published = refusal.is_none() && self.shifts == Shifts::Cassini;
        let whole = self.sharing.jobs.iter().all(|job| job.role != Role::Context);
        if published && !(whole && cassini::least_work(&self.sharing, pacing) as u64 <= circles) {
            return false;
        }
        let shifts = published.then(|| cassini::solve(&self.sharing, pacing, budget)).flatten();
        let group = Group::new(&self.sharing, pacing, budget);
        let plan = group
            .as_ref()
            .filter(|_| refusal.is_none() && !published)
            .and_then(|group| solver::solve(group, self.focus));

        for (at, (job, member)) in self.jobs.iter_mut().zip(&self.sharing.jobs).enumerate() {
            if member.role == Role::Context {
                continue;
            }
            let unpaced_ms =
                group.as_ref().map_or(job.verdict.unpaced_ms, |group| group.unpaced_ms[at]);
            let free = |reason| Verdict::free(reason, unpaced_ms);
            job.verdict = match (refusal, group.as_ref().zip(plan.as_ref()), &shifts) {
                (Some(reason), ..) => free(reason),
                (_, Some((group, plan)), _) => {
                    let (timing, outcome) = (plan.timings[at], plan.outcomes[at]);
                    Verdict {
                        slot: timing.map(|timing| timing.slot(&member.demand, outcome.late_ms)),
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
                _ if published => free(Reason::Loop),
                _ => Verdict { unpaced_ms, ..job.verdict },
            };
        }
        let planned = refusal.is_some() || published || plan.is_some();
        if planned && self.shifts == Shifts::Stagger && cluster.config.classes.len() > 1 {
            self.classify();
        }
        planned
    }

    /// Orders the jobs that contend and were left unpaced.
    fn classify(&mut self) {
        let Sharing { jobs: members, links } = &self.sharing;
        let mut on_links = vec![0_u64; members.len()];
        let free =
            |&at: &usize| members[at].role == Role::Movable && self.jobs[at].verdict.slot.is_none();
        let mut contends = vec![false; members.len()];
        let shared = links.iter().filter(|link| link.jobs.len() > 1);
        shared.flat_map(|link| &link.jobs).for_each(|&job| contends[job] = true);
        let unpaced: Vec<usize> =
            (0..members.len()).filter(free).filter(|&at| contends[at]).take(64).collect();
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
        // Marking runs ahead of planning, or a job would be planned once for each of its crowds.
        while self.stir() && self.stale.is_empty() {}
        let id = *self.stale.first()?;
        self.set_stale(id, false);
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
                revision: self.marks[&id].revision,
                nodes: job.nodes.len(),
                shifts: shifts_of(&id),
                observed: job.policy.is_some_and(|policy| policy.observed),
                verdict: job.verdict,
            }
        };
        Task {
            cluster: self.cluster.clone(),
            shifts,
            focus: ids.binary_search(&id).expect("a job is around itself"),
            overload: self.occupancy.overload_of(&self.cluster.fabric, &self.occupancy.jobs[&id]),
            jobs: ids.iter().map(snapshot).collect(),
            sharing,
        }
    }

    /// Takes a solution over, unless its group has changed since the copy was made.
    pub fn apply(&mut self, Solved { task, scores, last_word }: Solved) {
        let unchanged = |seen: &Snapshot| self.revision_of(seen.id) == Some(seen.revision);
        if !Arc::ptr_eq(&task.cluster, &self.cluster) || !task.jobs.iter().all(unchanged) {
            return self.set_stale(task.jobs[task.focus].id, true);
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
            job.verdict = seen.verdict;
            self.marks.entry(seen.id).and_modify(|mark| mark.revision = self.revision);
            if !last_word || member.role == Role::Movable {
                self.set_stale(seen.id, !last_word);
            }
        }
    }
}

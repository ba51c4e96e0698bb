//! Planning one group of jobs, on a copy, so that the scheduler is not held meanwhile.

use std::sync::Arc;

use itertools::Itertools;

use super::Scheduler;
use crate::base::budget::Budget;
use crate::config::Cluster;
use crate::fabric::LinkId;
use crate::pace::circle::{self, Keeps};
use crate::pace::group::Group;
use crate::pace::{
    ALLOWANCE_BUDGETS, JobId, Pacer, Problem, Reach, Reason, Role, SharedLink, Sharing, Verdict,
};

pub struct Task {
    cluster: Arc<Cluster>,
    pacer: &'static dyn Pacer,
    focus: usize,
    /// The factor by which a crowd slows the job in focus.
    overload: f64,
    sharing: Sharing,
    /// These have one entry for each job of the sharing.
    ids: Vec<JobId>,
    revisions: Vec<u64>,
    verdicts: Vec<Verdict>,
}

pub struct Solved {
    task: Task,
    scores: Vec<(LinkId, f64)>,
    /// False for a first plan, which the worker is to improve on.
    is_final: bool,
}

impl Task {
    pub(super) fn ids(&self) -> &[JobId] {
        &self.ids
    }

    fn worker_budget(&self) -> Budget {
        Budget::new(1000 * u64::from(self.cluster.config.controller.worker_budget.get()))
    }

    /// A job whose group is too large even for the worker runs free, and is not tried again.
    pub(super) fn solve_slots(mut self) -> Solved {
        let budget = self.worker_budget();
        if !self.plan(&budget, false) {
            self.free_the_focus(self.verdicts[self.focus].unpaced_ms);
        }
        Solved { task: self, scores: Vec::new(), is_final: true }
    }

    pub fn solve(self) -> Solved {
        let solved = self.solve_slots();
        let Self { cluster, sharing, verdicts, .. } = &solved.task;
        let budget = solved.task.worker_budget();
        let track = |&at: &usize| {
            let keeps = match verdicts[at].slot {
                _ if sharing.jobs[at].team?.observed => Keeps::Drifting,
                slot => slot.map_or(Keeps::Nothing, Keeps::Slot),
            };
            Some((&*sharing.jobs[at].demand, keeps))
        };
        let score = |link: &SharedLink| {
            let tagged: Vec<_> = link.jobs.iter().filter_map(track).collect();
            let samples = cluster.config.pacing.samples();
            Some((link.id, circle::link_score(&tagged, link, samples, &budget)?))
        };
        Solved { scores: sharing.links.iter().filter_map(score).collect(), ..solved }
    }

    pub(super) fn first_plan(mut self, budget: &Budget) -> Solved {
        self.plan(budget, true);
        Solved { task: self, scores: Vec::new(), is_final: false }
    }

    fn free_the_focus(&mut self, unpaced_ms: f64) {
        let members = self.sharing.jobs.iter_mut().enumerate();
        members.filter(|member| member.0 != self.focus).for_each(|it| it.1.role = Role::Context);
        let reason = match (self.pacer.gives_slots(), self.cluster.fabric.rated) {
            (false, _) => Reason::Policy,
            (true, false) => Reason::NoCapacities,
            (true, true) => Reason::Crowded,
        };
        self.verdicts[self.focus] = Verdict::free(reason, unpaced_ms);
    }

    /// Returns whether the budget was enough.
    fn plan(&mut self, budget: &Budget, is_first: bool) -> bool {
        let Cluster { fabric, config, .. } = &*self.cluster;
        let (sharing, focus, pacing) = (&self.sharing, self.focus, &config.pacing);
        if self.overload > 1.0 {
            let group = Group::new(sharing, pacing, budget);
            let unpaced_ms = group.map_or(0.0, |group| group.unpaced_ms[focus]);
            self.free_the_focus(
                unpaced_ms.max(self.overload * sharing.jobs[focus].demand.period_ms),
            );
            return true;
        }
        let (rated, classes) = (fabric.rated, config.classes.len());
        let allowance = budget.left().saturating_mul(if is_first { ALLOWANCE_BUDGETS } else { 1 });
        let problem =
            Problem { sharing, ids: &self.ids, focus, pacing, rated, classes, allowance, is_first };
        self.pacer.plan(&problem, &mut self.verdicts, budget)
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
        let (fabric, jobs) = (&self.cluster.fabric, &self.occupancy.jobs);
        let (ids, sharing) = self.occupancy.around(fabric, id, reach);
        Task {
            cluster: self.cluster.clone(),
            pacer: jobs[&id].team.expect("only a tagged job is planned").pacer,
            focus: ids.binary_search(&id).expect("a job is around itself"),
            overload: self.occupancy.overload_of(fabric, &jobs[&id]),
            sharing,
            revisions: ids.iter().map(|id| self.marks[id].revision).collect(),
            verdicts: ids.iter().map(|id| jobs[id].verdict).collect(),
            ids,
        }
    }

    /// Takes a solution over, unless its group has changed since the copy was made.
    pub fn apply(&mut self, Solved { task, scores, is_final }: Solved) {
        let mut seen = task.ids.iter().zip(&task.revisions);
        if !Arc::ptr_eq(&task.cluster, &self.cluster)
            || seen.any(|(&id, &revision)| self.revision_of(id) != Some(revision))
        {
            return self.set_stale(task.ids[task.focus], true);
        }
        self.revision += 1;
        self.occupancy.scores.extend(scores);
        let mut dropped = Vec::new();
        for ((&id, verdict), member) in task.ids.iter().zip(task.verdicts).zip(task.sharing.jobs) {
            if member.role == Role::Context {
                continue;
            }
            let job = self.occupancy.jobs.get_mut(&id).expect("checked above");
            let before = std::mem::replace(&mut job.verdict, verdict);
            let gone = before.peer_jobs().filter(|peer| !verdict.peer_jobs().contains(peer));
            dropped.extend(gone.map(|peer| (peer, id)));
            self.marks.entry(id).and_modify(|mark| mark.revision = self.revision);
            if !is_final || member.role == Role::Movable {
                self.set_stale(id, !is_final);
            }
        }
        // A job at the edge has no new verdict, and would go on waiting to hear from these.
        for (id, peer) in dropped {
            if let Some(job) = self.occupancy.jobs.get_mut(&id) {
                job.verdict.drop_peer(peer);
                self.marks.entry(id).and_modify(|mark| mark.revision = self.revision);
            }
        }
    }
}

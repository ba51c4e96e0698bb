//! What a method of pacing must do.

use std::any::Any;
use std::fmt::Debug;

use super::group::Group;
use super::{JobId, Pacing, Reach, Reason, Role, Sharing, Verdict};
use crate::base::budget::Budget;

/// Under Slurm's locks, work that cannot be cut short may take so many budgets.
pub(crate) const ALLOWANCE_BUDGETS: u64 = 12;

pub trait Pacer: Any + Debug + Sync {
    fn gives_slots(&self) -> bool {
        true
    }

    /// Which neighbours it plans together, where the caller can afford `usual`.
    fn reach(&self, usual: Reach) -> Reach {
        usual
    }

    /// Revises `verdicts`, which has one for each job of the sharing. Returns whether the budget
    /// was enough. If it was not, they must still be sound.
    fn plan(&self, problem: &Problem, verdicts: &mut [Verdict], budget: &Budget) -> bool;
}

impl PartialEq for dyn Pacer {
    fn eq(&self, other: &Self) -> bool {
        self.type_id() == other.type_id()
    }
}

/// Only the jobs of one team are planned together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Team {
    pub pacer: &'static dyn Pacer,
    /// Its slots are only recorded, so no other job may count on them.
    pub observed: bool,
}

pub struct Problem<'a> {
    pub sharing: &'a Sharing,
    /// Of its jobs.
    pub ids: &'a [JobId],
    /// The job whose start, or whose neighbour's, gave rise to it.
    pub focus: usize,
    pub pacing: &'a Pacing,
    /// Whether the links' capacities are known.
    pub rated: bool,
    /// How many traffic classes the site has.
    pub classes: usize,
    /// The work that may go, besides the budget, into a step that cannot be cut short.
    pub allowance: u64,
    /// It is solved under Slurm's locks, and the worker will solve it again.
    pub is_first: bool,
}

impl Problem<'_> {
    /// The jobs that get a verdict: all but those at the edge.
    pub fn inner(&self) -> impl Iterator<Item = usize> {
        (0..self.sharing.jobs.len()).filter(|&at| self.sharing.jobs[at].role != Role::Context)
    }

    /// Predicts the jobs' times with no one paced, if the budget reaches.
    pub fn predict<'a>(
        &'a self,
        verdicts: &mut [Verdict],
        budget: &'a Budget,
    ) -> Option<Group<'a>> {
        let group = Group::new(self.sharing, self.pacing, budget)?;
        self.inner().for_each(|at| verdicts[at].unpaced_ms = group.unpaced_ms[at]);
        Some(group)
    }

    /// Lets every job run free.
    pub fn free(&self, reason: Reason, verdicts: &mut [Verdict], budget: &Budget) {
        self.predict(verdicts, budget);
        self.inner().for_each(|at| verdicts[at] = Verdict::free(reason, verdicts[at].unpaced_ms));
    }
}

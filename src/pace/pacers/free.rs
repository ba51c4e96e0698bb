//! No pacing: every job runs free.

use crate::base::budget::Budget;
use crate::pace::{Pacer, Problem, Reason, Verdict};

#[derive(Debug)]
pub(crate) struct Free;

impl Pacer for Free {
    fn gives_slots(&self) -> bool {
        false
    }

    fn plan(&self, problem: &Problem, verdicts: &mut [Verdict], budget: &Budget) -> bool {
        problem.free(Reason::Policy, verdicts, budget);
        true
    }
}

//! Our own pacing: slots from the joint [`solver`], which minimises the predicted iteration times,
//! and traffic classes for the jobs that it leaves to contend.

use crate::base::budget::Budget;
use crate::pace::{Pacer, Problem, Reach, Reason, Role, Sharing, Verdict, crux, solver};

#[derive(Debug)]
pub(crate) struct Stagger;

impl Pacer for Stagger {
    fn reach(&self, usual: Reach) -> Reach {
        Reach { unpaced: true, ..usual }
    }

    fn plan(&self, problem: &Problem, verdicts: &mut [Verdict], budget: &Budget) -> bool {
        if !problem.rated {
            problem.free(Reason::NoCapacities, verdicts, budget);
        } else if give_slots(problem, verdicts, budget).is_none() {
            return false;
        }
        if problem.classes > 1 {
            classify(problem, verdicts);
        }
        true
    }
}

fn give_slots(problem: &Problem, verdicts: &mut [Verdict], budget: &Budget) -> Option<()> {
    let group = problem.predict(verdicts, budget)?;
    let plan = solver::solve(&group, problem.focus)?;
    for at in problem.inner() {
        let (member, timing, outcome) =
            (&problem.sharing.jobs[at], plan.timings[at], plan.outcomes[at]);
        let never_paced = member.team.is_some_and(|team| !team.pacer.gives_slots());
        let reason = if never_paced { Reason::Policy } else { plan.reason(&group, at) };
        verdicts[at] = Verdict {
            slot: timing.map(|timing| timing.slot(&member.demand, outcome.late_ms)),
            beat_ms: timing.map(|timing| timing.beat_ms),
            predicted_ms: outcome.predicted_ms,
            ..Verdict::free(reason, group.unpaced_ms[at])
        };
    }
    Some(())
}

/// Orders the jobs that contend and were left unpaced.
fn classify(problem: &Problem, verdicts: &mut [Verdict]) {
    let Sharing { jobs: members, links } = problem.sharing;
    let mut on_links = vec![0_u64; members.len()];
    let free = |&at: &usize| members[at].role == Role::Movable && verdicts[at].slot.is_none();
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
        let (demand, nodes) = (&members[at].demand, members[at].nodes as f64);
        let compute_ms = demand.compute_ms();
        crux::Sender { send_ms: demand.period_ms - compute_ms, compute_ms, nodes }
    };
    let senders: Vec<_> = unpaced.iter().map(sender).collect();
    let classes = crux::classes(&senders, |a, b| on_links[a] >> b & 1 == 1, problem.classes);
    unpaced.iter().zip(classes).for_each(|(&at, class)| verdicts[at].class = Some(class));
}

//! Our own pacing: slots from the joint [`solver`] or [`yielding`], whichever gives the shorter
//! predicted iterations, and traffic classes for the jobs that are left to contend.

use crate::base::budget::Budget;
use crate::pace::group::Group;
use crate::pace::{
    NoYield, Pacer, Peers, Problem, Reach, Reason, Role, Sharing, Verdict, crux, solver, yielding,
};

#[derive(Debug)]
pub(crate) struct Stagger;

impl Pacer for Stagger {
    fn reach(&self, usual: Reach) -> Reach {
        Reach { unpaced: true, ..usual }
    }

    fn plan(&self, problem: &Problem, verdicts: &mut [Verdict], budget: &Budget) -> bool {
        if !problem.rated {
            problem.free(Reason::NoCapacities, verdicts, budget);
        } else if choose(problem, verdicts, budget).is_none() {
            return false;
        }
        if problem.classes > 1 {
            classify(problem, verdicts);
        }
        true
    }
}

fn choose(problem: &Problem, verdicts: &mut [Verdict], budget: &Budget) -> Option<()> {
    // A first plan has no time for a rehearsal, and must not undo the worker's.
    if problem.is_first && problem.inner().any(|at| verdicts[at].peers.is_some()) {
        return Some(());
    }
    // Yielding has a budget of its own, so that switching it on never makes the slots worse.
    let for_yielding = Budget::new(budget.left());
    let group = problem.predict(verdicts, budget)?;
    let slots = solver::solve(&group, problem.focus)?;
    give_slots(problem, &group, &slots, verdicts);
    let may_yield = |&at: &usize| problem.sharing.jobs[at].unled.is_some();
    if problem.is_first || !problem.inner().any(|at| may_yield(&at)) {
        return Some(());
    }
    let yielding =
        yielding::Plan::new(&Group::new(problem.sharing, problem.pacing, &for_yielding)?);

    // A job that keeps step with one beyond the edge must keep its slot, and so must its mates.
    let is_bound = |at: usize| group.role(at) == Role::Fixed && slots.timings[at].is_some();
    let pays = yielding.has_peers()
        && !group.jobs().any(is_bound)
        && yielding.cost(&group) + problem.pacing.min_gain.get() < slots.cost;
    let has_slots = problem.inner().any(|at| slots.timings[at].is_some());
    for at in problem.inner() {
        let (peers, verdict) = (&yielding.peers[at], &mut verdicts[at]);
        if pays {
            let reason = if verdict.slot.is_some() { Reason::NoGain } else { verdict.reason };
            let free = Verdict::free(reason, verdict.unpaced_ms);
            *verdict = Verdict { predicted_ms: yielding.predicted_ms[at], ..free };
        }
        if pays && !peers.is_empty() {
            let demand = group.demand(at);
            let delay_ms =
                verdict.unpaced_ms - demand.period_ms - problem.pacing.stragglers.mean_ms();
            let ids = peers.iter().map(|&peer| problem.ids[peer]);
            verdict.peers = Some(Peers::new(ids, 1.0 + delay_ms / demand.sending_ms()));
            verdict.reason = Reason::Yields;
        } else if may_yield(&at) && !group.neighbours[at].is_empty() {
            let outdone = if has_slots { NoYield::Slots } else { NoYield::NoGain };
            verdict.no_yield = Some(if peers.is_empty() { yielding.left_out[at] } else { outdone });
        }
    }
    Some(())
}

fn give_slots(problem: &Problem, group: &Group, plan: &solver::Plan, verdicts: &mut [Verdict]) {
    for at in problem.inner() {
        let (member, timing, outcome) =
            (&problem.sharing.jobs[at], plan.timings[at], plan.outcomes[at]);
        let never_paced = member.team.is_some_and(|team| !team.pacer.gives_slots());
        let reason = if never_paced { Reason::Policy } else { plan.reason(group, at) };
        verdicts[at] = Verdict {
            slot: timing.map(|timing| timing.slot(&member.demand, outcome.late_ms)),
            beat_ms: timing.map(|timing| timing.beat_ms),
            predicted_ms: outcome.predicted_ms,
            ..Verdict::free(reason, group.unpaced_ms[at])
        };
    }
}

/// Orders the jobs that contend and were left unpaced.
fn classify(problem: &Problem, verdicts: &mut [Verdict]) {
    let Sharing { jobs: members, links } = problem.sharing;
    let mut on_links = vec![0_u64; members.len()];
    let free = |&at: &usize| members[at].role == Role::Movable && !verdicts[at].takes_turns();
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

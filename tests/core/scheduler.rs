//! The scheduler's events, and the plans that each one outdates.

use stagger::internal::{Policy, Reason, Request, Scenario, Scheduler};

use crate::story::{Story, verdicts};

/// Jobs 0 and 1 take turns on one link, and job 2 is alone. Job 3 is not running.
fn three_jobs() -> (Scenario, Scheduler) {
    let story = Story::leaves(3, 3).model("m", 200, 90).model("slow", 1100, 90);
    let story = story.on("m", "a1,b1").on("m", "a2,b2").on("m", "c[1-2]");
    (story.clone().on("slow", "a3,b3").scenario(), story.plan(Policy::DEFAULT))
}

fn as_job(scenario: &Scenario, at: usize) -> Request<'_> {
    scenario.jobs[at].request(Policy::DEFAULT)
}

fn reasons(scheduler: &mut Scheduler) -> Vec<Reason> {
    scheduler.settle();
    verdicts(scheduler).iter().map(|verdict| verdict.reason).collect()
}

#[test]
fn a_report_with_no_news_replans_nothing() {
    let (scenario, mut scheduler) = three_jobs();
    let before = scheduler.revision();
    scheduler.report(0, as_job(&scenario, 0));
    scheduler.report(9, as_job(&scenario, 3));
    assert_eq!(scheduler.revision(), before);
    assert!(scheduler.next_task().is_none() && scheduler.job(9).is_none());
}

#[test]
fn a_new_profile_replans_the_neighbours_and_the_slot_holds_until_then() {
    let (scenario, mut scheduler) = three_jobs();
    let revisions = |scheduler: &Scheduler| [0, 1, 2].map(|id| scheduler.revision_of(id).unwrap());
    let (before, slot) = (revisions(&scheduler), verdicts(&scheduler)[0].slot.unwrap());
    scheduler.report(0, as_job(&scenario, 3));
    let after = revisions(&scheduler);
    assert_eq!([0, 1, 2].map(|at| after[at] > before[at]), [true, true, false]);
    let held = verdicts(&scheduler)[0];
    assert_eq!((held.slot, held.reason), (Some(slot), Reason::Paced));
    assert_eq!(reasons(&mut scheduler), [Reason::Periods, Reason::Periods, Reason::Alone]);
}

#[test]
fn a_job_that_no_longer_wants_pacing_frees_its_neighbour() {
    let (scenario, mut scheduler) = three_jobs();
    scheduler.report(0, Request { policy: Policy::UNPACED, ..as_job(&scenario, 0) });
    assert_eq!(verdicts(&scheduler)[0].slot, None);
    assert_eq!(reasons(&mut scheduler)[0], Reason::Policy);
    assert_eq!(verdicts(&scheduler)[1].slot, None);
    scheduler.report(0, as_job(&scenario, 0));
    assert_eq!(reasons(&mut scheduler)[..2], [Reason::Paced; 2]);
}

#[test]
fn a_plan_for_a_group_that_has_changed_since_is_dropped_and_made_again() {
    let (scenario, mut scheduler) = three_jobs();
    let nodes = scheduler.job(1).unwrap().nodes.clone();
    scheduler.end(1);
    scheduler.settle();
    scheduler.start_unplanned(1, as_job(&scenario, 1), &nodes);
    let solved = scheduler.next_task().unwrap().solve();
    scheduler.report(1, as_job(&scenario, 3));
    scheduler.apply(solved);
    assert!(verdicts(&scheduler).iter().all(|verdict| verdict.slot.is_none()));
    assert_eq!(reasons(&mut scheduler)[..2], [Reason::Periods; 2]);
}

#[test]
fn a_start_gives_a_first_slot_at_once_and_leaves_the_full_plan_to_the_worker() {
    let (scenario, mut scheduler) = three_jobs();
    let nodes = scheduler.job(1).unwrap().nodes.clone();
    scheduler.end(1);
    scheduler.settle();
    assert!(scheduler.start(1, as_job(&scenario, 1), &nodes).verdict.slot.is_some());
    let (task, before) = (scheduler.next_task().unwrap(), scheduler.revision());
    scheduler.apply(task.solve());
    assert!(scheduler.revision() > before && scheduler.next_task().is_none());
    assert_eq!(Vec::from_iter(scheduler.scores().map(|link| link.1)), [1.0; 2]);
}

#[test]
fn settling_names_the_jobs_whose_slots_may_have_changed() {
    let (scenario, mut scheduler) = three_jobs();
    scheduler.report(0, as_job(&scenario, 3));
    assert_eq!([scheduler.settle_slots(), scheduler.settle_slots()], [vec![0, 1], vec![]]);
}

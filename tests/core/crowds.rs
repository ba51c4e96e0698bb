//! Links with more than 64 jobs, which count only by their mean load, and how far a plan looks.

use stagger::internal::{Policy, Reach, Reason, Role, Scheduler};

use crate::story::{Story, assert_near, occupancy, ranking};

/// Each job takes a fiftieth of the two uplinks.
fn crowd(jobs: usize) -> Scheduler {
    let scenario = Story::leaves(2, 80).model("m", 200, 4).on("m", "a1,b1").scenario();
    let mut scheduler = Scheduler::new(scenario.cluster.clone());
    for job in 0..jobs {
        let nodes = scenario.cluster.fabric.tree.resolve(&format!("a{0},b{0}", job + 1)).unwrap();
        scheduler.start_unplanned(job as u32, scenario.jobs[0].request(Policy::DEFAULT), &nodes);
    }
    scheduler
}

#[test]
fn an_overfull_link_slows_its_crowd_by_the_mean_load_as_jobs_come_and_go() {
    let mut scheduler = crowd(75);
    for (left, overload) in [(75, 1.5), (65, 1.3)] {
        (left..75).for_each(|job| scheduler.end(job));
        scheduler.settle();
        let scores: Vec<f64> = scheduler.scores().map(|link| link.1).collect();
        assert_eq!(scores.len(), 2);
        assert_near(scores[0], 2.0 - overload, 1e-6);
        let verdict = scheduler.job(0).unwrap().verdict;
        assert_eq!((verdict.reason, verdict.slot), (Reason::Crowded, None));
        assert_near(verdict.predicted_ms / 200.0, overload, 0.05 * overload);
    }
}

#[test]
fn joining_a_crowd_costs_the_job_its_overload_and_each_of_the_others_a_share() {
    let cost = ranking(&mut crowd(70), "m", "a80,b80", "a80,b80")[0].1.unwrap();
    assert_near(cost.own, 71.0 / 50.0 - 1.0, 1e-6);
    assert_near(cost.neighbours, 2.0 * 70.0 / 50.0, 1e-6);
    assert_near(cost.cost, cost.own + cost.neighbours + cost.fragments, 1e-6);
}

#[test]
fn a_crowd_does_not_count_among_the_neighbours_that_a_plan_must_list() {
    assert_eq!([3, 64, 65].map(|jobs| occupancy(&crowd(jobs)).neighbours(0)), [4, 126, 0]);
}

#[test]
fn a_candidate_is_judged_two_links_far_and_a_group_is_planned_whole() {
    let links = ["a1,b1", "b2,c1", "c2,d1", "d2,e1", "e2,f1"];
    let story = links.iter().fold(Story::leaves(6, 2), |story, nodes| story.on("bert", nodes));
    let scheduler = story.plan(Policy::UNPACED);
    let roles = |reach| {
        let (_, sharing) = occupancy(&scheduler).around(&scheduler.cluster().fabric, 0, reach);
        Vec::from_iter(sharing.jobs.iter().map(|job| job.role))
    };
    assert_eq!(roles(Reach::NEIGHBOURS), [Role::Movable, Role::Movable, Role::Context]);
    assert_eq!(roles(Reach::WORKER), [Role::Movable; 5]);
}

//! When a job keeps to its slot and when it runs free, in the simulator's network.

use std::sync::Arc;
use std::time::Duration;

use stagger::internal::traffic::Traffic;
use stagger::internal::{
    Exact, Gates, Judge, Lap, Network, Policy, Scheduler, Stragglers, Verdict, mean,
};
use stagger_gate::Slot;

use crate::story::{Story, verdicts};

const SEEDS: u64 = 20;
/// What a job of 200 ms takes alone, with its stragglers.
const FREE_MS: f64 = 202.2;

/// Jobs that are planned to share one link. Which of them send is up to the test.
struct Link {
    story: Story,
    scheduler: Scheduler,
    slots: Vec<Option<Slot>>,
}

impl Link {
    /// Each job is a period and a burst.
    fn new(jobs: &[(u32, u32)], jitter: f64, policy: &str) -> Self {
        let mut story = Story::leaves(2, 4);
        for (number, &(period_ms, burst_ms)) in (1..).zip(jobs) {
            let name = format!("m{number}");
            story = story.model(&name, period_ms, burst_ms).set(&format!("jitter = {jitter}"));
            story = story.on(&name, &format!("a{number},b{number}"));
        }
        let scheduler = story.plan(policy.parse::<Policy>().unwrap());
        let slots: Vec<_> =
            verdicts(&scheduler).iter().map(|verdict: &Verdict| verdict.slot).collect();
        assert!(slots.iter().all(Option::is_some));
        Self { story, scheduler, slots }
    }

    /// Returns the first job's iterations. It runs throughout, and in each of the `stages` the
    /// others run or not, for so many seconds. Unless it is `judged`, every job keeps to its slot.
    fn run(&self, seed: u64, judged: bool, stages: &[(bool, f64)]) -> Vec<f64> {
        let scenario = self.story.scenario();
        let gates =
            if judged { Gates::Agents { poll: Duration::from_secs(1) } } else { Gates::Obedient };
        let mut network = Exact::new(Stragglers::default(), gates);
        let start = |network: &mut Exact, id: u32| {
            let nodes = &self.scheduler.job(id).unwrap().nodes;
            let profile =
                self.scheduler.profile(scenario.jobs[id as usize].model.as_deref(), nodes);
            let fabric = &scenario.cluster.fabric;
            let traffic = Traffic::new(&profile, fabric, nodes, 100 * seed + u64::from(id));
            network.start(id, Arc::new(traffic), f64::INFINITY);
            network.publish(id, self.slots[id as usize], None);
        };
        start(&mut network, 0);
        for &(busy, seconds) in stages {
            let others = 1..if busy { self.slots.len() as u32 } else { 1 };
            others.clone().for_each(|id| start(&mut network, id));
            let until_ms = network.now_ms() + 1000.0 * seconds;
            // No controller hears the reports, so the slots stay as they are.
            while network.now_ms() < until_ms {
                network.advance(until_ms);
                network.take_report();
            }
            others.for_each(|id| _ = network.stop(id));
        }
        network.stop(0).times.iter().map(|time| time.ms.into()).collect()
    }

    /// The mean of its last iterations, over the seeds.
    fn last_ms(&self, laps: usize, judged: bool, stages: &[(bool, f64)]) -> f64 {
        let last = |seed| self.run(seed, judged, stages).into_iter().rev().take(laps);
        mean((1..=SEEDS).flat_map(last))
    }
}

#[track_caller]
fn assert_within(found_ms: f64, share: f64, of_ms: f64) {
    println!("{found_ms:.1} against {of_ms:.1}");
    assert!(found_ms < of_ms * (1.0 + share), "{found_ms} is over {share} above {of_ms}");
}

#[test]
fn trials_take_little_from_a_slot_that_pays() {
    let cases: [&[(u32, u32)]; 5] = [
        &[(200, 90); 2],
        &[(200, 60); 3],
        &[(200, 44); 4],
        &[(320, 135), (330, 135)],
        &[(200, 95), (220, 100)],
    ];
    for (jobs, jitter) in cases.into_iter().flat_map(|jobs| [(jobs, 0.01), (jobs, 0.03)]) {
        let link = Link::new(jobs, jitter, "stagger");
        let [kept_ms, judged_ms] =
            [false, true].map(|judged| link.last_ms(700, judged, &[(true, 250.0)]));
        assert_within(judged_ms, 0.01, kept_ms);
    }
}

#[test]
fn trials_take_little_from_a_slot_of_cassinis_that_pays() {
    for jobs in [&[(200, 90); 2][..], &[(200, 60); 3]] {
        let link = Link::new(jobs, 0.03, "cassini");
        let [kept_ms, judged_ms] =
            [false, true].map(|judged| link.last_ms(1000, judged, &[(true, 250.0)]));
        assert_within(judged_ms, 0.01, kept_ms);
    }
}

#[test]
fn a_job_whose_neighbour_never_sends_soon_runs_free() {
    for (neighbour_ms, jitter, seconds) in [(222, 0.01, 40.0), (220, 0.03, 40.0), (200, 0.06, 80.0)]
    {
        let link = Link::new(&[(200, 95), (neighbour_ms, 95)], jitter, "stagger");
        assert!(link.last_ms(100, false, &[(false, seconds)]) > 1.04 * FREE_MS);
        assert_within(link.last_ms(100, true, &[(false, seconds)]), 0.01, FREE_MS);
    }
}

#[test]
fn a_job_follows_a_neighbour_that_idles_and_sends_by_turns() {
    let link = Link::new(&[(200, 95), (220, 100)], 0.03, "stagger");
    let stages = [(true, 300.0), (false, 130.0), (true, 60.0)];
    assert_within(link.last_ms(100, true, &stages[..2]), 0.01, FREE_MS);
    assert_within(link.last_ms(200, true, &stages), 0.015, link.last_ms(200, false, &stages));
}

#[test]
fn under_cassini_a_tag_that_is_four_times_too_long_does_not_hold_the_job() {
    let mut link = Link::new(&[(200, 90); 2], 0.03, "cassini");
    link.slots[0] = link.slots[0].map(|slot| Slot { period_ms: 800, early_ms: 40, ..slot });
    assert!(link.last_ms(10, false, &[(false, 30.0)]) > 790.0);
    assert_within(link.last_ms(90, true, &[(false, 30.0)]), 0.01, FREE_MS);
}

const SLOT: Slot = Slot { period_ms: 110, shift_ms: 0, gate_ms: 0, early_ms: 0, late_ms: 0 };

/// The share of 20,000 laps that a job of 100 ms spends in its slot, and the judge after them.
fn paced_share(paced_ms: f64, free_ms: f64) -> (f64, Judge) {
    let mut judge = Judge::default();
    let lap = |_| {
        let closed = judge.allow(Some(SLOT)).is_some();
        let (waited_ms, worked_ms) =
            if closed { (paced_ms - 100.0, 100.0) } else { (0.0, free_ms) };
        judge.observe(Some(SLOT), Lap { waited_ms, worked_ms }, 100.0);
        f64::from(closed)
    };
    (mean((0..20_000).map(lap)), judge)
}

#[test]
fn a_slot_is_kept_if_it_pays_left_if_it_does_not_and_given_up_only_if_it_is_missed() {
    let verdict = |(share, judge): (f64, Judge)| {
        ((share * 100.0).round(), judge.is_faster_free(), judge.wants(&SLOT))
    };
    assert_eq!(verdict(paced_share(110.0, 120.0)), (100.0, false, true));
    assert_eq!(verdict(paced_share(110.0, 100.0)), (0.0, true, true));
    assert_eq!(verdict(paced_share(165.0, 120.0)), (0.0, true, false));
}

/// A judge whose job has just left `SLOT` for a trial. It worked these times in turn, after it had
/// filled its whole slot for `full_laps`.
fn on_trial(full_laps: usize, works_ms: &[f64]) -> Judge {
    let mut judge = Judge::default();
    let works_ms = std::iter::repeat_n(&110.0, 8 + full_laps).chain(works_ms.iter().cycle());
    for (at, &worked_ms) in works_ms.take(5000).enumerate() {
        judge.observe(Some(SLOT), Lap { waited_ms: 110.0 - worked_ms, worked_ms }, 100.0);
        if at >= 8 && judge.allow(Some(SLOT)).is_none() {
            return judge;
        }
    }
    panic!("no trial began");
}

/// How many free laps of this length it takes, up to `most`, until the gate closes again.
fn laps_until_back(judge: &mut Judge, worked_ms: f64, most: usize) -> Option<usize> {
    (1..=most).find(|_| {
        judge.observe(Some(SLOT), Lap { waited_ms: 0.0, worked_ms }, 100.0);
        judge.allow(Some(SLOT)).is_some()
    })
}

#[test]
fn a_trial_allows_a_job_as_much_chance_as_its_laps_vary() {
    let laps = |works_ms: &[f64]| laps_until_back(&mut on_trial(0, works_ms), 110.0, 100);
    assert_eq!([laps(&[100.0]), laps(&[92.0, 100.0, 108.0])], [Some(4), Some(7)]);
}

#[test]
fn a_trial_is_compared_with_the_latest_laps_in_the_slot() {
    assert_eq!(laps_until_back(&mut on_trial(1000, &[100.0]), 110.0, 100), Some(4));
}

#[test]
fn a_long_trial_outlives_a_straggler_but_not_a_neighbour() {
    let mut judge = on_trial(0, &[100.0]);
    for (worked_ms, most, back) in
        [(100.0, 500, None), (300.0, 1, None), (100.0, 50, None), (150.0, 50, Some(3))]
    {
        assert_eq!(laps_until_back(&mut judge, worked_ms, most), back, "{worked_ms}");
    }
}

//! A running job's measurement of itself.

use stagger::internal::{Measured, Meter, Stretch};

use crate::story::assert_near;

#[derive(Default)]
struct Job {
    meter: Meter,
    now_ms: f64,
}

impl Job {
    /// One iteration, as lengths in milliseconds and rates, sampled every 4 ms. Returns whether the
    /// estimate was renewed.
    fn lap(&mut self, parts: &[(u32, f64)]) -> bool {
        let from_ms = self.now_ms;
        for &(length_ms, gbps) in parts {
            for at_ms in (0..length_ms).step_by(4) {
                let to_ms = self.now_ms + f64::from(4.min(length_ms - at_ms));
                self.meter.sent(Stretch { from_ms: self.now_ms, to_ms, gbps });
                self.now_ms = to_ms;
            }
        }
        self.meter.lap(from_ms, self.now_ms)
    }

    fn plain(&mut self, send_ms: u32, compute_ms: u32) -> bool {
        self.lap(&[(send_ms, 50.0), (compute_ms, 0.0)])
    }

    fn profile(&self) -> Measured {
        self.meter.estimate.profile.clone().unwrap()
    }
}

#[test]
fn a_job_finds_its_own_period_although_it_always_meets_contention() {
    let mut job = Job::default();
    // 80 ms of sending at full rate, of which the first 48 are shared with another job.
    (0..20).for_each(|_| _ = job.lap(&[(96, 25.0), (32, 50.0), (120, 0.0)]));
    assert_near(job.meter.estimate.own_ms, 204.0, 6.0);
}

#[test]
fn waiting_for_a_slower_node_is_not_taken_for_compute_or_jitter() {
    let mut job = Job::default();
    for waited_ms in [0, 36, 56, 0, 20, 88, 0, 28, 0, 44, 120, 0] {
        job.plain(60, 140 + waited_ms);
    }
    let profile = job.profile();
    assert_eq!((profile.period_ms, profile.jitter, profile.bursts.len()), (200.0, 0.0, 1));
}

#[test]
fn a_wait_is_told_from_jitter_by_the_spread_of_the_quick_laps() {
    let mut job = Job::default();
    for compute_ms in [116, 100, 116, 102, 116, 104, 104, 116, 100, 106, 108, 116] {
        job.plain(60, compute_ms);
    }
    assert_eq!(job.profile().period_ms, 164.0);
}

#[test]
fn a_job_that_starts_in_a_collision_is_measured_once_that_has_passed() {
    let mut job = Job::default();
    // As times of sending at half and at full rate, and of silence, which a collision may shorten.
    let colliding = (0..14).map(|lap| [96, 12, 100 + 4 * lap]);
    for [half_ms, full_ms, silent_ms] in colliding.chain([[0, 60, 140]; 8]) {
        assert!(job.meter.laps() == 0 || !job.meter.estimate.settled);
        job.lap(&[(half_ms, 25.0), (full_ms, 50.0), (silent_ms, 0.0)]);
    }
    let profile = job.profile();
    assert_eq!((job.meter.estimate.settled, profile.period_ms, profile.jitter), (true, 200.0, 0.0));
}

#[test]
fn the_bursts_are_those_of_a_middling_lap_each_in_its_place() {
    let mut job = Job::default();
    for send_ms in [60, 62, 64].repeat(4) {
        job.lap(&[(send_ms, 50.0), (50, 0.0), (20, 50.0), (70, 0.0)]);
    }
    let bursts = Vec::from_iter(job.profile().bursts.iter().map(|it| (it.start_ms, it.length_ms)));
    assert_eq!(bursts, [(0.0, 62.0), (112.0, 20.0)]);
}

#[test]
fn traffic_in_a_few_laps_is_no_profile() {
    let mut job = Job::default();
    [60, 0, 0, 0].repeat(4).into_iter().for_each(|send_ms| _ = job.plain(send_ms, 140));
    assert_eq!((&job.meter.estimate.profile, job.meter.estimate.own_ms), (&None, 140.0));
}

#[test]
fn a_steady_estimate_is_seldom_renewed_and_a_changed_one_at_once() {
    let mut job = Job::default();
    assert!((0..48).all(|_| job.plain(60, 140)));
    assert_eq!((0..16).filter(|_| job.plain(60, 140)).count(), 2);
    let periods_ms = (0..5).map(|_| (job.plain(60, 240), job.profile().period_ms).1);
    assert_eq!(Vec::from_iter(periods_ms), [200.0, 200.0, 200.0, 200.0, 300.0]);
}

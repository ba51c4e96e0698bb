//! What a huge report, many jobs or a large job cost.

use stagger::internal::{Fallback, ReportNote};

use crate::host::sites::{OVERSUBSCRIBED, hosts, node, pods, scattered};
use crate::host::{Call, Host, Job, Node, Offer, counting};

const FAST: &str = "[fabric]\nnode_gbps = 50\noversubscription = 2\n[models.fast]\nperiod_ms = 40\n\
                    bursts = [{ start_ms = 22, length_ms = 18, gbps = 50 }]";

#[test]
fn a_report_that_the_jobs_links_could_not_carry_is_clamped_and_says_so() {
    for settings in [FAST, &format!("policy = 'cassini'\n{FAST}")] {
        counting::reset();
        let mut host = Host::new(&pods(1, 2, 4), settings);
        for id in 0..3 {
            host.start(Job::new(id, "model:fast", &hosts([id as usize, id as usize + 4])));
        }
        host.settle();
        host.job(2).report(600_000.0, 0.03, &[[0.0, 600_000.0, 1e5]]);
        host.settle();
        assert_eq!(host.job(2).token().unwrap().report, Some(ReportNote::Clamped));
        assert!(host.job(0).token().unwrap().predicted_ms < 80);
        assert!(host.metrics().contains("stagger_reports_total{outcome=\"clamped\"} 1"));
        assert!(counting::counts().peak < 16 << 20, "{:?}", counting::counts());
    }
}

#[test]
fn a_report_out_of_bounds_is_refused_and_says_so() {
    let mut host = Host::new(&pods(1, 2, 4), FAST);
    host.start(Job::new(1, "model:fast", "n[0,4]"));
    host.job(1).report(1e9, 0.03, &[]);
    host.settle();
    let token = host.job(1).token().unwrap();
    assert_eq!((token.report, token.predicted_ms), (Some(ReportNote::OutOfBounds), 42));
}

/// The bytes that a restart asks for stand in for its work: in its longest hold, and in all.
fn restart(jobs: usize, yields: bool) -> (usize, usize) {
    let mut host = Host::new(&pods(8, 128, 32), OVERSUBSCRIBED);
    host.running = scattered(8 * 128 * 32, jobs, 4, 1).map(|job| (job.id, job)).collect();
    host.restart();
    assert!(host.load());
    let before = counting::counts().asked;
    host.sync_around(yields, |_| {});
    while host.sync_due() {
        host.sync_around(yields, |_| {});
    }
    let asked = counting::counts().asked - before;
    assert!(host.running.values().all(|job| job.token().is_some()));
    (host.costs.borrow()[&Call::Sync].bytes, asked)
}

#[test]
fn a_restart_works_in_slices_and_in_proportion_to_its_jobs() {
    for yields in [true, false] {
        let (few, many) = (restart(2000, yields), restart(8000, yields));
        assert!(3 * many.0 < many.1 && many.1 < 6 * few.1, "{few:?} and {many:?}");
    }
}

fn offer_of(free: impl Iterator<Item = usize>, wanted: usize) -> Offer {
    let describe = |(at, number)| Node { chosen: at < wanted, ..node(number) };
    Offer { nodes: free.enumerate().map(describe).collect(), wanted, ..Offer::default() }
}

#[test]
fn a_job_of_any_size_is_steered_from_busy_uplinks() {
    for wanted in [64, 512, 2048] {
        let mut host =
            Host::new(&pods(1, 160, 32), "[fabric]\nnode_gbps = 100\noversubscription = 32");
        for leaf in (0..70).step_by(2) {
            host.start(Job::new(leaf as u32, "model:xlm", &hosts([32 * leaf, 32 * leaf + 32])));
        }
        host.settle();
        let free = || (0..160 * 32).filter(|number| number % 32 > 0 || *number >= 70 * 32);
        let taken = host.offer(&Job::new(99, "model:bert", ""), &offer_of(free(), wanted)).unwrap();
        let first = free().nth(*taken.iter().min().unwrap()).unwrap();
        assert!(taken.len() == wanted && first >= 70 * 32, "{wanted} nodes from n{first}");
    }
}

#[test]
fn a_job_that_is_left_to_stock_is_counted_by_its_cause_and_told() {
    let mut host = Host::new(&pods(1, 2, 4), FAST);
    let tagged = |id| Job::new(id, "model:fast", "n[0,4]");
    let crossing = || offer_of([0, 4, 5].into_iter(), 2);
    let cases = [
        (Job { pinned: true, ..tagged(1) }, crossing(), Fallback::Pinned),
        (tagged(2), offer_of([0, 99].into_iter(), 2), Fallback::NoSwitch),
        (tagged(3), Offer { refusals: usize::MAX, ..crossing() }, Fallback::Refused),
    ];
    for (job, offer, cause) in cases {
        assert_eq!(host.offer(&job, &offer), None);
        let id = job.id;
        assert_eq!(host.start(job).token().unwrap().fallback, Some(cause));
        host.end(id);
    }
    host.leave_to_stock(&tagged(4), stagger::internal::job::STAGGER_CAUSE_PREEMPTS);
    host.offer(&Job::new(5, "model:nobody", ""), &crossing());
    host.settle();
    for cause in ["pinned", "no-switch", "refused", "preempts", "unknown-model"] {
        let line = format!("stagger_fallbacks_total{{cause=\"{cause}\"}} 1");
        assert!(host.metrics().contains(&line), "{line} is not in {}", host.metrics());
    }
}

#[test]
fn what_came_of_an_offer_goes_only_to_the_job_that_it_was_made_to() {
    let offered = || Job::new(1, "model:fast", "n[0,4]");
    // A task of an array starts under another id than the one that it was offered nodes under.
    for (starts, is_its) in
        [(Job { id: 2, ..offered() }, true), (Job { user: 5, ..offered() }, false)]
    {
        for refusals in [0, usize::MAX] {
            let mut host = Host::new(&pods(1, 2, 4), FAST);
            host.offer(&offered(), &Offer { refusals, ..offer_of([0, 4].into_iter(), 2) });
            let token = host.start(starts.clone()).token().unwrap();
            assert_eq!(token.choice.is_some() || token.fallback.is_some(), is_its);
        }
    }
}

#[test]
fn a_job_with_the_highest_id_is_not_mistaken_for_a_candidate() {
    let mut host = Host::new(&pods(1, 2, 4), FAST);
    host.start(Job::new(u32::MAX, "model:fast", "n[0,4]"));
    host.offer(&Job::new(1, "model:fast", ""), &offer_of([1, 5, 6].into_iter(), 2));
    assert!(host.start(Job::new(1, "model:fast", "n[1,5]")).token().is_some());
    host.settle();
}

//! The pause, and the modes that the metrics show.

use stagger::internal::Reason;

use crate::host::sites::{node, pods};
use crate::host::{Host, Job, Offer};

const SETTINGS: &str = "mode = 'observe'\n[fabric]\nnode_gbps = 50\noversubscription = 4\n\
                        [partitions.main]\nmode = 'active'\n[models.m]\nperiod_ms = 200\n\
                        bursts = [{ start_ms = 110, length_ms = 90, gbps = 50 }]\n";

fn paced_pair() -> Host {
    let mut host = Host::new(&pods(1, 2, 4), SETTINGS);
    host.start(Job::new(1, "model:m", "n[0,4]"));
    host.start(Job::new(2, "model:m", "n[1,5]"));
    host.settle();
    assert_eq!(reasons(&host), [Reason::Paced; 2]);
    host
}

fn reasons(host: &Host) -> Vec<Reason> {
    host.running.values().filter_map(|job| Some(job.token()?.reason)).collect()
}

#[track_caller]
fn assert_metrics(host: &Host, lines: &[&str]) {
    let text = host.metrics();
    assert!(lines.iter().all(|line| text.lines().any(|it| it == *line)), "{lines:?} in {text}");
}

#[test]
fn the_pause_stops_an_active_partition_and_its_end_paces_again() {
    let mut host = paced_pair();
    let (active, observed) = (
        r#"stagger_mode{partition="main",mode="active"} 1"#,
        r#"stagger_mode{partition="other",mode="observe"} 1"#,
    );
    assert_metrics(&host, &[active, observed, "stagger_config_rejected 0", "stagger_up 1"]);

    assert!(host.configure(&format!("paused = true\n{SETTINGS}")));
    host.settle();
    assert_eq!(reasons(&host), [Reason::Paused; 2]);
    assert_metrics(&host, &[r#"stagger_mode{partition="main",mode="paused"} 1"#]);
    let job = Job::new(3, "model:m", "n[2,6]");
    let offer = Offer { nodes: [2, 3, 6].map(node).into(), wanted: 2, ..Offer::default() };
    assert_eq!((host.offer(&job, &offer), host.priority(&job)), (None, None));
    assert!(host.start(job).variables.borrow().is_empty());
    host.end(3);

    assert!(host.configure(SETTINGS));
    host.settle();
    assert_eq!(reasons(&host), [Reason::Paced; 2]);
}

#[test]
fn the_pause_holds_in_a_file_with_a_mistake_and_after_a_restart() {
    let mut host = paced_pair();
    assert!(!host.configure(&format!("paused = true\n{SETTINGS}\n[fabrik")));
    for _ in 0..2 {
        host.settle();
        assert_eq!(reasons(&host), [Reason::Paused; 2]);
        assert_metrics(&host, &["stagger_config_rejected 1"]);
        host.restart();
        assert!(!host.load());
    }
}

#[test]
fn the_metrics_say_when_stagger_has_been_switched_off() {
    let mut host = paced_pair();
    host.restart();
    assert_metrics(&host, &["stagger_up 0"]);
}

#[test]
fn the_priority_of_an_observed_job_is_left_alone() {
    let host = Host::new(&pods(1, 2, 4), SETTINGS);
    let job = Job { min_nodes: 2, waited_s: 600, ..Job::new(1, "model:m", "") };
    assert!(host.priority(&job).is_some_and(|addition| addition > 0));
    assert_eq!(host.priority(&Job { partition: c"other".into(), ..job }), None);
}

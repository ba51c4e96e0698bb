//! The metrics keep their released names, types and labels.

use std::collections::BTreeSet;

use crate::host::sites::node;
use crate::host::{Host, Job, Offer};

const RELEASED: &str = "\
gauge up mode config_rejected health_measurements longest_sync_seconds running_jobs tagged_jobs paced_jobs link_score
gauge yielding_jobs measured_jobs build_mismatch
counter measured_gpu_seconds_total lost_gpu_seconds_total
counter decisions_total fallbacks_total reports_total missed_slots_total unrecorded_total waits_total
histogram decision_seconds";

#[test]
fn every_metric_has_its_released_form_and_a_name_stays_text() {
    let topology = "SwitchName=a\"\\\\b Nodes=n[0-3]\nSwitchName=c Nodes=n[4-7]\n\
                    SwitchName=r Switches=a\"\\\\b,c";
    let mut host = Host::new(topology, "[fabric]\nnode_gbps = 50\noversubscription = 4");
    let offer = Offer { nodes: [0, 4].map(node).into(), wanted: 2, ..Offer::default() };
    host.offer(&Job::new(1, "model:bert", ""), &offer);
    host.offer(&Job::new(9, "model:nobody", ""), &offer);
    host.start(Job::new(1, "model:bert", "n[0,4]"));
    host.start(Job::new(2, "model:bert", "n[1,5]"));
    host.start(Job::new(3, "", "n2"));
    (1..=2).for_each(|id| host.job(id).report(200.0, 0.01, &[[110.0, 90.0, 50.0]]));
    host.settle();

    let text = host.metrics();
    let types = RELEASED.lines().flat_map(|line| {
        let (kind, names) = line.split_once(' ').unwrap();
        names.split(' ').map(move |name| format!("# TYPE stagger_{name} {kind}"))
    });
    let found = text.lines().filter(|line| line.starts_with("# TYPE")).map(String::from);
    assert_eq!(BTreeSet::from_iter(found), BTreeSet::from_iter(types));
    for line in [
        "running_jobs 3",
        "tagged_jobs 2",
        "paced_jobs 2",
        "decisions_total 1",
        "decision_seconds_count 1",
        r#"reports_total{outcome="accepted"} 2"#,
        r#"link_score{link="a\"\\b-r"} 1.0"#,
    ] {
        assert!(text.contains(&format!("\nstagger_{line}\n")), "{line} is not in {text}");
    }
    let bounds =
        text.lines().filter_map(|line| Some(line.split_once("{le=\"")?.1.split_once('"')?.0));
    assert!(bounds.eq(["0.0001", "0.0003", "0.001", "0.003", "0.01", "0.03", "+Inf"]), "{text}");
}

//! What jobs say about themselves, and what the controller keeps of it.

use proptest::prelude::*;
use stagger::internal::{
    Reason, Release, Report, Service, SlurmJob, Token, UnixTime, report, store, token,
};

use crate::story::{Folder, Story, assert_says, seeded};

fn report(job: u32, period_ms: f64) -> String {
    let profile = format!(
        r#"{{"period_ms":{period_ms},"jitter":0.01,"bursts":[{{"start_ms":0,"length_ms":90,"gbps":50}}]}}"#
    );
    format!(
        r#"model:m stagger:report1:{{"job":{job},"profile":{profile},"free":false,"missed":0}}"#
    )
}

fn service(folder: &Folder, file: &str) -> Service {
    let service = Service::default();
    assert!(
        service.load(&folder.path(file), &folder.path(""), Release(25, 5), UnixTime::from_ms(0))
            && service.begin_sync()
            && service.finish_sync(UnixTime::from_ms(0))
    );
    service
}

/// Syncs one job until its plan has settled, and returns its token.
fn token(service: &Service, job: SlurmJob, now_ms: u64) -> Option<Token> {
    let sync = || {
        service
            .with(|controller| controller.sync(job, UnixTime::from_ms(now_ms)).system_comment)
            .unwrap()
    };
    let first = sync();
    while service.work() {}
    token::find(&sync().or(first)?)
}

fn job(id: u32, user: u32, comment: &str) -> SlurmJob<'_> {
    SlurmJob { id, user, comment, nodes: "a[1-2]", ..SlurmJob::default() }
}

#[test]
fn a_report_serves_its_own_users_next_job_of_that_shape_and_no_one_elses() {
    let folder = Story::leaves(1, 2).model("m", 200, 90).folder();
    let first = service(&folder, "topology.conf");
    assert_eq!(token(&first, job(1, 7, &report(1, 500.0)), 0).unwrap().predicted_ms, 502);
    first.tend(UnixTime::from_ms(100_000));
    let predicted_ms =
        |job| token(&service(&folder, "topology.conf"), job, 0).unwrap().predicted_ms;
    assert_eq!(predicted_ms(job(2, 7, "model:m")), 502);
    assert_eq!(predicted_ms(job(2, 8, "model:m")), 202);
    assert_eq!(predicted_ms(SlurmJob { shape: "gres:gpu:8", ..job(2, 7, "model:m") }), 202);
    assert_eq!(predicted_ms(job(2, 8, &report(1, 500.0))), 202);
}

#[test]
fn reports_are_bounded_in_value_and_rate() {
    let service = service(&Story::leaves(1, 2).model("m", 200, 90).folder(), "topology.conf");
    let heard =
        |comment: &str, now_ms| token(&service, job(1, 7, comment), now_ms).unwrap().predicted_ms;
    assert_eq!(heard(&report(1, 1e9), 0), 202);
    assert_eq!(
        [
            heard(&report(1, 300.0), 1000),
            heard(&report(1, 350.0), 2000),
            heard(&report(1, 400.0), 3000),
            heard(&report(1, 400.0), 61_000)
        ],
        [302, 352, 352, 402]
    );
}

#[test]
fn a_report_with_groups_fits_a_comment_and_one_with_impossible_groups_is_refused() {
    let found = |among: &str| {
        let burst = |at| {
            format!(
                r#"{{"start_ms":5{at}000.5,"length_ms":900.5,"gbps":3199.9999,"among":{among}}}"#
            )
        };
        let bursts = (0..8).map(burst).collect::<Vec<_>>().join(",");
        let profile = format!(r#"{{"period_ms":59999.5,"jitter":0.123,"bursts":[{bursts}]}}"#);
        let rest =
            r#""free":false,"missed":12345,"no_yield":"did-not-pay","began_ms":1798790786249"#;
        let text = format!(r#"stagger:report1:{{"job":67108863,"profile":{profile},{rest}}}"#);
        report::find(&text).unwrap().ok()
    };
    let (report, tag) =
        (found(r#"["all-to-all",1024,128]"#).unwrap(), "model:llama3-405b,tp=8,pp=16");
    assert!(report::written_into(&report, tag).is_some());
    for among in [r#"["ring",0,1]"#, r#"["ring",2,0]"#, r#"["ring",4000000000,4000000000]"#] {
        assert_eq!(found(among), None, "{among}");
    }
}

#[test]
fn a_job_that_says_pacing_does_not_pay_is_planned_as_unpaced() {
    let service = service(&Story::leaves(1, 2).model("m", 200, 90).folder(), "topology.conf");
    token(&service, job(1, 7, "model:m"), 0);
    assert_eq!(token(&service, job(2, 7, &report(2, 200.0)), 0).unwrap().reason, Reason::Paced);
    assert_eq!(
        token(&service, job(2, 7, &report(2, 200.0).replace("false", "true")), 1).unwrap().reason,
        Reason::RunsFree
    );
    assert_eq!(token(&service, job(1, 7, "model:m"), 2).unwrap().lease, None);
}

#[test]
fn one_user_cannot_fill_the_store() {
    let service = service(&Story::leaves(1, 2).model("m", 200, 90).folder(), "topology.conf");
    for id in 0..300 {
        let (comment, shape) = (report(id, 300.0), id.to_string());
        service.with(|controller| {
            controller.sync(
                SlurmJob { shape: &shape, nodes: "a1", ..job(id, id.min(1), &comment) },
                UnixTime::from_ms(id.into()),
            )
        });
    }
    let kept = service.with(|controller| controller.learned.all()).unwrap();
    assert_eq!((kept.len(), kept[0].user), (101, 0));
}

#[test]
fn a_version_1_store_opens_whole_and_a_later_one_is_left_alone() {
    let stored = r#"{"version":1,"profiles":[{"user":7,"model":"m","nodes":2,"shape":"","updated_ms":5,"profile":{"period_ms":321.0,"jitter":0.02,"bursts":[{"start_ms":3.0,"length_ms":90.0,"gbps":48.5}]}}]}"#;
    let folder = Story::leaves(1, 2).model("m", 200, 90).folder();
    let file = folder.path("stagger/profiles.json");
    std::fs::create_dir(folder.path("stagger"))
        .and_then(|()| std::fs::write(&file, stored))
        .unwrap();
    assert_says(stored, &[&serde_json::to_string(&store::read(&file).unwrap()).unwrap()]);

    std::fs::write(&file, r#"{"version":2}"#).unwrap();
    let service = service(&folder, "topology.conf");
    token(&service, job(1, 7, &report(1, 500.0)), 0);
    service.tend(UnixTime::from_ms(100_000));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), r#"{"version":2}"#);
}

#[test]
fn each_partition_has_its_own_topology_and_a_ring_is_left_to_slurm() {
    let yaml = "- topology: ring\n  ring: {rings: []}\n- topology: t\n  cluster_default: true\n  tree:\n    switches:\n    - {switch: s, nodes: 'a[1-2]'}\n\
                - topology: b\n  block:\n    blocks:\n    - {block: b1, nodes: x1}\n    - {block: b2, nodes: x2}\n";
    let conf = "ClusterName=c\nPartitionName=plain\nPartitionName=r Topology=ring\nPartitionName=blocks Topology=b\n";
    let service =
        service(&Folder::with(&[("slurm.conf", conf), ("topology.yaml", yaml)]), "slurm.conf");
    let known = |id, partition, nodes| {
        token(&service, SlurmJob { partition, nodes, ..job(id, 0, "model:bert") }, 0).is_some()
    };
    assert_eq!(
        [
            known(1, "plain", "a[1-2]"),
            known(2, "r", "a[1-2]"),
            known(3, "blocks", "x[1-2]"),
            known(4, "plain", "x1"),
            known(5, "plain", "y1")
        ],
        [true, false, true, true, false]
    );
}

#[test]
fn priority_is_bounded_and_every_job_reaches_the_bound() {
    for rule in ["fairness", "shortest", "network"] {
        let story = Story::leaves(2, 2)
            .set(&format!("[priority]\nrule = '{rule}'\nmax = 500\npatience_s = 1000"));
        let service = service(&story.folder(), "topology.conf");
        let addition = |min_nodes, limit_s, waited_s| {
            service
                .with(|controller| {
                    controller.priority(SlurmJob {
                        min_nodes,
                        limit_s,
                        waited_s,
                        ..job(1, 0, "model:bert")
                    })
                })
                .flatten()
                .unwrap()
        };
        assert!(
            addition(2, 60, 100) > addition(9, 6000, 100) && addition(2, 60, 100) <= 500,
            "{rule}"
        );
        assert_eq!([addition(9, 6000, 1000), addition(9, 6000, u32::MAX)], [500; 2], "{rule}");
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_report_goes_only_where_nothing_is_lost(words in prop::collection::vec("model:[a-z]{1,4}|stagger:spread|[A-Z{}]{1,4}", 0..4)) {
        let (comment, new) = (words.join(" "), Report { job: 1, missed: 3, ..Report::default() });
        let written = report::written_into(&new, &comment);
        prop_assert_eq!(written.is_some(), words.iter().all(|word| word.contains(':')));
        if let Some(text) = written {
            prop_assert!(text.starts_with(&comment));
            prop_assert_eq!(report::written_into(&new, &text), Some(text.clone()));
            prop_assert_eq!(report::find(&text), Some(Ok(new)));
        }
    }
}

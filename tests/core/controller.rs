//! The controller's picture, and the token in SystemComment.

use proptest::prelude::*;
use stagger::internal::{Controller, Files, Learned, SlurmJob, UnixTime, token};
use stagger_gate::Slot;

use crate::story::{Story, seeded};

const NOW_MS: u64 = 1_700_000_000_000;

fn controller() -> Controller {
    let folder = Story::leaves(2, 3).model("m", 200, 90).folder();
    let site = Files::load(&folder.path("topology.conf"), None).unwrap().site(&[]).unwrap();
    Controller::new(site, Learned::default())
}

/// Syncs jobs 1, 2 and so on, on `a1,b1`, `a2,b2` and so on, until their SystemComments settle.
fn sync(controller: &mut Controller, comments: &mut [String], now_ms: u64) {
    for _ in 0..2 {
        controller.begin_sync();
        for (id, text) in (1..).zip(comments.iter_mut()) {
            let nodes = &format!("a{id},b{id}");
            let job = SlurmJob {
                id,
                comment: "model:m",
                system_comment: text,
                nodes,
                ..SlurmJob::default()
            };
            if let Some(new) = controller.sync(job, UnixTime::from_ms(now_ms)).system_comment {
                *text = new;
            }
        }
        controller.finish_sync(UnixTime::from_ms(now_ms));
        controller.scheduler.settle();
    }
}

fn slot(comment: &str) -> Option<Slot> {
    Some(token::find(comment)?.lease?.slot)
}

#[test]
fn a_version_1_token_opens_whole_and_its_slot_is_kept() {
    let stored = |job: u32, shift: u32| {
        format!(
            r#"stagger:v1:{{"job":{job},"model":"m","order":"b{job},a{job}","lease":{{"period_ms":208,"shift_ms":{shift},"gate_ms":110,"early_ms":0,"late_ms":14,"until_ms":1700000300000}},"beat_ms":208,"poll_s":20,"reason":"paced","predicted_ms":212,"unpaced_ms":243,"links":[{{"name":"a-root","jobs":2,"score":1.0}}],"choice":{{"candidates":3,"best_fit":false,"cost":0.1,"best_fit_cost":0.4}}}}"#
        )
    };
    let mut comments = [stored(1, 37), stored(2, 141)];
    let before = token::find(&comments[0]).unwrap();
    assert_eq!(token::text(&before), comments[0]);
    sync(&mut controller(), &mut comments, NOW_MS);
    let after = token::find(&comments[0]).unwrap();
    assert_eq!(
        (after.lease, after.order, after.choice),
        (before.lease, before.order, before.choice)
    );
}

#[test]
fn leases_are_renewed_and_a_job_that_is_gone_frees_its_neighbour() {
    let (mut controller, mut comments) = (controller(), [String::new(), "theirs".into()]);
    sync(&mut controller, &mut comments, NOW_MS);
    let first = comments.clone();
    assert!(slot(&first[0]).is_some() && first[1].starts_with("theirs stagger:v1:"));
    sync(&mut controller, &mut comments, NOW_MS + 1000);
    assert_eq!(comments, first);
    sync(&mut controller, &mut comments, NOW_MS + 150_000);
    assert_eq!(slot(&comments[0]), slot(&first[0]));
    assert_eq!(token::find(&comments[0]).unwrap().lease.unwrap().until_ms, NOW_MS + 450_000);
    sync(&mut controller, &mut comments[..1], NOW_MS + 151_000);
    assert_eq!(slot(&comments[0]), None);
}

#[test]
fn a_token_with_an_absurd_slot_is_replaced() {
    for (period, beat) in [(0_u64, 0_u64), (208, 0), (4_000_000_000, 1), (3_600_000, 1)] {
        let text = format!(
            r#"stagger:v1:{{"job":1,"model":"m","lease":{{"period_ms":{period},"shift_ms":4294967295,"gate_ms":4294967295,"early_ms":0,"late_ms":0,"until_ms":0}},"beat_ms":{beat},"poll_s":0,"reason":"new","predicted_ms":0,"unpaced_ms":0}}"#
        );
        let mut comments = [text, String::new()];
        sync(&mut controller(), &mut comments, NOW_MS);
        assert!((204..=230).contains(&slot(&comments[0]).unwrap().period_ms));
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn other_text_in_the_comment_stays(theirs in "([a-z{}\" \n]|stagger:v1:[^{]){1,20}") {
        let with = token::replace(&theirs, Some(r#"stagger:v1:{"a":"}"}"#));
        let again = token::replace(&with, Some("stagger:v1:{}"));
        prop_assert_eq!(token::replace(&again, None), theirs);
    }
}

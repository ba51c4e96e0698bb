//! Which run of calls is taken for a step.

use nccl_profiler_stagger::rhythm::{Call, Function, Listener, MAX_CALLS};
use stagger_gate::tally::mixed;

/// A letter is a call: `r` and `R` all-reduce, `<` and `>` send, and a capital is large.
fn call(letter: char) -> Call {
    let function = match letter {
        'r' | 'm' | 'R' | 'Q' => Function::AllReduce,
        '<' | '>' => Function::Send,
        _ => Function::Other,
    };
    let bytes = if letter.is_lowercase() { 4 } else { 1 << 20 };
    Call { signature: mixed(1, letter as u64), bytes, function }
}

/// For each part, the cues of its pieces.
fn hear(parts: &[&str]) -> Vec<Vec<u64>> {
    let mut listener = Listener::default();
    let mut hear = |letter| listener.hear(call(letter)).filter(|it| it.is_piece).map(|it| it.cue);
    parts.iter().map(|part| part.chars().filter_map(&mut hear).collect()).collect()
}

/// Each large call of the step has a cue of its own.
#[track_caller]
fn assert_whole(step: &str, cues: &[u64]) {
    let distinct = std::collections::BTreeSet::from_iter(cues);
    let large = step.chars().filter(|letter| !letter.is_lowercase()).count();
    assert_eq!((cues.len(), distinct.len()), (large, large), "{step}");
}

fn steps() -> Vec<String> {
    let sharded = "A".repeat(8) + &"AS".repeat(8);
    vec![
        "R".into(),
        "QRRRRRR".into(),
        "R".repeat(12) + "m",
        "rSA".into(),
        "A>>".repeat(24) + "r",
        sharded.clone() + "r",
        sharded.repeat(4) + "r",
        "QRR".repeat(4) + "rAA",
        ">>>".to_owned() + &"><".repeat(13) + "<<<",
        ">>>".to_owned() + &"><".repeat(13) + "<<<SAr",
    ]
}

#[test]
fn a_step_is_found_by_its_fourth_time_and_not_its_layers_or_microbatches() {
    for step in steps() {
        let parts = [&["rrrrBCBCBCBCBC"][..], &[step.as_str(); 30]].concat();
        let cues = hear(&parts);
        // With one call in a step, the run is lighter than that of the start.
        let found = if step.len() == 1 { 16 } else { 4 };
        assert_whole(&step, &cues[found]);
        assert!(cues[found..].iter().all(|each| *each == cues[found]), "{step}");
    }
}

#[test]
fn logging_and_evaluation_do_not_make_a_longer_step() {
    for (step, pause) in
        [("QRRR", "m"), ("QRRR", "gggg"), ("AAASASr", "AAmAAmAAm"), (">><><<", ">>>m")]
    {
        let parts = [step, step, step, step, step, pause].repeat(8);
        let cues = hear(&parts);
        assert_whole(step, &cues[4]);
        // An evaluation's forward pass may take the cues of the next step's.
        let (all, one) = (cues[4..47].concat(), &cues[4]);
        assert!(all == one.repeat(36), "{step} {pause}");
    }
}

#[test]
fn a_step_that_changes_is_found_again_and_ranks_agree_wherever_they_began() {
    let cues = hear(&[["QRRRRAB"; 6].as_slice(), &["QRS"; 30]].concat());
    assert_whole("QRS", &cues[35]);
    assert_eq!(hear(&["S", "QRS", "QRS", "QRS", "QRS"])[4], cues[35]);
}

#[test]
fn calls_in_no_order_and_steps_that_are_too_long_have_no_rhythm() {
    let mut listener = Listener::default();
    let length = MAX_CALLS as u64 + 1;
    let mut calls =
        (0..4 * length).map(|at| Call { signature: mixed(1, at % length), ..call('R') });
    assert!(calls.all(|call| listener.hear(call).is_none()));
}

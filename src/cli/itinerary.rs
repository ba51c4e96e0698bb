//! A job's waits and moves, in whole sentences.

use super::output::plain;
use crate::base::clock::now;
use crate::base::time::iso;
use crate::message::{Itinerary, Passage, Stage, WaitNote};

pub(super) fn sentences(trip: &Itinerary) -> Vec<String> {
    let moved = trip.moved.map(|moved| {
        let times = if moved.count == 1 { "once".into() } else { format!("{} times", moved.count) };
        let until = if moved.measured { "its first iteration" } else { "its start" };
        format!(
            "It has been moved {times}. From the signal to {until}, the last move took {:.0} s, without any delay of Slurm's (measured).",
            moved.restart_s
        )
    });
    let all = [
        trip.wait.map(wait),
        trip.waited_s.map(|waited_s| format!("It waited {waited_s} s for better nodes.")),
        moved,
        trip.passage.as_ref().map(passage),
        trip.obstacle.map(|obstacle| format!("It will not be moved: {}.", obstacle.describe())),
    ];
    all.into_iter().flatten().collect()
}

fn wait(WaitNote { until_ms, slowdown, saving_s, .. }: WaitNote) -> String {
    if until_ms <= now().whole_ms() {
        return format!("Its wait for better nodes ended at {}.", iso(until_ms));
    }
    format!(
        "It waits for better nodes, until {} at most. On the free ones it would share links and run {:.0}% slower, and by waiting it and its neighbours save {saving_s} s (both predicted). To end the wait, add stagger:nowait to its comment.",
        iso(until_ms),
        100.0 * slowdown
    )
}

fn passage(passage: &Passage) -> String {
    let (nodes, saving_s) = (plain(&passage.nodes), passage.saving_s);
    if passage.until_ms <= now().whole_ms() {
        return format!("Its move to {nodes} lapsed at {}.", iso(passage.until_ms));
    }
    let stage = match passage.stage {
        Stage::Held => format!("It gets its signal at {}", iso(passage.signal_ms)),
        Stage::Signalled => format!(
            "It has had its signal, and has until {} to requeue itself",
            iso(passage.leave_ms)
        ),
        Stage::Requeued => "It has requeued itself, and the nodes are held for it".into(),
    };
    format!(
        "It is being moved to {nodes}, to save it and other jobs {saving_s} s (predicted). {stage}."
    )
}

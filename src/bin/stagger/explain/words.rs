//! A decision in sentences and tables.

use stagger::explain::{Candidate, Explanation, Link, User};
use stagger::phase::{Reason, Slot};
use stagger::scheduler::Source;
use stagger::service::journal::Entry;
use stagger::slurm::token::Token;
use stagger::time;

use crate::output::{self, plain};
use crate::timeline;

pub(super) fn record(entries: &[Entry]) -> String {
    let (first, last) = (&entries[0], &entries[entries.len() - 1]);
    let mut text = format!(
        "Recorded by the controller at {}.\n\n{}",
        time::iso(first.time_ms),
        placement(&first.decision)
    );
    if entries.len() > 1 {
        let row = |entry: &Entry| {
            [
                time::iso(entry.time_ms),
                output::slot(entry.decision.slot),
                entry.decision.reason.describe().into(),
            ]
        };
        text += &output::table(
            ["TIME", "SLOT_MS", "WHY"],
            entries[entries.len().saturating_sub(20)..].iter().map(row),
        );
        text += &format!("\nAs last recorded, at {}:\n", time::iso(last.time_ms));
    }
    text + &pacing(&last.decision)
}

pub(super) fn placement(decision: &Explanation) -> String {
    let Explanation { job, model, policy, nodes, .. } = decision;
    let mut text =
        plain(&format!("Job {job}, model {model}, policy {policy}. Nodes in rank order: {nodes}."))
            + "\n";
    if decision.observed {
        text +=
            "stagger only observed: the job got Slurm's nodes, in Slurm's order, and no slot.\n";
    }
    let Some(placement) = &decision.placement else {
        return text + "stagger did not choose these nodes.\n\n";
    };
    let costed = decision.policy.starts_with("stagger");
    let row = |(at, candidate): (usize, &Candidate)| {
        let source = match candidate.source {
            Source::Stock => "Slurm's",
            Source::BestFit => "best fit",
            Source::Alternative => "",
        };
        let outcome = match at.cmp(&placement.chosen) {
            std::cmp::Ordering::Less => "refused by Slurm",
            std::cmp::Ordering::Equal if decision.observed => "would be proposed",
            std::cmp::Ordering::Equal => "chosen",
            std::cmp::Ordering::Greater => "",
        };
        let parts = candidate
            .appraisal
            .filter(|_| costed)
            .map(|a| [a.own, a.neighbours, 0.0 - a.pacing, a.fragments]);
        let [own, neighbours, pacing, fragments] =
            parts.map(|parts| parts.map(|part| format!("{part:.3}"))).unwrap_or_default();
        let cost = candidate
            .appraisal
            .map(|appraisal| format!("{:.3}", appraisal.cost))
            .unwrap_or_default();
        [
            candidate.nodes.clone(),
            source.into(),
            own,
            neighbours,
            pacing,
            fragments,
            cost,
            outcome.into(),
        ]
    };
    let header =
        ["CANDIDATE", "FROM", "OWN", "NEIGHBOURS", "PACING", "FRAGMENTS", "COST", "OUTCOME"];
    text += &format!("It could choose from {}.\n\n", plain(&placement.free));
    text += &output::table(header, placement.candidates.iter().enumerate().map(row));
    let why = match decision.policy.split('+').next() {
        _ if placement.candidates.len() == 1 => "There was no other candidate.",
        Some("stagger") => {
            "The lowest cost wins; best fit keeps a near tie. A cost is the slowdown of this job and its\nneighbours (0.1 is one job 10% slower), less what pacing wins back, plus a charge for the\nfragments that it leaves. One with no cost could not have won, or came after the budget."
        }
        Some("cassini") => {
            "The lowest cost wins. A cost is one less the mean score of the shared links; a loop has none."
        }
        Some("zone") => {
            "The fewest zones win, and then the lowest cost: the badness of the worst pair."
        }
        _ => "The policy's own rule chose it.",
    };
    format!("{text}\n{why}\n\n")
}

fn paced(slot: Option<Slot>, reason: Reason, predicted_ms: f64, unpaced_ms: f64) -> String {
    match slot {
        Some(Slot { period_ms, shift_ms, .. }) => format!(
            "It is paced, with a period of {period_ms} ms and a shift of {shift_ms} ms.\nPredicted: {predicted_ms:.0} ms an iteration, against {unpaced_ms:.0} ms with no one paced.\n"
        ),
        None => format!(
            "It is not paced: {}.\nPredicted: {predicted_ms:.0} ms an iteration.\n",
            reason.describe()
        ),
    }
}

pub(super) fn pacing(decision: &Explanation) -> String {
    paced(decision.slot, decision.reason, decision.predicted_ms, decision.unpaced_ms)
        + &decision.links.iter().map(link).collect::<String>()
}

/// Its period and its shift.
pub(super) fn beat(user: &User) -> (f64, f64) {
    user.slot.map_or((user.period_ms, 0.0), |slot| (slot.period_ms.into(), slot.shift_ms.into()))
}

fn link(link: &Link) -> String {
    let window_ms = 2.0 * link.jobs.iter().map(|user| beat(user).0).fold(1.0, f64::max);
    let fill = |user: &User, ms: f64| {
        timeline::gbps_at(&user.bursts, beat(user).0, beat(user).1, ms) / link.gbps
    };
    let row = |user: &User| {
        let slot = if user.slot.is_some() { output::slot(user.slot) } else { "drifts".into() };
        [user.job.clone(), slot, timeline::line(window_ms, |ms| fill(user, ms))]
    };
    let all = timeline::line(window_ms, |ms| link.jobs.iter().map(|user| fill(user, ms)).sum());
    let rows = link.jobs.iter().map(row).chain([["together".into(), " ".into(), all]]);
    let score = link.score.map(|score| format!(", score {score:.2}")).unwrap_or_default();
    let table = output::table(["JOB", "SLOT_MS", &timeline::axis(window_ms)], rows);
    format!(
        "\nLink {}, {} Gbit/s{score}:\n{table}",
        plain(&link.name),
        output::rounded(link.gbps, 3)
    )
}

pub(super) fn summary(nodes: &str, token: &Token) -> String {
    let Token { job, model, .. } = token;
    let head = format!(
        "Job {job}, model {model}. Nodes in rank order: {}.",
        token.order.as_deref().unwrap_or(nodes)
    );
    let mut text = format!("From the record that the job carries.\n\n{}\n", plain(&head));
    text += &match token.choice.map(|choice| (choice, choice.cost.zip(choice.best_fit_cost))) {
        None => "stagger did not choose these nodes.\n".into(),
        Some((choice, _)) if choice.best_fit => {
            format!("Of {} candidates, none beat Slurm's best fit.\n", choice.candidates)
        }
        Some((choice, None)) => {
            format!("They were the best of {} candidates.\n", choice.candidates)
        }
        Some((choice, Some((cost, other)))) => format!(
            "They were the best of {} candidates, at a cost of {cost} against best fit's {other}.\n",
            choice.candidates
        ),
    };
    text += &match token.lease {
        Some(lease) if (lease.until_ms as f64) < time::now_ms() => {
            paced(None, Reason::Lapsed, token.unpaced_ms.into(), 0.0)
        }
        lease => paced(
            lease.map(|lease| lease.slot),
            token.reason,
            token.predicted_ms.into(),
            token.unpaced_ms.into(),
        ),
    };
    let rows = token.links.iter().map(|note| {
        [
            note.name.clone(),
            note.jobs.to_string(),
            note.score.map(|score| format!("{score:.2}")).unwrap_or_default(),
        ]
    });
    if !token.links.is_empty() {
        text += &format!("\n{}", output::table(["LINK", "JOBS", "SCORE"], rows));
    }
    text
}

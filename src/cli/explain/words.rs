//! A decision in sentences and tables.

use std::fmt::Display;

use itertools::Itertools;

use super::Now;
use crate::base::time;
use crate::cli::output::{self, plain};
use crate::cli::standing::{self, Pace};
use crate::cli::timeline;
use crate::config::Policy;
use crate::message::{Fallback, ReportNote, Token};
use crate::pace::Reason;
use crate::place::Source;
use crate::scheduler::explain::{Candidate, Explanation, Link, User};
use crate::service::journal::Entry;

const MAX_HISTORY: usize = 20;
const ORDER: &str = "That order is a plan. It holds only under `stagger run`, which says in the job's output when it\ndoes not apply it.\n";

pub(super) fn computed(decision: &Explanation) -> String {
    format!(
        "Computed now from the scenario; this is no record.\n\n{}{}{}",
        placement(decision),
        paced("is", Pace::of_decision(decision)) + &peers(&decision.yields_with),
        links(decision)
    )
}

pub(super) fn record(entries: &[Entry], now: &Now) -> String {
    let (first, last) = (&entries[0], &entries[entries.len() - 1]);
    let (decision, last_time) = (&last.decision, time::iso(last.time_ms));
    let mut text = format!(
        "Recorded by the controller at {}.\n\n{}",
        time::iso(first.time_ms),
        placement(&first.decision)
    );
    if entries.len() > 1 {
        let row = |Entry { time_ms, decision, .. }: &Entry| {
            let pace = Pace::of_decision(decision);
            [time::iso(*time_ms), output::slot(pace.slot), output::why(pace.reason, pace.no_yield)]
        };
        let latest = &entries[entries.len().saturating_sub(MAX_HISTORY)..];
        text += &(output::table(["TIME", "SLOT", "WHY"], latest.iter().map(row)) + "\n");
    }
    text += &match now.pace {
        Some(pace) => paced("is", pace) + &present_peers(now),
        None => format!(
            "{}As last recorded, at {last_time}:\n{}",
            why(now),
            paced("was", Pace::of_decision(decision))
        ),
    };
    text += &notes(None, now.token.as_ref().map_or(decision.report, |token| token.report));
    text += &misfit(now.token.as_deref());
    if decision.observed {
        text += &supposed(decision);
    }
    if !decision.links.is_empty() {
        text += &format!("\nIts links, as predicted at {last_time}:\n{}", links(decision));
    }
    text
}

fn misfit(token: Option<&Token>) -> String {
    token
        .and_then(|it| it.misfit.as_deref())
        .map(|why| standing::misfit(why) + "\n")
        .unwrap_or_default()
}

fn why(now: &Now) -> String {
    now.why.iter().map(|why| format!("This is no longer in force: {}.\n", plain(why))).collect()
}

fn notes(fallback: Option<Fallback>, report: Option<ReportNote>) -> String {
    standing::notes(fallback, report).map(|note| note + "\n").collect()
}

fn placement(decision: &Explanation) -> String {
    let Explanation { job, model, policy, nodes, .. } = decision;
    let mut text = plain(&format!("Job {job}, model {model}, policy {policy}.")) + "\n";
    text += &if decision.observed {
        format!(
            "stagger only observed: the job got Slurm's nodes, in Slurm's order, and no slot.\nOn those nodes, stagger would have planned the rank order {}.\n",
            plain(nodes)
        )
    } else {
        format!("Its nodes, in the planned rank order: {}.\n{ORDER}", plain(nodes))
    };
    text += &notes(decision.fallback, None);
    let Some(placement) = &decision.placement else {
        let said = decision.fallback.is_some() || decision.observed;
        return text + if said { "\n" } else { "stagger did not choose these nodes.\n\n" };
    };
    // A later release may have written the journal, under a policy that is new.
    let placer = decision.policy.parse().unwrap_or(Policy::STOCK).placer;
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
            .filter(|_| placer.itemises_cost())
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
    let alone = placement.candidates.len() == 1;
    let why = if alone { "There was no other candidate." } else { placer.rule() };
    format!("{text}\n{why}\n\n")
}

/// `is` is the verb, in the right tense.
fn paced(is: &str, Pace { slot, predicted_ms, unpaced_ms, reason, no_yield }: Pace) -> String {
    let predicted = format!(
        "Predicted: {predicted_ms} ms an iteration, against {unpaced_ms} ms with no one paced.\n"
    );
    let text = match slot {
        Some(_) => format!(
            "It {is} paced: its slot starts each iteration {}.\n{predicted}",
            output::slot(slot)
        ),
        None if reason == Reason::Yields => {
            format!("It {is} paced with no slot: {}.\n{predicted}", reason.describe())
        }
        None => format!(
            "It {is} not paced: {}.\nPredicted: {predicted_ms} ms an iteration.\n",
            reason.describe()
        ),
    };
    text + &no_yield
        .map(|why| format!("It {is} not made to yield: {}.\n", why.describe()))
        .unwrap_or_default()
}

fn peers(jobs: impl IntoIterator<Item: Display>) -> String {
    match jobs.into_iter().join(", ") {
        none if none.is_empty() => none,
        jobs => format!("The jobs that it yields with: {}.\n", plain(&jobs)),
    }
}

/// Those that a running job has now.
fn present_peers(now: &Now) -> String {
    let token =
        now.token.as_ref().filter(|_| now.pace.is_some_and(|it| it.reason == Reason::Yields));
    peers(token.iter().flat_map(|it| &it.yielding).flat_map(|it| &it.peers).map(|peer| peer.job))
}

/// What stagger would have done for a job that it only observed.
fn supposed(decision: &Explanation) -> String {
    match decision.slot {
        Some(_) => format!(
            "If stagger were active, it would be paced: its slot would start each iteration {},\nand an iteration would take a predicted {:.0} ms.\n",
            output::slot(decision.slot),
            decision.predicted_ms
        ),
        None if decision.reason == Reason::Yields => format!(
            "If stagger were active, it would yield, and an iteration would take a predicted {:.0} ms.\n",
            decision.predicted_ms
        ),
        None => format!(
            "If stagger were active, it would not be paced either: {}.\n",
            decision.reason.describe()
        ),
    }
}

fn links(decision: &Explanation) -> String {
    let drawn: String = decision.links.iter().map(|one| link(one, decision.observed)).collect();
    if drawn.is_empty() {
        return drawn;
    }
    let supposed = if decision.observed {
        "A score is for the jobs as they run, and a drawing for the slots that they would have.\n"
    } else {
        ""
    };
    format!(
        "{drawn}\nThe drawings show predicted traffic, with ! for more than the link carries.\n{}{supposed}",
        output::SCORES
    )
}

pub(super) fn slot_of(user: &User) -> String {
    if user.slot.is_some() { output::slot(user.slot) } else { "none, so it drifts".into() }
}

fn link(link: &Link, observed: bool) -> String {
    let window_ms = 2.0 * link.jobs.iter().map(|user| user.pace_ms()).fold(1.0, f64::max);
    let fill = |user: &User, ms: f64| {
        timeline::gbps_at(&user.bursts, user.pace_ms(), user.shift_ms(), ms) / link.gbps
    };
    let row = |user: &User| {
        [user.job.clone(), slot_of(user), timeline::line(window_ms, |ms| fill(user, ms))]
    };
    let all = timeline::line(window_ms, |ms| link.jobs.iter().map(|user| fill(user, ms)).sum());
    let rows = link.jobs.iter().map(row).chain([["together".into(), " ".into(), all]]);
    let score = link.score.map(|score| format!(", predicted score {score:.2}")).unwrap_or_default();
    let slot = if observed { "SLOT_IF_ACTIVE" } else { "SLOT" };
    let table = output::table(["JOB", slot, &timeline::axis(window_ms)], rows);
    format!(
        "\nLink {}, {} Gbit/s{score}:\n{table}",
        plain(&link.name),
        output::rounded(link.gbps, 3)
    )
}

pub(super) fn summary(nodes: &str, token: &Token, now: &Now) -> String {
    let head = plain(&format!("Job {}, model {}.", token.job, token.model));
    let mut text = format!("From the record that the job carries.\n\n{head}\n");
    text += &match &token.order {
        Some(order) => format!("Its nodes, in the planned rank order: {}.\n{ORDER}", plain(order)),
        None => format!("Its nodes, in Slurm's own order: {}.\n", plain(nodes)),
    };
    text += &match token.choice.map(|choice| (choice, choice.cost.zip(choice.best_fit_cost))) {
        _ if token.fallback.is_some() => notes(token.fallback, None),
        None => "stagger did not choose these nodes.\n".into(),
        Some((choice, _)) if choice.best_fit => {
            format!("Of {} candidates, none beat Slurm's best fit.\n", choice.candidates)
        }
        Some((choice, None)) => {
            format!("They were the best of {} candidates.\n", choice.candidates)
        }
        Some((choice, Some((cost, other)))) => format!(
            "They were the best of {} candidates, at a predicted cost of {cost} against best fit's {other}.\n",
            choice.candidates
        ),
    };
    text += &now.pace.map_or_else(|| why(now), |pace| paced("is", pace) + &present_peers(now));
    text += &(notes(None, token.report) + &misfit(Some(token)));
    let rows = token.links.iter().map(|note| {
        [
            note.name.clone(),
            note.jobs.to_string(),
            note.score.map(|score| format!("{score:.2}")).unwrap_or_default(),
        ]
    });
    if !token.links.is_empty() {
        text += &format!("\n{}{}", output::table(["LINK", "JOBS", "SCORE"], rows), output::SCORES);
    }
    text
}

//! Why a job is slow: its measured time against its own best, and what to do.

use itertools::Itertools;
use serde::Serialize;
use strum::IntoEnumIterator;

use crate::audit::NOTABLE;
use crate::cli::measured::{self, places};
use crate::cli::output::{self, plain, rounded};
use crate::message::{Blame, Cause, Laps, Loss, Places};

/// The largest cause.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    None,
    SlowNode,
    SlowLink,
    #[serde(untagged)]
    Other(Blame),
}

/// Its times are of one iteration.
#[derive(Serialize)]
pub(super) struct Slowness {
    iterations: f64,
    mean_ms: f64,
    recent_ms: f64,
    tail_ms: f64,
    best_ms: f64,
    predicted_ms: f64,
    held_ms: f64,
    paced_ms: Option<f64>,
    free_ms: Option<f64>,
    cause: Verdict,
    /// The largest kind first. A kind that costs less than a twentieth of its best is left out, and so
    /// is one cause that costs less than a quarter of that.
    losses: Vec<Cause>,
    advice: String,
}

impl From<Loss> for Slowness {
    fn from(loss: Loss) -> Self {
        let each = |ms: f64| rounded(ms / loss.all.0, 1);
        let notable = Blame::iter().filter(|&it| loss.lost_ms(it) >= NOTABLE * loss.best_ms);
        let kinds = notable.sorted_by(|&a, &b| loss.lost_ms(b).total_cmp(&loss.lost_ms(a)));
        let computing =
            Cause::new(Blame::Computing, loss.lost_ms(Blame::Computing), Places::default());
        let all = || loss.causes.iter().chain([&computing]);
        let losses = kinds.flat_map(|kind| all().filter(move |it| it.blame == kind));
        let losses = losses
            .map(|it| Cause { ms: each(it.ms), ..it.clone() })
            .filter(|it| it.ms >= NOTABLE / 4.0 * each(loss.best_ms))
            .collect_vec();
        let cause = match losses.first() {
            None => Verdict::None,
            Some(Cause { blame: Blame::Slow, at, .. })
                if at.links.is_empty() && !at.nodes.is_empty() =>
            {
                Verdict::SlowNode
            }
            Some(Cause { blame: Blame::Slow, at, .. })
                if at.nodes.is_empty() && !at.links.is_empty() =>
            {
                Verdict::SlowLink
            }
            Some(cause) => Verdict::Other(cause.blame),
        };
        let mean = |laps: Laps| laps.mean_ms().map(|ms| rounded(ms, 1));
        Self {
            iterations: loss.all.0,
            mean_ms: each(loss.all.1),
            recent_ms: loss.recent_ms,
            tail_ms: loss.tail_ms,
            best_ms: each(loss.best_ms),
            predicted_ms: each(loss.predicted_ms),
            held_ms: each(loss.held_ms),
            paced_ms: mean(loss.paced),
            free_ms: mean(loss.free),
            cause,
            advice: match (loss.doubt, losses.first()) {
                (Some([gbps, limit_gbps]), None) => format!(
                    "Compare it with a run on other nodes. It sends at {gbps} Gbit/s at best, where its links allow {limit_gbps}, and no earlier run shows whether that is its own limit or a slow node's."
                ),
                (_, cause) => advice(cause, 2.0 * loss.held_ms >= loss.lost_ms(Blame::Shared)),
            },
            losses,
        }
    }
}

fn advice(cause: Option<&Cause>, takes_turns: bool) -> String {
    let Some(Cause { blame, at, .. }) = cause else {
        return "Nothing. It runs about as fast as it ever has, and the network is not holding it back.".into();
    };
    let one_switch = "ask for nodes under one switch, with --switches=1";
    match blame {
        Blame::Shared if takes_turns => format!("It already takes turns, and this is its waiting. For links of its own, {one_switch}."),
        Blame::Shared => format!("Have both jobs tagged and under `stagger run` in an active partition, so that they can take turns. If they are, `stagger status` says why they do not. For links of its own, {one_switch}."),
        Blame::Slow if at.links.is_empty() && at.more == 0 && !at.nodes.is_empty() => {
            format!("Tell your admin, and resubmit with --exclude={}.", at.nodes.join(","))
        }
        Blame::Slow if at.nodes.is_empty() => format!("Tell your admin, who should check those cables. Until then, {one_switch}."),
        Blame::Slow => "Tell your admin, and resubmit. Other jobs on these parts will show which one it is, and `stagger status` then flags it.".into(),
        Blame::Order => "Let stagger order its ranks: run it in an active partition, with `stagger run` after srun and without --keep-ranks.".into(),
        Blame::Narrow => format!("Use fewer nodes, or {one_switch}."),
        Blame::Computing => "Look at the job itself: its data loading, its checkpoints, and its GPUs' clocks.".into(),
        Blame::Unexplained => "Look for a rank that computes more slowly than rank 0, and for traffic that is no job's, such as storage.".into(),
    }
}

fn describe(Cause { blame, at, job, assumed, .. }: &Cause) -> String {
    let (all, any) = (places(at, " and "), places(at, " or "));
    match blame {
        _ if all.is_empty() => measured::cause(*blame).into(),
        Blame::Shared => {
            let other = job.map_or("another job".into(), |job| format!("job {job}"));
            let doubt = if *assumed { ", whose traffic is not measured" } else { "" };
            format!("{all}, shared with {other}{doubt}")
        }
        Blame::Slow => format!("{any} is slow"),
        Blame::Order => format!("its rank order, which crosses {all} too often"),
        _ => format!("{}: {all}", measured::cause(*blame)),
    }
}

impl Slowness {
    pub(super) fn words(&self) -> String {
        let Self {
            iterations, mean_ms, recent_ms, tail_ms, best_ms, predicted_ms, held_ms, ..
        } = self;
        let mut text = format!(
            "\nMeasured over {iterations} iterations: {mean_ms} ms each, against {predicted_ms} as predicted for the same time. Its own best is {best_ms} ms.\n\
             Lately they took {recent_ms} ms, and 99% of all took at most {tail_ms}. It was held for {held_ms} ms of each.\n"
        );
        if let Some((paced_ms, free_ms)) = self.paced_ms.zip(self.free_ms) {
            text += &format!(
                "Taking turns, they took {paced_ms} ms, and with all jobs running free {free_ms}.\n"
            );
        }
        if !self.losses.is_empty() {
            let rows = self.losses.iter().map(|it| [it.ms.to_string(), describe(it)]);
            text += &format!("\n{}", output::table(["LOST_MS", "TO"], rows));
        }
        format!("{text}\nWhat to do: {}\n", plain(&self.advice))
    }
}

/// For a running job whose loss is not known.
pub(super) fn unsplit(recent_ms: Option<f64>) -> String {
    match recent_ms {
        Some(ms) => format!("\nMeasured: {ms} ms an iteration. Its loss is split a moment after it reports, if it spans nodes.\n"),
        None => "\nIt has not reported its times. A job does that under `stagger run`, after its first iterations.\n".into(),
    }
}

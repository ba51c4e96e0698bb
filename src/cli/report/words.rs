//! The report in sentences and tables, which the terminal and the page both show.

use itertools::Itertools;

use super::Report;
use crate::audit::gain::Gain;
use crate::audit::summary::{JobRow, Row, Summary};
use crate::base::time::iso;
use crate::cli::measured;
use crate::message::Blame;
use crate::sim::paired::percent;

const NO_CONTROLS: &str = "To measure what the choice of nodes and the rank order give, set stock_share under [experiment].";

#[derive(Default)]
pub(super) struct Section {
    pub title: &'static str,
    pub header: Vec<&'static str>,
    pub rows: Vec<Line>,
    pub notes: Vec<String>,
}

pub(super) struct Line {
    pub cells: Vec<String>,
    /// What the page draws as a bar, between the ends of its interval.
    pub bar: Option<[f64; 3]>,
}

/// To three digits or so.
fn amount(value: f64) -> String {
    let places = [100.0, 10.0, 1.0].iter().take_while(|&&limit| value.abs() < limit).count();
    format!("{:.places$}", crate::cli::output::rounded(value, places as i32) + 0.0)
}

fn time(hours: f64) -> String {
    let minutes = (60.0 * hours).ceil();
    match hours {
        _ if minutes == 1.0 => "1 more minute".into(),
        ..1.5 => format!("{minutes} more minutes"),
        ..48.0 => format!("{} more hours", hours.ceil()),
        ..8760.0 => format!("{} more days", (hours / 24.0).ceil()),
        _ => "more than a year".into(),
    }
}

/// What is still missing, if anything.
fn doubt(gain: Gain, units: &str) -> String {
    match gain {
        Gain::Measured { low, high, .. } if low == high => "it changed nothing".into(),
        Gain::Measured { more_hours: None, .. } => String::new(),
        Gain::Measured { more_hours: Some(hours), .. } => {
            format!("not yet told from 0; that needs about {}", time(hours))
        }
        Gain::TooFew { more_hours: None, needed, .. } => {
            format!("too little data: it needs {needed} {units}, and has none")
        }
        Gain::TooFew { more_hours: Some(hours), needed, units: has } => {
            format!(
                "too little data: it needs {needed} {units}, and its own count as {has:.1} by their sizes, so it needs about {}",
                time(hours)
            )
        }
    }
}

pub(super) fn verdict(Report { summary: it, since_ms, .. }: &Report) -> Vec<String> {
    if it.measured_jobs == 0 {
        return vec![
            format!(
                "There is too little data: no job has reported its times since {}.",
                iso(*since_ms)
            ),
            format!(
                "It needs one tagged job that spans nodes and runs under `stagger run`. There were {} tagged jobs that span nodes.",
                it.jobs
            ),
        ];
    }
    let (lost, share) =
        (amount(it.lost_gpu_hours), percent(it.lost_gpu_hours / it.measured_gpu_hours));
    let saved = |what: &str, gain: Gain| match gain {
        Gain::Measured { low, high, .. } if low == high => None,
        Gain::Measured { low, high, more_hours: Some(hours), .. } => Some(format!(
            "{what} has made no clear difference yet (95% interval: {} to {} GPU-hours). To tell needs about {}.",
            amount(low),
            amount(high),
            time(hours)
        )),
        Gain::Measured { gpu_hours, low, high, .. } => Some(format!(
            "{what} gave back {} GPU-hours (95% interval: {} to {}).",
            amount(gpu_hours),
            amount(low),
            amount(high)
        )),
        Gain::TooFew { .. } => None,
    };
    let gain = match it.active_jobs {
        0 => "stagger only observed these jobs, so it gave nothing back.".into(),
        _ => saved("stagger", it.given_back.total)
            .or_else(|| saved("Taking turns", it.given_back.turns))
            .unwrap_or("There is too little data to say what stagger gave back.".into()),
    };
    vec![
        format!(
            "The network cost {lost} GPU-hours, which is {share} of the {} that were measured.",
            amount(it.measured_gpu_hours)
        ),
        gain,
        format!(
            "From {} to {}, {} of {} tagged jobs that span nodes reported, for {} of their time.",
            iso(it.from_ms),
            iso(it.to_ms),
            it.measured_jobs,
            it.jobs,
            percent((it.measured_gpu_hours / it.gpu_hours).min(1.0))
        ),
    ]
}

fn losses<'a>(
    title: &'static str,
    what: &'static str,
    rows: impl Iterator<Item = (&'a str, f64)>,
) -> Section {
    let line = |(name, lost): (&str, f64)| Line {
        cells: vec![name.into(), amount(lost)],
        bar: Some([lost; 3]),
    };
    Section {
        title,
        header: vec![what, "GPU_HOURS"],
        rows: rows.map(line).collect(),
        notes: Vec::new(),
    }
}

fn given_back(it: &Summary) -> Section {
    let gains = it.given_back;
    let mut levers = vec![("taking turns", gains.turns, "free periods")];
    if it.control_jobs > 0 {
        let more =
            [("rank order", gains.order), ("choice of nodes", gains.nodes), ("all", gains.total)];
        levers.extend(more.map(|(lever, gain)| (lever, gain, "control jobs")));
    }
    let line = |(lever, gain, units): (&str, Gain, &str)| {
        let (value, bar) = match gain {
            Gain::Measured { gpu_hours, low, high, .. } => {
                (amount(gpu_hours), Some([low, gpu_hours, high]))
            }
            Gain::TooFew { .. } => (String::new(), None),
        };
        let interval =
            bar.map(|[low, _, high]| [low, high].map(amount).join(" to ")).unwrap_or_default();
        let note = match (gain, gains.total) {
            (Gain::TooFew { .. }, Gain::Measured { .. }) if units == "control jobs" => {
                "it is what the other two leave of the whole, and one is not known yet".into()
            }
            _ => doubt(gain, units),
        };
        Line { cells: vec![lever.into(), value, interval, note], bar }
    };
    let note = match it.control_jobs {
        0 => NO_CONTROLS.into(),
        count => format!(
            "Control jobs, which were left to Slurm: {count}. Jobs that they are compared with: {}.",
            it.active_jobs
        ),
    };
    Section {
        title: "Given back, measured by experiment",
        header: vec!["LEVER", "GPU_HOURS", "95%_INTERVAL", "NOTE"],
        rows: levers.into_iter().map(line).collect(),
        notes: vec![note],
    }
}

fn cost(Summary { cost, .. }: &Summary) -> Section {
    let mut notes = vec![format!(
        "stagger made {} jobs wait for better nodes, for {} hours in all. It moved {}, whose restarts took {} GPU-hours.",
        cost.waits,
        amount(cost.waited_hours),
        cost.moves,
        amount(cost.restart_gpu_hours)
    )];
    notes.extend(cost.active_queued_s.zip(cost.control_queued_s).map(|(active_s, control_s)| {
        format!("Its jobs were in the queue for {active_s:.0} s on average, and the control jobs for {control_s:.0} s.")
    }));
    Section { title: "The cost in the queue, measured", notes, ..Section::default() }
}

pub(super) fn sections(report: &Report) -> Vec<Section> {
    let it = &report.summary;
    let named = |title, what, rows: &[Row]| {
        losses(title, what, rows.iter().map(|row| (&*row.name, row.lost_gpu_hours)))
    };
    let (network, other): (Vec<_>, Vec<_>) =
        it.by_cause.iter().partition(|cause| cause.0.is_network());
    let by_cause = network
        .into_iter()
        .sorted_by(|a, b| b.1.total_cmp(a.1))
        .map(|(&blame, &lost)| (measured::cause(blame), lost));
    let besides = |(&blame, &lost): (&Blame, &f64)| {
        let why = if blame == Blame::Computing {
            "outside their exchanges"
        } else {
            "in their exchanges for no known reason"
        };
        format!("Jobs lost another {} GPU-hours {why}, which are not counted.", amount(lost))
    };
    let job = |row: &JobRow| {
        let worst =
            row.by_cause.iter().filter(|it| it.0.is_network()).max_by(|a, b| a.1.total_cmp(b.1));
        let texts =
            [&*row.name, &row.account, &row.model, worst.map_or("", |it| measured::cause(*it.0))];
        let figures =
            [amount(row.lost_gpu_hours), percent(row.lost_gpu_hours / row.measured_gpu_hours)];
        let cells = [row.id.to_string()].into_iter().chain(texts.map(String::from)).chain(figures);
        Line { cells: cells.collect(), bar: Some([row.lost_gpu_hours; 3]) }
    };
    let flags = report
        .slow
        .iter()
        .map(|flag| Line { cells: vec![flag.name.clone(), measured::evidence(flag)], bar: None });
    let errors = it.predictions.iter().map(|it| {
        let side = if it.bias < 0.0 { "short" } else { "long" };
        format!(
            "The predicted iteration was within {} of the measured one for half of the GPU-hours, and within {} for 90%. In sum it was {} too {side}.",
            percent(it.median),
            percent(it.p90),
            percent(it.bias.abs())
        )
    });
    let earlier = report.earlier.iter().map(|it| {
        format!(
            "{} jobs are from before the history begins. The journal has only predictions for them: that taking turns would save {} of an iteration.",
            it.jobs,
            percent(it.predicted_saving)
        )
    });
    let unread = (report.unread_lines > 0).then(|| {
        format!(
            "{} lines of the history are damaged, or are from a later stagger.",
            report.unread_lines
        )
    });

    let mut all = Vec::from_iter((it.active_jobs > 0).then(|| given_back(it)));
    all.extend([
        Section {
            notes: other.into_iter().map(besides).collect(),
            ..losses("Lost, by cause", "CAUSE", by_cause)
        },
        named("Lost, by link", "LINK_OR_NODE", &it.by_link),
        Section {
            title: "Lost, by job",
            header: vec![
                "JOB",
                "NAME",
                "ACCOUNT",
                "MODEL",
                "MOSTLY_TO",
                "GPU_HOURS",
                "OF_ITS_TIME",
            ],
            rows: it.by_job.iter().map(job).collect(),
            notes: Vec::new(),
        },
        named("Lost, by account", "ACCOUNT", &it.by_account),
        named("Lost, by the neighbour that caused it", "JOB", &it.by_neighbour),
        Section {
            title: "Flagged as slow now",
            header: vec!["PART", "EVIDENCE"],
            rows: flags.collect(),
            notes: Vec::new(),
        },
    ]);
    all.extend((it.active_jobs > 0).then(|| cost(it)));
    all.push(Section { title: "The predictions", notes: errors.collect(), ..Section::default() });
    all.push(Section {
        title: "Left out",
        notes: earlier.chain(unread).collect(),
        ..Section::default()
    });
    all.retain(|section| !section.rows.is_empty() || !section.notes.is_empty());
    all
}

#[cfg(test)]
mod tests {
    use super::time;

    #[test]
    fn only_a_single_minute_is_in_the_singular() {
        assert_eq!(
            [0.01, 0.02, 1.5, 48.0].map(time),
            ["1 more minute", "2 more minutes", "2 more hours", "2 more days"]
        );
    }
}

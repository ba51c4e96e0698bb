//! From the cells of one row to a run.

use super::Run;
use crate::base::input::quoted;
use crate::base::{hostlist, time};
use crate::slurm::tag;

const ABSENT: [&str; 9] = [
    "",
    "Unknown",
    "None",
    "None assigned",
    "(null)",
    "Partition_Limit",
    "UNLIMITED",
    "INFINITE",
    "INVALID",
];
/// A spreadsheet drops the seconds of a date.
const ROUNDING_S: f64 = 60.0;

pub(super) struct Doubt {
    pub what: String,
    pub outcome: &'static str,
}

pub(super) enum Row {
    /// It is `open` if its End is unknown.
    Run {
        run: Run,
        open: bool,
        doubts: Vec<Doubt>,
    },
    Step,
    NeverRan,
}

impl Row {
    pub(super) fn run(&self) -> Option<&Run> {
        if let Self::Run { run, .. } = self { Some(run) } else { None }
    }
}

pub(super) struct Cells<'a> {
    pub columns: &'a [String],
    pub cells: &'a [&'a str],
}

impl Cells<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        let text = self.cells[self.columns.iter().position(|column| column == name)?].trim();
        Some(text).filter(|text| !ABSENT.iter().any(|word| word.eq_ignore_ascii_case(text)))
    }

    fn time_s(&self, name: &str) -> Result<Option<f64>, String> {
        let time_s = |text| time::unix_s(text).map_err(|why| format!("{name}: {why}"));
        self.get(name).map(time_s).transpose()
    }

    /// From the first of these columns that has a value. Each comes with the unit of a bare number.
    fn span_s(&self, columns: &[(&str, Option<f64>)]) -> Result<Option<f64>, String> {
        let found =
            columns.iter().find_map(|&(name, unit_s)| Some((name, self.get(name)?, unit_s)));
        let Some((name, text, unit_s)) = found else { return Ok(None) };
        let span_s = number(text).map_or_else(|| duration_s(text), |count| Some(count * unit_s?));
        let wrong = || format!("{name}: {} is not a duration such as 1-02:30:00", quoted(text));
        span_s.map(Some).ok_or_else(wrong)
    }

    pub(super) fn parse(&self) -> Result<Row, String> {
        let id = self.get("jobid").or(self.get("jobidraw"));
        let id = id.filter(|id| id.starts_with(|c: char| c.is_ascii_digit()));
        let id = id.ok_or("it has no job id")?;
        if id.contains('.') {
            return Ok(Row::Step);
        }
        let (Some(start_s), Some(nodes)) = (self.time_s("start")?, self.get("nodelist")) else {
            return Ok(Row::NeverRan);
        };
        let count = hostlist::count(nodes).map_err(|error| error.to_string())?;
        let said = self.get("nnodes").and_then(|text| text.parse::<usize>().ok());
        if said.is_some_and(|said| said != count) {
            return Err(format!("NNodes does not match the NodeList {}", quoted(nodes)));
        }

        let mut doubts = Vec::new();
        // A cell that the job can do without is no reason to drop it.
        let mut if_readable = |value: Result<Option<f64>, String>| {
            let outcome = "the job is read without it";
            value.map_err(|what| doubts.push(Doubt { what, outcome })).ok().flatten()
        };
        let eligible_s = if_readable(self.time_s("eligible"));
        let eligible_s = eligible_s.or_else(|| if_readable(self.time_s("submit")));
        let limit_s = self.span_s(&[("timelimitraw", Some(60.0)), ("timelimit", Some(60.0))]);
        // Slurm stores "no limit" as 0, or as the largest number.
        let limit_s = if_readable(limit_s).filter(|&limit_s| limit_s > 0.0 && limit_s < 1e9);
        let suspended_s = if_readable(self.span_s(&[("suspended", None)])).unwrap_or(0.0);
        let end_s = self.time_s("end")?;
        let elapsed_s = self.span_s(&[("elapsedraw", Some(1.0)), ("elapsed", None)]);
        let elapsed_s = if end_s.is_some() { if_readable(elapsed_s) } else { elapsed_s? };

        let span_s = end_s.map(|end_s| end_s - start_s);
        let run_s = match span_s {
            Some(span_s) => Some(run_s(span_s, elapsed_s, suspended_s, &mut doubts)),
            None => elapsed_s,
        };
        match run_s {
            Some(..0.0) => return Err("it ends before it starts".into()),
            Some(0.0) => return Ok(Row::NeverRan),
            _ => {}
        }
        let run = Run {
            id: id.into(),
            name: self.get("jobname").unwrap_or_default().chars().take(64).collect(),
            model: self.get("comment").and_then(tag::with_settings),
            nodes: nodes.into(),
            eligible_s: eligible_s.unwrap_or(start_s).min(start_s),
            start_s,
            end_s: run_s.map(|run_s| start_s + run_s),
            limit_s,
        };
        let has_end = self.columns.iter().any(|column| column == "end");
        let running = self.get("state").is_some_and(|state| state.eq_ignore_ascii_case("running"));
        let open = end_s.is_none() && (has_end || running || run_s.is_none());
        Ok(Row::Run { run, open, doubts })
    }
}

/// How long a job ran in the `span_s` from its Start to its End. No column says when it was
/// suspended, so it is taken to have run first.
fn run_s(span_s: f64, elapsed_s: Option<f64>, suspended_s: f64, doubts: &mut Vec<Doubt>) -> f64 {
    let run_s = elapsed_s.unwrap_or(span_s - suspended_s);
    let idle_s = span_s - run_s;
    // Dates have no zone, so they jump by an hour in spring and in autumn.
    let clock_changed = suspended_s == 0.0 && (idle_s.abs() - 3600.0).abs() < ROUNDING_S;
    if span_s <= 0.0 || clock_changed {
        return run_s;
    } else if idle_s >= ROUNDING_S {
        let what = format!("it was suspended for {:.0} minutes", idle_s / 60.0);
        doubts.push(Doubt { what, outcome: "that time does not count, and is taken to come last" });
        return run_s;
    } else if idle_s <= -ROUNDING_S {
        let what = "Elapsed is more than from Start to End".into();
        doubts.push(Doubt { what, outcome: "Start and End count" });
    }
    span_s
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number| (0.0..1e12).contains(number))
}

/// Slurm's `[HH:]MM:SS` and `DD-HH[:MM[:SS]]`.
fn duration_s(text: &str) -> Option<f64> {
    let parts: Vec<f64> = text.split(['-', ':']).map(number).collect::<Option<_>>()?;
    let units_s: &[f64] = match (text.matches('-').count(), parts.len()) {
        (0, 2) => &[60.0, 1.0],
        (0, 3) => &[3600.0, 60.0, 1.0],
        (1, 2..=4) if !text.split('-').next()?.contains(':') => &[86_400.0, 3600.0, 60.0, 1.0],
        _ => return None,
    };
    Some(parts.iter().zip(units_s).map(|(count, unit_s)| count * unit_s).sum())
}

//! Whether Slurm's backfill still runs. The sched shim starts it, so a fault of ours can stop it.
//!
//! A healthy backfill records no cycle while no job could start, and none while nothing changes.
//! So an old cycle alone means nothing: it must be older than a change that a waiting job saw.

use std::io;
use std::thread::sleep;
use std::time::Duration;

use super::Findings;
use super::Level::{Error, Note, Warning};
use crate::slurm::queue::{self, Job, LiveSettings, ask};

const CURE: &str =
    "Restart slurmctld, which disturbs no running job. A reconfigure may not bring backfill back.";
/// Slurm's default for `bf_interval`.
const INTERVAL_S: u64 = 30;
/// And for `bf_yield_interval`.
const YIELD_US: i64 = 2_000_000;
const MARGIN_S: u64 = 5;
const MAX_WATCH_S: u64 = 65;

pub(super) fn check(live: &LiveSettings, found: &mut Findings) {
    let ours = matches!(live.get("SchedulerType"), Some("sched/backfill" | "sched/stagger"));
    if !ours || parameter(live, "bf_interval") == Some(-1) {
        return;
    }
    // A thread that has just started has no name yet.
    if lacks_thread(live) && {
        sleep(Duration::from_secs(1));
        lacks_thread(live)
    } {
        let problem = "backfill has stopped: slurmctld has no thread named bckfl, so jobs wait longer than they need to";
        return found.add(Error, "backfill", problem, CURE);
    }
    if let Err(error) = cycles(live, found) {
        let problem = format!("backfill's cycles were not checked: {error}");
        found.add(Note, "backfill", problem, "Run this as root, on the controller.");
    }
}

/// A pass lets go of its locks at intervals, and under `max_rpc_cnt` also when the controller is
/// busy. It ends there if any job has been updated, as one is by its report.
pub(super) fn check_reports(live: &LiveSettings, found: &mut Findings) {
    let positive = |name| parameter(live, name).filter(|&number| number > 0);
    let longest_us = Diagnosis::ask().map_or(0, |it| it.longest_us);
    let cause = if live
        .get("SchedulerParameters")
        .is_some_and(|it| it.to_lowercase().contains("bf_continue"))
    {
        return;
    } else if longest_us >= positive("bf_yield_interval").unwrap_or(YIELD_US) {
        format!("a pass of backfill has taken {:.1} s", longest_us as f64 / 1e6)
    } else if positive("max_rpc_cnt").or(positive("max_rpc_count")).is_some() {
        "max_rpc_cnt makes backfill pause while the controller is busy".into()
    } else {
        return;
    };
    let problem = format!(
        "{cause}, so any update of a job, such as its report to stagger, can end a pass early"
    );
    found.add(
        Warning,
        "bf-continue",
        problem,
        "Add bf_continue to SchedulerParameters, or raise [controller] report_s.",
    );
}

/// A number in `SchedulerParameters`.
fn parameter(live: &LiveSettings, name: &str) -> Option<i64> {
    let mut pairs = live.get("SchedulerParameters")?.split(',').filter_map(|p| p.split_once('='));
    pairs.find(|pair| pair.0.eq_ignore_ascii_case(name))?.1.parse().ok()
}

/// Only a controller that is in charge saves state. A backup that stands by has neither thread.
fn lacks_thread(live: &LiveSettings) -> bool {
    let threads = super::process(live).and_then(|process| process.join("task").read_dir().ok());
    let name = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("comm")).ok();
    let names: Vec<String> = threads.into_iter().flatten().flatten().filter_map(name).collect();
    let has = |wanted: &str| names.iter().any(|name| name.trim() == wanted);
    has("sstate") && !has("bckfl")
}

fn cycles(live: &LiveSettings, found: &mut Findings) -> io::Result<()> {
    let positive = |name| parameter(live, name).filter(|&n| n > 0).map(i64::unsigned_abs);
    let interval_s = positive("bf_interval").unwrap_or(INTERVAL_S);
    let longest_s = positive("bf_max_time").unwrap_or(interval_s);
    let patience_s = interval_s + longest_s + MARGIN_S;
    let (jobs, before) = (queue::jobs("PENDING,RUNNING")?, Diagnosis::ask()?);
    let Some(due_s) = due_s(&jobs, before.cycle_s + longest_s) else { return Ok(()) };
    if before.now_s < due_s.max(live.started_s()) + patience_s {
        return Ok(());
    }

    // A job that was just released, or whose partition just came up, may seem to have waited long.
    let watch_s = (interval_s + MARGIN_S).min(MAX_WATCH_S);
    log::warn!("backfill seems late; watching it for up to {watch_s} s");
    for _ in 0..watch_s {
        sleep(Duration::from_secs(1));
        if Diagnosis::ask()?.cycle_s != before.cycle_s {
            return Ok(());
        }
    }
    let waited: rustc_hash::FxHashSet<u32> = jobs.iter().filter(waits).map(|job| job.id).collect();
    let pending = queue::jobs("PENDING")?;
    let Some(job) = pending.iter().filter(waits).find(|job| waited.contains(&job.id)) else {
        return Ok(());
    };
    let problem = format!(
        "backfill has started no cycle for at least {} s, though job {} waits and bf_interval is {interval_s} s",
        before.now_s + watch_s - due_s,
        job.label
    );
    let holds_back = positive("max_rpc_cnt").or(positive("max_rpc_count")).is_some()
        || live.get("CompleteWait").is_some_and(|wait| !wait.starts_with('0'));
    if holds_back || watch_s <= interval_s {
        let advice = format!(
            "It may only be late: max_rpc_cnt and CompleteWait hold it back. If sdiag's `Last cycle when` stays as it is, it has stopped. {CURE}"
        );
        found.add(Warning, "backfill", problem, advice);
    } else {
        found.add(Error, "backfill", problem, CURE);
    }
    Ok(())
}

/// Whether backfill would have it in its queue. Only backfill looks at a heterogeneous job, which
/// has no reason until then.
fn waits(job: &&Job) -> bool {
    job.state == "PENDING" && ["Resources", "Priority", "None"].contains(&job.reason.as_str())
}

/// The first change that called for another cycle. One from before the last had ended does not.
fn due_s(jobs: &[Job], ended_s: u64) -> Option<u64> {
    let waiting = || jobs.iter().filter(waits).filter_map(|job| job.eligible_s);
    let first_s = waiting().min()?;
    let starts = jobs.iter().filter(|job| job.runs()).filter_map(|job| job.start_s);
    waiting().chain(starts).filter(|&time_s| time_s >= first_s && time_s > ended_s).min()
}

/// What sdiag says, by the controller's clock. `sdiag --reset` leaves both times alone.
struct Diagnosis {
    now_s: u64,
    /// When the last cycle started; 0 if none ever did.
    cycle_s: u64,
    /// Backfill's longest cycle since sdiag's last reset.
    longest_us: i64,
}

impl Diagnosis {
    fn ask() -> io::Result<Self> {
        let text = ask("sdiag", &[])?;
        let line = |start: &str| {
            let line = text.lines().find(|line| line.trim_start().starts_with(start));
            line.ok_or_else(|| io::Error::other(format!("sdiag printed no `{start}`")))
        };
        let time = |line: &str| line.rsplit_once('(')?.1.trim().strip_suffix(')')?.parse().ok();
        // The main scheduler has a line of that name too, which comes first.
        let backfills =
            text.split_once("Backfilling stats").and_then(|it| it.1.split_once("Max cycle:"));
        let longest_us = backfills.and_then(|it| it.1.split_whitespace().next()?.parse().ok());
        Ok(Self {
            now_s: time(line("sdiag output at")?)
                .ok_or_else(|| io::Error::other("sdiag printed no time"))?,
            cycle_s: time(line("Last cycle when")?).unwrap_or(0),
            longest_us: longest_us.unwrap_or(0),
        })
    }
}

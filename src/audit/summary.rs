//! The history added up, in one pass. Of a job that has ended it keeps only a few numbers.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use strum::IntoEnumIterator;

use super::gain::{Gains, Trial, Unit};
use super::record::{Record, Run, Spell, Treatment};
use crate::base::stats::Histogram;
use crate::message::{Blame, Places};
use crate::pace::JobId;

/// The rows of each list.
const WORST: usize = 20;
/// Two times of the same iterations that differ by this factor are not of the same work.
const UNLIKE: f64 = 10.0;
const MS_IN_AN_HOUR: f64 = 3.6e6;

/// Every amount is in GPU-hours, and is measured.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// The time that the history covers, within the time that was asked for.
    pub from_ms: u64,
    pub to_ms: u64,
    /// The tagged jobs that span nodes; of those, the ones that reported; and of those, the rest.
    pub jobs: usize,
    pub measured_jobs: usize,
    pub active_jobs: usize,
    pub control_jobs: usize,
    pub observed_jobs: usize,
    pub gpu_hours: f64,
    pub measured_gpu_hours: f64,
    /// To the network.
    pub lost_gpu_hours: f64,
    pub by_cause: BTreeMap<Blame, f64>,
    pub by_link: Vec<Row>,
    pub by_account: Vec<Row>,
    pub by_job: Vec<JobRow>,
    /// The jobs that cost others most, of those whose traffic was measured.
    pub by_neighbour: Vec<Row>,
    pub given_back: Gains,
    pub cost: Cost,
    /// `None` if no job has both.
    pub predictions: Option<Errors>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub name: String,
    pub lost_gpu_hours: f64,
}

#[derive(Debug, Default, Serialize)]
pub struct JobRow {
    pub id: JobId,
    pub name: String,
    pub account: String,
    pub model: String,
    pub measured_gpu_hours: f64,
    pub lost_gpu_hours: f64,
    pub by_cause: BTreeMap<Blame, f64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Cost {
    /// The waits that stagger chose, which hold no GPU.
    pub waits: usize,
    pub waited_hours: f64,
    pub moves: usize,
    pub restart_gpu_hours: f64,
    /// The mean time in the queue.
    pub active_queued_s: Option<f64>,
    pub control_queued_s: Option<f64>,
}

/// Of a job's predicted mean iteration, as shares of the measured one, weighted by GPU-hours.
#[derive(Debug, Serialize)]
pub struct Errors {
    pub median: f64,
    pub p90: f64,
    /// Below 0 if the predictions were too short.
    pub bias: f64,
}

/// A run whose last spell has not come yet.
#[derive(Default)]
struct Open {
    run: Run,
    to_ms: u64,
    row: JobRow,
    predicted_gpu_hours: f64,
}

#[derive(Default)]
pub struct Adder {
    since_ms: u64,
    span_ms: Option<(u64, u64)>,
    open: FxHashMap<(JobId, u64), Open>,
    /// A controller that crashed may write a spell again.
    closed: FxHashSet<(JobId, u64)>,
    gpu_hours: f64,
    measured_jobs: FxHashMap<Treatment, usize>,
    whole: JobRow,
    links: FxHashMap<String, f64>,
    accounts: FxHashMap<String, f64>,
    neighbours: FxHashMap<JobId, f64>,
    /// By job, since its part may be found later.
    slow: FxHashMap<JobId, (f64, Places)>,
    worst: Vec<JobRow>,
    trial: Trial,
    cost: Cost,
    queued_s: [Histogram; 2],
    errors: Histogram,
    /// The predicted and the measured GPU-hours of the jobs that have both.
    compared: (f64, f64),
}

impl JobRow {
    fn add(&mut self, blame: Blame, gpu_hours: f64) {
        *self.by_cause.entry(blame).or_default() += gpu_hours;
        self.lost_gpu_hours += if blame.is_network() { gpu_hours } else { 0.0 };
    }
}

impl Adder {
    pub fn new(since_ms: u64) -> Self {
        Self { since_ms, ..Self::default() }
    }

    pub fn add(&mut self, record: Record) {
        match record {
            Record::Spell(spell) => self.add_spell(*spell),
            Record::Located { job, at } => _ = self.slow.entry(job).and_modify(|it| it.1 = at),
        }
    }

    fn add_spell(&mut self, Spell { run, from_ms, to_ms, last, loss }: Spell) {
        let key = (run.job, run.started_ms);
        if to_ms < self.since_ms || self.closed.contains(&key) {
            return;
        }
        let open = self.open.entry(key).or_default();
        // Only the part of it that is asked for, and that has not been counted.
        let start_ms = from_ms.max(self.since_ms).max(open.to_ms).min(to_ms);
        let share = if to_ms > from_ms {
            (to_ms - start_ms) as f64 / (to_ms - from_ms) as f64
        } else {
            1.0
        };
        let gpu_hours = |ms: f64| share * f64::from(run.gpus) * ms / MS_IN_AN_HOUR;
        let span = self.span_ms.get_or_insert((start_ms, to_ms));
        *span = (span.0.min(start_ms), span.1.max(to_ms));
        self.gpu_hours += gpu_hours(to_ms.saturating_sub(from_ms) as f64);

        open.row.measured_gpu_hours += gpu_hours(loss.all.1);
        open.predicted_gpu_hours += gpu_hours(loss.predicted_ms.min(UNLIKE * loss.all.1));
        for blame in Blame::iter().filter(|&it| loss.lost_ms(it) > 0.0) {
            open.row.add(blame, gpu_hours(loss.lost_ms(blame)));
        }
        self.trial.paced_gpu_hours += gpu_hours(loss.paced.1);
        let is_like = |paced_ms: &f64| {
            loss.free.mean_ms().is_some_and(|ms| (1.0 / UNLIKE..UNLIKE).contains(&(ms / paced_ms)))
        };
        if let Some(paced_ms) = loss.paced.mean_ms().filter(is_like) {
            let work = gpu_hours(loss.free.0 * paced_ms);
            self.trial.free.push((
                to_ms,
                Unit { work, lost: gpu_hours(loss.free.1) - work, ..Unit::default() },
            ));
        }
        for cause in loss.causes.into_iter().filter(|it| it.blame.is_network()) {
            let lost = gpu_hours(cause.ms);
            cause
                .job
                .filter(|_| !cause.assumed)
                .inspect(|&job| *self.neighbours.entry(job).or_default() += lost);
            if cause.blame == Blame::Slow {
                let slow = self.slow.entry(run.job).or_default();
                *slow = (slow.0 + lost, cause.at);
            } else {
                spread(&mut self.links, lost, cause.at);
            }
        }
        (open.run, open.to_ms) = (run, open.to_ms.max(to_ms));
        if last {
            self.close(key);
        }
    }

    fn close(&mut self, key: (JobId, u64)) {
        let Open { run, row, predicted_gpu_hours, .. } =
            self.open.remove(&key).expect("it is open");
        self.closed.insert(key);
        if run.started_ms >= self.since_ms {
            self.add_cost(&run);
        }
        let measured = row.measured_gpu_hours;
        if measured <= 0.0 {
            return;
        }
        self.whole.measured_gpu_hours += measured;
        row.by_cause.iter().for_each(|(&blame, &lost)| self.whole.add(blame, lost));
        if predicted_gpu_hours > 0.0 {
            self.errors.add((predicted_gpu_hours / measured - 1.0).abs().max(1e-4), measured);
            self.compared = (self.compared.0 + predicted_gpu_hours, self.compared.1 + measured);
        }

        let of = |blame: Blame| row.by_cause.get(&blame).copied().unwrap_or(0.0);
        // Whatever lengthened its exchanges counts, so that the gain does not rest on the blame.
        let lost = row.lost_gpu_hours + of(Blame::Unexplained);
        let unit = Unit {
            work: (measured - lost).max(0.0),
            lost,
            order: of(Blame::Order),
            shared: of(Blame::Shared),
        };
        let draw = run.drawn_as.unwrap_or(run.job);
        match run.treatment {
            Treatment::Active => *self.trial.active.entry(draw).or_default() += unit,
            Treatment::Control => *self.trial.controls.entry(draw).or_default() += unit,
            Treatment::Observed | Treatment::Untagged => {}
        }
        *self.measured_jobs.entry(run.treatment).or_default() += 1;
        *self.accounts.entry(run.account.clone()).or_default() += row.lost_gpu_hours;
        let at = self.worst.partition_point(|it| it.lost_gpu_hours >= row.lost_gpu_hours);
        if at < WORST && row.lost_gpu_hours > 0.0 {
            let Run { job: id, name, account, model, .. } = run;
            self.worst.insert(at, JobRow { id, name, account, model, ..row });
            self.worst.truncate(WORST);
        }
    }

    fn add_cost(&mut self, run: &Run) {
        self.cost.waits += usize::from(run.waited_s > 0);
        self.cost.waited_hours += f64::from(run.waited_s) / 3600.0;
        self.cost.moves += usize::from(run.restart_s.is_some());
        self.cost.restart_gpu_hours += run.restart_s.unwrap_or(0.0) * f64::from(run.gpus) / 3600.0;
        let arm =
            [Treatment::Active, Treatment::Control].iter().position(|&it| it == run.treatment);
        if let Some((arm, queued_s)) = arm.zip(run.queued_s) {
            self.queued_s[arm].add(f64::from(queued_s).max(1e-3), 1.0);
        }
    }

    pub fn finish(mut self) -> Summary {
        self.open.keys().copied().sorted().for_each(|key| self.close(key));
        self.slow.into_values().for_each(|(lost, at)| spread(&mut self.links, lost, at));
        let (from_ms, to_ms) = self.span_ms.unwrap_or((self.since_ms, self.since_ms));
        let count = |treatment| self.measured_jobs.get(&treatment).copied().unwrap_or(0);
        let [active_jobs, control_jobs, observed_jobs] =
            [Treatment::Active, Treatment::Control, Treatment::Observed].map(count);
        let [active_queued_s, control_queued_s] =
            self.queued_s.map(|it| Some(it.mean()).filter(|&s| s > 0.0));
        let (predicted, measured) = self.compared;
        Summary {
            from_ms,
            to_ms,
            jobs: self.closed.len(),
            measured_jobs: active_jobs + control_jobs + observed_jobs,
            active_jobs,
            control_jobs,
            observed_jobs,
            gpu_hours: self.gpu_hours,
            measured_gpu_hours: self.whole.measured_gpu_hours,
            lost_gpu_hours: self.whole.lost_gpu_hours,
            by_cause: self.whole.by_cause,
            by_link: worst(self.links),
            by_account: worst(self.accounts),
            by_job: self.worst,
            by_neighbour: worst(self.neighbours),
            given_back: self.trial.gains((to_ms - from_ms) as f64 / MS_IN_AN_HOUR),
            cost: Cost { active_queued_s, control_queued_s, ..self.cost },
            predictions: (measured > 0.0).then(|| Errors {
                median: self.errors.quantile(0.5),
                p90: self.errors.quantile(0.9),
                bias: predicted / measured - 1.0,
            }),
        }
    }
}

/// A node's own link goes by the node's name. A loss with too many places to name has none.
fn spread(links: &mut FxHashMap<String, f64>, lost: f64, at: Places) {
    let each = lost / (at.nodes.len() + at.links.len() + at.more) as f64;
    at.nodes.into_iter().chain(at.links).for_each(|name| *links.entry(name).or_default() += each);
}

fn worst<Name: Ord + ToString>(sums: FxHashMap<Name, f64>) -> Vec<Row> {
    let losses = sums.into_iter().filter(|it| it.1 > 0.0);
    let worst = losses.k_smallest_by(WORST, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    worst.map(|(name, lost_gpu_hours)| Row { name: name.to_string(), lost_gpu_hours }).collect()
}

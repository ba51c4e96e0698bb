//! Simulations side by side, as `simulate` and `replay` run and print them.

use std::sync::LazyLock;

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use itertools::Itertools;
use serde::Serialize;

use super::output::{self, rounded};
use crate::base::stats::{mean, usual};
use crate::base::threads;
use crate::profile::Hardware;
use crate::sim::paired::Saving;
use crate::sim::scenario::Scenario;
use crate::sim::{self, Contender, Options, Outcome};

/// Each thread holds a copy of the jobs, and memory should not grow with the machine.
const MAX_THREADS: usize = 4;
pub(super) const MAX_SEEDS: u64 = 1000;
pub(super) const USUAL_SEEDS: usize = 10;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// One policy under one or more seeds.
pub(super) struct Series {
    pub contender: Contender,
    /// With the first seed.
    pub first: Outcome,
    seeds: Vec<Summary>,
}

pub(super) fn seeds(first: u64, count: u64) -> Vec<u64> {
    (0..count).map(|more| first.wrapping_add(more)).collect()
}

/// It shows progress if standard error is a terminal. With `brief`, a few iterations stand for the
/// rest however few there are, and in shorter samples, whose errors cancel over the seeds.
pub(super) fn run(
    scenario: &Scenario,
    contender: Contender,
    seed: u64,
    brief: bool,
) -> Result<Series> {
    let style = ProgressStyle::with_template("{msg:28} {wide_bar} {pos}/{len} jobs")?;
    let bar = BARS.add(ProgressBar::new(scenario.jobs.len() as u64).with_style(style));
    bar.set_message(format!("{contender}, seed {seed}"));
    let progress = |ended| bar.set_position(ended as u64);
    let options = Options { progress: &progress, ..Options::new(scenario, contender, seed) };
    let sample = brief.then(|| Options::sample_length(scenario, USUAL_SEEDS)).or(options.sample);
    let outcome = sim::simulate(scenario, Options { sample, ..options });
    bar.finish_and_clear();
    let first = outcome?;
    Ok(Series { contender, seeds: vec![Summary::of(contender, &first)], first })
}

/// A row for each contender, once. `run` gets a contender and an index into `seeds`.
pub(super) fn table(
    contenders: &[Contender],
    seeds: &[u64],
    run: impl Fn(Contender, usize) -> Result<Series> + Sync,
) -> Result<Vec<Series>> {
    let mut tasks = Vec::new();
    for &contender in contenders {
        if !tasks.contains(&(contender, 0)) {
            tasks.extend((0..seeds.len()).map(|at| (contender, at)));
        }
    }
    let runs = in_parallel(&tasks, |&(contender, at)| {
        let mut series = run(contender, at)?;
        if at > 0 {
            // Only the first seed's jobs are looked at again.
            series.first.jobs = Vec::new();
        }
        Ok(series)
    });
    runs.map(Series::joined)
}

/// The results are in the order of the tasks, however many cores there are.
pub(super) fn in_parallel<T: Sync, R: Send>(
    tasks: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    threads::map(cores.min(MAX_THREADS), tasks, work).into_iter().collect()
}

#[derive(Serialize)]
pub(super) struct Summary {
    pub policy: String,
    /// Iteration time over that on a private network, of the jobs that span nodes.
    pub slowdown: f64,
    mean_ms: f64,
    p99_ms: f64,
    completion_s: f64,
    wait_s: f64,
    utilisation: f64,
    fairness: f64,
    fragmentation: f64,
}

impl Series {
    /// Joins the runs of each contender, which come in the order of their seeds.
    pub(super) fn joined(runs: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut rows: Vec<Self> = Vec::new();
        for run in runs {
            match rows.iter_mut().find(|row| row.contender == run.contender) {
                Some(row) => row.seeds.extend(run.seeds),
                None => rows.push(run),
            }
        }
        rows
    }

    /// By seed.
    pub(super) fn slowdowns(&self) -> Vec<f64> {
        self.seeds.iter().map(|seed| seed.slowdown).collect()
    }

    /// Both have the same seeds, and at least two.
    pub(super) fn against(&self, other: &Self) -> Saving {
        Saving::between(&other.slowdowns(), &self.slowdowns())
    }

    /// The means over the seeds.
    pub(super) fn summary(&self) -> Summary {
        let of = |value: fn(&Summary) -> f64, places| {
            rounded(mean(self.seeds.iter().map(value)), places)
        };
        Summary {
            policy: self.contender.to_string(),
            slowdown: of(|seed| seed.slowdown, 4),
            mean_ms: of(|seed| seed.mean_ms, 1),
            p99_ms: of(|seed| seed.p99_ms, 0),
            completion_s: of(|seed| seed.completion_s, 1),
            wait_s: of(|seed| seed.wait_s, 1),
            utilisation: of(|seed| seed.utilisation, 4),
            fairness: of(|seed| seed.fairness, 4),
            fragmentation: of(|seed| seed.fragmentation, 4),
        }
    }

    /// The links that cost most, each with its node-hours.
    pub(super) fn worst_links(&self, scenario: &Scenario) -> Vec<Loss> {
        let lost = (0..).map(crate::fabric::LinkId).zip(self.first.lost_s.iter().copied());
        worst(lost, |link| scenario.cluster.fabric.link_name(link))
    }

    pub(super) fn worst_jobs(&self, scenario: &Scenario) -> Vec<Loss> {
        let lost =
            self.first.jobs.iter().map(|job| job.lost_s * job.nodes.len() as f64).enumerate();
        worst(lost, |at| scenario.jobs[at].name.clone())
    }
}

#[derive(Serialize)]
pub(super) struct Loss {
    name: String,
    node_hours: f64,
}

fn worst<T>(lost_s: impl Iterator<Item = (T, f64)>, name: impl Fn(T) -> String) -> Vec<Loss> {
    lost_s
        .filter(|lost| lost.1 >= 18.0)
        .sorted_by(|a, b| b.1.total_cmp(&a.1))
        .take(5)
        .map(|(key, lost_s)| Loss { name: name(key), node_hours: rounded(lost_s / 3600.0, 2) })
        .collect()
}

impl Loss {
    pub(super) fn row(&self) -> [String; 2] {
        [self.name.clone(), self.node_hours.to_string()]
    }
}

impl Summary {
    pub(super) const HEADER: [&str; 9] = [
        "POLICY",
        "SLOWDOWN",
        "MEAN_MS",
        "P99_MS",
        "COMPLETION_S",
        "WAIT_S",
        "NODES_USED",
        "FAIRNESS",
        "FRAGMENTED",
    ];

    fn of(contender: Contender, outcome: &Outcome) -> Self {
        Self {
            policy: contender.to_string(),
            slowdown: outcome.weighted_slowdown(),
            mean_ms: outcome.iteration_ms.mean(),
            p99_ms: outcome.iteration_ms.quantile(0.99),
            completion_s: outcome.mean_of(|job| job.completion_s),
            wait_s: outcome.mean_of(|job| job.wait_s),
            utilisation: outcome.utilisation(),
            fairness: outcome.fairness(),
            fragmentation: outcome.fragmentation(),
        }
    }

    pub(super) fn row(&self) -> [String; 9] {
        [
            self.policy.clone(),
            format!("{:.3}", self.slowdown),
            format!("{:.0}", self.mean_ms),
            format!("{:.0}", self.p99_ms),
            format!("{:.0}", self.completion_s),
            format!("{:.0}", self.wait_s),
            format!("{:.0}%", 100.0 * self.utilisation),
            format!("{:.3}", self.fairness),
            format!("{:.0}%", 100.0 * self.fragmentation),
        ]
    }

    pub(super) fn table(summaries: &[Self]) -> String {
        output::table(Self::HEADER, summaries.iter().map(Self::row))
    }
}

/// What a simulation with transformers in it takes for granted.
pub(super) fn computed(scenario: &Scenario) -> Option<String> {
    let mut models = scenario.jobs.iter().filter_map(|job| job.model.as_ref());
    let Hardware { gpu, node_gpus, .. } = scenario.cluster.config.hardware();
    models.any(|model| model.is_transformer()).then(|| format!(
        "Transformers' profiles are computed for {node_gpus} GPUs of type {gpu} on a node. Their sending is taken not to overlap with compute, so a real job may lose less."
    ))
}

/// What every simulation takes for granted.
pub(super) fn assumptions(scenario: &Scenario) -> Vec<String> {
    let (fabric, stragglers) =
        (&scenario.cluster.config.fabric, scenario.cluster.config.pacing.stragglers);
    let routing = match fabric.routing {
        crate::fabric::Routing::Ideal => "Parallel uplinks share the load perfectly",
        crate::fabric::Routing::Ecmp if !scenario.cluster.fabric.pins_flows() => {
            "No flows are hashed, since no uplink has several cables: set `uplinks`"
        }
        crate::fabric::Routing::Ecmp => "Flows are hashed over parallel uplinks",
    };
    let built = &scenario.cluster.fabric;
    let leaves = match (fabric.oversubscription, built.wires.is_cabled()) {
        (None, true) => "switches have the uplinks of the dump".into(),
        (ratio, _) => format!("leaves are oversubscribed {}:1", ratio.map_or(1.0, |it| it.get())),
    };
    let adapters = usual(built.tree.node_ids().map(|node| built.adapters(node))).filter(|&n| n > 1);
    let adapters = adapters.map(|count| format!(" over {count} adapters")).unwrap_or_default();
    let nvlink = if fabric.nvlink { " Traffic inside an NVLink domain loads no link." } else { "" };
    vec![
        format!(
            "Nodes send at {} Gbit/s{adapters}, and {leaves}, apart from any overrides. {routing}.{nvlink}",
            fabric.node_gbps.map_or(built.usual_node_gbps, |gbps| gbps.get()),
        ),
        format!(
            "Flows share links max-min fairly. Compute time jitters, and {}% of iterations are held up for {} to {} ms.",
            100.0 * stragglers.share.get(),
            stragglers.min_ms.get(),
            stragglers.max_ms.get()
        ),
    ]
}

//! Simulations side by side, as `simulate` and `replay` run and print them.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use stagger::config::scenario::Scenario;
use stagger::sim::{self, Contender, Options, Outcome};

use crate::output::{self, rounded};

pub struct Run {
    pub name: String,
    pub outcome: Outcome,
}

/// It shows progress if standard error is a terminal. With `sampled`, a few iterations stand for
/// the rest however few there are.
pub fn run(scenario: &Scenario, contender: Contender, seed: u64, sampled: bool) -> Result<Run> {
    let style = ProgressStyle::with_template("{msg:20} {wide_bar} {pos}/{len} jobs")?;
    let bar = ProgressBar::new(scenario.jobs.len() as u64)
        .with_style(style)
        .with_message(contender.to_string());
    let progress = |ended| bar.set_position(ended as u64);
    let options = Options { progress: &progress, ..Options::new(scenario, contender, seed) };
    let sample = options.sample.or(sampled.then(|| Options::sample_length(scenario)));
    let outcome = sim::simulate(scenario, Options { sample, ..options });
    bar.finish_and_clear();
    Ok(Run { name: contender.to_string(), outcome: outcome? })
}

#[derive(Serialize)]
pub struct Summary {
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

impl Run {
    pub fn summary(&self) -> Summary {
        let outcome = &self.outcome;
        Summary {
            policy: self.name.clone(),
            slowdown: rounded(outcome.weighted_slowdown(), 4),
            mean_ms: rounded(outcome.iteration_ms.mean(), 1),
            p99_ms: rounded(outcome.iteration_ms.quantile(0.99), 0),
            completion_s: rounded(outcome.mean_of(|job| job.completion_s), 1),
            wait_s: rounded(outcome.mean_of(|job| job.wait_s), 1),
            utilisation: rounded(outcome.utilisation(), 4),
            fairness: rounded(outcome.fairness(), 4),
            fragmentation: rounded(outcome.fragmentation(), 4),
        }
    }

    /// The links that cost most, each with its node-hours.
    pub fn worst_links(&self, scenario: &Scenario) -> Vec<Loss> {
        let lost = (0..).map(stagger::fabric::LinkId).zip(self.outcome.lost_s.iter().copied());
        worst(lost, |link| scenario.cluster.fabric.link_name(link))
    }

    pub fn worst_jobs(&self, scenario: &Scenario) -> Vec<Loss> {
        let lost =
            self.outcome.jobs.iter().map(|job| job.lost_s * job.nodes.len() as f64).enumerate();
        worst(lost, |at| scenario.jobs[at].name.clone())
    }
}

#[derive(Serialize)]
pub struct Loss {
    name: String,
    node_hours: f64,
}

fn worst<T>(lost_s: impl Iterator<Item = (T, f64)>, name: impl Fn(T) -> String) -> Vec<Loss> {
    let mut lost_s: Vec<_> = lost_s.filter(|lost| lost.1 >= 18.0).collect();
    lost_s.sort_by(|a, b| b.1.total_cmp(&a.1));
    lost_s
        .into_iter()
        .take(5)
        .map(|(key, lost_s)| Loss { name: name(key), node_hours: rounded(lost_s / 3600.0, 2) })
        .collect()
}

impl Loss {
    pub fn row(&self) -> [String; 2] {
        [self.name.clone(), self.node_hours.to_string()]
    }
}

impl Summary {
    pub const HEADER: [&str; 9] = [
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

    pub fn row(&self) -> [String; 9] {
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

    pub fn table(summaries: &[Self]) -> String {
        output::table(Self::HEADER, summaries.iter().map(Self::row))
    }
}

/// What every simulation takes for granted.
pub fn assumptions(scenario: &Scenario) -> Vec<String> {
    let (fabric, stragglers) =
        (&scenario.cluster.config.fabric, scenario.cluster.config.pacing.stragglers);
    let routing = match fabric.routing {
        stagger::fabric::Routing::Ideal => "Parallel uplinks share the load perfectly",
        stagger::fabric::Routing::Ecmp => "Flows are hashed over parallel uplinks",
    };
    vec![
        format!(
            "Nodes send at {} Gbit/s, and leaves are oversubscribed {}:1, apart from any overrides. {routing}.",
            fabric.node_gbps.map_or(100.0, |gbps| gbps.get()),
            fabric.oversubscription.map_or(1.0, |ratio| ratio.get())
        ),
        format!(
            "Flows share links max-min fairly. Compute time jitters, and {}% of iterations are held up for {} to {} ms.",
            100.0 * stragglers.share.get(),
            stragglers.min_ms.get(),
            stragglers.max_ms.get()
        ),
    ]
}

//! Which of yielding, waiting and moving are worth switching on. Each is simulated by itself against
//! stagger with none, with exactly the settings that are printed.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use crate::base::stats::mean;
use crate::cli::compare;
use crate::cli::output::{self, rounded};
use crate::config::{Config, Policy, Waiting};
use crate::profile::Model;
use crate::sim::paired::{Finding, Saving, percent};
use crate::sim::replay::History;
use crate::sim::{self, Options};

/// Of a longer history, each seed takes another stretch of so many jobs.
pub(super) const MAX_JOBS: usize = 3000;
/// A smaller gain is not worth a change to a cluster.
const LEAST_GAIN: f64 = 0.005;
const SHORT_WAIT: f64 = 0.05;

#[derive(Serialize)]
pub(super) struct Advice {
    lever: &'static str,
    /// Lines for stagger.toml.
    settings: String,
    /// The share of the run time of jobs that span nodes that is saved, restarts counted.
    gain: f64,
    interval: [f64; 2],
    /// Changes in a job's mean.
    wait_s: f64,
    completion_s: f64,
    moves_per_job: f64,
    recommended: bool,
}

/// One seed's slowdown, and a job's mean wait, completion time and number of moves.
type Run = [f64; 4];

pub(super) struct Bench<'a> {
    /// Its jobs have their work.
    pub history: &'a History,
    pub mix: &'a [std::sync::Arc<Model>],
    pub seeds: &'a [u64],
}

impl Bench<'_> {
    /// One for each lever, and then one for those that are recommended, if there are several.
    pub(super) fn advise(&self) -> Result<Vec<Advice>> {
        let own = self.history.scenario.cluster.config.levers();
        let (share, max_s) =
            if own.waiting.is_on() { own.waiting } else { Waiting::USUAL }.bounds();
        let waiting = |share: f64| format!("[waiting]\nmax_share = {share}\nmax_s = {max_s}\n");
        let tried = [
            ("yielding", "[yielding]\nenabled = true\n".into()),
            ("waiting", waiting(share)),
            ("waiting", waiting(SHORT_WAIT)),
            (
                "moving",
                format!("[moving]\nenabled = true\nrestart_s = {}\n", own.moving.restart_s()),
            ),
        ];
        let without = self.run("")?;
        let mut all: Vec<Advice> = Vec::new();
        for (lever, settings) in tried {
            let advice = Advice::new(lever, &without, &self.run(&settings)?, settings);
            let is_better =
                |last: &Advice| (advice.recommended, advice.gain) > (last.recommended, last.gain);
            all.pop_if(|last| last.lever == lever && is_better(last));
            if all.last().is_none_or(|last| last.lever != lever) {
                all.push(advice);
            }
        }
        let chosen = Vec::from_iter(all.iter().filter(|it| it.recommended).map(|it| &*it.settings));
        if chosen.len() > 1 {
            let settings = chosen.concat();
            let mut together = Advice::new("together", &without, &self.run(&settings)?, settings);
            let best = Advice::best(&all).map_or(0.0, |best| best.gain);
            together.recommended &= together.gain >= best + LEAST_GAIN;
            all.iter_mut().for_each(|it| it.recommended &= together.recommended || it.gain == best);
            all.push(together);
        }
        Ok(all)
    }

    fn run(&self, settings: &str) -> Result<Vec<Run>> {
        let levers = Config::parse(settings, "advice".as_ref())?.levers();
        compare::in_parallel(&Vec::from_iter(self.seeds.iter().enumerate()), |&(at, &seed)| {
            let spare = self.history.scenario.jobs.len().saturating_sub(MAX_JOBS);
            let stretch = self.history.stretch(spare * at / (self.seeds.len() - 1), MAX_JOBS);
            let mut scenario = stretch.dealt(self.mix, seed).scenario;
            scenario.jobs.iter_mut().for_each(|job| job.movable = true);
            let sample = Some(Options::sample_length(&scenario, compare::USUAL_SEEDS).min(100));
            let options =
                Options { levers, sample, ..Options::new(&scenario, Policy::DEFAULT, seed) };
            let outcome = sim::simulate(&scenario, options)?;
            Ok([
                outcome.weighted_slowdown(),
                outcome.mean_of(|job| job.wait_s),
                outcome.mean_of(|job| job.completion_s),
                outcome.mean_of(|job| job.moves.into()),
            ])
        })
    }
}

impl Advice {
    pub(super) const HEADER: [&str; 7] =
        ["LEVER", "SAVED", "95%_INTERVAL", "WAIT_S", "COMPLETION_S", "MOVES_PER_JOB", "ADVICE"];

    fn new(lever: &'static str, without: &[Run], with: &[Run], settings: String) -> Self {
        let [before, after] =
            [without, with].map(|runs| runs.iter().map(|run| run[0]).collect_vec());
        let saving = Saving::between(&before, &after);
        let change = |at: usize| mean(with.iter().zip(without).map(|runs| runs.0[at] - runs.1[at]));
        Self {
            lever,
            settings,
            gain: saving.share,
            interval: [saving.low, saving.high],
            wait_s: rounded(change(1), 0),
            completion_s: rounded(change(2), 0),
            moves_per_job: rounded(change(3), 2),
            recommended: saving.finding() == Finding::Gain
                && saving.share >= LEAST_GAIN
                && change(2) <= 0.0,
        }
    }

    pub(super) fn row(&self) -> [String; 7] {
        let [low, high] = self.interval;
        [
            self.lever.into(),
            percent(self.gain),
            Saving { share: self.gain, low, high }.interval(),
            format!("{:+}", self.wait_s + 0.0),
            format!("{:+}", self.completion_s + 0.0),
            self.moves_per_job.to_string(),
            if self.recommended { "switch on" } else { "leave off" }.into(),
        ]
    }

    /// The best of what is recommended.
    fn best(all: &[Self]) -> Option<&Self> {
        all.iter().filter(|it| it.recommended).max_by(|a, b| a.gain.total_cmp(&b.gain))
    }

    pub(super) fn sentence(all: &[Self]) -> String {
        let Some(best) = Self::best(all) else {
            return "Yielding, waiting and moving add no clear gain here, so leave them off."
                .into();
        };
        let is_in = |it: &&Self| it.lever != "together" && best.settings.contains(&it.settings);
        format!(
            "Switch on {}: against stagger with no lever, that saves {}, and changes a job's mean wait in the queue by {:+} s.",
            all.iter().filter(is_in).map(|it| it.lever).join(" and "),
            percent(best.gain),
            best.wait_s + 0.0
        )
    }

    pub(super) fn settings(all: &[Self]) -> &str {
        Self::best(all).map_or("", |best| &best.settings)
    }

    pub(super) fn for_people(all: &[Self]) -> String {
        let table = output::table(Self::HEADER, all.iter().map(Self::row));
        let settings =
            Self::best(all).map(|best| format!("\nAdd to stagger.toml:\n{}", best.settings));
        format!("\nEach lever against stagger with none:\n{table}{}", settings.unwrap_or_default())
    }
}

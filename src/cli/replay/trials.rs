//! The simulations of a replay: each mix of models under each policy, with each seed.

use std::sync::Arc;

use anyhow::Result;

use crate::cli::compare::{self, Series};
use crate::config::Policy;
use crate::profile::Model;
use crate::sim::replay::History;
use crate::sim::{Contender, Driver};

/// A longer history gets fewer seeds, so that about this many jobs pass through each policy.
const JOBS_IN_ALL: usize = 50_000;
/// Between stock Slurm and stagger, with the first mix.
const STEPS: [Policy; 3] = [Policy::ORDERED, Policy::PUBLISHED, Policy::UNPACED];

pub(super) fn recorded(policy: Policy) -> Contender {
    Contender { driver: Driver::Recorded, policy }
}

pub(super) fn usual_seeds(jobs: usize) -> u64 {
    (JOBS_IN_ALL / jobs).clamp(3, compare::USUAL_SEEDS) as u64
}

/// One mix under every policy.
pub(super) struct Trial {
    /// With the models and the work of the first seed.
    pub history: History,
    /// From `recorded` to `stagger`.
    pub rows: Vec<Series>,
}

impl Trial {
    /// With `more`, also the steps from stock Slurm to stagger, and these policies.
    pub(super) fn run(
        history: &History,
        mix: &[Arc<Model>],
        seeds: &[u64],
        more: Option<&[Contender]>,
    ) -> Result<Self> {
        // The recorded node lists cost most to simulate, so in a long history fewer seeds run
        // them. Under the others, each job has the work that the last of those found.
        let afforded = (JOBS_IN_ALL / history.scenario.jobs.len()).clamp(1, seeds.len());
        let first = compare::in_parallel(&seeds[..afforded], |&seed| {
            let mut history = history.dealt(mix, seed);
            let stock = recorded(Policy::STOCK);
            let mut rows = vec![compare::run(&history.scenario, stock, seed, true)?];
            let ordered = more
                .map(|_| compare::run(&history.scenario, recorded(Policy::ORDERED), seed, true));
            rows.extend(ordered.transpose()?);
            history.set_work(&rows[0].first);
            Ok((history, rows))
        })?;
        let (mut worked, rows): (Vec<History>, Vec<Vec<Series>>) = first.into_iter().unzip();
        let mut rows = Series::joined(rows.into_iter().flatten());

        let between = more.map(|more| [&STEPS.map(Contender::from), more].concat());
        let mut contenders = vec![Policy::STOCK.into()];
        contenders.extend(between.into_iter().flatten());
        contenders.retain(|&contender| contender != Policy::DEFAULT.into());
        contenders.push(Policy::DEFAULT.into());
        rows.extend(compare::table(&contenders, seeds, |contender, at| {
            let history = worked[at.min(afforded - 1)].dealt(mix, seeds[at]);
            compare::run(&history.scenario, contender, seeds[at], true)
        })?);
        Ok(Self { history: worked.swap_remove(0), rows })
    }

    pub(super) fn row(&self, contender: impl Into<Contender>) -> &Series {
        let contender = contender.into();
        self.rows.iter().find(|row| row.contender == contender).expect("it was simulated")
    }
}

//! The simulations of a replay: each mix of models under each policy, with each seed.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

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
    /// One for each mix. The first also has the steps from stock Slurm to stagger, and `more`.
    pub(super) fn run(
        history: &History,
        mixes: &[Vec<Arc<Model>>],
        seeds: &[u64],
        more: &[Contender],
    ) -> Result<Vec<Self>> {
        // The recorded node lists cost most to simulate, so in a long history fewer seeds run
        // them. Under the others, each job has the work that the last of those found.
        let afforded = (JOBS_IN_ALL / history.scenario.jobs.len()).clamp(1, seeds.len());
        let kinds = (0..mixes.len()).map(|mix| (mix, Policy::STOCK)).chain([(0, Policy::ORDERED)]);
        let tasks = Vec::from_iter(kinds.cartesian_product(&seeds[..afforded]));
        let runs = compare::in_parallel(&tasks, |&((mix, policy), &seed)| {
            let mut history = history.dealt(&mixes[mix], seed);
            let series = compare::run(&history.scenario, recorded(policy), seed, true)?;
            history.set_work(&series.first);
            Ok((mix, ((policy == Policy::STOCK).then_some(history), series)))
        })?;
        let mut runs = runs.into_iter().into_group_map();

        let trial = |(number, mix): (usize, &Vec<Arc<Model>>)| {
            let (worked, rows): (Vec<_>, Vec<_>) =
                runs.remove(&number).into_iter().flatten().unzip();
            let mut worked: Vec<History> = worked.into_iter().flatten().collect();
            let mut rows = Series::joined(rows);
            let mut contenders = vec![Policy::STOCK.into()];
            if number == 0 {
                contenders.extend(STEPS.map(Contender::from).iter().chain(more));
            }
            contenders.retain(|&contender| contender != Policy::DEFAULT.into());
            contenders.push(Policy::DEFAULT.into());
            rows.extend(compare::table(&contenders, seeds, |contender, at| {
                let history = worked[at.min(afforded - 1)].dealt(mix, seeds[at]);
                compare::run(&history.scenario, contender, seeds[at], true)
            })?);
            Ok(Self { history: worked.swap_remove(0), rows })
        };
        mixes.iter().enumerate().map(trial).collect()
    }

    pub(super) fn row(&self, contender: impl Into<Contender>) -> &Series {
        let contender = contender.into();
        self.rows.iter().find(|row| row.contender == contender).expect("it was simulated")
    }
}

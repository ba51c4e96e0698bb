//! A scenario's jobs, all running at once.

use super::ledger::Ledger;
use super::scenario::{Scenario, Wants};
use crate::base::input::InputError;
use crate::config::{Placer, Policy};
use crate::place::batch::Schedule;
use crate::scheduler::{JobId, Placing, Scheduler};

pub struct Plan {
    /// A job's id is its place in the file.
    pub scheduler: Scheduler,
    /// How each job was placed, unless it came with its nodes.
    pub placings: Vec<Option<Placing>>,
    pub ledger: Ledger,
    /// Under `sjf-bco`. The jobs that it starts later are not in the scheduler.
    pub batch: Option<Schedule>,
}

/// Starts the jobs that have nodes, and then places the others in the order of the file.
pub fn all_at_once(scenario: &Scenario, policy: Option<Policy>) -> Result<Plan, InputError> {
    let cluster = &scenario.cluster;
    let policy = policy.unwrap_or(cluster.config.policy);
    let (mut scheduler, mut ledger) = (Scheduler::new(cluster.clone()), Ledger::new(cluster));
    let mut placings = vec![None; scenario.jobs.len()];
    let batch =
        (policy.placer == Placer::SjfBco).then(|| super::batch::schedule(scenario)).flatten();
    let mut jobs: Vec<_> = scenario.jobs.iter().enumerate().collect();
    jobs.sort_by_key(|(_, job)| !matches!(job.wants, Wants::Nodes(_)));
    for (index, job) in jobs {
        let (nodes, gpus) = match &job.wants {
            _ if batch.is_some() => match batch.as_ref().map(|batch| &batch.starts[index]) {
                Some((0.0, holding)) => holding.iter().copied().unzip(),
                _ => continue,
            },
            Wants::Nodes(nodes) => (nodes.clone(), Vec::new()),
            wants => {
                let offer = ledger
                    .offer(wants, policy.placer.goes_by_gpus())
                    .ok_or_else(|| job.does_not_fit())?;
                let candidates = scheduler.offer(job.request(policy), &offer);
                let best = candidates.first().ok_or_else(|| job.does_not_fit())?.clone();
                placings[index] = Some(Placing { offer, candidates, chosen: 0 });
                (best.nodes, best.gpus)
            }
        };
        let period_ms =
            scheduler.start(index as JobId, job.request(policy), &nodes).demand.ideal_ms;
        ledger.take(&ledger.holding(&nodes, &gpus), job.iterations * period_ms / 1000.0);
        scheduler.settle();
    }
    Ok(Plan { scheduler, placings, ledger, batch })
}

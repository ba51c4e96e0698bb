//! A scenario's jobs, all running at once.

use super::ledger::Ledger;
use super::scenario::{Scenario, Wants};
use crate::base::input::InputError;
use crate::config::Policy;
use crate::pace::JobId;
use crate::place::batch::Schedule;
use crate::scheduler::{Placing, Scheduler};

pub struct Plan {
    pub policy: Policy,
    /// A job's id is its place in the file.
    pub scheduler: Scheduler,
    /// How each job was placed, unless it came with its nodes.
    pub placings: Vec<Option<Placing>>,
    pub ledger: Ledger,
    /// Under a placer that plans batches. The jobs that it starts later are not in the scheduler.
    pub batch: Option<Schedule>,
}

/// Starts the jobs that have nodes, and then places the others in the order of the file.
pub fn all_at_once(scenario: &Scenario, policy: Option<Policy>) -> Result<Plan, InputError> {
    let cluster = &scenario.cluster;
    let policy = policy.unwrap_or(cluster.config.policy);
    let (mut scheduler, mut ledger) = (Scheduler::new(cluster.clone()), Ledger::new(cluster));
    let mut placings = vec![None; scenario.jobs.len()];
    let batch = super::batch::schedule(scenario, policy);
    let mut jobs: Vec<_> = scenario.jobs.iter().enumerate().collect();
    jobs.sort_by_key(|(_, job)| !matches!(job.wants, Wants::Nodes(_)));
    for (index, job) in jobs {
        let request = job.request(cluster.config.completed(policy));
        let holding = match (&batch, &job.wants) {
            (Some(batch), _) if batch.starts[index].at_s > 0.0 => continue,
            (Some(batch), _) => batch.starts[index].holding.clone(),
            (None, Wants::Nodes(nodes)) => ledger.holding(nodes, &[]),
            (None, wants) => {
                let placed = ledger.place(&mut scheduler, request, wants);
                let (holding, placing) = placed.ok_or_else(|| job.does_not_fit())?;
                placings[index] = Some(placing);
                holding
            }
        };
        ledger.start(&mut scheduler, index as JobId, request, &holding, job.iterations);
        scheduler.settle();
    }
    Ok(Plan { policy, scheduler, placings, ledger, batch })
}

//! A scenario's jobs, all running at once.

use crate::config::Policy;
use crate::config::scenario::{Scenario, Wants};
use crate::input::{InputError, quoted};
use crate::place::Offer;
use crate::scheduler::{JobId, Placing, Scheduler};

/// Starts the jobs that have nodes, and then places the others in the order of the file. A job's
/// id is its place in the file. Also returns how each job was placed.
pub fn all_at_once(
    scenario: &Scenario,
    policy: Option<Policy>,
) -> Result<(Scheduler, Vec<Option<Placing>>), InputError> {
    let cluster = &scenario.cluster;
    let mut scheduler = Scheduler::new(cluster.clone(), policy.unwrap_or(cluster.config.policy));
    let mut placings = vec![None; scenario.jobs.len()];
    let mut idle = vec![true; cluster.fabric.tree.node_count()];
    let mut jobs: Vec<_> = scenario.jobs.iter().enumerate().collect();
    jobs.sort_by_key(|(_, job)| matches!(job.wants, Wants::Count(_)));
    for (index, job) in jobs {
        let model = scenario.model(job);
        let nodes = match job.wants {
            Wants::Nodes(ref nodes) => nodes.clone(),
            Wants::Count(count) => {
                let offer = Offer::plain(
                    count,
                    cluster.fabric.tree.node_ids().filter(|node| idle[node.index()]).collect(),
                );
                let candidates = scheduler.offer(model, &offer);
                let Some(nodes) = candidates.first().map(|best| best.nodes.clone()) else {
                    let (name, free) = (quoted(&job.name), offer.free.len());
                    return Err(job.origin.error(format!(
                        "job {name} needs {count} nodes in one island, and {free} are idle in all"
                    )));
                };
                placings[index] = Some(Placing { offer, candidates, chosen: 0 });
                nodes
            }
        };
        nodes.iter().for_each(|node| idle[node.index()] = false);
        scheduler.start(index as JobId, model, &nodes);
        scheduler.settle();
    }
    Ok((scheduler, placings))
}

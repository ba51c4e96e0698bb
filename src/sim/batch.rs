//! A scenario as one batch, for a placer that plans batches.

use super::scenario::{Scenario, Wants};
use super::workload;
use super::world::World;
use crate::config::Policy;
use crate::pace::JobId;
use crate::place::batch::{BatchJob, Schedule, Start};
use crate::profile::Model;

/// The search is cubic, and larger batches are placed one job at a time.
const MAX_JOBS: usize = 500;

/// `None` unless all jobs arrive together, leave their nodes open, and fit in one island.
pub(crate) fn schedule(scenario: &Scenario, policy: Policy) -> Option<Schedule> {
    let (cluster, config) = (&scenario.cluster, &scenario.cluster.config);
    let (tree, node_gpus) = (&cluster.fabric.tree, config.placement.node_gpus.get());
    let together = scenario.jobs.iter().all(|job| job.arrival_s == scenario.jobs[0].arrival_s);
    if !together
        || scenario.jobs.len() > MAX_JOBS
        || !tree.in_one_island(&tree.node_ids().collect::<Vec<_>>())
    {
        return None;
    }
    let background = Model::background(config.placement.background.get());
    let job = |job: &super::scenario::Job| {
        let (gpus, whole_nodes) = match job.wants {
            Wants::Nodes(_) => return None,
            Wants::Count(count) => (count as u32 * node_gpus, true),
            Wants::Gpus(gpus) => (gpus, false),
        };
        let nodes = gpus.div_ceil(node_gpus).max(2) as usize;
        let profile = job
            .model
            .as_deref()
            .unwrap_or(&background)
            .profile(nodes, workload::node_gbps(cluster));
        let send_s = profile.duty() * profile.period_ms / 1000.0;
        Some(BatchJob {
            gpus,
            whole_nodes,
            iterations: job.iterations,
            compute_s: profile.period_ms / 1000.0 - send_s,
            send_s,
        })
    };
    let jobs: Vec<BatchJob> = scenario.jobs.iter().map(job).collect::<Option<_>>()?;
    policy.placer.schedule(&config.batch, &jobs, &vec![node_gpus; tree.node_count()])
}

/// Starts the jobs in the schedule's order, each as soon as its GPUs are free.
pub(super) fn run(world: &mut World, schedule: Schedule) {
    let mut starts: Vec<_> = (0..).zip(schedule.starts).collect();
    starts.sort_by(|a, b| a.1.at_s.total_cmp(&b.1.at_s));
    let end_one = |world: &mut World| {
        let id: JobId = world.advance(f64::INFINITY).expect("a job is running");
        world.halt(id);
        world.end(id);
    };
    world.advance(1000.0 * world.scenario.jobs.first().map_or(0.0, |job| job.arrival_s));
    let mut running = starts.len();
    for (id, Start { holding, .. }) in starts {
        while !world.ledger.has_room(&holding) {
            end_one(world);
            running -= 1;
        }
        world.launch(id, holding, world.job(id).iterations);
    }
    (0..running).for_each(|_| end_one(world));
}

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use stagger::config::Policy;
use stagger::config::scenario::Scenario;
use stagger::phase::{Reason, Slot};
use stagger::scheduler::JobId;
use stagger::slurm::hostlist;

use crate::output::{self, Format, Link};

/// Place and pace the jobs of a scenario, as the plugin would
#[derive(clap::Args)]
pub struct Args {
    /// A stagger.toml with a topology and jobs in it
    scenario: PathBuf,
    /// [default: the scenario's, or stagger]
    #[arg(long)]
    policy: Option<Policy>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Plan<'a> {
    jobs: Vec<Job<'a>>,
    links: Vec<Link<&'a str>>,
}

#[derive(Serialize)]
struct Job<'a> {
    name: &'a str,
    nodes: Vec<&'a str>,
    slot: Option<Slot>,
    predicted_ms: f64,
    unpaced_ms: f64,
    reason: Reason,
}

pub fn main(args: &Args) -> Result<()> {
    let scenario = Scenario::load(&args.scenario)?;
    let scheduler = stagger::plan::all_at_once(&scenario, args.policy)?.scheduler;
    let fabric = &scenario.cluster.fabric;
    let name = |id: JobId| scenario.jobs[id as usize].name.as_str();
    let ids = 0..scenario.jobs.len() as JobId;

    let job = |id| {
        let job = scheduler.job(id)?;
        Some(Job {
            name: name(id),
            nodes: job.nodes.iter().map(|&node| fabric.tree.node_name(node)).collect(),
            slot: job.verdict.slot,
            predicted_ms: output::rounded(job.verdict.predicted_ms, 1),
            unpaced_ms: output::rounded(job.verdict.unpaced_ms, 1),
            reason: job.verdict.reason,
        })
    };
    let shared: BTreeMap<_, _> =
        ids.clone().flat_map(|id| scheduler.shared_links(id)).map(|link| (link.id, link)).collect();
    let links = shared.into_values().map(|link| Link {
        name: fabric.link_name(link.id),
        jobs: link.jobs.iter().map(|&id| name(id)).collect(),
        score: Some(output::rounded(link.score.unwrap_or(1.0), 4)),
    });
    let plan = Plan { jobs: ids.filter_map(job).collect(), links: links.collect() };
    args.format.print(&plan, |plan| {
        let row = |job: &Job| {
            let (predicted, unpaced) =
                (format!("{:.0}", job.predicted_ms), format!("{:.0}", job.unpaced_ms));
            [
                job.name.to_owned(),
                hostlist::compress(&job.nodes),
                output::slot(job.slot),
                predicted,
                unpaced,
                job.reason.describe().into(),
            ]
        };
        output::table(
            ["JOB", "NODES", "SLOT_MS", "PREDICTED_MS", "UNPACED_MS", "WHY"],
            plan.jobs.iter().map(row),
        ) + &output::links(&plan.links)
    })
}

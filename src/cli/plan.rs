use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use stagger_gate::Slot;

use super::output::{self, Format, Link};
use crate::base::hostlist;
use crate::config::Policy;
use crate::pace::{JobId, NoYield, Reason};
use crate::sim::scenario::Scenario;

/// Place and pace the jobs of a scenario, as the plugin would
#[derive(clap::Args)]
pub(super) struct Args {
    /// A stagger.toml with a topology and jobs in it
    scenario: PathBuf,
    #[arg(long, help = format!("The policy: {} [default: the scenario's]", Policy::choices()))]
    policy: Option<Policy>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Plan<'a> {
    jobs: Vec<Job<'a>>,
    links: Vec<Link<&'a str>>,
    nodes_in_use: usize,
    /// The share of those nodes' GPUs that is free.
    fragmentation: f64,
}

#[derive(Default, Serialize)]
struct Job<'a> {
    name: &'a str,
    nodes: Vec<&'a str>,
    slot: Option<Slot>,
    predicted_ms: Option<f64>,
    unpaced_ms: Option<f64>,
    /// Both, rounded once, as `status` and `explain` show them.
    #[serde(skip)]
    whole_ms: Option<[f64; 2]>,
    reason: Reason,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    yields_with: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    no_yield: Option<NoYield>,
    #[serde(skip_serializing_if = "Option::is_none")]
    class: Option<u8>,
    /// For a job that a batch's schedule starts later.
    #[serde(skip_serializing_if = "Option::is_none")]
    start_s: Option<f64>,
}

pub(super) fn main(args: &Args) -> Result<()> {
    let scenario = Scenario::load(&args.scenario)?;
    let crate::sim::plan::Plan { scheduler, ledger, batch, .. } =
        crate::sim::plan::all_at_once(&scenario, args.policy)?;
    let fabric = &scenario.cluster.fabric;
    let name = |id: JobId| scenario.jobs[id as usize].name.as_str();
    let ids = 0..scenario.jobs.len() as JobId;

    let job = |id| {
        let Some(job) = scheduler.job(id) else {
            let start = &batch.as_ref()?.starts[id as usize];
            let nodes = start.holding.iter().map(|held| fabric.tree.node_name(held.0)).collect();
            let start_s = Some(output::rounded(start.at_s, 1));
            return Some(Job { name: name(id), nodes, start_s, ..Job::default() });
        };
        Some(Job {
            name: name(id),
            nodes: job.nodes.iter().map(|&node| fabric.tree.node_name(node)).collect(),
            slot: job.verdict.slot,
            predicted_ms: Some(output::rounded(job.verdict.predicted_ms, 1)),
            unpaced_ms: Some(output::rounded(job.verdict.unpaced_ms, 1)),
            whole_ms: Some([job.verdict.predicted_ms, job.verdict.unpaced_ms].map(f64::round)),
            reason: job.verdict.reason,
            yields_with: job.verdict.peer_jobs().map(name).collect(),
            no_yield: job.verdict.no_yield,
            class: job.verdict.class,
            start_s: None,
        })
    };
    let shared: BTreeMap<_, _> =
        ids.clone().flat_map(|id| scheduler.shared_links(id)).map(|link| (link.id, link)).collect();
    let links = shared.values().flat_map(|link| {
        fabric.link_names(link.id).into_iter().map(|rail| Link {
            name: rail,
            jobs: link.jobs.iter().map(|&id| name(id)).collect(),
            score: Some(output::rounded(link.score.unwrap_or(1.0), 4)),
        })
    });
    let plan = Plan {
        jobs: ids.filter_map(job).collect(),
        links: links.collect(),
        nodes_in_use: ledger.nodes_in_use(),
        fragmentation: output::rounded(ledger.fragmentation(), 4),
    };
    args.format.print(&plan, |plan| {
        let row = |job: &Job| {
            let [predicted, unpaced] =
                job.whole_ms.map(|both| both.map(|ms| ms.to_string())).unwrap_or_default();
            [
                job.name.to_owned(),
                hostlist::compress(&job.nodes),
                output::slot(job.slot),
                predicted,
                unpaced,
                job.start_s.map_or(output::why(job.reason, job.no_yield), |start_s| {
                    format!("it starts after {start_s} s")
                }),
            ]
        };
        let fragments = match plan.fragmentation {
            0.0 => String::new(),
            share => format!(
                "\n{} nodes are in use, with {:.0}% of their GPUs free.\n",
                plan.nodes_in_use,
                100.0 * share
            ),
        };
        let paced = plan.jobs.iter().any(|job| job.slot.is_some());
        output::table(
            ["JOB", "NODES", "SLOT", "PREDICTED_MS", "UNPACED_MS", "WHY"],
            plan.jobs.iter().map(row),
        ) + "Both times are predicted for one iteration: as planned, and with no job paced.\n"
            + if paced { output::SLOTS } else { "" }
            + &output::links(&plan.links)
            + &fragments
    })
}

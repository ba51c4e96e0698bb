use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use stagger::phase::{Reason, Slot};
use stagger::slurm::{hostlist, queue};
use stagger::time::now_ms;

use crate::output::{self, Format, Link};

/// Show the running tagged jobs, their slots, and the links that they contend for
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Status {
    jobs: Vec<Job>,
    links: Vec<Link<u32>>,
}

#[derive(Serialize)]
struct Job {
    id: u32,
    model: String,
    nodes: Vec<String>,
    slot: Option<Slot>,
    predicted_ms: u32,
    unpaced_ms: u32,
    reason: Reason,
}

pub fn main(args: &Args) -> Result<()> {
    let mut running = queue::running(None)?;
    running.sort_by_key(|job| job.token.job);
    let (mut jobs, mut links) = (Vec::new(), BTreeMap::new());
    for queue::QueuedJob { nodes, token } in running {
        for note in token.links {
            let link = Link { name: note.name.clone(), jobs: Vec::new(), score: note.score };
            links.entry(note.name).or_insert(link).jobs.push(token.job);
        }
        let lapsed = token.lease.is_some_and(|lease| (lease.until_ms as f64) < now_ms());
        jobs.push(Job {
            id: token.job,
            model: token.model,
            nodes: hostlist::expand(&token.order.unwrap_or(nodes))?,
            slot: token.lease.filter(|_| !lapsed).map(|lease| lease.slot),
            predicted_ms: if lapsed { token.unpaced_ms } else { token.predicted_ms },
            unpaced_ms: token.unpaced_ms,
            reason: if lapsed { Reason::Lapsed } else { token.reason },
        });
    }
    args.format.print(&Status { jobs, links: links.into_values().collect() }, |status| {
        if status.jobs.is_empty() {
            return "No running job has a record from stagger.\n".into();
        }
        let row = |job: &Job| {
            let (nodes, predicted) = (hostlist::compress(&job.nodes), job.predicted_ms.to_string());
            [
                job.id.to_string(),
                job.model.clone(),
                nodes,
                output::slot(job.slot),
                predicted,
                job.reason.describe().into(),
            ]
        };
        output::table(
            ["JOB", "MODEL", "NODES", "SLOT_MS", "PREDICTED_MS", "WHY"],
            status.jobs.iter().map(row),
        ) + &output::links(&status.links)
    })
}

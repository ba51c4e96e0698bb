use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::output::{self, Format, Link};
use super::standing::{self, Pace, Site};
use crate::base::hostlist;
use crate::config::Mode;
use crate::doctor::in_force::InForce;
use crate::message::{Fallback, Itinerary, ReportNote};
use crate::pace::Reason;
use crate::slurm::queue;

/// Show each partition's mode, the running tagged jobs, their slots, and contended links
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Status<'a> {
    jobs: Vec<Job>,
    links: Vec<Link<u32>>,
    /// Tagged jobs for which the caller can read no figures.
    without_record: Vec<Unrecorded>,
    /// The jobs that wait or move, or have done so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    itineraries: Vec<Traveller>,
    in_force: &'a InForce,
}

#[derive(Serialize)]
struct Traveller {
    id: u32,
    #[serde(flatten)]
    itinerary: Itinerary,
}

#[derive(Serialize)]
struct Job {
    #[serde(flatten)]
    who: Who,
    #[serde(flatten)]
    pace: Pace,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    yields_with: Vec<u32>,
    fallback: Option<Fallback>,
    report: Option<ReportNote>,
    #[serde(skip_serializing_if = "Option::is_none")]
    misfit: Option<String>,
}

#[derive(Serialize)]
struct Unrecorded {
    #[serde(flatten)]
    who: Who,
    why: String,
}

#[derive(Serialize)]
struct Who {
    id: u32,
    model: String,
    nodes: Vec<String>,
    partition: String,
}

pub(super) fn main(args: &Args) -> Result<()> {
    let mut running = queue::jobs("RUNNING,CONFIGURING,PENDING")?;
    running.sort_by_key(|job| job.id);
    let travellers = running.iter().filter(|job| !job.itinerary.is_empty());
    let itineraries =
        travellers.map(|job| Traveller { id: job.id, itinerary: job.itinerary.clone() }).collect();
    running.retain(queue::Job::runs);
    let site = Site::find()?;
    let observed = |job: &queue::Job| site.in_force.mode_in(&job.partition) == Some(Mode::Observe);
    let journal = running.iter().any(observed).then(standing::last_entries).unwrap_or_default();

    let (mut jobs, mut without_record, mut links) = (Vec::new(), Vec::new(), BTreeMap::new());
    for job in &running {
        let (token, last) = (job.token.as_ref(), journal.get(&job.id));
        let model = token.map(|token| token.model.clone()).or_else(|| site.model(job));
        let Some(model) = model else { continue };
        let order = token.and_then(|token| token.order.as_ref()).unwrap_or(&job.nodes);
        let nodes = hostlist::expand(order)?;
        let who = Who { id: job.id, model, nodes, partition: job.partition.clone() };
        let Some(pace) = Pace::of_running(job, last, &site) else {
            without_record.push(Unrecorded { who, why: site.why(job) });
            continue;
        };
        let scores: Vec<_> = match standing::observation(job, last, &site) {
            Some(decision) => decision.links.iter().map(|link| (&link.name, link.score)).collect(),
            None => token.iter().flat_map(|t| &t.links).map(|n| (&n.name, n.score)).collect(),
        };
        // A score from when the job was paced says nothing once its slot has lapsed.
        let lapsed = token.is_some_and(|token| token.lease.is_some()) && pace.slot.is_none();
        for (name, score) in scores {
            let score = score.filter(|_| !lapsed);
            let link = Link { name: name.clone(), jobs: Vec::new(), score };
            links.entry(name).or_insert(link).jobs.push(job.id);
        }
        let (fallback, report) = token.map_or((None, None), |token| (token.fallback, token.report));
        let yielding = token
            .and_then(|token| token.yielding.as_ref())
            .filter(|_| pace.reason == Reason::Yields);
        let yields_with = yielding.iter().flat_map(|it| &it.peers).map(|peer| peer.job).collect();
        let misfit = token.and_then(|token| token.misfit.clone());
        jobs.push(Job { who, pace, yields_with, fallback, report, misfit });
    }
    let links = links.into_values().collect();
    args.format.print(
        &Status { jobs, links, without_record, itineraries, in_force: &site.in_force },
        |status| words(status) + &travels(status),
    )
}

fn travels(status: &Status) -> String {
    let about = |job: &Traveller| {
        format!("Job {}: {}", job.id, super::itinerary::sentences(&job.itinerary).join(" "))
    };
    let lines: Vec<String> = status.itineraries.iter().map(about).collect();
    if lines.is_empty() { String::new() } else { output::list("Waits and moves", &lines) }
}

fn words(status: &Status) -> String {
    let modes = output::modes(status.in_force);
    if status.jobs.is_empty() && status.without_record.is_empty() {
        return modes + "\nNo tagged job that you may see is running.\n";
    }
    let row = |who: &Who, pace: Option<Pace>, why: &str| {
        let cells = [
            who.id.to_string(),
            who.model.clone(),
            hostlist::compress(&who.nodes),
            output::slot(pace.and_then(|pace| pace.slot)),
            pace.map(|pace| pace.predicted_ms.to_string()).unwrap_or_default(),
            why.into(),
        ];
        (who.id, cells)
    };
    let recorded = status
        .jobs
        .iter()
        .map(|job| row(&job.who, Some(job.pace), &output::why(job.pace.reason, job.pace.no_yield)));
    let others = status.without_record.iter().map(|job| row(&job.who, None, &job.why));
    let rows: BTreeMap<_, _> = recorded.chain(others).collect();
    let header = ["JOB", "MODEL", "NODES", "SLOT", "PREDICTED_MS", "WHY"];
    let mut text = format!("{modes}\n{}", output::table(header, rows.into_values()));
    if status.jobs.iter().any(|job| job.pace.slot.is_some()) {
        text += output::SLOTS;
    }
    let notes = status.jobs.iter().flat_map(|job| {
        let misfit = job.misfit.as_deref().map(standing::misfit);
        standing::notes(job.fallback, job.report)
            .chain(misfit)
            .map(|note| format!("Job {}: {note}", job.who.id))
    });
    let notes: Vec<String> = notes.collect();
    if !notes.is_empty() {
        text += &output::list("Notes", &notes);
    }
    // Nothing is known here about the links of a job with no record.
    if !status.links.is_empty() || status.without_record.is_empty() {
        text += &output::links(&status.links);
    }
    text
}

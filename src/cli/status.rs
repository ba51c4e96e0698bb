use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::measured;
use super::output::{self, Format, Link};
use super::standing::{self, Pace, Site};
use crate::audit::{Flag, LinkLoad, Snapshot};
use crate::base::hostlist;
use crate::config::Mode;
use crate::doctor::in_force::{InForce, Plugin};
use crate::message::{Fallback, Itinerary, ReportNote};
use crate::pace::Reason;
use crate::slurm::queue;

const MAX_LOADS: usize = 20;

/// Show each partition's mode, the running tagged jobs, their times and slots, and busy or slow links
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
    /// Only an admin on the controller can read these.
    #[serde(flatten)]
    network: Option<Network>,
}

#[derive(Serialize)]
struct Network {
    /// Those that span nodes.
    untagged: Vec<Untagged>,
    loads: Vec<LinkLoad>,
    slow: Vec<Flag>,
    counters_error: Option<String>,
}

#[derive(Serialize)]
struct Untagged {
    id: u32,
    /// The mean of one of its nodes, if the port counters show it.
    gbps: Option<f64>,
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
    measured_ms: Option<f64>,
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
        jobs.push(Job {
            who,
            pace,
            measured_ms: measured::recent_ms(job),
            yields_with,
            fallback,
            report,
            misfit,
        });
    }
    let links = links.into_values().collect();
    let network = measured::snapshot().filter(|_| site.in_force.plugin == Plugin::AtWork);
    let network = network.map(|Snapshot { jobs, links, flags, counters_error, .. }| {
        let untagged = jobs.iter().filter(|it| !it.open.run.is_tagged());
        let untagged = untagged.map(|it| Untagged { id: it.open.run.job, gbps: it.gbps }).collect();
        Network { untagged, loads: links, slow: flags, counters_error }
    });
    args.format.print(
        &Status { jobs, links, without_record, itineraries, in_force: &site.in_force, network },
        |status| {
            words(status)
                + &travels(status)
                + &status.network.as_ref().map(traffic).unwrap_or_default()
        },
    )
}

fn traffic(Network { untagged, loads, slow, counters_error }: &Network) -> String {
    let mut text = String::new();
    if !untagged.is_empty() {
        let rate =
            |job: &Untagged| job.gbps.map_or("not measured".into(), |gbps| format!("{gbps:.2}"));
        let rows = untagged.iter().map(|job| [job.id.to_string(), rate(job)]);
        text += &format!("\n{}", output::table(["UNTAGGED_JOB", "MEASURED_GBPS_A_NODE"], rows));
    }
    if !loads.is_empty() {
        let row = |it: &LinkLoad| {
            [it.name.clone(), format!("{:.0}%", 100.0 * it.load), it.jobs.iter().join(",")]
        };
        text += &format!(
            "\n{}",
            output::table(
                ["UPLINK", "MEASURED_LOAD", "JOBS"],
                loads.iter().take(MAX_LOADS).map(row)
            )
        );
    }
    if !slow.is_empty() {
        let rows = slow.iter().map(|flag| [flag.name.clone(), measured::evidence(flag)]);
        text += &format!("\n{}", output::table(["SLOW", "EVIDENCE"], rows));
    }
    text + &counters_error
        .iter()
        .map(|why| format!("\nThere are no port counters: {}.\n", output::plain(why)))
        .join("")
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
    let row = |who: &Who, pace: Option<Pace>, measured_ms: Option<f64>, why: &str| {
        let cells = [
            who.id.to_string(),
            who.model.clone(),
            hostlist::compress(&who.nodes),
            output::slot(pace.and_then(|pace| pace.slot)),
            pace.map(|pace| pace.predicted_ms.to_string()).unwrap_or_default(),
            measured_ms.map(|ms| format!("{ms:.0}")).unwrap_or_default(),
            why.into(),
        ];
        (who.id, cells)
    };
    let recorded = status.jobs.iter().map(|job| {
        row(
            &job.who,
            Some(job.pace),
            job.measured_ms,
            &output::why(job.pace.reason, job.pace.no_yield),
        )
    });
    let others = status.without_record.iter().map(|job| row(&job.who, None, None, &job.why));
    let rows: BTreeMap<_, _> = recorded.chain(others).collect();
    let header = ["JOB", "MODEL", "NODES", "SLOT", "PREDICTED_MS", "MEASURED_MS", "WHY"];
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

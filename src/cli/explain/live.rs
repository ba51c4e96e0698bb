//! Finding what there is to say about a job of this cluster.

use anyhow::{Result, bail};

use super::{Answer, Now};
use crate::cli::standing::{self, Absence, Pace, Site};
use crate::cli::{measured, site};
use crate::message::Loss;
use crate::service::journal::{self, Entry};
use crate::slurm::queue::{self, Job, JobName};

pub(super) fn answer(name: JobName) -> Result<(Answer, Option<Loss>)> {
    let listed = queue::job(name);
    let job = listed.as_ref().ok().and_then(Option::as_ref);
    let loss = measured::loss(name, job).filter(|_| job.is_none_or(|job| job.state != "PENDING"));
    let measured = || Answer::Measured { job: name.to_string() };
    let answer =
        decided(name, listed).or_else(|error| loss.as_ref().map(|_| measured()).ok_or(error))?;
    Ok((answer, loss))
}

fn decided(name: JobName, listed: std::io::Result<Option<Job>>) -> Result<Answer> {
    let job = match listed {
        Ok(Some(job)) => job,
        Ok(None) => return unlisted(name, "it has left Slurm's queue".into(), None),
        Err(error) => {
            return unlisted(
                name,
                format!("Slurm does not say how it stands ({error})"),
                Some(error),
            );
        }
    };
    let (site, mut entries) = (Site::find()?, recorded(job.id));
    if job.runs() {
        entries.retain(|entry| standing::is_of_this_run(&job, entry));
    }
    let pace = Pace::of_running(&job, entries.last(), &site).filter(|_| job.runs());
    let why = pace.is_none().then(|| why(&job, &site));
    let mut itinerary = Box::new(job.itinerary.clone());
    let is_on_its_way = itinerary.wait.is_some() || itinerary.passage.is_some();
    itinerary.wait.take_if(|_| job.state != "PENDING");
    itinerary.passage.take_if(|_| !job.runs() && !["PENDING", "COMPLETING"].contains(&&*job.state));
    let measured_ms = measured::recent_ms(&job).filter(|_| job.runs());
    let now = Now { pace, why, measured_ms, itinerary, token: job.token.clone().map(Box::new) };
    if is_on_its_way && job.state == "PENDING" {
        return Ok(Answer::Queue { job: job.label, now });
    }
    if !entries.is_empty() {
        return Ok(Answer::Journal { entries, now });
    }
    if let Some(record) = job.token {
        return Ok(Answer::Job { nodes: job.nodes, record, now });
    }
    let more = match site.absence(&job) {
        Absence::Observed if job.runs() => {
            "; what it would have done is in the controller's journal, which only an admin may read"
        }
        _ => "",
    };
    bail!("job {} has no record: {}{more}", job.label, now.why.unwrap_or_default())
}

/// Only the journal can still know of it, and only by its plain id.
fn unlisted(name: JobName, why: String, error: Option<std::io::Error>) -> Result<Answer> {
    let entries = if let JobName::Id(id) = name { recorded(id) } else { Vec::new() };
    if !entries.is_empty() {
        return Ok(Answer::Journal { entries, now: Now { why: Some(why), ..Now::default() } });
    }
    if let Some(error) = error {
        return Err(error.into());
    }
    let more = match name {
        JobName::Id(_) => String::new(),
        _ => format!(
            "; the journal knows an ended job by the id that `sacct -j {name} -o JobIDRaw` gives"
        ),
    };
    bail!(
        "job {name} was not found: it never existed, it ended some time ago, or PrivateData hides it from you{more}"
    )
}

/// Empty where the caller may not read the journal.
fn recorded(id: u32) -> Vec<Entry> {
    site::state_folder().map(|folder| journal::of_job(&folder, id)).unwrap_or_default()
}

fn why(job: &Job, site: &Site) -> String {
    match job.state.as_str() {
        _ if job.runs() => site.why(job),
        "PENDING" | "REQUEUED" | "REQUEUE_HOLD" | "REQUEUE_FED" | "RESV_DEL_HOLD"
        | "SPECIAL_EXIT" => {
            let pending = format!("it is pending ({})", job.reason);
            match site.absence(job) {
                Absence::Unexplained => pending + ", and stagger plans a job when it starts",
                _ => format!("{pending}; besides, {}", site.why(job)),
            }
        }
        "SUSPENDED" | "STOPPED" | "RESIZING" | "SIGNALING" => {
            format!("it is {}, and stagger plans only running jobs", job.state.to_lowercase())
        }
        state => format!("it has ended ({state})"),
    }
}

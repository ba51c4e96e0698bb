//! What the controller has measured, as far as the caller may read it, and the words for it.

use itertools::Itertools;

use crate::audit::{Evidence, Flag, Record, Snapshot};
use crate::launch::losses;
use crate::message::{Blame, Loss, Places, Times};
use crate::service::history;
use crate::slurm::queue::{self, Job, JobName, LiveSettings};
use crate::slurm::report;

/// `None` for anyone but an admin on the controller.
pub(super) fn snapshot() -> Option<Snapshot> {
    history::load(&super::site::state_folder()?.join(history::SNAPSHOT)).ok()
}

/// A job's last report, unless that is of an earlier run or went into its Extra.
pub(super) fn times(job: &Job) -> Option<Times> {
    let times = *report::of_job(job.id, &[&job.comment])?.ok()?.times?;
    job.start_s.is_none_or(|start_s| times.until_ms() >= 1000 * start_s).then_some(times)
}

pub(super) fn recent_ms(job: &Job) -> Option<f64> {
    times(job).map(|it| it.recent_ms).or(job.loss.as_ref().map(|it| it.recent_ms))
}

/// Of a job's last run. The controller's own files name its neighbours even under `PrivateData`.
pub(super) fn loss(name: JobName, job: Option<&Job>) -> Option<Loss> {
    let id = job.map(|job| job.id).or_else(|| plain_id(name))?;
    let running = || snapshot()?.jobs.into_iter().find(|it| it.open.run.job == id);
    let own = match job {
        Some(job) if job.runs() => running().map(|account| account.whole),
        _ => recorded(id),
    };
    let kept = || losses::kept(LiveSettings::ask().ok()?.get("ClusterName")?, id);
    own.filter(|it| !it.all.is_empty()).or_else(|| job.map_or_else(kept, |job| job.loss.clone()))
}

/// For a job that has left the queue.
fn plain_id(name: JobName) -> Option<u32> {
    let JobName::Id(id) = name else {
        let arguments =
            ["--noheader", "--allocations", "--format=JobIDRaw", &format!("--jobs={name}")];
        return queue::ask("sacct", &arguments).ok()?.split_whitespace().next_back()?.parse().ok();
    };
    Some(id)
}

fn recorded(id: u32) -> Option<Loss> {
    let (mut whole, mut run_ms, mut to_ms) = (Loss::default(), 0, 0);
    let take = |record| match record {
        Record::Spell(spell) if spell.run.job == id && !spell.loss.all.is_empty() => {
            if std::mem::replace(&mut run_ms, spell.run.started_ms) != spell.run.started_ms {
                (whole, to_ms) = (Loss::default(), 0);
            }
            // A controller that crashed may have written it twice.
            if std::mem::replace(&mut to_ms, spell.to_ms) <= spell.from_ms {
                whole.add(&spell.loss);
            }
        }
        Record::Located { job, at } if job == id => whole.locate(&at),
        _ => {}
    };
    history::read(&super::site::state_folder()?, &format!("\"job\":{id},"), take).ok()?;
    Some(whole)
}

pub(super) fn cause(blame: Blame) -> &'static str {
    match blame {
        Blame::Shared => "links shared with other jobs",
        Blame::Slow => "slow nodes and links",
        Blame::Order => "rank order",
        Blame::Narrow => "uplinks too narrow for the job alone",
        Blame::Computing => "not the network",
        Blame::Unexplained => "longer exchanges, for no known reason",
    }
}

/// Such as `node a1 or link a-root`.
pub(super) fn places(at: &Places, between: &str) -> String {
    let nodes = at.nodes.iter().map(|name| format!("node {name}"));
    let links = at.links.iter().map(|name| format!("link {name}"));
    nodes.chain(links).chain((at.more > 0).then(|| format!("{} more", at.more))).join(between)
}

pub(super) fn evidence(flag: &Flag) -> String {
    match &flag.evidence {
        Evidence::Jobs { jobs, gbps, due_gbps, among } => {
            let alone = among.nodes.len() + among.links.len() + among.more == 1;
            let doubt = if alone {
                "no other part is left to blame".into()
            } else {
                format!("the cause is {}", places(among, " or "))
            };
            format!(
                "job {} sent at {gbps:.2} Gbit/s at best, against {due_gbps:.2}; {doubt}",
                jobs.iter().join(", ")
            )
        }
        Evidence::Port { gbps, due_gbps } => {
            format!("its ports run at {gbps} Gbit/s, and those of nodes like it at {due_gbps}")
        }
        Evidence::Monitoring { share } => {
            format!(
                "the [health] folder gives its best path {:.0}% of the usual rate",
                100.0 * share
            )
        }
    }
}

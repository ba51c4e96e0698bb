mod circles;
mod words;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use stagger::config::Policy;
use stagger::config::scenario::Scenario;
use stagger::explain::Explanation;
use stagger::input::quoted;
use stagger::service::journal;
use stagger::slurm::queue;
use stagger::slurm::token::Token;

use crate::output::Format;
use crate::site;

/// Say why a job has its nodes, and why it is paced or is not
///
/// An admin on the controller gets the controller's full record. Others get the summary that a
/// running job carries.
#[derive(clap::Args)]
pub struct Args {
    /// A Slurm job id, or with --scenario a job's name
    job: String,
    /// Work it out for this scenario instead
    #[arg(long, value_name = "FILE")]
    scenario: Option<PathBuf>,
    /// As for plan
    #[arg(long, requires = "scenario")]
    policy: Option<Policy>,
    /// Also draw CASSINI's circles, one for each contended link
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
#[serde(tag = "source", rename_all = "lowercase")]
enum Answer {
    /// Computed now.
    Scenario { decision: Explanation },
    /// What the controller wrote down at the time, oldest first.
    Journal { entries: Vec<journal::Entry> },
    /// What the job carries now.
    Job { nodes: String, record: Token },
}

impl Args {
    fn answer(&self) -> Result<Answer> {
        if let Some(file) = &self.scenario {
            let scenario = Scenario::load(file)?;
            let at = scenario.jobs.iter().position(|job| job.name == self.job);
            let at = at.with_context(|| {
                format!("{}: it has no job {}", file.display(), quoted(&self.job))
            })?;
            let plan = stagger::plan::all_at_once(&scenario, self.policy)?;
            let view = plan
                .scheduler
                .view(at as u32)
                .context("the batch's schedule starts that job later")?;
            let name = |id: u32| scenario.jobs[id as usize].name.clone();
            let models = &scenario.cluster.config.models;
            let is_its = |name: &&str| {
                models
                    .get(name)
                    .zip(scenario.jobs[at].model.as_ref())
                    .is_some_and(|(a, b)| std::sync::Arc::ptr_eq(a, b))
            };
            let model = models.names().find(is_its).unwrap_or("none");
            return Ok(Answer::Scenario {
                decision: Explanation::new(&view, model, plan.placings[at].as_ref(), name),
            });
        }
        let id = self.job.parse().ok().with_context(|| {
            format!("{} is no job id; for a scenario's job, give --scenario", quoted(&self.job))
        })?;
        let recorded = site::state_folder().and_then(|folder| journal::of_job(&folder, id).ok());
        if let Some(entries) = recorded.filter(|entries| !entries.is_empty()) {
            return Ok(Answer::Journal { entries });
        }
        match queue::running(Some(id))?.pop() {
            Some(job) => Ok(Answer::Job { nodes: job.nodes, record: job.token }),
            None => bail!(
                "job {id} has no record that you may read: it is untagged, not running, or someone else's"
            ),
        }
    }
}

pub fn main(args: &Args) -> Result<()> {
    let answer = args.answer()?;
    if let Some(file) = &args.svg {
        let decision = match &answer {
            Answer::Scenario { decision } => decision,
            Answer::Journal { entries } => &entries[entries.len() - 1].decision,
            Answer::Job { .. } => {
                bail!("--svg needs the controller's journal, which only its admin may read")
            }
        };
        std::fs::write(file, circles::draw(decision))
            .with_context(|| file.display().to_string())?;
    }
    args.format.print(&answer, |answer| match answer {
        Answer::Scenario { decision } => {
            format!(
                "Computed now from the scenario; this is no record.\n\n{}{}",
                words::placement(decision),
                words::pacing(decision)
            )
        }
        Answer::Journal { entries } => words::record(entries),
        Answer::Job { nodes, record } => words::summary(nodes, record),
    })
}

mod circles;
mod live;
mod slowness;
mod words;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::error::ErrorKind;
use serde::Serialize;
use slowness::Slowness;

use super::output::Format;
use super::standing::Pace;
use crate::base::input::quoted;
use crate::config::Policy;
use crate::launch::job;
use crate::message::{Itinerary, Loss, Token};
use crate::scheduler::explain::Explanation;
use crate::service::journal;
use crate::sim::scenario::Scenario;

/// Say why a job is slow, why it has its nodes, why it is paced or is not, and why it waits or is moved
///
/// An admin on the controller gets the controller's full record. Others get the summary that the
/// job carries.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A Slurm job id, such as 7, 7_1 or 7+1, or with --scenario a job's name [default: the job
    /// in which this runs]
    job: Option<String>,
    /// Work it out for this scenario instead
    #[arg(long, value_name = "FILE", requires = "job")]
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
    Journal { entries: Vec<journal::Entry>, now: Now },
    /// What the job carries now.
    Job { nodes: String, record: Token, now: Now },
    /// A pending job has only its waits and moves.
    Queue { job: String, now: Now },
    /// Of a job that has ended, there may be only what was measured.
    Measured { job: String },
}

#[derive(Serialize)]
struct Whole {
    #[serde(flatten)]
    answer: Answer,
    measured: Option<Slowness>,
}

/// How things stand at this moment.
#[derive(Default, Serialize)]
struct Now {
    /// For a running job that stagger has planned; `status` gives the same.
    pace: Option<Pace>,
    /// Why it has none.
    why: Option<String>,
    measured_ms: Option<f64>,
    #[serde(skip_serializing_if = "Itinerary::is_empty")]
    itinerary: Box<Itinerary>,
    #[serde(skip)]
    token: Option<Box<Token>>,
}

impl Args {
    fn answer(&self) -> Result<(Answer, Option<Loss>)> {
        let Some(name) = self.job.clone().or_else(|| job::id().map(|id| id.to_string())) else {
            let message = "name a job, as in `stagger explain 7`, or run this inside one\n";
            clap::Error::raw(ErrorKind::MissingRequiredArgument, message).exit()
        };
        match &self.scenario {
            Some(file) => Ok((in_scenario(file, &name, self.policy)?, None)),
            None => live::answer(name.parse().ok().with_context(|| {
                format!(
                    "{} is no job id, such as 7, 7_1 or 7+1; for a scenario's job, give --scenario",
                    quoted(&name)
                )
            })?),
        }
    }
}

fn in_scenario(file: &Path, job: &str, policy: Option<Policy>) -> Result<Answer> {
    let scenario = Scenario::load(file)?;
    let at = scenario.jobs.iter().position(|other| other.name == job);
    let at = at.with_context(|| format!("{}: it has no job {}", file.display(), quoted(job)))?;
    let plan = crate::sim::plan::all_at_once(&scenario, policy)?;
    let view =
        plan.scheduler.view(at as u32).context("the batch's schedule starts that job later")?;
    let name = |id: u32| scenario.jobs[id as usize].name.clone();
    let model = scenario.jobs[at].model.as_ref().map_or("none", |model| &model.name);
    let policy = view.job.team.map_or(Policy::STOCK, |_| plan.policy);
    let decision = Explanation::new(&view, model, policy, plan.placings[at].as_ref(), name);
    Ok(Answer::Scenario { decision })
}

pub(super) fn main(args: &Args) -> Result<()> {
    let (answer, loss) = args.answer()?;
    if let Some(file) = &args.svg {
        let decision = match &answer {
            Answer::Scenario { decision } => decision,
            Answer::Journal { entries, .. } => &entries[entries.len() - 1].decision,
            Answer::Queue { .. } => bail!("--svg needs a job that has started"),
            Answer::Job { .. } | Answer::Measured { .. } => {
                bail!("--svg needs the controller's journal, which only its admin may read")
            }
        };
        std::fs::write(file, circles::draw(decision))
            .with_context(|| file.display().to_string())?;
    }
    args.format.print(
        &Whole { answer, measured: loss.map(Slowness::from) },
        |Whole { answer, measured }| {
            let unsplit = || match answer {
                Answer::Journal { now, .. } | Answer::Job { now, .. } if now.pace.is_some() => {
                    slowness::unsplit(now.measured_ms)
                }
                _ => String::new(),
            };
            decided(answer) + &measured.as_ref().map_or_else(unsplit, Slowness::words)
        },
    )
}

fn decided(answer: &Answer) -> String {
    match answer {
        Answer::Scenario { decision } => words::computed(decision),
        Answer::Journal { entries, now } => words::record(entries, now) + &travels(now),
        Answer::Job { nodes, record, now } => words::summary(nodes, record, now) + &travels(now),
        Answer::Queue { job, now } => format!("Job {job} is pending.\n{}", travels(now)),
        Answer::Measured { job } => format!("Job {job} no longer runs under stagger.\n"),
    }
}

fn travels(now: &Now) -> String {
    let sentences = super::itinerary::sentences(&now.itinerary).join("\n");
    if sentences.is_empty() { sentences } else { format!("\n{sentences}\n") }
}

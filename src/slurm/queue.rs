//! Talking to the controller. It goes through Slurm's commands, which authenticate the caller,
//! since libslurm changes with every release.

use std::process::{Command, Stdio};
use std::str::FromStr;
use std::{fmt, io};

use super::{itinerary, loss, report, token};
use crate::message::{Itinerary, Loss, Report, Token};

/// Runs one of Slurm's commands, and returns what it prints.
pub(crate) fn ask(program: &str, arguments: &[&str]) -> io::Result<String> {
    let mut command = Command::new(program);
    // Unix seconds mean the same in every zone.
    command.args(arguments).stdin(Stdio::null()).env("SLURM_TIME_FORMAT", "%s");
    // Such variables set filters and formats.
    let prefix = program.to_uppercase() + "_";
    for (name, _) in std::env::vars_os()
        .filter(|(name, _)| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    {
        command.env_remove(name);
    }
    let output = command
        .output()
        .map_err(|error| io::Error::new(error.kind(), format!("cannot run {program}: {error}")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr).trim().replace(char::is_control, " ");
        return Err(io::Error::other(format!("{program} failed: {said}")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Such as 24.11.5, from any of Slurm's programs.
pub(crate) fn version_of(program: &str) -> io::Result<String> {
    ask(program, &["-V"]).map(|said| said.split_whitespace().last().unwrap_or_default().into())
}

/// Puts a report into its job's Comment or else its Extra. False if neither is free for it.
pub(crate) fn deliver(report: &Report) -> io::Result<bool> {
    // An array's last task has the array's own id, and a first component that of the whole job.
    // Under such an id, a question or an update would reach them all.
    let own = job(JobName::Id(report.job))?.filter(Job::runs);
    let Job { label: id, comment, .. } =
        &own.ok_or_else(|| io::Error::other("the job is not running"))?;
    let shown = ask("scontrol", &["--all", "show", "job", id])?;
    // squeue has no column for Extra in every release. A value ends at the next indented key.
    let field = |name: &str| {
        let rest = shown.split_once(&format!("\n   {name}=")).map_or("", |split| split.1);
        rest.split_once("\n   ").map_or(rest, |split| split.0).trim()
    };
    let update = |name: &str, text: String| {
        ask("scontrol", &["update", &format!("JobId={id}"), &format!("{name}={text}")])
    };
    if let Some(text) = report::written_into(report, comment.trim()) {
        return update("Comment", text).map(|_| true);
    }
    // Before 23.02 there is no such field.
    Ok(report::written_into(report, field("Extra"))
        .is_some_and(|text| update("Extra", text).is_ok()))
}

/// `None` if the job has none, does not run, or is hidden from the caller.
pub(crate) fn token_of(job: u32) -> io::Result<Option<Token>> {
    Ok(news_of(job)?.0)
}

/// The same, and its loss.
pub(crate) fn news_of(job: u32) -> io::Result<(Option<Token>, Option<Loss>)> {
    // A width of 0 is no limit.
    let (format, chosen) = ("--Format=system_comment:0", format!("--jobs={job}"));
    let arguments = ["--noheader", "--all", "--states=RUNNING,CONFIGURING", format, &chosen];
    // An array's own id, and a heterogeneous job's, select their relatives as well.
    let comments = ask("squeue", &arguments)?;
    let token = comments.lines().filter_map(token::find).rfind(|token| token.job == job);
    Ok((token, comments.lines().find_map(|comment| loss::find(comment, job))))
}

/// The settings of the running controller, which need not be those of slurm.conf.
pub(crate) struct LiveSettings(String);

impl LiveSettings {
    pub(crate) fn ask() -> io::Result<Self> {
        ask("scontrol", &["show", "config"]).map(Self)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        let mut pairs = self.0.lines().filter_map(|line| line.split_once('='));
        pairs.find(|pair| pair.0.trim() == key).map(|pair| pair.1.trim())
    }

    /// When its process started, in Unix seconds.
    pub(crate) fn started_s(&self) -> u64 {
        self.get("BOOT_TIME").and_then(|time| time.parse().ok()).unwrap_or(0)
    }
}

/// A job as people name it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobName {
    Id(u32),
    /// `2_1`, a task of an array.
    Task(u32, u32),
    /// `2+1`, a component of a heterogeneous job.
    Component(u32, u32),
}

impl FromStr for JobName {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = |text: &str| text.parse().map(std::num::NonZeroU32::get);
        // A step, such as `2.0` or `2.batch`, stands for its job.
        let text = text.split_once('.').map_or(text, |(job, _)| job).trim();
        Ok(match (text.split_once('_'), text.split_once('+')) {
            (Some((array, task)), _) => Self::Task(id(array)?, task.parse()?),
            (_, Some((first, offset))) => Self::Component(id(first)?, offset.parse()?),
            _ => Self::Id(id(text)?),
        })
    }
}

impl fmt::Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "{id}"),
            Self::Task(array, task) => write!(f, "{array}_{task}"),
            Self::Component(first, offset) => write!(f, "{first}+{offset}"),
        }
    }
}

/// A job in any state, with or without a token.
pub(crate) struct Job {
    pub id: u32,
    /// Its id as squeue shows it, such as `2_1`.
    pub label: String,
    pub state: String,
    /// Why it waits.
    pub reason: String,
    pub partition: String,
    pub account: String,
    pub name: String,
    pub comment: String,
    pub nodes: String,
    pub eligible_s: Option<u64>,
    pub start_s: Option<u64>,
    pub token: Option<Token>,
    pub itinerary: Itinerary,
    pub loss: Option<Loss>,
}

impl Job {
    pub(crate) fn runs(&self) -> bool {
        ["RUNNING", "CONFIGURING"].contains(&self.state.as_str())
    }
}

/// The jobs that the caller may see, of some states, such as `RUNNING,PENDING`.
pub(crate) fn jobs(states: &str) -> io::Result<Vec<Job>> {
    list(&[&format!("--states={states}")])
}

/// `None` if Slurm has forgotten it, never had it, or hides it from the caller.
pub(crate) fn job(name: JobName) -> io::Result<Option<Job>> {
    let listed = match name {
        JobName::Task(..) => list(&["--states=all", "--array", &format!("--jobs={name}")]),
        JobName::Id(id) | JobName::Component(id, _) => {
            list(&["--states=all", &format!("--jobs={id}")])
        }
    };
    let is_it = |job: &Job| name == JobName::Id(job.id) || job.label == name.to_string();
    match listed {
        Err(error) if error.to_string().contains("Invalid job id") => Ok(None),
        listed => Ok(listed?.into_iter().find(is_it)),
    }
}

const COLUMNS: [&str; 12] = [
    "JobID",
    "JobArrayID",
    "State",
    "Reason",
    "Partition",
    "Account",
    "Name",
    "Comment",
    "NodeList",
    "EligibleTime",
    "StartTime",
    "system_comment",
];

fn list(filters: &[&str]) -> io::Result<Vec<Job>> {
    // A job's name and comment may hold any text, so the mark between fields cannot be a fixed one.
    let mark = format!("|{:016x}|", fastrand::u64(..));
    let format = COLUMNS.map(|column| format!("{column}:0{mark}")).join(",");
    let format = format!("--Format={format}");
    let listed = ask("squeue", &[&["--noheader", "--all", &format], filters].concat())?;
    let fields: Vec<&str> =
        listed.split(&mark).map(|field| if field == "(null)" { "" } else { field }).collect();
    let job = |row: &[&str; COLUMNS.len()]| {
        let [id, label, state, reason, partition, account, name, comment, nodes, rest @ ..] = *row;
        let [eligible, start, system_comment] = rest;
        let id = id.trim().parse().map_err(|_| io::Error::other("squeue printed no job id"))?;
        let mut itinerary = itinerary::find(system_comment);
        itinerary.wait.take_if(|_| reason.starts_with("JobHeld"));
        Ok(Job {
            id,
            label: label.into(),
            state: state.into(),
            reason: reason.into(),
            partition: partition.into(),
            account: account.into(),
            name: name.into(),
            comment: comment.into(),
            nodes: nodes.into(),
            eligible_s: eligible.parse().ok(),
            start_s: start.parse().ok(),
            token: token::find(system_comment).filter(|token| token.job == id),
            itinerary,
            loss: loss::find(system_comment, id),
        })
    };
    fields.as_chunks().0.iter().map(job).collect()
}

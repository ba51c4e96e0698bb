//! Talking to the controller. It goes through Slurm's commands, which authenticate the caller,
//! since libslurm changes with every release.

use std::io;
use std::process::{Command, Stdio};

use super::report::Report;
use super::token::Token;

pub struct QueuedJob {
    pub nodes: String,
    pub token: Token,
}

/// Runs one of Slurm's commands, and returns what it prints.
pub fn ask(program: &str, arguments: &[&str]) -> io::Result<String> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null());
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

/// Puts a report into its job's Comment or else its Extra. False if neither is free for it.
pub fn deliver(report: &Report) -> io::Result<bool> {
    // An array's last task has the array's own id, under which an update would reach them all.
    let listed = ask(
        "squeue",
        &[
            "--noheader",
            "--all",
            &format!("--jobs={}", report.job),
            "--states=RUNNING",
            "--format=%A %i",
        ],
    )?;
    let own = listed.lines().find_map(|line| line.strip_prefix(&format!("{} ", report.job)));
    let id = own.ok_or_else(|| io::Error::other("the job is not running"))?.trim();
    let shown = ask("scontrol", &["--all", "show", "job", id])?;
    // squeue has no column for Extra in every release. A value ends at the next indented key.
    let field = |name: &str| {
        let rest = shown.split_once(&format!("\n   {name}=")).map_or("", |split| split.1);
        rest.split_once("\n   ").map_or(rest, |split| split.0).trim()
    };
    let comment = ask("squeue", &["--noheader", "--all", &format!("--jobs={id}"), "--format=%k"])?;
    let update = |name: &str, text: String| {
        ask("scontrol", &["update", &format!("JobId={id}"), &format!("{name}={text}")])
    };
    if let Some(text) =
        report.written_into(Some(comment.trim()).filter(|&text| text != "(null)").unwrap_or(""))
    {
        return update("Comment", text).map(|_| true);
    }
    // Before 23.02 there is no such field.
    Ok(report.written_into(field("Extra")).is_some_and(|text| update("Extra", text).is_ok()))
}

/// The running jobs that have a token and that the caller may see; or just one.
pub fn running(only: Option<u32>) -> io::Result<Vec<QueuedJob>> {
    // A width of 0 is no limit.
    let format = "--Format=JobID:0|,NodeList:0|,system_comment:0";
    let chosen = only.map(|id| format!("--jobs={id}"));
    let arguments = ["--noheader", "--all", "--states=RUNNING,CONFIGURING", format];
    let mut jobs =
        parse(&ask("squeue", &arguments.into_iter().chain(chosen.as_deref()).collect::<Vec<_>>())?);
    // An array's own id, and a heterogeneous job's, select their relatives as well.
    jobs.retain(|job| only.is_none_or(|id| job.token.job == id));
    Ok(jobs)
}

/// Other plugins put line breaks in SystemComment, so a token may be some lines below its job.
fn parse(output: &str) -> Vec<QueuedJob> {
    let mut nodes = "";
    let job = |line| {
        if let [id, list, _] = str::splitn(line, 3, '|').collect::<Vec<_>>()[..]
            && id.starts_with(|c: char| c.is_ascii_digit())
        {
            nodes = list;
        }
        Some(QueuedJob { nodes: nodes.to_owned(), token: Token::find(line)? })
    };
    output.lines().filter_map(job).collect()
}

//! Asking the controller for tokens. It goes through squeue, since libslurm changes with every
//! release.

use std::io;
use std::process::{Command, Stdio};

use super::token::Token;

pub struct QueuedJob {
    pub nodes: String,
    pub token: Token,
}

/// The running jobs that have a token and that the caller may see; or just one.
pub fn running(only: Option<u32>) -> io::Result<Vec<QueuedJob>> {
    let mut squeue = Command::new("squeue");
    // A width of 0 is no limit.
    squeue.args([
        "--noheader",
        "--all",
        "--states=RUNNING,CONFIGURING",
        "--Format=JobID:0|,NodeList:0|,system_comment:0",
    ]);
    squeue.args(only.map(|id| format!("--jobs={id}"))).stdin(Stdio::null());
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_"))
    {
        squeue.env_remove(name);
    }
    let output = squeue
        .output()
        .map_err(|error| io::Error::new(error.kind(), format!("cannot run squeue: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(format!(
            "squeue failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    let mut jobs = parse(&String::from_utf8_lossy(&output.stdout));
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

//! A visit to each node, for its plugin folders and its clock.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use itertools::Itertools;

use super::Level::{Error, Note, Warning};
use super::{Findings, listed};
use crate::base::clock::now;
use crate::base::threads;
use crate::slurm::conf::SlurmFiles;
use crate::slurm::queue::ask;

pub(super) const AT_ONCE: usize = 16;
const ROUND_TRIPS: usize = 8;
/// A slot's margins are a few milliseconds.
const MAX_OFFSET_MS: f64 = 5.0;
/// It reads folders and answers whether each exists, and then reads lines and tells the time.
const SCRIPT: &str = r#"while read -r f && [ -n "$f" ]; do [ -d "$f" ]; echo $?; done; while read -r f; do date +%s%N; done"#;

struct Visit {
    has_folders: bool,
    /// What the node's clock is off by, at the least.
    offset_ms: f64,
}

/// Starts a shell script on a node, with pipes to and from it.
pub(super) fn start_on(node: &str, script: &str, remote_shell: Option<&str>) -> io::Result<Child> {
    let mut command = Command::new("timeout");
    match remote_shell {
        Some(shell) => command.arg("30").args(shell.split_whitespace()).args([node, script]),
        None => command.args([
            "30",
            "srun",
            "--immediate=5",
            "--unbuffered",
            "--time=1",
            "-N1",
            "-n1",
            "--nodelist",
            node,
            "sh",
            "-c",
            script,
        ]),
    };
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
}

fn visit_one(node: &str, folders: &[&str], remote_shell: Option<&str>) -> io::Result<Visit> {
    let mut child = start_on(node, SCRIPT, remote_shell)?;
    let mut input = child.stdin.take().expect("it is piped");
    let mut answers = BufReader::new(child.stdout.take().expect("it is piped")).lines();
    let mut ask = move |line: &str| -> io::Result<f64> {
        writeln!(input, "{line}")?;
        answers
            .next()
            .ok_or(io::ErrorKind::UnexpectedEof)??
            .trim()
            .parse()
            .map_err(io::Error::other)
    };
    let mut talk = move || {
        let missing: f64 = folders.iter().map(|folder| ask(folder)).sum::<io::Result<_>>()?;
        // The node read its clock between our question and its answer.
        let (mut low_ms, mut high_ms) = (f64::NEG_INFINITY, f64::INFINITY);
        for trip in 0..ROUND_TRIPS {
            let asked_ms = now().ms();
            let theirs_ms = ask(if trip == 0 { "\n" } else { "" })? / 1e6;
            (low_ms, high_ms) =
                (low_ms.max(theirs_ms - now().ms()), high_ms.min(theirs_ms - asked_ms));
        }
        Ok(Visit { has_folders: missing == 0.0, offset_ms: low_ms.max(-high_ms).max(0.0) })
    };
    let visit = talk();
    drop(talk);
    child.wait()?;
    visit
}

/// Returns the nodes that it reached.
pub(super) fn visit(
    settings: &SlurmFiles,
    remote_shell: Option<&str>,
    found: &mut Findings,
) -> Vec<String> {
    let folders: Vec<&str> = settings
        .setting("PluginDir")
        .unwrap_or_default()
        .split(':')
        .filter(|f| !f.is_empty())
        .collect();
    let listing =
        ask("sinfo", &["--all", "--noheader", "--Node", "--format=%N %t"]).unwrap_or_default();
    let states: std::collections::BTreeMap<&str, &str> =
        listing.lines().filter_map(|line| line.split_once(' ')).collect();
    // srun would wait for a busy node, and wake one that is powered down.
    let reachable = |node: &&str| remote_shell.is_some() || ["idle", "mix"].contains(&states[node]);
    let (nodes, mut unseen): (Vec<&str>, Vec<&str>) = states.keys().copied().partition(reachable);
    let tries = threads::map(AT_ONCE, &nodes, |&node| {
        visit_one(node, &folders, remote_shell).map(|visit| (node, visit)).map_err(|_| node)
    });
    let (visits, failed): (Vec<_>, Vec<_>) = tries.into_iter().partition_result();
    unseen.extend(failed);
    if let Some(nodes) =
        listed(visits.iter().filter(|visit| !visit.1.has_folders).map(|visit| visit.0))
    {
        let advice = "Install the stagger package there, or create the folder, before Slurm's daemons restart.";
        found.add(
            Error,
            "node-plugin-dir",
            format!("{nodes}: a folder of PluginDir is missing"),
            advice,
        );
    }
    if let Some(nodes) =
        listed(visits.iter().filter(|visit| visit.1.offset_ms > MAX_OFFSET_MS).map(|visit| visit.0))
    {
        let worst_ms = visits.iter().map(|visit| visit.1.offset_ms).fold(0.0, f64::max);
        let problem =
            format!("{nodes}: the clock is off from this host's, by up to {worst_ms:.0} ms");
        found.add(Warning, "clock", problem, "Run NTP or PTP there: slots are in Unix time.");
    }
    if let Some(nodes) = listed(unseen) {
        found.add(
            Note,
            "unvisited",
            format!("{nodes}: busy or out of reach, so not checked"),
            "Use --remote-shell ssh.",
        );
    }
    visits.iter().map(|visit| visit.0.to_owned()).collect()
}

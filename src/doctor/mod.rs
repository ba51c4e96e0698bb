//! Checks of a site's files and of its live cluster. Each finding says what to do.

mod files;
mod live;
mod nodes;

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::Files;
use crate::slurm::{Release, conf, hostlist, queue};

pub struct Options {
    pub slurm_conf: PathBuf,
    /// The program that is to load the plugins, if not the one on the path.
    pub slurmctld: Option<PathBuf>,
    pub live: bool,
    pub visit_nodes: bool,
    /// Runs a script on the node that is named after it; without it, srun.
    pub remote_shell: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
    Note,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub level: Level,
    pub check: &'static str,
    pub problem: String,
    pub advice: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(
        &mut self,
        level: Level,
        check: &'static str,
        problem: impl ToString,
        advice: impl ToString,
    ) {
        self.0.push(Finding {
            level,
            check,
            problem: problem.to_string(),
            advice: advice.to_string(),
        });
    }
}

/// The worst first.
pub fn examine(options: &Options) -> Vec<Finding> {
    let mut found = Findings::default();
    let program = options.slurmctld.as_deref().unwrap_or(Path::new("slurmctld")).to_string_lossy();
    let version = queue::ask(&program, &["-V"])
        .map(|said| said.split_whitespace().last().unwrap_or_default().to_owned());
    let release = version.as_ref().ok().and_then(|version| version.parse::<Release>().ok());
    match conf::settings(&options.slurm_conf, release) {
        Err(error) => found.add(Level::Error, "files", error, "Correct that line."),
        Ok(settings) => {
            let files = Files::load(&options.slurm_conf, release)
                .and_then(|files| files.site(&[]).map(|_| files));
            let advice = "Correct it. Until then the last good files stay in force, or Slurm schedules alone.";
            let files =
                files.inspect_err(|error| found.add(Level::Error, "files", error, advice)).ok();
            files.iter().for_each(|files| files::configuration(files, &mut found));
            let enabled = files::plugins(&settings, &version, &mut found);
            if options.live
                && live::controller(&settings, files.as_ref(), enabled, &mut found)
                && options.visit_nodes
            {
                nodes::visit(&settings, options.remote_shell.as_deref(), &mut found);
            }
        }
    }
    found.0.sort_by_key(|finding| finding.level);
    found.0
}

/// Some names as a short hostlist.
fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Option<String> {
    let mut names: Vec<S> = names.into_iter().collect();
    names.sort_by(|a, b| hostlist::natural_order(a.as_ref(), b.as_ref()));
    names.dedup_by(|a, b| a.as_ref() == b.as_ref());
    (!names.is_empty()).then(|| hostlist::compress(names).chars().take(400).collect())
}

//! Checks of a site's files and of its live cluster. Each finding says what to do.

mod backfill;
mod cables;
mod files;
pub(crate) mod in_force;
mod live;
mod measured;
mod modes;
mod nodes;
pub(crate) mod notices;
mod topology;

use std::path::{Path, PathBuf};

use in_force::InForce;
use serde::Serialize;

use crate::base::hostlist;
use crate::slurm::Release;
use crate::slurm::conf::{self, SlurmFiles};
use crate::slurm::queue::{self, LiveSettings};
use crate::slurm::site::Files;

pub(crate) struct Options {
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
pub(crate) enum Level {
    Error,
    Warning,
    Note,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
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

#[derive(Serialize)]
pub(crate) struct Report {
    /// The worst first.
    pub findings: Vec<Finding>,
    /// `None` if slurm.conf cannot be read.
    pub in_force: Option<InForce>,
}

pub(crate) fn examine(options: &Options) -> Report {
    let mut found = Findings::default();
    let program = options.slurmctld.as_deref().unwrap_or(Path::new("slurmctld")).to_string_lossy();
    let version = queue::version_of(&program);
    let release = version.as_ref().ok().and_then(|version| version.parse::<Release>().ok());
    let settings = conf::settings(&options.slurm_conf, release)
        .inspect_err(|error| found.add(Level::Error, "files", error, "Correct that line."));
    let in_force = settings.ok().map(|settings| {
        let files = Files::load(&options.slurm_conf, release)
            .and_then(|files| files.site(&[]).map(|_| files));
        let cure = || cure(&options.slurm_conf, release);
        let mut files =
            files.inspect_err(|error| found.add(Level::Error, "files", error, cure())).ok();
        let follows = release >= Some(Release::LIVE);
        let live = options.live.then(|| ask(&mut found)).flatten();
        if let Some(files) = files.as_mut().filter(|_| live.is_some()) {
            live::topology(files, follows, &mut found);
        }
        files.iter().for_each(|files| files::configuration(files, follows, &mut found));
        files.iter().for_each(|files| measured::token_file(files, &mut found));
        files::plugins(&settings, &version, &mut found);
        let live = live.map(|live| cluster(options, &settings, &live, &mut found));
        let in_force = live.unwrap_or_else(|| InForce::as_written(&options.slurm_conf));
        modes::check(&in_force, files.as_ref(), &mut found);
        in_force
    });
    found.0.sort_by_key(|finding| finding.level);
    Report { findings: found.0, in_force }
}

/// For a broken file, which is either one of Slurm's own or not.
fn cure(slurm_conf: &Path, release: Option<Release>) -> &'static str {
    if SlurmFiles::load(slurm_conf, release).is_ok() {
        "Correct it. Until then the last good files stay in force, or Slurm schedules alone."
    } else {
        "Correct it before any reconfigure or restart: slurmctld itself may exit on this file."
    }
}

/// `None` if the controller does not answer.
fn ask(found: &mut Findings) -> Option<LiveSettings> {
    let advice = "Start slurmctld, or check only the files with --offline.";
    LiveSettings::ask()
        .inspect_err(|error| found.add(Level::Error, "controller", error, advice))
        .ok()
}

fn cluster(
    options: &Options,
    settings: &SlurmFiles,
    live: &LiveSettings,
    found: &mut Findings,
) -> InForce {
    live::settings(settings, live, found);
    backfill::check(live, found);
    let in_force = InForce::once_started(&options.slurm_conf, live);
    modes::activity(&in_force, found);
    if in_force.plugin == in_force::Plugin::AtWork {
        measured::check(live, found);
        if in_force.config.as_ref().is_none_or(|config| config.controller.report_s.get() > 0) {
            backfill::check_reports(live, found);
        }
    }
    if options.visit_nodes {
        let remote_shell = options.remote_shell.as_deref();
        let visited = nodes::visit(settings, remote_shell, found);
        if let Some(config) = in_force.config.as_ref().filter(|config| config.yields_anywhere()) {
            let nodes: Vec<&str> = visited.iter().map(String::as_str).collect();
            notices::check(&nodes, config.yielding.port.get(), remote_shell, found);
        }
    }
    in_force
}

/// The controller's folder in /proc, if it runs on this host.
fn process(live: &LiveSettings) -> Option<PathBuf> {
    let pid: u32 =
        std::fs::read_to_string(live.get("SlurmctldPidFile")?).ok()?.trim().parse().ok()?;
    let folder = Path::new("/proc").join(pid.to_string());
    std::fs::read_to_string(folder.join("comm")).ok()?.starts_with("slurmctld").then_some(folder)
}

/// Some names as a short hostlist.
fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Option<String> {
    let mut names: Vec<S> = names.into_iter().collect();
    names.sort_by(|a, b| hostlist::natural_order(a.as_ref(), b.as_ref()));
    names.dedup_by(|a, b| a.as_ref() == b.as_ref());
    (!names.is_empty()).then(|| hostlist::compress(names).chars().take(400).collect())
}

//! Where a job stands with stagger now. `status` and `explain` both ask here, so they agree.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use serde::Serialize;
use stagger_gate::Slot;

use crate::base::clock::now;
use crate::base::hostlist;
use crate::base::input::quoted;
use crate::config::{Config, Ground, Mode};
use crate::doctor::in_force::{InForce, Plugin};
use crate::message::{Fallback, ReportNote, Token};
use crate::pace::{NoYield, Reason};
use crate::profile::{AUTO, bare};
use crate::scheduler::explain::Explanation;
use crate::service::journal::{self, Entry};
use crate::slurm::queue::Job;
use crate::slurm::site::Files;
use crate::slurm::tag;

/// How a job really runs.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Pace {
    pub slot: Option<Slot>,
    pub predicted_ms: u32,
    pub unpaced_ms: u32,
    pub reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_yield: Option<NoYield>,
}

impl Pace {
    pub(super) fn of_token(token: &Token) -> Self {
        let Token { predicted_ms, unpaced_ms, reason, no_yield, .. } = *token;
        match token.until_ms().filter(|_| token.lease.is_some() || reason == Reason::Yields) {
            Some(until_ms) if until_ms < now().whole_ms() => Self::free(Reason::Lapsed, unpaced_ms),
            None if matches!(reason, Reason::Observed | Reason::Paused) => {
                Self::free(reason, unpaced_ms)
            }
            _ => Self {
                slot: token.lease.map(|lease| lease.slot),
                predicted_ms,
                unpaced_ms,
                reason,
                no_yield,
            },
        }
    }

    pub(super) fn of_decision(decision: &Explanation) -> Self {
        let [predicted_ms, unpaced_ms] =
            [decision.predicted_ms, decision.unpaced_ms].map(|ms| ms.round() as u32);
        if decision.observed {
            return Self::free(Reason::Observed, unpaced_ms);
        }
        let Explanation { slot, reason, no_yield, .. } = *decision;
        Self { slot, predicted_ms, unpaced_ms, reason, no_yield }
    }

    /// A running job's token is kept up to date, and the journal only hears of a new slot or
    /// reason. But an observed job's token has no plan, so for that the journal is all there is.
    pub(super) fn of_running(job: &Job, last: Option<&Entry>, site: &Site) -> Option<Self> {
        let carried = job.token.as_ref().map(Self::of_token);
        match observation(job, last, site) {
            Some(decision) => Some(Self::of_decision(decision)),
            None => carried,
        }
    }

    fn free(reason: Reason, unpaced_ms: u32) -> Self {
        Self { slot: None, predicted_ms: unpaced_ms, unpaced_ms, reason, no_yield: None }
    }
}

/// The journal's last word on a job, if the job is still observed.
pub(super) fn observation<'a>(
    job: &Job,
    last: Option<&'a Entry>,
    site: &Site,
) -> Option<&'a Explanation> {
    let last = last.filter(|entry| entry.decision.observed && is_of_this_run(job, entry))?;
    let observed = match &job.token {
        Some(token) => token.reason == Reason::Observed,
        None => matches!(site.absence(job), Absence::Observed),
    };
    observed.then_some(&last.decision)
}

/// A job keeps its id when it is requeued. Its start time would not do as the line between two
/// runs, since Slurm moves that forward once its nodes have booted.
pub(super) fn is_of_this_run(job: &Job, entry: &Entry) -> bool {
    job.eligible_s.is_none_or(|eligible_s| entry.time_ms / 1000 >= eligible_s)
}

/// The last entry of each job, in one pass. It is empty where the caller may not read the journal.
pub(super) fn last_entries() -> BTreeMap<u32, Entry> {
    let Some(folder) = super::site::state_folder() else { return BTreeMap::new() };
    journal::entries(&folder)
        .filter_map(|entry| Some((entry.decision.job.parse().ok()?, entry)))
        .collect()
}

/// Why a running job carries no record.
pub(super) enum Absence {
    Untagged,
    /// With the known names that are like it.
    UnknownModel(String, Vec<String>),
    NotAtWork(String),
    Paused,
    Observed,
    NoSwitch,
    Unexplained,
}

/// What this caller can learn about the cluster.
pub(super) struct Site {
    pub in_force: InForce,
    built_in: Config,
    site: LazyCell<Option<crate::config::Site>>,
}

impl Site {
    pub(super) fn find() -> anyhow::Result<Self> {
        Ok(Self {
            in_force: InForce::find(),
            built_in: Config::parse("", "stagger.toml".as_ref())?,
            site: LazyCell::new(|| Files::of_cluster(Files::load).ok()?.site(&[]).ok()),
        })
    }

    fn config(&self) -> &Config {
        self.in_force.config.as_ref().unwrap_or(&self.built_in)
    }

    /// By its tag, or else by a rule.
    pub(super) fn model(&self, job: &Job) -> Option<String> {
        let by_rule = || self.config().model_by_rule(&job.partition, &job.account, &job.name);
        tag::model(&job.comment).or_else(|| by_rule().map(|name| bare(name).to_ascii_lowercase()))
    }

    pub(super) fn absence(&self, job: &Job) -> Absence {
        if matches!(self.in_force.plugin, Plugin::Off | Plugin::Stopped) {
            return Absence::NotAtWork(self.in_force.describe());
        }
        let Some(model) = self.model(job) else { return Absence::Untagged };
        let models = &self.config().models;
        if model != AUTO && models.get(&model).is_none() {
            let start: String = model.chars().take(3).collect();
            let like = |name: &&str| name.starts_with(&start) || model.contains(*name);
            let like = models.names().filter(like).take(5).map(String::from).collect();
            return Absence::UnknownModel(model, like);
        }
        match self.in_force.mode_in(&job.partition) {
            Some(Mode::Paused) => Absence::Paused,
            _ if self.is_off_switch(job) => Absence::NoSwitch,
            Some(Mode::Observe) => Absence::Observed,
            _ => Absence::Unexplained,
        }
    }

    fn is_off_switch(&self, job: &Job) -> bool {
        let Some(site) = &*self.site else { return false };
        if matches!(site.ground(&job.partition), Ground::Unknown) {
            return true;
        }
        let tree = &site.cluster.fabric.tree;
        hostlist::expand(&job.nodes).is_ok_and(|nodes| nodes.iter().any(|n| tree.node(n).is_none()))
    }

    /// Why stagger does nothing for a running job that carries no record.
    pub(super) fn why(&self, job: &Job) -> String {
        let blind = match self.in_force.config {
            Some(_) => "",
            None => {
                " (this host has no usable stagger.toml, so the site's own models and rules were not checked)"
            }
        };
        match self.absence(job) {
            Absence::Untagged => {
                format!("it is untagged: its comment has no word such as model:{AUTO}, and no rule gives it a model{blind}")
            }
            Absence::UnknownModel(model, like) => {
                let names: Vec<String> = like.into_iter().map(|name| format!("model:{name}, ")).collect();
                format!(
                    "its model {} is unknown{blind}; use {}model:{AUTO} or a name from `stagger profile list`",
                    quoted(&model),
                    names.concat()
                )
            }
            Absence::NotAtWork(how) => how.trim_end_matches('.').into(),
            Absence::Paused => Reason::Paused.describe().into(),
            Absence::Observed => Reason::Observed.describe().into(),
            Absence::NoSwitch => "it has a node that is on no switch of a tree or block topology".into(),
            Absence::Unexplained => {
                "the controller has not written one; a new tag takes up to a minute, and after that an admin's `stagger doctor` can say why".into()
            }
        }
    }
}

/// Why a job does not run as its tag says.
pub(super) fn misfit(why: &str) -> String {
    format!("It runs as model:auto: {}.", super::output::plain(why))
}

/// What stagger left undone for a job, in whole sentences.
pub(super) fn notes(
    fallback: Option<Fallback>,
    report: Option<ReportNote>,
) -> impl Iterator<Item = String> {
    let nodes = fallback.map(|cause| format!("Slurm chose its nodes: {}.", cause.describe()));
    let report =
        report.map(|note| format!("Its report was not taken as sent: {}.", note.describe()));
    nodes.into_iter().chain(report)
}

//! The scheduler as slurmctld meets it: jobs by id, comment and hostlist.
//!
//! Slurm's job table is the truth. A sync walks it, adopts the jobs that are new here with the
//! slots that their tokens hold, drops those that are gone, and brings every token up to date.
//! Nothing here does I/O.

mod publish;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::config::{Cluster, Policy};
use crate::fabric::NodeId;
use crate::input::quoted;
use crate::profile::Model;
use crate::scheduler::{Candidate, JobId, Placing, Scheduler, Source};
use crate::slurm::token::{self, Choice, Token};
use crate::slurm::{tag, variables};

/// The longest between two syncs, and so the longest that a suspend or a resize goes unnoticed.
const SYNC_MS: u64 = 5000;
const MAX_UNKNOWN_MODELS: usize = 1000;

/// A job as Slurm has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct SlurmJob<'a> {
    pub id: JobId,
    pub comment: &'a str,
    pub system_comment: &'a str,
    pub nodes: &'a str,
    pub suspended: bool,
}

/// What the shim is to change in a job.
#[derive(Debug, Default)]
pub struct Edits {
    pub system_comment: Option<String>,
    pub variables: Vec<(&'static str, String)>,
}

impl Edits {
    fn token(job: SlurmJob, text: Option<&str>) -> Self {
        let comment = token::replace(job.system_comment, text);
        Self {
            system_comment: (comment != job.system_comment).then_some(comment),
            ..Self::default()
        }
    }
}

/// A model by the name in a job's tag.
#[derive(Clone)]
pub struct Tag {
    pub name: String,
    pub model: Arc<Model>,
}

struct Tracked {
    /// As they were when the job was adopted.
    comment: String,
    nodes: String,
    model: Option<String>,
    choice: Option<Choice>,
    published: Option<publish::Published>,
    seen: bool,
}

pub struct Controller {
    pub scheduler: Scheduler,
    jobs: FxHashMap<JobId, Tracked>,
    /// Slurm starts a job, if at all, right after it has chosen its nodes.
    last_placing: Option<Placing>,
    unknown_models: FxHashSet<String>,
    synced_ms: u64,
    synced_revision: u64,
}

impl Controller {
    /// It knows no jobs until its first sync.
    pub fn new(cluster: Cluster) -> Self {
        Self {
            scheduler: Scheduler::new(Arc::new(cluster)),
            jobs: FxHashMap::default(),
            last_placing: None,
            unknown_models: FxHashSet::default(),
            synced_ms: 0,
            synced_revision: 0,
        }
    }

    pub fn tag(&mut self, comment: &str) -> Option<Tag> {
        #[cfg(feature = "fault-injection")]
        assert!(!comment.contains("stagger:panic"), "a job's comment asked for it");
        let name = tag::model(comment)?;
        let model = self.scheduler.cluster().config.models.get(&name).cloned();
        if model.is_none()
            && self.unknown_models.len() < MAX_UNKNOWN_MODELS
            && self.unknown_models.insert(name.clone())
        {
            log::info!("unknown model {}: its jobs are scheduled as usual", quoted(&name));
        }
        Some(Tag { name, model: model? })
    }

    /// Whether it has anything to say about this job's nodes, with or without stock's choice.
    pub fn steers(&mut self, comment: &str, stock_asked: bool) -> bool {
        let fast_path = self.scheduler.cluster().config.policy == Policy::STAGGER
            && self.scheduler.cluster().config.placement.fast_path;
        self.scheduler.cluster().config.policy != Policy::SLURM
            && (stock_asked || fast_path)
            && self.tag(comment).is_some()
    }

    pub fn placed(&mut self, placing: Placing) {
        self.last_placing = Some(placing);
    }

    pub fn start(&mut self, job: SlurmJob, now_ms: u64) -> Edits {
        let placing = self.last_placing.take();
        let removal = self.end(job);
        let tag = self.tag(job.comment);
        let Some(nodes) = self.nodes(job, tag.as_ref()) else { return removal };
        self.scheduler.start(job.id, crate::scheduler::Request { model: tag.as_ref().map(|tag| &*tag.model), policy: self.scheduler.cluster().config.policy }, &nodes);

        let same_nodes = |placing: &Placing| {
            let chosen = &placing.candidates[placing.chosen].nodes;
            chosen.len() == nodes.len()
                && nodes.iter().all(|node| chosen.binary_search(node).is_ok())
        };
        let placing = placing.filter(same_nodes);
        self.track(job, tag, placing.as_ref().map(choice));
        let Some(token) = self.token(job.id, now_ms) else { return removal };
        let variables = variables::of_job(&token, token.order.as_deref().unwrap_or(job.nodes));
        Edits { variables, ..self.publish(job, token) }
    }

    pub fn end(&mut self, job: SlurmJob) -> Edits {
        self.forget(job.id);
        Edits::token(job, None)
    }

    pub fn sync_due(&self, now_ms: u64) -> bool {
        let every_ms = SYNC_MS.min(self.lease_ms() / 8);
        self.scheduler.revision() != self.synced_revision
            || now_ms.abs_diff(self.synced_ms) >= every_ms
    }

    pub fn begin_sync(&mut self) {
        self.jobs.values_mut().for_each(|tracked| tracked.seen = false);
    }

    /// One running or suspended job of a sync.
    pub fn sync(&mut self, job: SlurmJob, now_ms: u64) -> Edits {
        if job.suspended {
            // It loses its slot, and keeps its token for the rank order.
            self.forget(job.id);
            let paced = Token::find(job.system_comment).filter(|token| token.lease.is_some());
            let freed = paced.map(|token| {
                Token { lease: None, reason: crate::phase::Reason::Undecided, ..token }.text()
            });
            return freed.map(|text| Edits::token(job, Some(&text))).unwrap_or_default();
        }
        let current =
            |tracked: &&mut Tracked| tracked.comment == job.comment && tracked.nodes == job.nodes;
        match self.jobs.get_mut(&job.id).filter(current) {
            Some(tracked) => tracked.seen = true,
            None => self.adopt(job),
        }
        match self.jobs.get(&job.id) {
            Some(tracked) if tracked.model.is_some() => self.refresh(job, now_ms),
            _ => Edits::token(job, None),
        }
    }

    /// Drops the jobs that the sync did not mention.
    pub fn finish_sync(&mut self, now_ms: u64) {
        self.synced_ms = now_ms;
        self.synced_revision = self.scheduler.revision();
        self.jobs.retain(|&id, tracked| {
            if !tracked.seen {
                self.scheduler.end(id);
            }
            tracked.seen
        });
    }

    fn adopt(&mut self, job: SlurmJob) {
        self.forget(job.id);
        let tag = self.tag(job.comment);
        let Some(nodes) = self.nodes(job, tag.as_ref()) else { return self.track(job, None, None) };
        let token = Token::find(job.system_comment).filter(|token| token.job == job.id);

        // A job that has shrunk keeps the order of the nodes that it still has.
        let tree = &self.scheduler.cluster().fabric.tree;
        let mut order = token
            .as_ref()
            .and_then(|token| tree.resolve(token.order.as_ref()?).ok())
            .unwrap_or_default();
        let mut missing: FxHashSet<NodeId> = nodes.iter().copied().collect();
        order.retain(|node| missing.remove(node));
        let order = if missing.is_empty() { order } else { nodes };

        let held = token.as_ref().and_then(|token| Some((token.lease?.slot, token.beat_ms)));
        self.scheduler.adopt(job.id, crate::scheduler::Request { model: tag.as_ref().map(|tag| &*tag.model), policy: self.scheduler.cluster().config.policy }, order, held);
        self.track(job, tag, token.and_then(|token| token.choice));
    }

    /// `None` for a job that cannot matter, or that has a node outside the topology.
    fn nodes(&self, job: SlurmJob, tag: Option<&Tag>) -> Option<Vec<NodeId>> {
        let nodes = self.scheduler.cluster().fabric.tree.resolve(job.nodes).ok()?;
        (nodes.len() >= if tag.is_some() { 1 } else { 2 }).then_some(nodes)
    }

    fn track(&mut self, job: SlurmJob, tag: Option<Tag>, choice: Option<Choice>) {
        let (comment, nodes) = (job.comment.to_owned(), job.nodes.to_owned());
        let model = tag.map(|tag| tag.name);
        self.jobs
            .insert(job.id, Tracked { comment, nodes, model, choice, published: None, seen: true });
    }

    fn forget(&mut self, id: JobId) {
        self.jobs.remove(&id);
        self.scheduler.end(id);
    }

    fn lease_ms(&self) -> u64 {
        1000 * u64::from(self.scheduler.cluster().config.controller.lease_s.get())
    }
}

fn choice(placing: &Placing) -> Choice {
    let cost = |candidate: &Candidate| {
        candidate.appraisal.map(|appraisal| publish::rounded(appraisal.cost))
    };
    let chosen = &placing.candidates[placing.chosen];
    Choice {
        candidates: placing.candidates.len(),
        best_fit: chosen.source != Source::Alternative,
        cost: cost(chosen),
        best_fit_cost: placing
            .candidates
            .iter()
            .find(|other| other.source != Source::Alternative)
            .and_then(cost),
    }
}

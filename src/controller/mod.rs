//! The scheduler as slurmctld meets it: jobs by id, comment and hostlist.
//!
//! Slurm's job table is the truth. A sync walks it, adopts the jobs that are new here with the
//! slots that their tokens hold, drops those that are gone, and brings every token up to date.
//! Nothing here does I/O; [`crate::service`] does it, on the worker's thread.

mod learned;
mod metrics;
mod placing;
mod priority;
mod publish;
mod terms;

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub use learned::{Learned, LearnedProfile};
pub use metrics::Metrics;
pub use placing::{SlurmNode, SlurmOffer};
pub use publish::Decision;

use crate::config::Site;
use crate::fabric::NodeId;
use crate::phase::Reason;
use crate::scheduler::{JobId, Placing, Request, Scheduler};
use crate::slurm::token::{self, Choice, Token};
use crate::slurm::variables;
use terms::Terms;

/// The longest between two syncs, and so the longest that a report or a resize goes unnoticed.
const SYNC_MS: u64 = 2000;
/// After the first change to what a job says about itself, the next is heard no sooner than this.
const QUIET_MS: u64 = 50_000;

/// A job as Slurm has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct SlurmJob<'a> {
    pub id: JobId,
    pub user: u32,
    pub partition: &'a str,
    pub account: &'a str,
    pub name: &'a str,
    pub comment: &'a str,
    pub extra: &'a str,
    pub system_comment: &'a str,
    pub nodes: &'a str,
    /// What it asked for on each node, such as `gres:gpu:8`.
    pub shape: &'a str,
    pub min_nodes: u32,
    /// The GPUs that it asked for, if it left their nodes open.
    pub gpus: u32,
    /// 0 if it has none.
    pub limit_s: u32,
    pub waited_s: u32,
    /// It has a say in its own nodes.
    pub pinned: bool,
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

#[derive(Default)]
struct Tracked {
    topology: usize,
    /// As they were when the job was last adopted; `words` is a hash of all that its owner can set.
    nodes: String,
    words: u64,
    /// When they last changed.
    spoke_ms: Option<u64>,
    /// The files have changed since.
    outdated: bool,
    seen: bool,
    terms: Option<Terms>,
    choice: Option<Choice>,
    published: Option<publish::Published>,
    /// When it first had a slot, until it reports that it has a gate.
    unconfirmed_since_ms: Option<u64>,
}

pub struct Controller {
    site: Site,
    /// By topology.
    pub schedulers: Vec<Option<Scheduler>>,
    pub learned: Learned,
    pub metrics: Metrics,
    /// For the journal.
    pub decisions: std::collections::VecDeque<Decision>,
    jobs: FxHashMap<JobId, Tracked>,
    /// Slurm starts a job, if at all, right after it has chosen its nodes.
    last_placing: Option<Placing>,
    /// By node, the run time that `sjf-bco` has given it.
    worked_s: FxHashMap<String, f64>,
    fits: priority::Fits,
    unknown_models: FxHashSet<String>,
    synced_ms: u64,
    synced_revision: u64,
}

fn words(job: SlurmJob) -> u64 {
    FxBuildHasher.hash_one([job.comment, job.extra, job.partition, job.account, job.name])
}

fn schedulers(site: &Site) -> Vec<Option<Scheduler>> {
    site.clusters.iter().map(|cluster| cluster.clone().map(Scheduler::new)).collect()
}

impl Controller {
    /// It knows no jobs until its first sync.
    pub fn new(site: Site, learned: Learned) -> Self {
        Self {
            schedulers: schedulers(&site),
            site,
            learned,
            metrics: Metrics::default(),
            decisions: Default::default(),
            jobs: FxHashMap::default(),
            last_placing: None,
            worked_s: FxHashMap::default(),
            fits: Default::default(),
            unknown_models: FxHashSet::default(),
            synced_ms: 0,
            synced_revision: 0,
        }
    }

    /// New files. A sync must follow at once.
    pub fn reload(&mut self, site: Site) {
        (self.schedulers, self.site) = (schedulers(&site), site);
        (self.last_placing, self.fits) = Default::default();
        self.jobs.values_mut().for_each(|tracked| tracked.outdated = true);
    }

    pub fn start(&mut self, job: SlurmJob, now_ms: u64) -> Edits {
        let placing = self.last_placing.take();
        let removal = self.end(job);
        let Some(nodes) = self.track(job, Tracked::default(), now_ms) else { return removal };
        self.book_work(job, &nodes);
        let tracked = self.jobs.get_mut(&job.id).expect("it was just tracked");
        let scheduler = self.schedulers[tracked.topology].as_mut().expect("it has nodes there");

        let observed = tracked.terms.as_ref().is_some_and(|terms| terms.policy.observed);
        let sorted =
            |nodes: &[NodeId]| nodes.iter().copied().collect::<std::collections::BTreeSet<_>>();
        let is_its = |placing: &Placing| match &placing.offer.stock {
            Some(stock) if observed => sorted(stock) == sorted(&nodes),
            _ => sorted(&placing.candidates[placing.chosen].nodes) == sorted(&nodes),
        };
        let placing = placing.filter(is_its);
        scheduler.start(job.id, request(&tracked.terms), &nodes);
        tracked.choice = placing.as_ref().filter(|_| !observed).map(publish::choice);
        let Some(token) = self.token(job.id, now_ms) else { return removal };
        let variables = variables::of_job(&token, token.order.as_deref().unwrap_or(job.nodes));
        let edits = self.publish(job, token, Some(placing), now_ms);
        if observed { removal } else { Edits { variables, ..edits } }
    }

    pub fn end(&mut self, job: SlurmJob) -> Edits {
        self.forget(job.id);
        Edits::token(job, None)
    }

    fn revision(&self) -> u64 {
        self.schedulers.iter().flatten().map(Scheduler::revision).sum()
    }

    pub fn sync_due(&self, now_ms: u64) -> bool {
        let every_ms = SYNC_MS.min(self.lease_ms() / 8);
        self.revision() != self.synced_revision || now_ms.abs_diff(self.synced_ms) >= every_ms
    }

    pub fn begin_sync(&mut self) {
        self.jobs.values_mut().for_each(|tracked| tracked.seen = false);
    }

    /// One running or suspended job of a sync.
    pub fn sync(&mut self, job: SlurmJob, now_ms: u64) -> Edits {
        if job.suspended {
            self.forget(job.id);
            return publish::withdraw(job, Reason::Undecided);
        }
        let confirm_ms = 1000 * u64::from(self.site.config.controller.confirm_s.get());
        let stands = |tracked: &&mut Tracked| {
            let quiet =
                tracked.spoke_ms.is_some_and(|spoke_ms| now_ms.abs_diff(spoke_ms) < QUIET_MS);
            let speaks = tracked.words != words(job) && !quiet;
            let paced = tracked.terms.as_ref().is_some_and(|terms| terms.idle.is_none());
            let silent =
                tracked.unconfirmed_since_ms.is_some_and(|since| now_ms > since + confirm_ms);
            !(tracked.outdated || tracked.nodes != job.nodes || speaks || paced && silent)
        };
        match self.jobs.get_mut(&job.id).filter(stands) {
            Some(tracked) => tracked.seen = true,
            None => self.adopt(job, now_ms),
        }
        self.refresh(job, now_ms)
    }

    /// Drops the jobs that the sync did not mention.
    pub fn finish_sync(&mut self, now_ms: u64) {
        (self.synced_ms, self.synced_revision) = (now_ms, self.revision());
        let gone = self.jobs.iter().filter(|(_, tracked)| !tracked.seen).map(|(&id, _)| id);
        for id in gone.collect::<Vec<_>>() {
            self.forget(id);
        }
    }

    fn adopt(&mut self, job: SlurmJob, now_ms: u64) {
        let token = Token::find(job.system_comment).filter(|token| token.job == job.id);
        let mut before = self.forget(job.id).unwrap_or_else(|| Tracked {
            choice: token.as_ref().and_then(|token| token.choice),
            words: words(job),
            ..Tracked::default()
        });
        if before.words != words(job) {
            before.spoke_ms = Some(now_ms);
        }
        before.published.iter_mut().for_each(publish::Published::outdate);
        let Some(nodes) = self.track(job, before, now_ms) else { return };
        let tracked = &self.jobs[&job.id];
        let scheduler = self.schedulers[tracked.topology].as_mut().expect("it has nodes there");

        // A job that has shrunk keeps the order of the nodes that it still has.
        let tree = &scheduler.cluster().fabric.tree;
        let order = token.as_ref().and_then(|token| tree.resolve(token.order.as_ref()?).ok());
        let (mut order, mut missing) =
            (order.unwrap_or_default(), FxHashSet::from_iter(nodes.clone()));
        order.retain(|node| missing.remove(node));
        let held = token.and_then(|token| Some((token.lease?.slot, token.beat_ms)));
        scheduler.adopt(
            job.id,
            request(&tracked.terms),
            if missing.is_empty() { order } else { nodes },
            held,
        );
    }

    /// Notes a job, on top of what was known of it. Returns its nodes, unless it cannot matter or
    /// has a node outside its topology.
    fn track(&mut self, job: SlurmJob, mut tracked: Tracked, now_ms: u64) -> Option<Vec<NodeId>> {
        let topology = self.site.topology_of(job.partition);
        let cluster = self.site.clusters[topology].clone();
        let nodes =
            cluster.as_ref().and_then(|cluster| cluster.fabric.tree.resolve(job.nodes).ok());
        let nodes = nodes.filter(|nodes| !nodes.is_empty());
        let terms = cluster.zip(nodes.as_ref()).and_then(|(cluster, nodes)| {
            self.running_terms(
                job,
                (nodes.len(), cluster.fabric.node_gbps(nodes)),
                &mut tracked,
                now_ms,
            )
        });
        let matters = |nodes: &Vec<NodeId>| terms.is_some() || nodes.len() > 1;
        let nodes = nodes.filter(matters);
        let (words, list) = (words(job), job.nodes.to_owned());
        let tracked =
            Tracked { topology, nodes: list, words, outdated: false, seen: true, terms, ..tracked };
        self.jobs.insert(job.id, tracked);
        nodes
    }

    fn forget(&mut self, id: JobId) -> Option<Tracked> {
        self.schedulers.iter_mut().flatten().for_each(|scheduler| scheduler.end(id));
        self.jobs.remove(&id)
    }

    fn lease_ms(&self) -> u64 {
        1000 * u64::from(self.site.config.controller.lease_s.get())
    }
}

fn request(terms: &Option<Terms>) -> Request<'_> {
    terms
        .as_ref()
        .map_or(Request { model: None, policy: crate::config::Policy::SLURM }, Terms::request)
}

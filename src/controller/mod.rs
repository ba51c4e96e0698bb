//! The scheduler as slurmctld meets it: jobs by id, comment and hostlist.
//!
//! Slurm's job table is the truth, and [`sync`] keeps up with it. Nothing here does I/O;
//! [`crate::service`] does it, on the worker's thread.

mod fits;
mod learned;
mod metrics;
mod moves;
mod passage;
mod placing;
mod priority;
mod publish;
mod sightings;
mod starting;
mod stays;
mod sync;
mod terms;
mod waits;

use std::hash::BuildHasher;
use std::time::Duration;

pub use learned::Learned;
pub(crate) use learned::{Forgetting, LearnedProfile};
pub(crate) use metrics::{InForce, Metrics};
pub use moves::{Deed, SlurmMove, Whereabouts};
use placing::LastOffer;
pub use placing::{SlurmNode, SlurmOffer};
pub(crate) use publish::Decision;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
pub use stays::SlurmRun;
use terms::Terms;

use crate::audit;
use crate::base::time::UnixTime;
use crate::config::{Ground, Site};
use crate::fabric::NodeId;
use crate::message::{Choice, Fallback};
use crate::pace::JobId;
use crate::place::TRIAL;
use crate::profile::Yardstick;
use crate::scheduler::{Outlook, Request, Scheduler};
use crate::slurm::{itinerary, token};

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
    /// Its `--segment`, or 0. It is known only at an offer and at the start.
    pub segment: u32,
    /// Its nodes in the order in which Slurm numbers its tasks, if that is another. It is known only
    /// at the start.
    pub task_order: &'a str,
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
    fn comment(text: String) -> Self {
        Self { system_comment: Some(text), ..Self::default() }
    }

    /// Those of `event`, which sees the job with `comment` as its SystemComment, if there is one.
    fn on_top_of(
        comment: Option<String>,
        job: SlurmJob,
        event: impl FnOnce(SlurmJob) -> Self,
    ) -> Self {
        let system_comment = comment.as_deref().unwrap_or(job.system_comment);
        let edits = event(SlurmJob { system_comment, ..job });
        Self { system_comment: edits.system_comment.or(comment), ..edits }
    }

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
    /// As they were when the job was last read.
    nodes: String,
    fingerprint: u64,
    /// Whether they have changed, and when they last did after that.
    was_edited: bool,
    edited: Option<UnixTime>,
    /// The number of the load that it was adopted under, and of the sync that saw it last.
    load: u64,
    seen: u64,
    terms: Option<Terms>,
    /// Its nodes in rank order, where that is not Slurm's.
    order: Option<String>,
    /// For a tagged job, a hash of its nodes' leaves as they were when its ranks were ordered.
    seating: Option<u64>,
    choice: Option<Choice>,
    fallback: Option<Fallback>,
    published: Option<publish::Published>,
    /// When it first had a slot, until it reports that it has a gate.
    unconfirmed_since: Option<UnixTime>,
    /// It is not moved before this, since no nodes could be held for it.
    rests_until: UnixTime,
    /// What was known of its kind before it reported.
    yardstick: Option<Yardstick>,
    /// From the audit: the share of the time for which its nodes send, and a loss to be written.
    traffic: Option<f64>,
    loss: Option<String>,
}

impl Tracked {
    fn note_edit(&mut self, job: SlurmJob, now: UnixTime) {
        if self.fingerprint != fingerprint(job) {
            self.edited = std::mem::replace(&mut self.was_edited, true).then_some(now);
        }
    }
}

/// A site, with its scheduler. Making one takes time, and so does
/// dropping one, so both are for the worker.
pub struct Loaded {
    site: Site,
    scheduler: Scheduler,
}

impl From<Site> for Loaded {
    fn from(site: Site) -> Self {
        Self { scheduler: Scheduler::new(site.cluster.clone()), site }
    }
}

pub struct Controller {
    site: Site,
    /// How often the files have been loaded again.
    load: u64,
    pub scheduler: Scheduler,
    pub learned: Learned,
    pub metrics: Metrics,
    /// For the journal.
    pub decisions: std::collections::VecDeque<Decision>,
    /// For the audit.
    pub sightings: Vec<audit::Event>,
    jobs: FxHashMap<JobId, Tracked>,
    /// When its first sync ended.
    began: Option<UnixTime>,
    last_offer: LastOffer,
    /// The id that the next job to start had at its offer.
    last_drawn: Option<JobId>,
    /// By node, the run time that it has been given, where the placer needs that.
    worked_s: FxHashMap<String, f64>,
    fits: fits::Fits,
    unknown_models: FxHashSet<String>,
    walk: sync::Walk,
    outlook: Outlook,
    /// When waits reach their bounds.
    bounds: std::collections::BTreeSet<UnixTime>,
    moves: moves::Moves,
    /// By user and model, what the last move took.
    restarts_s: FxHashMap<(u32, String), f64>,
}

/// A hash of all that a job's owner can change.
fn fingerprint(job: SlurmJob) -> u64 {
    FxBuildHasher.hash_one([job.comment, job.extra, job.partition, job.account, job.name])
}

impl Controller {
    /// It knows no jobs until its first sync.
    pub fn new(loaded: impl Into<Loaded>, learned: Learned) -> Self {
        let Loaded { site, scheduler } = loaded.into();
        Self {
            site,
            load: 0,
            scheduler,
            learned,
            metrics: Metrics::default(),
            decisions: Default::default(),
            sightings: Vec::new(),
            jobs: FxHashMap::default(),
            began: None,
            last_offer: Default::default(),
            last_drawn: None,
            worked_s: FxHashMap::default(),
            fits: Default::default(),
            unknown_models: FxHashSet::default(),
            walk: Default::default(),
            outlook: Outlook::default(),
            bounds: Default::default(),
            moves: Default::default(),
            restarts_s: FxHashMap::default(),
        }
    }

    /// Takes new files, and returns the old. A sync must follow at once.
    pub fn reload(&mut self, mut loaded: Loaded) -> Loaded {
        std::mem::swap(&mut self.site, &mut loaded.site);
        std::mem::swap(&mut self.scheduler, &mut loaded.scheduler);
        (self.last_offer, self.fits) = Default::default();
        self.load += 1;
        loaded
    }

    pub fn end(&mut self, job: SlurmJob) -> Edits {
        if itinerary::find(job.system_comment).passage.is_none() {
            // The call has no time, and the last sync's is near enough.
            self.outlook.learn(job.id, self.walk.ended.0.as_secs_f64());
        }
        self.sight_end(job.id, Some(job));
        self.forget(job.id);
        Edits::token(job, None)
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    fn revision(&self) -> u64 {
        self.scheduler.revision()
    }

    /// A job's nodes in Slurm's order, or why its topology does not have them.
    fn resolve(&self, job: SlurmJob) -> Result<Vec<NodeId>, String> {
        if job.id == TRIAL {
            return Err("Slurm gives no job such an id".into());
        }
        if matches!(self.site.ground(job.partition), Ground::Unknown) {
            return Err(Fallback::Topology.describe().into());
        }
        let nodes = self.site.cluster.fabric.tree.resolve(job.nodes)?;
        let sound = !nodes.is_empty() && FxHashSet::from_iter(&nodes).len() == nodes.len();
        sound.then_some(nodes).ok_or_else(|| "its list of nodes is empty or repeats one".into())
    }

    /// Notes a job, on top of what was known of it. `order` is its rank order, if it has one yet.
    /// Returns its nodes, unless it cannot matter or has a node outside its topology.
    fn track(
        &mut self,
        job: SlurmJob,
        nodes: Result<Vec<NodeId>, String>,
        order: Option<&[NodeId]>,
        mut tracked: Tracked,
        now: UnixTime,
    ) -> Option<Vec<NodeId>> {
        let cluster = self.site.cluster.clone();
        let terms = match (self.model_name(job).ok(), &nodes) {
            (Some(name), Ok(nodes)) => {
                tracked.seating.get_or_insert_with(|| self.seating(nodes));
                let seat = terms::Seat { fabric: &cluster.fabric, nodes, order };
                Some(self.running_terms(job, name, seat, &mut tracked, now))
            }
            (Some(_), Err(why)) if tracked.nodes != job.nodes || tracked.terms.is_some() => {
                log::info!("job {} gets no rank order and no slot: {why}", job.id);
                None
            }
            _ => None,
        };
        let nodes = nodes.ok().filter(|nodes| terms.is_some() || nodes.len() > 1);
        let (list, fingerprint, load, seen) =
            (job.nodes.to_owned(), fingerprint(job), self.load, self.walk.number);
        let tracked = Tracked { nodes: list, fingerprint, load, seen, terms, ..tracked };
        self.jobs.insert(job.id, tracked);
        nodes
    }

    fn forget(&mut self, id: JobId) -> Option<Tracked> {
        self.scheduler.end(id);
        self.outlook.stays.remove(&id);
        self.jobs.remove(&id)
    }

    fn lease(&self) -> Duration {
        self.site.config.controller.lease_s.seconds()
    }

    /// Whether a job has held a slot for too long without reporting that it has a gate.
    fn is_unconfirmed(&self, tracked: &Tracked, now: UnixTime) -> bool {
        let patience = self.site.config.controller.confirm_s.seconds();
        tracked.unconfirmed_since.is_some_and(|since| now > since + patience)
    }
}

fn request(Tracked { terms, traffic, .. }: &Tracked) -> Request<'_> {
    let untagged = Request::new(None, crate::config::Policy::STOCK);
    let has_no_profile = terms.as_ref().is_none_or(|terms| terms.has_no_profile);
    Request {
        traffic: traffic.filter(|_| has_no_profile),
        ..terms.as_ref().map_or(untagged, Terms::request)
    }
}

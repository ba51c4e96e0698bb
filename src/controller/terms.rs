//! What a job is taken to be: its tag or a rule, what was learned before, and its own report.

use std::sync::Arc;

use super::{Controller, SlurmJob, Tracked};
use crate::base::input::quoted;
use crate::base::time::UnixTime;
use crate::config::Policy;
use crate::fabric::{Fabric, NodeId};
use crate::message::{Fallback, ReportNote, Times};
use crate::pace::{NoYield, Reason};
use crate::profile::{AUTO, Hardware, Makeup, Measured, Model, Yardstick, bare};
use crate::scheduler::Request;
use crate::slurm::{gres, report, tag, token};

const MAX_UNKNOWN_MODELS: usize = 1000;
/// A rate may exceed a link's by this factor through the counters' coarseness alone.
const COARSENESS: f64 = 1.25;

pub(super) struct Terms {
    pub name: String,
    pub model: Arc<Model>,
    /// Why its tag's settings do not fit it.
    pub misfit: Option<String>,
    pub segment: usize,
    pub policy: Policy,
    /// Why it is not to be paced, whatever the policy.
    pub idle: Option<Reason>,
    pub has_no_profile: bool,
    /// It has reported, and so has a gate.
    pub confirmed: bool,
    /// By its own count.
    pub missed: u32,
    /// By its own word.
    pub no_yield: Option<NoYield>,
    pub began_ms: Option<u64>,
    pub note: Option<ReportNote>,
    /// As it last reported them.
    pub profile: Option<Measured>,
    pub times: Option<Box<Times>>,
}

/// What a job's tag comes to at its size.
struct Tagged {
    name: String,
    /// `None` for `auto`.
    model: Option<Arc<Model>>,
    misfit: Option<String>,
}

/// Why a job has no model.
#[derive(PartialEq)]
pub(super) enum NoModel {
    Untagged,
    Unknown(String),
}

/// Where a job runs.
pub(super) struct Seat<'a> {
    pub fabric: &'a Fabric,
    pub nodes: &'a [NodeId],
    /// `None` for a job that only now starts.
    pub order: Option<&'a [NodeId]>,
}

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub nodes: usize,
    /// Of each.
    pub gbps: f64,
}

impl Terms {
    pub(super) fn request(&self) -> Request<'_> {
        let policy = if self.idle.is_some() { self.policy.unpaced() } else { self.policy };
        let yields = policy.yields && self.no_yield.is_none();
        Request {
            model: Some(&self.model),
            policy: Policy { yields, ..policy },
            segment: self.segment,
            traffic: None,
        }
    }
}

impl Controller {
    /// The model of a job's tag, or else of a rule, with any settings.
    pub(super) fn model_name(&mut self, job: SlurmJob) -> Result<String, NoModel> {
        #[cfg(feature = "fault-injection")]
        assert!(!job.comment.contains("stagger:panic"), "a job's comment asked for it");
        let config = &self.site.config;
        let by_rule = || config.model_by_rule(job.partition, job.account, job.name);
        let name =
            tag::with_settings(job.comment).or_else(|| by_rule().map(str::to_ascii_lowercase));
        let name = config.models.meant(&name.ok_or(NoModel::Untagged)?).to_owned();
        if name == AUTO || config.models.get(bare(&name)).is_some() {
            return Ok(name);
        }
        if self.unknown_models.len() < MAX_UNKNOWN_MODELS
            && self.unknown_models.insert(name.clone())
        {
            log::info!("unknown model {}: its jobs are scheduled as usual", quoted(&name));
        }
        Err(NoModel::Unknown(name))
    }

    /// A job with settings that do not fit it is taken to be `auto`.
    fn tagged(&self, job: SlurmJob, name: String, nodes: usize) -> Tagged {
        let config = &self.site.config;
        let usual = config.hardware();
        let spread = (job.gpus > 0).then(|| job.gpus.div_ceil(nodes.max(1) as u32));
        let node_gpus = gres::gpus(job.shape).or(spread).unwrap_or(usual.node_gpus);
        let model = (name != AUTO).then(|| {
            let model = config.models.find(&name, Hardware { node_gpus, ..usual })?;
            model.check(nodes).map(|()| model)
        });
        match model.transpose() {
            Ok(model) => Tagged { name, model, misfit: None },
            Err(why) => Tagged { name: AUTO.into(), model: None, misfit: Some(why) },
        }
    }

    /// `reported` is the job's own profile, which counts before any that was learned.
    pub(super) fn terms(
        &self,
        job: SlurmJob,
        name: String,
        size: Size,
        reported: Option<&Measured>,
    ) -> Terms {
        let config = &self.site.config;
        let Tagged { name, model: known, misfit } = self.tagged(job, name, size.nodes);
        let tagged = known.as_ref().map(|known| known.profile(size.nodes, size.gbps));
        let measured =
            reported.or_else(|| self.learned.get(job.user, &name, size.nodes, job.shape));
        // A profile may have been learned on faster nodes.
        let measured = measured.map(|measured| measured.clamped(|_| size.gbps));
        let corrected = measured.and_then(|measured| Model::corrected(&measured, tagged.as_ref()));
        let (model, idle) = match corrected.map(Arc::new).or(known) {
            Some(model) => (model, None),
            None => (
                Arc::new(Model::background(config.placement.background.get().max(0.1))),
                Some(Reason::Unmeasured),
            ),
        };
        Terms {
            name,
            model,
            misfit,
            segment: job.segment as usize,
            policy: config.policy_for(job.partition),
            idle,
            has_no_profile: idle.is_some(),
            confirmed: false,
            missed: 0,
            no_yield: None,
            began_ms: None,
            note: None,
            profile: None,
            times: None,
        }
    }

    fn yardstick(&self, job: SlurmJob, tag: &Tagged, size: Size, now: UnixTime) -> Yardstick {
        let makeup = |model: &Arc<Model>| Makeup::of(&model.profile(size.nodes, size.gbps));
        let (stated, estimated) =
            (tag.model.as_ref().filter(|it| it.is_stated()), tag.model.as_ref());
        let learned = self.learned.recent(job.user, &tag.name, size.nodes, job.shape, now);
        Yardstick {
            learned: learned.map(|it| Makeup::of(&it.clamped(|_| size.gbps).profile(None))),
            stated: stated.map(makeup),
            estimated: estimated.map(makeup),
        }
    }

    /// The terms of a job that runs, with its report heard.
    pub(super) fn running_terms(
        &mut self,
        job: SlurmJob,
        name: String,
        seat: Seat,
        tracked: &mut Tracked,
        now: UnixTime,
    ) -> Terms {
        let size = Size { nodes: seat.nodes.len(), gbps: seat.fabric.node_gbps(seat.nodes) };
        let found = report::of_job(job.id, &[job.comment, job.extra]);
        let mut note = found.as_ref().and_then(|found| found.as_ref().err().copied());
        let report = found.and_then(Result::ok);

        let known = self.tagged(job, name.clone(), size.nodes);
        let yardstick =
            *tracked.yardstick.get_or_insert_with(|| self.yardstick(job, &known, size, now));
        let tagged = known
            .model
            .filter(|_| report.is_some())
            .map(|known| known.profile(size.nodes, size.gbps));
        let profile =
            report.as_ref().and_then(|report| report.news(tagged.as_ref())).map(|claimed| {
                let carried = match seat.order {
                    // With no capacities there is nothing to hold it against.
                    _ if !seat.fabric.rated => return claimed.clone(),
                    Some(order) => claimed.carried(tagged.as_ref(), seat.fabric, order),
                    None => claimed.clamped(|_| size.gbps),
                };
                let mut pairs = claimed.bursts.iter().zip(&carried.bursts);
                if pairs.any(|(claimed, carried)| claimed.gbps > COARSENESS * carried.gbps) {
                    note = Some(ReportNote::Clamped);
                }
                carried
            });
        if (report.is_some() || note.is_some()) && tracked.fingerprint != super::fingerprint(job) {
            let outcome = note.map_or("accepted", Into::into);
            self.metrics.reports.get_or_create(&[("outcome", outcome)]).inc();
            note.inspect(|note| log::info!("the report of job {}: {}", job.id, note.describe()));
        }
        // A job repeats its profile with its times, and keeps it through a restart of the controller.
        // Neither must teach again what was forgotten or refused.
        let is_new = |it: &&Measured| match &tracked.terms {
            Some(last) => last.profile.as_ref() != Some(it),
            None => !token::is_in(job.system_comment),
        };
        if let Some(profile) = profile.as_ref().filter(is_new) {
            if self.scheduler.is_slow(seat.nodes)
                || yardstick.finds_slow(Makeup::of(&profile.profile(None)))
            {
                log::info!("the profile of job {} is not learned: its links are slow", job.id);
            } else {
                self.learned.keep(job.user, &known.name, size.nodes, job.shape, profile, now);
            }
        }

        let terms = self.terms(job, name, size, profile.as_ref());
        let mut terms = Terms { note, profile, ..terms };
        if tracked.fallback == Some(Fallback::Experiment) {
            terms.policy = Policy { observed: terms.policy.observed, ..Policy::STOCK };
            terms.idle = Some(Reason::Control);
        }
        match report {
            Some(report) => {
                let before = tracked.terms.as_ref().map_or(0, |terms| terms.missed);
                self.metrics.missed_slots += u64::from(report.missed.saturating_sub(before));
                (terms.missed, terms.confirmed, tracked.unconfirmed_since) =
                    (report.missed, true, None);
                terms.idle = terms.idle.or(report.free.then_some(Reason::RunsFree));
                (terms.began_ms, terms.times) = (report.began_ms, report.times);
                terms.no_yield = report.no_yield.filter(|_| terms.policy.yields);
            }
            None if self.is_unconfirmed(tracked, now) => terms.idle = Some(Reason::Unconfirmed),
            None => {}
        }
        terms
    }
}

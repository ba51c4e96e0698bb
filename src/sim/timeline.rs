//! A close-up of one link: the jobs that met on it, as they ran and then under stagger.

use std::sync::Arc;

use super::Outcome;
use super::exact::{Exact, Gates, Span};
use super::network::Network;
use super::scenario::Scenario;
use super::traffic::Traffic;
use crate::config::Policy;
use crate::fabric::LinkId;
use crate::pace::{JobId, Verdict};
use crate::scheduler::Scheduler;

const MAX_JOBS: usize = 6;
const SHOWN_PERIODS: f64 = 6.0;
/// It shows the worst of this many windows, with or without pacing.
const WINDOWS: usize = 10;

pub(crate) struct CloseUp {
    pub link: LinkId,
    pub jobs: Vec<JobId>,
    pub window_ms: f64,
    /// Before and after, from time 0.
    pub spans: [Vec<Span>; 2],
    pub paced: bool,
}

/// Around the job that lost most to the link in `outcome`.
pub(crate) fn close_up(scenario: &Scenario, outcome: &Outcome, link: LinkId) -> Option<CloseUp> {
    let cluster = &scenario.cluster;
    let span_s = |id: JobId| {
        let (job, ran) = (&scenario.jobs[id as usize], &outcome.jobs[id as usize]);
        (job.arrival_s + ran.wait_s, job.arrival_s + ran.completion_s)
    };
    let focus = outcome.worst_hit[link.index()]?.job;
    let mut scheduler = Scheduler::new(cluster.clone());
    let profile = |id: JobId| {
        scheduler
            .profile(scenario.jobs[id as usize].model.as_deref(), &outcome.jobs[id as usize].nodes)
    };
    let traffic = |id: JobId| {
        Traffic::new(&profile(id), &cluster.fabric, &outcome.jobs[id as usize].nodes, id.into())
    };
    let overlap_s =
        |id: &JobId| span_s(*id).1.min(span_s(focus).1) - span_s(*id).0.max(span_s(focus).0);
    let loads = |id: &JobId| {
        traffic(*id).bursts.iter().flat_map(|burst| &burst.loads).any(|load| load.lane.link == link)
    };
    let mut jobs: Vec<JobId> =
        (0..scenario.jobs.len() as JobId).filter(|id| overlap_s(id) > 0.0).filter(loads).collect();
    jobs.sort_by(|a, b| overlap_s(b).total_cmp(&overlap_s(a)));
    let (from_s, to_s) = jobs
        .iter()
        .take(2)
        .map(|&id| span_s(id))
        .fold((0.0, f64::INFINITY), |a, b| (b.0.max(a.0), b.1.min(a.1)));
    jobs.retain(|&id| (span_s(id).0..span_s(id).1).contains(&f64::midpoint(from_s, to_s)));
    jobs.truncate(MAX_JOBS);
    let before: Vec<Traffic> = jobs.iter().map(|&id| traffic(id)).collect();

    // The same nodes, so that only the rank order and the turns differ.
    let mut after = Vec::new();
    for &id in &jobs {
        let request = scenario.jobs[id as usize].request(cluster.config.completed(Policy::DEFAULT));
        let order = scheduler.start(id, request, &outcome.jobs[id as usize].nodes).nodes.clone();
        after.push(Traffic::new(
            &scheduler.profile(request.model, &order),
            &cluster.fabric,
            &order,
            id.into(),
        ));
    }
    scheduler.settle_slots();
    let turns = |id: JobId| scheduler.job(id).map(|job| job.verdict).filter(Verdict::takes_turns);
    let window_ms =
        SHOWN_PERIODS * before.iter().map(|traffic| traffic.alone_ms).reduce(f64::max)?;
    let spans = [(before, false), (after, true)].map(|(traffics, paced)| {
        let mut network = Exact::new(cluster.config.pacing.stragglers, Gates::Obedient);
        network.timeline = Some(Vec::new());
        for (&id, traffic) in jobs.iter().zip(traffics) {
            network.start(id, Arc::new(traffic), f64::INFINITY);
            if let Some(verdict) = turns(id).filter(|_| paced) {
                network.publish(id, verdict.slot, verdict.peers);
            }
        }
        network.advance((WINDOWS + 1) as f64 * window_ms);
        let spans = network.timeline.unwrap_or_default();
        let window = |number: usize| {
            let clip = |ms: f64| (ms - number as f64 * window_ms).clamp(0.0, window_ms);
            let clipped = spans.iter().map(|span| Span {
                from_ms: clip(span.from_ms),
                to_ms: clip(span.to_ms),
                ..*span
            });
            clipped.filter(|span| span.to_ms > span.from_ms).collect::<Vec<_>>()
        };
        let sending_ms =
            |spans: &Vec<Span>| spans.iter().map(|span| span.to_ms - span.from_ms).sum::<f64>();
        (1..=WINDOWS)
            .map(window)
            .max_by(|a, b| sending_ms(a).total_cmp(&sending_ms(b)))
            .unwrap_or_default()
    });
    Some(CloseUp {
        link,
        paced: jobs.iter().any(|&id| turns(id).is_some()),
        jobs,
        window_ms,
        spans,
    })
}

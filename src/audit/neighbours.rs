//! Who else sent on a job's links between two of its reports, and how much.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::footprint::{Footprint, Use};
use super::running::Running;
use crate::message::{Blame, Cause, Places};
use crate::pace::{CROWD, JobId};

/// A neighbour that fills less of a link than this is idle.
const IDLE: f64 = 0.02;
/// On a link that others fill this far, there is no telling what is left for one more.
const BUSY: f64 = 0.6;
/// A rate below this share of what the neighbours must have left is not their doing.
const BEYOND: f64 = 0.7;

/// The jobs on each link.
#[derive(Default)]
pub(super) struct Seats(FxHashMap<String, BTreeSet<JobId>>);

impl Seats {
    pub(super) fn take(&mut self, job: JobId, footprint: &Footprint) {
        for link in &footprint.links {
            self.0.entry(link.name.clone()).or_default().insert(job);
        }
    }

    pub(super) fn leave(&mut self, job: JobId, footprint: &Footprint) {
        for link in &footprint.links {
            if self.0.get_mut(&link.name).is_some_and(|jobs| jobs.remove(&job) && jobs.is_empty()) {
                self.0.remove(&link.name);
            }
        }
    }

    pub(super) fn on(&self, link: &str) -> impl Iterator<Item = JobId> {
        self.0.get(link).into_iter().flatten().copied()
    }
}

#[derive(Default)]
struct Neighbour<'a> {
    /// The share of each link that it filled.
    fills: Vec<(&'a Use, f64)>,
    assumed: bool,
}

impl Neighbour<'_> {
    fn fill(&self) -> f64 {
        self.fills.iter().map(|it| it.1).fold(0.0, f64::max)
    }
}

pub(super) struct Company<'a> {
    neighbours: BTreeMap<JobId, Neighbour<'a>>,
    /// The least that they can have left a node of the job.
    left_gbps: f64,
    /// Some are known only by their nodes' counters, which lag.
    pub lags: bool,
}

impl<'a> Company<'a> {
    pub(super) fn of(
        (id, own): (JobId, &'a Footprint),
        (seats, jobs): (&Seats, &BTreeMap<JobId, Running>),
        [from_ms, to_ms]: [u64; 2],
    ) -> Self {
        let mut company =
            Self { neighbours: BTreeMap::new(), left_gbps: f64::INFINITY, lags: false };
        for link in &own.links {
            let other = |other: JobId| {
                let job = &jobs[&other];
                Some((other, job, job.footprint.on(&link.name)?.load, job.overlap(from_ms, to_ms)?))
            };
            let others: Vec<_> =
                seats.on(&link.name).filter(|&it| it != id).filter_map(other).take(CROWD).collect();
            let peak_gbps: f64 = others.iter().map(|it| it.2 * it.1.footprint.node_gbps).sum();
            if peak_gbps + link.load * own.node_gbps <= 1.01 * link.gbps {
                continue;
            }
            let (mut filled, mut loads) = (0.0, link.load);
            for (other, job, load, overlap) in others {
                let (measured, assumed) = (job.mean_gbps(), job.mean_gbps().is_none());
                let fill = overlap * load * measured.unwrap_or(job.assumed_gbps) / link.gbps;
                company.lags |= job.reported_gbps.is_none();
                if fill >= IDLE || assumed {
                    (filled, loads) = (filled + if assumed { 1.0 } else { fill }, loads + load);
                    let neighbour = company.neighbours.entry(other).or_default();
                    neighbour.fills.push((link, fill.max(IDLE)));
                    neighbour.assumed = assumed;
                }
            }
            let is_open = filled >= BUSY && company.lags;
            let left = if is_open { 0.0 } else { (1.0 / loads).max((1.0 - filled) / link.load) };
            company.left_gbps = company.left_gbps.min(left * link.gbps);
        }
        company
    }

    pub(super) fn could_leave(&self, gbps: f64) -> bool {
        self.left_gbps.is_finite() && gbps >= BEYOND * self.left_gbps
    }

    /// The largest share of the job's time that they can have cost it, with a margin.
    pub(super) fn most_taken(&self) -> f64 {
        self.neighbours.values().map(|it| if it.assumed { 1.0 } else { 2.0 * it.fill() }).sum()
    }

    /// Divides a loss among them by what they sent.
    pub(super) fn causes(&self, ms: f64) -> Vec<Cause> {
        let all: f64 = self.neighbours.values().map(Neighbour::fill).sum();
        let cause = |(&job, it): (&JobId, &Neighbour)| {
            let fullest = it.fills.iter().filter(|fill| fill.1 >= 0.9 * it.fill());
            let at = Places::of(fullest.map(|(link, _)| (&link.name, link.is_node)));
            let cause = Cause::new(Blame::Shared, ms * it.fill() / all, at);
            Cause { job: Some(job), assumed: it.assumed, ..cause }
        };
        match self.neighbours.is_empty() {
            true => vec![Cause::new(Blame::Shared, ms, Places::default())],
            false => self.neighbours.iter().map(cause).collect(),
        }
    }
}

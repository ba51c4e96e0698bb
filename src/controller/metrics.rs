//! The metrics, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use itertools::Itertools;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::Controller;
use crate::audit::{Snapshot, Totals};
use crate::config::Mode;

const BUCKETS_S: [f64; 6] = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03];
const MAX_LINKS: usize = 500;

/// Counters by one label, given as its key and its value.
type Counts = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Clone, smart_default::SmartDefault)]
pub struct Metrics {
    decisions: u64,
    #[default(Histogram::new(BUCKETS_S))]
    latencies: Histogram,
    longest_sync_s: f64,
    pub(super) fallbacks: Counts,
    pub(super) reports: Counts,
    pub(super) waits: u64,
    pub(super) moves: Counts,
    pub(super) missed_slots: u64,
    pub(super) unrecorded: u64,
    /// The rest is filled in by `Controller::snapshot`.
    up: bool,
    jobs: usize,
    tagged_jobs: usize,
    paced_jobs: usize,
    yielding_jobs: usize,
    scores: BTreeMap<String, f64>,
}

/// What the worker knows of the files that it loaded.
#[derive(Default)]
pub(crate) struct InForce {
    pub modes: BTreeMap<String, Mode>,
    /// The last load failed.
    pub rejected: bool,
    pub measurements: usize,
    /// The plugin was built from another source than this slurmctld.
    pub mismatch: bool,
}

impl Controller {
    pub fn snapshot(&self) -> Metrics {
        let mut metrics = Metrics { up: true, jobs: self.jobs.len(), ..self.metrics.clone() };
        let scheduler = &self.scheduler;
        for (team, verdict) in
            scheduler.jobs().filter_map(|(_, job)| Some((job.team?, job.verdict)))
        {
            metrics.tagged_jobs += 1;
            metrics.paced_jobs += usize::from(verdict.slot.is_some() && !team.observed);
            metrics.yielding_jobs += usize::from(verdict.peers.is_some() && !team.observed);
        }
        let scores = scheduler.scores();
        // Sorted, since a link may have a name for each rail and the last names are left out.
        let worst = scores.k_smallest_by(MAX_LINKS, |a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
        let named = worst.flat_map(|(id, score)| {
            scheduler.cluster().fabric.link_names(id).into_iter().map(move |name| (name, score))
        });
        metrics.scores.extend(named.take(MAX_LINKS));
        metrics
    }
}

impl Metrics {
    pub fn decided(&mut self, took: Duration) {
        self.decisions += 1;
        self.latencies.observe(took.as_secs_f64());
    }

    pub fn synced(&mut self, held: Duration) {
        self.longest_sync_s = self.longest_sync_s.max(held.as_secs_f64());
    }

    /// The registry ends each description with a full stop, and each counter's name with `_total`.
    pub(crate) fn text(&self, in_force: &InForce, audit: Option<(&Totals, &Snapshot)>) -> String {
        let modes = Family::<_, Gauge>::default();
        for (partition, mode) in in_force.modes.iter().filter(|_| self.up) {
            let labels = [("partition", partition.clone()), ("mode", mode.to_string())];
            modes.get_or_create(&labels).set(1);
        }
        let scores = Family::<_, Gauge<f64, AtomicU64>>::default();
        for (name, &score) in &self.scores {
            scores.get_or_create(&[("link", name.clone())]).set(score);
        }

        let mut all = Registry::with_prefix("stagger");
        let gauges = [
            (
                "up",
                "Whether stagger is at work; 0 after an internal error, and once slurmctld has stopped",
                self.up.into(),
            ),
            (
                "config_rejected",
                "Whether the files were rejected when they were last loaded",
                in_force.rejected.into(),
            ),
            (
                "build_mismatch",
                "Whether the plugin was built from another source than this slurmctld",
                in_force.mismatch.into(),
            ),
            (
                "health_measurements",
                "Fresh measurements from the files of the [health] folder",
                in_force.measurements,
            ),
            ("running_jobs", "Running jobs that stagger knows of", self.jobs),
            ("tagged_jobs", "Running jobs that have a model", self.tagged_jobs),
            ("paced_jobs", "Running jobs that hold a slot", self.paced_jobs),
            ("yielding_jobs", "Running jobs that yield to their neighbours", self.yielding_jobs),
        ];
        for (name, help, value) in gauges {
            all.register(name, help, ConstGauge::new(value as i64));
        }
        let counters = [
            ("decisions", "Offers of nodes that were ranked", self.decisions),
            ("waits", "Waits for better nodes that have begun", self.waits),
            ("missed_slots", "Turns that jobs say they missed", self.missed_slots),
            (
                "unrecorded",
                "Events that came too fast for the journal or the history",
                self.unrecorded,
            ),
        ];
        for (name, help, value) in counters {
            all.register(name, help, ConstCounter::new(value));
        }
        let (latencies, sync) = (self.latencies.clone(), ConstGauge::new(self.longest_sync_s));
        all.register("decision_seconds", "Time to rank an offer, under Slurm's locks", latencies);
        all.register("longest_sync_seconds", "The longest that a sync has held Slurm's lock", sync);
        all.register("mode", "The mode that is in force in each partition", modes);
        all.register("fallbacks", "Offers that were left to stock Slurm", self.fallbacks.clone());
        all.register("reports", "Reports from jobs", self.reports.clone());
        all.register("moves", "Moves that have ended", self.moves.clone());
        all.register("link_score", "CASSINI's score of the worst contended links", scores);
        audit.filter(|_| self.up).inspect(|(totals, now)| totals.register(now, &mut all));

        let mut text = String::new();
        prometheus_text::encode(&mut text, &all).expect("a string takes any write");
        text
    }
}

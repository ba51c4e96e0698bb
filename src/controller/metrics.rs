//! The metrics, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use super::Controller;
use crate::config::Mode;

const BUCKETS_S: [f64; 7] = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, f64::INFINITY];
const MAX_LINKS: usize = 500;

#[derive(Clone, Default)]
pub struct Metrics {
    /// How many decisions took no longer than each bucket.
    decisions: [u64; BUCKETS_S.len()],
    decisions_s: f64,
    longest_sync_s: f64,
    pub(super) fallbacks: BTreeMap<&'static str, u64>,
    pub(super) reports: BTreeMap<&'static str, u64>,
    pub(super) missed_slots: u64,
    pub(super) unrecorded: u64,
    /// The rest is filled in by `Controller::snapshot`.
    up: bool,
    jobs: usize,
    tagged_jobs: usize,
    paced_jobs: usize,
    scores: BTreeMap<String, f64>,
}

/// What the worker knows of the files that it loaded.
#[derive(Default)]
pub struct InForce {
    pub modes: BTreeMap<String, Mode>,
    /// The last load failed.
    pub rejected: bool,
    pub measurements: usize,
}

impl Controller {
    pub fn snapshot(&self) -> Metrics {
        let mut metrics = Metrics { up: true, jobs: self.jobs.len(), ..self.metrics.clone() };
        for scheduler in self.schedulers.iter().flatten() {
            for (team, slot) in
                scheduler.jobs().filter_map(|(_, job)| Some((job.team?, job.verdict.slot)))
            {
                metrics.tagged_jobs += 1;
                metrics.paced_jobs += usize::from(slot.is_some() && !team.observed);
            }
            let mut scores: Vec<_> = scheduler.scores().collect();
            if scores.len() > MAX_LINKS {
                scores.select_nth_unstable_by(MAX_LINKS, |a, b| {
                    a.1.total_cmp(&b.1).then(a.0.cmp(&b.0))
                });
            }
            let named = scores
                .iter()
                .take(MAX_LINKS)
                .map(|&(id, score)| (scheduler.cluster().fabric.link_name(id), score));
            metrics.scores.extend(named);
        }
        metrics
    }
}

impl Metrics {
    pub fn decided(&mut self, took: Duration) {
        let buckets = self.decisions.iter_mut().zip(BUCKETS_S);
        buckets.for_each(|(count, bound)| *count += u64::from(took.as_secs_f64() <= bound));
        self.decisions_s += took.as_secs_f64();
    }

    pub fn synced(&mut self, held: Duration) {
        self.longest_sync_s = self.longest_sync_s.max(held.as_secs_f64());
    }

    pub fn text(&self, in_force: &InForce) -> String {
        let mut text = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
            let _ = writeln!(text, "# HELP stagger_{name} {help}\n# TYPE stagger_{name} {kind}");
            samples
                .iter()
                .for_each(|(labels, value)| _ = writeln!(text, "stagger_{name}{labels} {value}"));
        };
        let plain = |value: f64| vec![(String::new(), value)];
        let pair = |key: &str, value: &str| {
            let value = value.replace('\\', "\\\\").replace('"', "\\\"");
            format!("{key}=\"{}\"", value.replace(char::is_control, " "))
        };
        let label = |key: &str, value: &str| format!("{{{}}}", pair(key, value));
        let mode = |(partition, mode): (&String, &Mode)| {
            let labels = [pair("partition", partition), pair("mode", &mode.to_string())];
            (format!("{{{}}}", labels.join(",")), 1.0)
        };
        let by = |key: &str, counts: &BTreeMap<&str, u64>| {
            counts.iter().map(|(name, &n)| (label(key, name), n as f64)).collect()
        };
        let count = self.decisions[BUCKETS_S.len() - 1] as f64;
        let bucket = |(bound, &count): (f64, &u64)| {
            (
                format!("_bucket{}", label("le", &bound.to_string().replace("inf", "+Inf"))),
                count as f64,
            )
        };
        let mut latency: Vec<_> = BUCKETS_S.into_iter().zip(&self.decisions).map(bucket).collect();
        latency.extend([("_sum".into(), self.decisions_s), ("_count".into(), count)]);
        let scores =
            self.scores.iter().map(|(name, &score)| (label("link", name), score)).collect();

        family(
            "up",
            "gauge",
            "Whether stagger is at work; 0 after an internal error, and once slurmctld has stopped.",
            plain(self.up.into()),
        );
        family(
            "mode",
            "gauge",
            "The mode that is in force in each partition.",
            in_force.modes.iter().filter(|_| self.up).map(mode).collect(),
        );
        family(
            "config_rejected",
            "gauge",
            "Whether the files were rejected when they were last loaded.",
            plain(in_force.rejected.into()),
        );
        family(
            "health_measurements",
            "gauge",
            "Fresh measurements from the files of the [health] folder.",
            plain(in_force.measurements as f64),
        );
        family(
            "longest_sync_seconds",
            "gauge",
            "The longest time for which a sync has held Slurm's job lock.",
            plain(self.longest_sync_s),
        );
        family("decisions_total", "counter", "Offers of nodes that were ranked.", plain(count));
        family(
            "decision_seconds",
            "histogram",
            "Time to rank an offer, under Slurm's locks.",
            latency,
        );
        family(
            "fallbacks_total",
            "counter",
            "Offers that were left to stock Slurm.",
            by("cause", &self.fallbacks),
        );
        family(
            "running_jobs",
            "gauge",
            "Running jobs that stagger knows of.",
            plain(self.jobs as f64),
        );
        family(
            "tagged_jobs",
            "gauge",
            "Running jobs that have a model.",
            plain(self.tagged_jobs as f64),
        );
        family(
            "paced_jobs",
            "gauge",
            "Running jobs that hold a slot.",
            plain(self.paced_jobs as f64),
        );
        family("reports_total", "counter", "Reports from jobs.", by("outcome", &self.reports));
        family(
            "missed_slots_total",
            "counter",
            "Turns that jobs say they missed.",
            plain(self.missed_slots as f64),
        );
        family(
            "unrecorded_total",
            "counter",
            "Decisions that came too fast for the journal.",
            plain(self.unrecorded as f64),
        );
        family("link_score", "gauge", "CASSINI's score of the worst contended links.", scores);
        text
    }
}

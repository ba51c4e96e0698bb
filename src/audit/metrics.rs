//! The measured metrics. None has a job in its labels, so their number does not grow with time.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use super::Snapshot;
use crate::base::stats::mean;
use crate::message::{Blame, Loss};

const MAX_FLAGS: usize = 100;

type Gauges<const LABELS: usize> = Family<[(&'static str, String); LABELS], Gauge<f64, AtomicU64>>;

/// GPU-seconds since the controller started.
#[derive(Clone, Default)]
pub(crate) struct Totals {
    measured: f64,
    lost: BTreeMap<Blame, f64>,
}

impl Totals {
    pub(super) fn add(&mut self, loss: &Loss, gpus: u32) {
        let gpu_s = |ms: f64| f64::from(gpus) * ms / 1000.0;
        self.measured += gpu_s(loss.all.1);
        Blame::iter().for_each(|it| *self.lost.entry(it).or_default() += gpu_s(loss.lost_ms(it)));
    }

    pub(crate) fn register(&self, now: &Snapshot, all: &mut Registry) {
        let lost = Family::<_, Counter<f64, AtomicU64>>::default();
        for blame in Blame::iter() {
            let labels = [("cause", <&str>::from(blame))];
            lost.get_or_create(&labels).inc_by(self.lost.get(&blame).copied().unwrap_or(0.0));
        }
        let measured =
            Vec::from_iter(now.jobs.iter().map(|it| &it.whole).filter(|it| !it.all.is_empty()));
        let (iterations, loads, slow) = (Gauges::default(), Gauges::default(), Gauges::default());
        for (at, source) in ["measured", "predicted"].into_iter().enumerate() {
            let seconds = |it: &&Loss| [it.all.1, it.predicted_ms][at] / it.all.0 / 1000.0;
            if !measured.is_empty() {
                let gauge = iterations.get_or_create(&[("source", source.into())]);
                gauge.set(mean(measured.iter().map(seconds)));
            }
        }
        for link in &now.links {
            loads.get_or_create(&[("link", link.name.clone())]).set(link.load);
        }
        for flag in now.flags.iter().take(MAX_FLAGS) {
            let kind = if flag.is_node { "node" } else { "link" };
            slow.get_or_create(&[("kind", kind.into()), ("name", flag.name.clone())]).set(1.0);
        }

        let (jobs, time) =
            (ConstGauge::new(measured.len() as i64), ConstCounter::new(self.measured));
        all.register("measured_jobs", "Running jobs that have reported their times", jobs);
        all.register("iteration_seconds", "The mean iteration of those jobs", iterations);
        all.register("measured_gpu_seconds", "The time that jobs' reports have covered", time);
        all.register(
            "lost_gpu_seconds",
            "The part of that in which jobs fell behind their best",
            lost,
        );
        all.register(
            "link_load",
            "The measured mean load of the busiest uplinks, where 1 is full",
            loads,
        );
        all.register("slow", "The nodes and links that are flagged as slow", slow);
        if let Some(nodes) = now.counted_nodes {
            let (up, nodes) =
                (ConstGauge::new(i64::from(nodes > 0)), ConstGauge::new(nodes as i64));
            all.register("traffic_up", "Whether the port counters from Prometheus are fresh", up);
            all.register("traffic_nodes", "The nodes that have fresh port counters", nodes);
        }
    }
}

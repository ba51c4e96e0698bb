//! A site's history as a scenario, and the driver that runs it as it was recorded.

use std::path::Path;
use std::sync::Arc;

use super::scenario::{Job, Recorded, Scenario, Wants};
use super::world::World;
use super::{Outcome, workload};
use crate::base::input::{Doubts, InputError, Origin, quoted};
use crate::config::Cluster;
use crate::pace::JobId;
use crate::profile::{AUTO, Model, bare};
use crate::slurm::sacct::{self, Skipped};

pub(crate) const OUTSIDE: &str = "ran outside the topology";

pub struct History {
    pub scenario: Scenario,
    pub skipped: Skipped,
    /// The jobs that have no tag, and so take their model from a mix.
    untagged: Vec<bool>,
}

impl History {
    pub fn load(
        path: &Path,
        delimiter: Option<&str>,
        cluster: Arc<Cluster>,
    ) -> Result<Self, InputError> {
        let (runs, mut skipped) = sacct::read(path, delimiter)?;
        let first_s = runs.iter().map(|run| run.1.eligible_s).fold(f64::INFINITY, f64::min);
        let last_s =
            runs.iter().map(|run| run.1.end_s.unwrap_or(run.1.start_s + 1.0)).fold(0.0, f64::max);
        let (mut jobs, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
        let (tree, mut doubts) = (&cluster.fabric.tree, Doubts::default());
        for (line, run) in runs {
            let nodes = match tree.resolve(&run.nodes) {
                Ok(nodes) if !nodes.is_empty() && tree.in_one_island(&nodes) => nodes,
                other => {
                    skipped.add(
                        OUTSIDE,
                        line,
                        other.err().unwrap_or("no switch reaches all of its nodes".into()),
                    );
                    continue;
                }
            };
            if !seen.insert((run.id.clone(), run.start_s.to_bits())) {
                skipped.add("repeat another row", line, String::new());
                continue;
            }
            let (start_s, end_s) = (run.start_s - first_s, run.end_s.unwrap_or(last_s) - first_s);
            let name = run.model.as_deref().map(|tag| cluster.config.models.meant(tag));
            let model = name.filter(|&name| name != AUTO).and_then(|name| {
                let fitting = |model: Arc<Model>| model.check(nodes.len()).map(|()| model);
                let known = cluster.config.models.get(bare(name));
                let known = known.ok_or_else(|| format!("unknown model {}", quoted(name)));
                let model = known.and_then(|_| cluster.config.model(name)).and_then(fitting);
                let doubt = |why| Origin::line(path, line).error(why);
                model.map_err(|why| doubts.add(doubt(why), "the job counts as untagged")).ok()
            });
            let job = Job::new(
                format!("{} {}", run.id, run.name).trim_end().into(),
                model,
                Wants::Count(nodes.len()),
                f64::INFINITY,
            );
            let recorded = Some(Box::new(Recorded { nodes, start_s, end_s }));
            jobs.push(Job {
                origin: Origin::line(path, line),
                arrival_s: run.eligible_s - first_s,
                limit_s: run.limit_s,
                recorded,
                ..job
            });
        }
        doubts.warn();
        // So that the order of the rows changes nothing.
        jobs.sort_by(|a, b| a.arrival_s.total_cmp(&b.arrival_s).then_with(|| a.name.cmp(&b.name)));
        share_nodes(&mut jobs, &cluster);
        let untagged = jobs.iter().map(|job| job.model.is_none()).collect();
        Ok(Self { scenario: Scenario { cluster, jobs }, skipped, untagged })
    }

    pub fn deal(&mut self, mix: &[Arc<Model>], seed: u64) {
        let jobs = self.scenario.jobs.iter_mut().zip(&self.untagged).filter(|job| *job.1);
        workload::deal(jobs.map(|job| job.0), &self.scenario.cluster, mix, seed);
    }

    /// A copy with at most `count` jobs, from the one at `first`.
    pub fn stretch(&self, first: usize, count: usize) -> Self {
        let (cluster, jobs) = (self.scenario.cluster.clone(), &self.scenario.jobs);
        let part = first..jobs.len().min(first.saturating_add(count));
        Self {
            scenario: Scenario { cluster, jobs: jobs[part.clone()].to_vec() },
            skipped: Skipped::default(),
            untagged: self.untagged[part].to_vec(),
        }
    }

    /// A copy whose untagged jobs have other models. A job that had a model keeps the time that
    /// its work would take on a private network.
    pub fn dealt(&self, mix: &[Arc<Model>], seed: u64) -> Self {
        let Scenario { cluster, jobs } = &self.scenario;
        let mut copy = self.stretch(0, jobs.len());
        copy.deal(mix, seed);
        let gbps = workload::node_gbps(cluster);
        let period_ms = |job: &Job| {
            Some(job.model.as_ref()?.profile(job.recorded.as_ref()?.nodes.len(), gbps).period_ms)
        };
        for (old, new) in jobs.iter().zip(&mut copy.scenario.jobs) {
            if let Some((old_ms, new_ms)) = period_ms(old).zip(period_ms(new)) {
                new.iterations *= old_ms / new_ms;
            }
        }
        copy
    }

    /// Each job's work is what it got done where and when it really ran.
    pub fn set_work(&mut self, recorded: &Outcome) {
        self.scenario
            .jobs
            .iter_mut()
            .zip(&recorded.jobs)
            .for_each(|(job, ran)| job.iterations = ran.iterations);
    }
}

/// A job on one node is taken to need only its share of it, among the most jobs that were there.
fn share_nodes(jobs: &mut [Job], cluster: &Cluster) {
    let mut events: Vec<_> = Vec::new();
    for (at, recorded) in
        jobs.iter().enumerate().filter_map(|(at, job)| Some((at, job.recorded.as_ref()?)))
    {
        if let [node] = recorded.nodes[..] {
            events.extend([
                (node, recorded.start_s.to_bits(), true, at),
                (node, recorded.end_s.to_bits(), false, at),
            ]);
        }
    }
    events.sort_unstable();
    let (mut present, node_gpus) = (Vec::new(), cluster.config.placement.node_gpus.get());
    for (_, _, starts, at) in events {
        if !starts {
            present.retain(|&other| other != at);
            continue;
        }
        present.push(at);
        let share = (node_gpus / present.len() as u32).max(1);
        for &at in present.iter().filter(|_| present.len() > 1) {
            let before = if let Wants::Gpus(gpus) = jobs[at].wants { gpus } else { node_gpus };
            jobs[at].wants = Wants::Gpus(share.min(before));
        }
    }
}

pub(super) fn run(world: &mut World) {
    let mut events = Vec::new();
    for (id, job) in (0..).zip(&world.scenario.jobs) {
        let Some(recorded) = &job.recorded else { continue };
        events.extend([
            (recorded.start_s.to_bits(), true, id),
            (recorded.end_s.to_bits(), false, id as JobId),
        ]);
    }
    events.sort_unstable();
    for (bits, starts, id) in events {
        let at_ms = 1000.0 * f64::from_bits(bits);
        if at_ms > world.now_ms() {
            world.advance(at_ms);
        }
        let job = world.job(id);
        if let Some(recorded) = job.recorded.as_ref().filter(|_| starts) {
            let gpus = if let Wants::Gpus(gpus) = job.wants { vec![gpus] } else { Vec::new() };
            world.launch(id, world.ledger.holding(&recorded.nodes, &gpus), f64::INFINITY);
        } else {
            world.halt(id);
            world.end(id);
        }
    }
}

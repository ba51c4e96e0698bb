//! What was measured: jobs' reports and the nodes' port counters in; each job's loss, the slow
//! parts and the lines of the history out.
//!
//! It runs on the worker, under no lock that Slurm waits for, and keeps its own picture: the
//! scheduler's has the orders that were planned, and this one those that jobs really run in.
//! [`summary`] adds the history up again.

mod footprint;
pub(crate) mod gain;
mod ladder;
mod metrics;
mod neighbours;
mod readings;
mod record;
mod running;
mod slow;
pub(crate) mod summary;

use std::collections::{BTreeMap, VecDeque};

use footprint::Footprint;
use itertools::Itertools;
use ladder::Ladder;
pub(crate) use ladder::NOTABLE;
pub(crate) use metrics::Totals;
use neighbours::{Company, Seats};
pub(crate) use readings::{Readings, SlowPort};
pub(crate) use record::{Account, LinkLoad, Snapshot};
pub use record::{Record, Run, Spell, Treatment};
use running::Running;
pub(crate) use running::Sighting;
use rustc_hash::{FxHashMap, FxHashSet};
use slow::Inquiry;
pub(crate) use slow::{Evidence, Flag};

use crate::base::stats::mean;
use crate::base::time::UnixTime;
use crate::config::Site;
use crate::fabric::{Fabric, LinkId};
use crate::message::{Loss, Times};
use crate::pace::JobId;

/// A running job gets a line in the history after so many of its reports.
const REPORTS_IN_A_SPELL: u64 = 12;
const MAX_ENDED: usize = 2000;
const MAX_LINKS: usize = 100;
const MAX_JOBS_ON_A_LINK: usize = 16;
/// The scheduler hears of a job's traffic in these steps, so that noise replans nothing.
const SHARES: [f64; 10] = [0.0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 0.95];

/// Whatever the clock says, times can be added to this.
pub(crate) fn clock_ms(now: UnixTime) -> u64 {
    now.whole_ms().min(1 << 52)
}

pub enum Event {
    Seen(Box<Sighting>),
    /// With its last report.
    Ended(JobId, Option<Box<Times>>),
}

#[derive(Default)]
pub(crate) struct Audit {
    /// The time between a job's reports.
    pub round_ms: u64,
    jobs: BTreeMap<JobId, Running>,
    /// Those of them that have ended, the oldest first.
    ended: VecDeque<JobId>,
    seats: Seats,
    inquiry: Inquiry,
    pub totals: Totals,
    records: Vec<Record>,
    /// For the controller: the jobs whose loss has changed.
    pub losses: BTreeMap<JobId, Loss>,
}

impl Audit {
    pub(crate) fn resume(snapshot: Snapshot) -> Self {
        let job =
            |account: Account| (account.open.run.job, Running { account, ..Running::default() });
        let mut audit =
            Self { jobs: snapshot.jobs.into_iter().map(job).collect(), ..Self::default() };
        audit.inquiry.cases = snapshot.cases;
        audit
    }

    pub(crate) fn hear(&mut self, event: Event, now_ms: u64) {
        match event {
            Event::Seen(sighting) => self.see(*sighting),
            Event::Ended(id, times) => {
                times.inspect(|times| self.book(id, **times, now_ms));
                self.end(id, now_ms);
            }
        }
    }

    fn see(
        &mut self,
        Sighting { run, cluster, nodes, model, yardstick, times, predicted_ms }: Sighting,
    ) {
        let (id, now_ms) = (run.job, run.started_ms);
        let goes_on = |job: &Running| {
            job.ended_ms.is_none() && run.queued_s.is_none() && job.run().treatment == run.treatment
        };
        if !self.jobs.get(&id).is_some_and(goes_on) {
            self.end(id, now_ms);
            self.remove(id);
            self.inquiry.supersede(id);
            let open = Spell { run: run.clone(), from_ms: now_ms, ..Spell::default() };
            let account = Account { open, ..Account::default() };
            self.jobs.insert(id, Running { account, ..Running::default() });
        }
        let job = self.jobs.get_mut(&id).expect("it was there, or has been added");
        let restart_s = &mut job.account.open.run.restart_s;
        *restart_s = restart_s.and(run.restart_s).or(*restart_s);
        self.seats.leave(id, &job.footprint);
        let nodes = cluster.fabric.tree.resolve(&nodes).unwrap_or_default();
        job.footprint = match nodes.len() {
            ..2 => Footprint::default(),
            _ => Footprint::new(&cluster.fabric, &nodes, model.as_deref()),
        };
        self.seats.take(id, &job.footprint);
        let Footprint { makeup, node_gbps, .. } = job.footprint;
        job.assumed_gbps = match model {
            Some(_) => makeup.megabits / (makeup.quiet_ms + makeup.exchange_ms()),
            None => cluster.config.placement.background.get() * node_gbps,
        };
        (job.yardstick, job.predicted_ms) = (yardstick, predicted_ms);
        times.inspect(|&times| self.book(id, times, now_ms));
    }

    /// How far the clocks and the rounds of two jobs may differ.
    fn slack_ms(&self) -> u64 {
        1000 + self.round_ms / 10
    }

    fn book(&mut self, id: JobId, times: Times, now_ms: u64) {
        let slack_ms = self.slack_ms();
        let is_open =
            |job: &&mut Running| job.ended_ms.is_none() && !job.footprint.links.is_empty();
        let Some(job) = self.jobs.get_mut(&id).filter(is_open) else { return };
        let Some(before) = job.advance(times, now_ms, slack_ms) else { return };
        let (job, window) = (&self.jobs[&id], [before.until_ms(), times.until_ms()]);
        let port_gbps = self.inquiry.port_gbps(&job.footprint);
        let ladder = Ladder::new((&before, &times), &job.footprint, &job.yardstick, port_gbps);
        let company = Company::of((id, &job.footprint), (&self.seats, &self.jobs), window);

        let (gbps, mean_gbps) = (ladder.gbps(), ladder.mean_gbps());
        gbps.inspect(|&gbps| self.inquiry.carry(&job.footprint, gbps, window[0], slack_ms));
        let short = gbps.zip(ladder.shortfall());
        let is_alone_in_it = short.is_some_and(|(gbps, _)| !company.could_leave(gbps));
        // A neighbour that has just become loud is not in the counters yet.
        let is_sure = is_alone_in_it && (job.fell_short || !company.lags);
        let slow = short
            .filter(|_| is_sure || self.inquiry.suspects(id, &job.footprint))
            .and_then(|rates| self.inquiry.open((job.run(), &job.footprint), window, rates.into()));
        let mut loss = ladder.loss(&company, slow);
        loss.predicted_ms = job.predicted_ms * loss.all.0;
        self.totals.add(&loss, job.run().gpus);

        let job = self.jobs.get_mut(&id).expect("it was just read");
        (job.reported_gbps, job.fell_short) = (mean_gbps, is_alone_in_it);
        job.book(&loss);
        self.losses.insert(id, job.account.whole.clone());
    }

    fn end(&mut self, id: JobId, now_ms: u64) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.ended_ms.is_none()) else { return };
        self.records.extend(job.close_spell(now_ms, true).map(|it| Record::Spell(it.into())));
        self.losses.remove(&id);
        job.ended_ms = Some(now_ms);
        if now_ms.saturating_sub(job.run().started_ms) < self.round_ms / 20 {
            return self.remove(id);
        }
        self.ended.push_back(id);
        self.drop_ended(0);
    }

    fn drop_ended(&mut self, before_ms: u64) {
        while let Some(&id) = self.ended.front() {
            let ended_ms = self.jobs.get(&id).and_then(|job| job.ended_ms);
            if ended_ms.is_some_and(|ms| ms >= before_ms) && self.ended.len() <= MAX_ENDED {
                return;
            }
            self.ended.pop_front();
            ended_ms.inspect(|_| self.remove(id));
        }
    }

    fn remove(&mut self, id: JobId) {
        self.jobs.remove(&id).inspect(|job| self.seats.leave(id, &job.footprint));
    }

    fn running(&self) -> impl Iterator<Item = (JobId, &Running)> {
        self.jobs.iter().filter(|job| job.1.ended_ms.is_none()).map(|(&id, job)| (id, job))
    }

    pub(crate) fn running_ids(&self) -> Vec<JobId> {
        self.running().map(|job| job.0).collect()
    }

    /// Ends the jobs that went unnoticed, at `last_ms`, and lets old things go.
    pub(crate) fn tidy(
        &mut self,
        gone: impl Iterator<Item = JobId>,
        [last_ms, now_ms]: [u64; 2],
        keep_ms: u64,
    ) {
        gone.for_each(|id| self.end(id, last_ms));
        self.drop_ended(now_ms.saturating_sub(2 * self.round_ms));
        self.inquiry.forget_before(now_ms.saturating_sub(keep_ms));
        let spell_ms = REPORTS_IN_A_SPELL * self.round_ms;
        for job in self.jobs.values_mut().filter(|job| !job.account.open.loss.all.is_empty()) {
            if now_ms.abs_diff(job.account.open.from_ms) >= spell_ms {
                self.records
                    .extend(job.close_spell(now_ms, false).map(|it| Record::Spell(it.into())));
            }
        }
    }

    /// The lines that are to be added to the history.
    pub(crate) fn take_records(&mut self) -> Vec<Record> {
        for (job, at) in std::mem::take(&mut self.inquiry.narrowed) {
            if let Some(running) = self.jobs.get_mut(&job).filter(|it| it.ended_ms.is_none()) {
                running.account.whole.locate(&at);
                running.account.open.loss.locate(&at);
                self.losses.insert(job, running.account.whole.clone());
            }
            self.records.push(Record::Located { job, at });
        }
        std::mem::take(&mut self.records)
    }

    /// Takes the port counters, or their absence. Returns the jobs whose traffic has changed, each
    /// with the share of the time for which it sends.
    pub(crate) fn count(&mut self, readings: Option<&Readings>) -> Vec<(JobId, Option<f64>)> {
        self.inquiry.ports = readings.map(|it| it.slow_ports.clone()).unwrap_or_default();
        let counted = |(id, job): (JobId, &Running)| {
            // What a node sent before the job, or for another job beside it, says nothing of this one.
            let readings = readings.filter(|it| it.since_ms() >= job.run().started_ms);
            let is_beside = |other: JobId| other != id && self.jobs[&other].ended_ms.is_none();
            let own = job
                .footprint
                .links
                .iter()
                .filter(|it| it.is_node && !self.seats.on(&it.name).any(is_beside));
            let rates = own.filter_map(|it| readings?.gbps.get(&it.name).copied()).collect_vec();
            (id, (!rates.is_empty()).then(|| mean(rates)))
        };
        let mut changed = Vec::new();
        for (id, gbps) in self.running().map(counted).collect_vec() {
            let job = self.jobs.get_mut(&id).expect("it runs");
            let share = gbps.map(|gbps| step(gbps / job.footprint.node_gbps, job.told));
            job.counted_gbps = gbps;
            changed
                .extend((std::mem::replace(&mut job.told, share) != share).then_some((id, share)));
        }
        changed
    }

    pub(crate) fn flags(&self, site: &Site) -> Vec<Flag> {
        let sick = site.cluster.health.sick().map(|(node, share)| Flag {
            name: site.cluster.fabric.tree.node_name(node).into(),
            is_node: true,
            evidence: Evidence::Monitoring { share },
        });
        self.inquiry.flags().chain(sick).unique_by(|flag| flag.name.clone()).collect()
    }

    pub(crate) fn snapshot(&self, site: &Site, time_ms: u64) -> Snapshot {
        let mut links = FxHashMap::<&str, (f64, Vec<JobId>)>::default();
        for (id, job) in self.running() {
            let Some(gbps) = job.mean_gbps() else { continue };
            for link in job.footprint.links.iter().filter(|it| !it.is_node) {
                let (load, jobs) = links.entry(&link.name).or_default();
                *load += gbps * link.load / link.gbps;
                jobs.extend((jobs.len() < MAX_JOBS_ON_A_LINK).then_some(id));
            }
        }
        let busiest = links
            .into_iter()
            .k_smallest_by(MAX_LINKS, |a, b| b.1.0.total_cmp(&a.1.0).then(a.0.cmp(b.0)));
        let account = |job: &Running| Account { gbps: job.mean_gbps(), ..job.account.clone() };
        Snapshot {
            time_ms,
            jobs: self.running().map(|job| account(job.1)).collect(),
            links: busiest
                .map(|(name, (load, jobs))| LinkLoad { name: name.into(), load, jobs })
                .collect(),
            flags: self.flags(site),
            cases: self.inquiry.cases.clone(),
            ..Snapshot::default()
        }
    }
}

/// The nearest of [`SHARES`], unless `told` is nearly as near.
fn step(share: f64, told: Option<f64>) -> f64 {
    let off = |step: f64| (step - share).abs();
    let nearest =
        SHARES.into_iter().min_by(|&a, &b| off(a).total_cmp(&off(b))).expect("there are steps");
    told.filter(|&told| off(told) <= 2.0 * off(nearest)).unwrap_or(nearest)
}

/// The links of one fabric that these flags name.
pub(crate) fn flagged_links(fabric: &Fabric, flags: &[Flag]) -> FxHashSet<LinkId> {
    let (nodes, links): (Vec<_>, Vec<_>) = flags.iter().partition(|flag| flag.is_node);
    let names: FxHashSet<&str> = links.iter().map(|flag| flag.name.as_str()).collect();
    let uplinks =
        fabric.wires.switch_ids().map(|id| LinkId(id.0)).take_while(|_| !names.is_empty());
    let uplinks =
        uplinks.filter(|&id| fabric.link(id).is_some() && names.contains(&*fabric.link_name(id)));
    nodes
        .iter()
        .filter_map(|flag| Some(fabric.node_link(fabric.tree.node(&flag.name)?)))
        .chain(uplinks)
        .collect()
}

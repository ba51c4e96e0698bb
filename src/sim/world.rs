//! A simulated cluster: the scheduler that the plugin runs, a network, and the books.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::exact::{Exact, Gates};
use super::ledger::Ledger;
use super::network::{Network, Tally};
use super::outcome::{JobOutcome, Outcome};
use super::sampled::Sampled;
use super::scenario::{Job, Scenario, Wants};
use super::traffic::Traffic;
use super::{Contender, Driver, Options};
use crate::config::{Levers, Policy};
use crate::fabric::NodeId;
use crate::message::Report;
use crate::pace::JobId;
use crate::place::Gpus;
use crate::place::gpus::{self, Holding};
use crate::profile::Model;
use crate::scheduler::{Mobility, Outlook, Patience, Placing, Request, Scheduler, Stay};

/// A job with no time limit of its own asks for this many times its run time on a private network.
const LIMIT_FACTOR: f64 = 1.5;

pub(super) struct World<'a> {
    pub scenario: &'a Scenario,
    pub options: Options<'a>,
    pub ledger: Ledger,
    pub random: fastrand::Rng,
    pub levers: Levers,
    pub scheduler: Scheduler,
    pub outlook: Outlook,
    network: Box<dyn Network>,
    /// The jobs that restart after a move, and those that iterate.
    seated: FxHashMap<JobId, (Holding, Arc<Traffic>)>,
    running: FxHashMap<JobId, (Holding, Arc<Traffic>)>,
    /// Of the jobs that have started and not ended.
    tallies: FxHashMap<JobId, Tally>,
    launched: Vec<JobId>,
    outcome: Outcome,
    ended: usize,
}

impl<'a> World<'a> {
    pub(super) fn new(scenario: &'a Scenario, mut options: Options<'a>) -> Self {
        let config = &scenario.cluster.config;
        options.contender.policy.yields = options.levers.yields;
        let Contender { driver, policy } = options.contender;
        let looks_ahead = driver == Driver::Queue && policy.placer.itemises_cost();
        let gates = Gates::Agents { poll: config.controller.poll_s.seconds() };
        Self {
            scenario,
            options,
            ledger: Ledger::new(&scenario.cluster),
            random: fastrand::Rng::with_seed(options.seed),
            levers: if looks_ahead { options.levers } else { Levers::default() },
            outlook: Outlook::default(),
            scheduler: Scheduler::new(scenario.cluster.clone()),
            network: match options.sample {
                Some(length) => Box::new(Sampled::new(config.pacing.stragglers, length)),
                None => Box::new(Exact::new(config.pacing.stragglers, gates)),
            },
            seated: FxHashMap::default(),
            running: FxHashMap::default(),
            tallies: FxHashMap::default(),
            launched: Vec::new(),
            outcome: Outcome::new(scenario),
            ended: 0,
        }
    }

    pub(super) fn now_ms(&self) -> f64 {
        self.network.now_ms()
    }

    pub(super) fn job(&self, id: JobId) -> &'a Job {
        &self.scenario.jobs[id as usize]
    }

    /// The jobs in order of arrival.
    pub(super) fn arrivals(&self) -> std::iter::Peekable<std::vec::IntoIter<JobId>> {
        let mut ids: Vec<JobId> = (0..self.scenario.jobs.len() as JobId).collect();
        let key =
            |id: &JobId| (self.job(*id).arrival_s, !matches!(self.job(*id).wants, Wants::Nodes(_)));
        ids.sort_by(|a, b| key(a).partial_cmp(&key(b)).expect("arrivals are numbers"));
        ids.into_iter().peekable()
    }

    /// An iteration of a job on so many nodes of a private network.
    pub(super) fn ideal_ms(&self, id: JobId, nodes: usize) -> f64 {
        let gbps = super::workload::node_gbps(&self.scenario.cluster);
        self.scheduler.profile_at(self.job(id).model.as_deref(), nodes, gbps).period_ms
    }

    pub(super) fn request(&self, id: JobId) -> Request<'a> {
        self.job(id).request(self.options.contender.policy)
    }

    fn alone_s(&self, id: JobId) -> f64 {
        let job = self.job(id);
        job.iterations * self.ideal_ms(id, job.wants.nodes(&self.scenario.cluster)) / 1000.0
    }

    pub(super) fn limit_s(&self, id: JobId) -> f64 {
        self.job(id).limit_s.unwrap_or_else(|| LIMIT_FACTOR * self.alone_s(id))
    }

    /// The longest that a job may wait for better nodes.
    pub(super) fn bound_ms(&self, id: JobId) -> f64 {
        1000.0
            * self.levers.waiting.bound_s(self.job(id).limit_s.unwrap_or_else(|| self.alone_s(id)))
    }

    /// Whether a job that could start now is to wait, which it may until `until_ms`.
    pub(super) fn waits(&mut self, id: JobId, until_ms: f64) -> bool {
        let (request, now_s) = (self.request(id), self.now_ms() / 1000.0);
        let patience =
            Patience { now_s, until_s: until_ms / 1000.0, limit_s: self.limit_s(id), pool: 0 };
        let wants = &self.job(id).wants;
        let placed = self.ledger.place(&mut self.scheduler, request, wants);
        placed.is_some_and(|(_, Placing { offer, candidates, .. })| {
            self.scheduler
                .wait(request, (&offer, &candidates[0]), &self.outlook, patience)
                .is_some()
        })
    }

    /// Where the policy would put a job now, if anywhere.
    pub(super) fn place(&mut self, id: JobId, wants: &Wants) -> Option<Holding> {
        if let Wants::Nodes(nodes) = wants {
            return Some(self.ledger.holding(nodes, &[]));
        }
        let Contender { driver, policy } = self.options.contender;
        let tree = &self.scenario.cluster.fabric.tree;
        if driver == Driver::FragmentFirst
            && let Some(Gpus { wanted, nodes, .. }) = self.ledger.offer(wants, true)?.gpus
        {
            return gpus::in_an_island(tree, &nodes, |nodes| gpus::fragments_first(nodes, wanted));
        }
        let request = self.job(id).request(policy);
        let (holding, Placing { mut offer, .. }) =
            self.ledger.place(&mut self.scheduler, request, wants)?;
        if driver == Driver::Random && offer.gpus.is_none() {
            offer.free.retain(|&node| tree.in_one_island(&[holding[0].0, node]));
            self.random.shuffle(&mut offer.free);
            if tree.in_one_island(&offer.free[..offer.count]) {
                return Some(self.ledger.holding(&offer.free[..offer.count], &[]));
            }
        }
        if driver == Driver::EmptiestLeaves {
            let leaf = |node: &NodeId| tree.leaves_of(*node)[0];
            let leaves = offer.free.iter().copied().into_group_map_by(leaf);
            if leaves.values().all(|free| free.len() < offer.count) {
                offer.free.sort_by_key(|node| (Reverse(leaves[&leaf(node)].len()), leaf(node)));
                return Some(self.ledger.holding(&offer.free[..offer.count], &[]));
            }
        }
        Some(holding)
    }

    pub(super) fn launch(&mut self, id: JobId, holding: Holding, iterations: f64) {
        self.seat(id, holding, iterations);
        self.expect(id, self.now_ms() / 1000.0, 0.0);
        self.begin(id, iterations);
    }

    /// Stops a job and gives it other nodes. Returns the iterations that it is to `begin` there.
    pub(super) fn relocate(&mut self, id: JobId, nodes: &[NodeId], restart_s: f64) -> f64 {
        let now_s = self.now_ms() / 1000.0;
        self.halt(id);
        self.outcome.jobs[id as usize].moves += 1;
        let left = self.job(id).iterations - self.tallies[&id].iterations;
        self.seat(id, self.ledger.holding(nodes, &[]), left);
        self.expect(id, now_s + restart_s, self.outlook.stays[&id].ran_s(now_s));
        left
    }

    fn expect(&mut self, id: JobId, since_s: f64, earlier_s: f64) {
        if self.levers.look_ahead() {
            let (job, moving) = (self.job(id), self.levers.moving);
            let (restart_s, record) = (moving.restart_s(), &self.outcome.jobs[id as usize]);
            let movable = moving.is_on()
                && job.movable
                && job.model.is_some()
                && !matches!(job.wants, Wants::Nodes(_))
                && record.gpus.iter().all(|&gpus| gpus == self.ledger.node_gpus)
                && record.moves < moving.max_per_job();
            let mobility =
                Mobility { from_s: since_s + restart_s, restart_s, restart_in_place_s: restart_s };
            let stay = Stay {
                since_s,
                earlier_s,
                limit_s: self.limit_s(id),
                pool: 0,
                mobility: movable.then_some(mobility),
            };
            self.outlook.stays.insert(id, stay);
        }
    }

    fn seat(&mut self, id: JobId, holding: Holding, iterations: f64) {
        let (job, contender) = (self.job(id), self.options.contender);
        let (request, now_ms) = (job.request(contender.policy), self.now_ms());
        let order = self.ledger.start(&mut self.scheduler, id, request, &holding, iterations);
        let profile = self.scheduler.profile(job.model.as_deref(), &order);
        let seed = FxBuildHasher.hash_one((self.options.seed, id));
        let mut traffic = Traffic::new(&profile, &self.scenario.cluster.fabric, &order, seed);
        if contender.driver == Driver::Dedicated {
            traffic = traffic.dedicated();
        }
        let record = &mut self.outcome.jobs[id as usize];
        if record.nodes.is_empty() {
            record.wait_s = (now_ms / 1000.0 - job.arrival_s).max(0.0);
            record.start_s = now_ms / 1000.0;
        }
        record.nodes = order;
        record.gpus = holding.iter().map(|held| held.1).collect();
        self.seated.insert(id, (holding, Arc::new(traffic)));
    }

    /// A job that has its nodes begins to iterate.
    pub(super) fn begin(&mut self, id: JobId, iterations: f64) {
        let (holding, traffic) = self.seated.remove(&id).expect("it has nodes");
        self.network.start(id, traffic.clone(), iterations);
        self.running.insert(id, (holding, traffic));
        self.launched.push(id);
    }

    /// Takes a job off its nodes, and returns the iterations that it did on them.
    pub(super) fn halt(&mut self, id: JobId) -> f64 {
        let (holding, traffic) = self.running.remove(&id).expect("only running jobs are halted");
        self.ledger.give_back(&holding);
        self.scheduler.end(id);
        let mut tally = self.network.stop(id);
        if self.options.sample.is_none() {
            let times_ms = traffic.private_times_ms(self.scenario.cluster.config.pacing.stragglers);
            tally.private_ms = times_ms.take(tally.times.len()).sum();
        }
        self.tallies.entry(id).or_default().add(&tally, 1.0);
        tally.iterations
    }

    /// Closes the books of a job that has been halted.
    pub(super) fn end(&mut self, id: JobId) {
        let mut tally = self.tallies.remove(&id).unwrap_or_default();
        let now_s = self.now_ms() / 1000.0;
        let completion_s = now_s - self.job(id).arrival_s;
        self.outlook.learn(id, now_s);
        let record = &mut self.outcome.jobs[id as usize];
        if record.moves > 0 {
            record.restarts_s = now_s - record.start_s - tally.total_ms() / 1000.0;
        }
        *record = JobOutcome {
            mean_ms: tally.mean_ms(),
            p99_ms: tally.p99_ms(),
            private_ms: tally.private_ms / tally.iterations.max(f64::MIN_POSITIVE),
            iterations: tally.iterations,
            lost_s: tally.lost_ms.iter().map(|lost| lost.1).sum::<f64>() / 1000.0,
            holds: tally.holds,
            completion_s,
            ..std::mem::take(record)
        };
        self.outcome.book(id, &tally);
        self.ended += 1;
        (self.options.progress)(self.ended);
    }

    /// Runs until a job has done its iterations or until `until_ms`, with the controller at work.
    pub(super) fn advance(&mut self, until_ms: f64) -> Option<JobId> {
        loop {
            self.publish();
            let before_ms = self.now_ms();
            let done = self.network.advance(until_ms);
            self.outcome.pass_time(self.now_ms() - before_ms, &self.ledger);
            let Some(report) = self.network.take_report() else { return done };
            self.hear(&report);
        }
    }

    fn publish(&mut self) {
        let mut concerned = std::mem::take(&mut self.launched);
        if self.options.contender.policy.pacer.gives_slots() {
            concerned.extend(self.scheduler.settle_slots());
            for id in concerned.into_iter().filter(|id| !self.seated.contains_key(id)) {
                let Some(job) = self.scheduler.job(id).filter(|job| job.team.is_some()) else {
                    continue;
                };
                self.outcome.jobs[id as usize].paced |= job.verdict.takes_turns();
                self.network.publish(id, job.verdict.slot, job.verdict.peers);
            }
        }
    }

    fn hear(&mut self, report: &Report) {
        let &Report { job: id, free, no_yield, .. } = report;
        let Request { model, policy, .. } = self.job(id).request(self.options.contender.policy);
        let (fabric, nodes) =
            (&self.scenario.cluster.fabric, &self.outcome.jobs[id as usize].nodes);
        let tagged = self.scheduler.profile(model, nodes);
        let carried = report.news(Some(&tagged)).map(|it| it.carried(Some(&tagged), fabric, nodes));
        let corrected = carried.and_then(|carried| Model::corrected(&carried, Some(&tagged)));
        let policy = if free { policy.unpaced() } else { policy };
        let policy = Policy { yields: policy.yields && no_yield.is_none(), ..policy };
        self.scheduler.report(id, Request::new(corrected.as_ref().or(model), policy));
    }

    pub(super) fn outcome(self) -> Outcome {
        self.outcome
    }
}

//! First come, first served, with backfill: a later job may start if it does not delay the first.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::scenario::Wants;
use super::world::World;
use crate::base::input::InputError;
use crate::pace::JobId;

/// How many waiting jobs backfill looks at.
const DEPTH: usize = 100;
/// A job with no time limit of its own asks for this many times its run time on a private network.
const LIMIT_FACTOR: f64 = 1.5;

struct Waiting {
    id: JobId,
    gpus: usize,
    limit_ms: f64,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Waiting>,
    /// The GPUs that come free, by the whole millisecond at which a job's limit ends.
    releases: BTreeMap<(u64, JobId), usize>,
    limits: FxHashMap<JobId, u64>,
}

pub(super) fn run(world: &mut World) -> Result<(), InputError> {
    let (mut queue, mut arrivals) = (Queue::default(), world.arrivals());
    let arrival_ms = |world: &World, id: &JobId| 1000.0 * world.job(*id).arrival_s;
    loop {
        while let Some(id) = arrivals.next_if(|id| arrival_ms(world, id) <= world.now_ms()) {
            queue.admit(world, id);
        }
        queue.schedule(world);
        if queue.limits.is_empty() {
            match (queue.waiting.front(), arrivals.peek()) {
                (Some(first), _) => return Err(world.job(first.id).does_not_fit()),
                (None, None) => return Ok(()),
                (None, Some(_)) => {}
            }
        }
        let until_ms = arrivals.peek().map_or(f64::INFINITY, |id| arrival_ms(world, id));
        if let Some(id) = world.advance(until_ms) {
            world.halt(id);
            world.end(id);
            let limit = queue.limits.remove(&id).expect("it was started");
            queue.releases.remove(&(limit, id));
        }
    }
}

impl Queue {
    fn admit(&mut self, world: &mut World, id: JobId) {
        let job = world.job(id);
        let gpus = world.ledger.gpus_of(&job.wants);
        let ideal_ms = world.ideal_ms(id, gpus.div_ceil(world.ledger.node_gpus as usize));
        let limit_ms = match job.recorded.as_ref().and_then(|recorded| recorded.limit_s) {
            Some(limit_s) => 1000.0 * limit_s,
            None => LIMIT_FACTOR * job.iterations * ideal_ms,
        };
        let waiting = Waiting { id, gpus, limit_ms };
        if !matches!(job.wants, Wants::Nodes(_)) || !self.start(world, &waiting) {
            let shortest_first = world.options.contender.policy.placer.needs().shortest_first;
            let at = self.waiting.partition_point(|other| !shortest_first || other.gpus <= gpus);
            self.waiting.insert(at, waiting);
        }
    }

    fn start(&mut self, world: &mut World, &Waiting { id, gpus, limit_ms }: &Waiting) -> bool {
        let job = world.job(id);
        let Some(holding) = world.place(id, &job.wants) else { return false };
        world.launch(id, holding, job.iterations);
        let limit = (world.now_ms() + limit_ms) as u64;
        self.limits.insert(id, limit);
        self.releases.insert((limit, id), gpus);
        true
    }

    fn schedule(&mut self, world: &mut World) {
        let first = loop {
            let Some(first) = self.waiting.pop_front() else { return };
            if !self.start(world, &first) {
                break first;
            }
        };
        // When the first job can count on starting, and what will then be left over.
        let (mut shadow_ms, mut gpus) = (world.now_ms(), world.ledger.free_gpus);
        for (&(limit, _), released) in &self.releases {
            (shadow_ms, gpus) = (limit as f64, gpus + released);
            if gpus >= first.gpus {
                break;
            }
        }
        let mut spare = gpus.saturating_sub(first.gpus);
        let mut passed = vec![first];
        while world.options.backfill
            && passed.len() < DEPTH
            && world.ledger.free_gpus > 0
            && let Some(job) = self.waiting.pop_front()
        {
            let in_time = world.now_ms() + job.limit_ms <= shadow_ms;
            if !((in_time || job.gpus <= spare) && self.start(world, &job)) {
                passed.push(job);
            } else if !in_time {
                spare -= job.gpus;
            }
        }
        passed.into_iter().rev().for_each(|job| self.waiting.push_front(job));
    }
}

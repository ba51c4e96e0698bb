//! First come, first served, with backfill: a later job may start if it does not delay the first.
//! Only the first may wait for better nodes, and it then counts on starting at its bound.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::moves::Moves;
use super::scenario::Wants;
use super::world::World;
use crate::base::input::InputError;
use crate::pace::JobId;

/// How many waiting jobs backfill looks at.
const DEPTH: usize = 100;

struct Waiting {
    id: JobId,
    gpus: usize,
    limit_ms: f64,
    /// The bound of its wait for better nodes, once that has begun.
    until_ms: Option<f64>,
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
    let mut moves = Moves::default();
    loop {
        moves.resume(world);
        while let Some(id) = arrivals.next_if(|id| arrival_ms(world, id) <= world.now_ms()) {
            queue.admit(world, id);
        }
        let bound_ms = queue.schedule(world);
        while let Some(id) = moves.make_one(world) {
            // Slurm counts a requeued job's limit anew.
            let gpus = queue.release(id);
            queue.expect(id, gpus, world.now_ms() + 1000.0 * world.limit_s(id));
        }
        if queue.limits.is_empty() {
            match (queue.waiting.front(), arrivals.peek()) {
                (Some(first), _) => return Err(world.job(first.id).does_not_fit()),
                (None, None) => return Ok(()),
                (None, Some(_)) => {}
            }
        }
        let until_ms = arrivals.peek().map_or(f64::INFINITY, |id| arrival_ms(world, id));
        let until_ms = until_ms.min(moves.next_ms(world)).min(bound_ms.unwrap_or(f64::INFINITY));
        if let Some(id) = world.advance(until_ms) {
            world.halt(id);
            world.end(id);
            queue.release(id);
        }
    }
}

impl Queue {
    fn admit(&mut self, world: &mut World, id: JobId) {
        let job = world.job(id);
        let gpus = world.ledger.gpus_of(&job.wants);
        let waiting = Waiting { id, gpus, limit_ms: 1000.0 * world.limit_s(id), until_ms: None };
        if !matches!(job.wants, Wants::Nodes(_)) || !self.start(world, &waiting) {
            let shortest_first = world.options.contender.policy.placer.needs().shortest_first;
            let at = self.waiting.partition_point(|other| !shortest_first || other.gpus <= gpus);
            self.waiting.insert(at, waiting);
        }
    }

    fn start(&mut self, world: &mut World, &Waiting { id, gpus, limit_ms, .. }: &Waiting) -> bool {
        let job = world.job(id);
        let Some(holding) = world.place(id, &job.wants) else { return false };
        world.launch(id, holding, job.iterations);
        self.expect(id, gpus, world.now_ms() + limit_ms);
        true
    }

    fn expect(&mut self, id: JobId, gpus: usize, end_ms: f64) {
        self.limits.insert(id, end_ms as u64);
        self.releases.insert((end_ms as u64, id), gpus);
    }

    /// Returns the job's GPUs.
    fn release(&mut self, id: JobId) -> usize {
        let limit = self.limits.remove(&id).expect("it was started");
        self.releases.remove(&(limit, id)).expect("it was started")
    }

    /// Returns the bound of the first job, if that waits for better nodes.
    fn schedule(&mut self, world: &mut World) -> Option<f64> {
        let (first, bound_ms) = loop {
            let mut first = self.waiting.pop_front()?;
            if world.levers.waiting.is_on() {
                let until_ms = first.until_ms.unwrap_or(world.now_ms() + world.bound_ms(first.id));
                if world.waits(first.id, until_ms) {
                    first.until_ms = Some(until_ms);
                    break (first, Some(until_ms));
                }
            }
            if !self.start(world, &first) {
                break (first, None);
            }
        };
        // When the first job can count on starting, and what will then be left over.
        let (mut shadow_ms, mut gpus) =
            (bound_ms.unwrap_or(world.now_ms()), world.ledger.free_gpus);
        for (&(limit, _), released) in self.releases.iter().filter(|_| bound_ms.is_none()) {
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
        bound_ms
    }
}

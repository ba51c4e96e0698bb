//! Themis and Pollux, which decide how many GPUs each job has, again and again. The policy then
//! picks the nodes. A job's work is counted in iterations of one GPU.

use std::collections::BTreeMap;

use super::Driver;
use super::scenario::Wants;
use super::world::World;
use crate::base::input::InputError;
use crate::pace::JobId;

const LEASE_MS: f64 = 600_000.0;
/// Themis's fairness knob: this share of the jobs, the best served, stays out of an auction.
const FAIRNESS: f64 = 0.8;
const ROUND_MS: f64 = 60_000.0;
/// What Pollux charges for a restart.
const RESTART_MS: f64 = 30_000.0;
/// The gradient noise scale, in batches of the size that a job asked for. No trace has it.
const NOISE_SCALE: f64 = 4.0;

#[derive(Clone)]
struct Elastic {
    asked: usize,
    /// Work in each millisecond, by number of GPUs from 0.
    rates: Vec<f64>,
    /// Work in each iteration, likewise.
    gains: Vec<f64>,
    work: f64,
    left: f64,
    arrival_ms: f64,
    gpus: usize,
    since_ms: f64,
    restarts: f64,
}

impl Elastic {
    /// Finish-time fairness with so many GPUs from now on: its time here over that on its share.
    fn rho(&self, gpus: usize, share: usize, now_ms: f64) -> f64 {
        let rest_ms = if gpus == 0 {
            LEASE_MS + self.left / self.rates[1]
        } else {
            self.left / self.rates[gpus]
        };
        (now_ms - self.arrival_ms + rest_ms) / (self.work / self.rates[share.clamp(1, self.asked)])
    }
}

type Jobs = BTreeMap<JobId, Elastic>;
type Allocation = BTreeMap<JobId, usize>;

pub(super) fn run(world: &mut World) -> Result<(), InputError> {
    let pollux = world.options.contender.driver == Driver::Pollux;
    let (mut jobs, mut arrivals, total) = (Jobs::new(), world.arrivals(), world.ledger.free_gpus);
    loop {
        let now_ms = world.now_ms();
        while let Some(id) = arrivals.next_if(|&id| 1000.0 * world.job(id).arrival_s <= now_ms) {
            jobs.insert(id, admit(world, id, pollux, total));
        }
        let allocation = if pollux {
            goodput(&jobs, total, now_ms)
        } else {
            auction(&jobs, total, now_ms, &mut world.random)
        };
        let changed =
            |id: &JobId, job: &Elastic| allocation.get(id).is_some_and(|&gpus| gpus != job.gpus);
        for (&id, job) in jobs.iter_mut().filter(|(id, job)| job.gpus > 0 && changed(id, job)) {
            job.left = (job.left - world.halt(id) * job.gains[job.gpus]).max(1e-9);
            (job.gpus, job.restarts) = (0, job.restarts + 1.0);
        }
        let mut order: Vec<_> = allocation.iter().filter(|entry| *entry.1 > 0).collect();
        order.sort_by_key(|entry| std::cmp::Reverse(*entry.1));
        for (&id, &gpus) in order {
            let job = jobs.get_mut(&id).expect("only present jobs get GPUs");
            job.since_ms = now_ms;
            if job.gpus == 0 {
                let holding = world
                    .place(id, &Wants::Gpus(gpus as u32))
                    .ok_or_else(|| world.job(id).does_not_fit())?;
                world.launch(id, holding, (job.left / job.gains[gpus]).ceil());
                job.gpus = gpus;
            }
        }

        let running = jobs.values().filter(|job| job.gpus > 0);
        let due_ms = running.map(|job| job.since_ms + if pollux { ROUND_MS } else { LEASE_MS });
        let next_ms = due_ms
            .chain(arrivals.peek().map(|&id| 1000.0 * world.job(id).arrival_s))
            .reduce(f64::min);
        let Some(until_ms) = next_ms else { return Ok(()) };
        if let Some(id) = world.advance(until_ms) {
            world.halt(id);
            world.end(id);
            jobs.remove(&id);
        }
    }
}

fn admit(world: &World, id: JobId, pollux: bool, total: usize) -> Elastic {
    let job = world.job(id);
    let asked = world.ledger.gpus_of(&job.wants).min(total);
    let most = if pollux { (2 * asked).min(total) } else { asked };
    // A larger batch teaches less for each sample.
    let efficiency = |gpus: usize| {
        if pollux {
            (NOISE_SCALE + 1.0) / (NOISE_SCALE + (gpus as f64 / asked as f64).max(1.0))
        } else {
            1.0
        }
    };
    let gains: Vec<f64> = (0..=most).map(|gpus| gpus as f64 * efficiency(gpus)).collect();
    let nodes = |gpus: usize| gpus.div_ceil(world.ledger.node_gpus as usize).max(1);
    let rates = (0..=most).map(|gpus| gains[gpus] / world.ideal_ms(id, nodes(gpus))).collect();
    let (work, arrival_ms) = (job.iterations * asked as f64, 1000.0 * job.arrival_s);
    Elastic {
        asked,
        rates,
        gains,
        work,
        left: work,
        arrival_ms,
        gpus: 0,
        since_ms: 0.0,
        restarts: 0.0,
    }
}

/// Gives out up to `gpus` so that the sum of the jobs' values is highest. `values` has one for each
/// number of GPUs from 0. It is a knapsack, since a value need not be concave.
fn share_out(values: &[Vec<f64>], gpus: usize) -> (f64, Vec<usize>) {
    let (mut best, mut choices) = (vec![0.0; gpus + 1], Vec::new());
    for own in values {
        let take = |room: usize| {
            let options = own
                .iter()
                .enumerate()
                .take(room + 1)
                .map(|(count, value)| (value + best[room - count], count));
            options.rev().max_by(|a, b| a.0.total_cmp(&b.0)).expect("a job may get none")
        };
        let (totals, counts): (Vec<f64>, Vec<usize>) = (0..=gpus).map(take).unzip();
        best = totals;
        choices.push(counts);
    }
    let mut room = gpus;
    let mut counts: Vec<usize> =
        choices.iter().rev().map(|counts| (counts[room], room -= counts[room]).0).collect();
    counts.reverse();
    (best[gpus], counts)
}

/// The jobs with no lease bid for the GPUs that no lease holds.
fn auction(jobs: &Jobs, total: usize, now_ms: f64, random: &mut fastrand::Rng) -> Allocation {
    let leased = |job: &Elastic| job.gpus > 0 && now_ms < job.since_ms + LEASE_MS;
    let mut free =
        total - jobs.values().filter(|job| leased(job)).map(|job| job.gpus).sum::<usize>();
    let share = total / jobs.len().max(1);
    let mut waiting: Vec<(JobId, &Elastic)> =
        jobs.iter().map(|(&id, job)| (id, job)).filter(|job| !leased(job.1)).collect();
    waiting.sort_by(|a, b| b.1.rho(0, share, now_ms).total_cmp(&a.1.rho(0, share, now_ms)));
    let bidders = ((1.0 - FAIRNESS) * waiting.len() as f64).ceil() as usize;
    let bid = |job: &(JobId, &Elastic)| {
        (0..=job.1.asked).map(|gpus| -job.1.rho(gpus, share, now_ms).ln()).collect()
    };
    let bids: Vec<Vec<f64>> = waiting[..bidders].iter().map(bid).collect();

    // Each winner keeps only the part by which the others' welfare survives its presence.
    let (welfare, won) = share_out(&bids, free);
    let kept = |at: usize| {
        let without = share_out(&[&bids[..at], &bids[at + 1..]].concat(), free).0;
        (won[at] as f64 * (welfare - bids[at][won[at]] - without).exp().min(1.0) - 1e-9).ceil()
            as usize
    };
    let mut allocation: Allocation = waiting
        .iter()
        .enumerate()
        .map(|(at, job)| (job.0, if at < bidders { kept(at) } else { 0 }))
        .collect();
    free -= allocation.values().sum::<usize>();
    // What is left goes at random to those outside the auction, and then back to the bidders.
    random.shuffle(&mut waiting[bidders..]);
    waiting.rotate_left(bidders);
    for (id, job) in waiting {
        let more = free.min(job.asked - allocation[&id]);
        allocation.insert(id, allocation[&id] + more);
        free -= more;
    }
    allocation
}

/// Maximises the harmonic mean of the jobs' speedups over their fair shares.
fn goodput(jobs: &Jobs, total: usize, now_ms: f64) -> Allocation {
    let share = (total / jobs.len().max(1)).max(1);
    let values = |job: &Elastic| {
        let age_ms = now_ms - job.arrival_ms;
        let restarted = (age_ms - job.restarts * RESTART_MS).max(0.0) / (age_ms + RESTART_MS);
        let value = |(gpus, rate): (usize, &f64)| {
            let speedup = rate / job.rates[share.min(job.rates.len() - 1)];
            -1.0 / (speedup * if job.gpus > 0 && gpus != job.gpus { restarted } else { 1.0 })
                .max(1e-3)
        };
        job.rates.iter().enumerate().map(value).collect()
    };
    // No more jobs than GPUs can run, and the first to arrive go first.
    let values: Vec<Vec<f64>> = jobs.values().take(total).map(values).collect();
    jobs.keys()
        .copied()
        .zip(share_out(&values, total).1.into_iter().chain(std::iter::repeat(0)))
        .collect()
}

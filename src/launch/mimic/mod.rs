//! A stand-in trainer: it sleeps where a model would compute, and for each piece of a burst sums a
//! tensor over all ranks and checks the sum. Parameter-server and all-to-all bursts keep their pattern;
//! all others run as one ring.

mod collectives;
mod mesh;

use std::io;
use std::time::{Duration, Instant};

use mesh::Mesh;
use serde::Serialize;
use stagger_gate::{Gate, Slot};

use crate::base::stats::{mean, p99};
use crate::fabric::Pattern;
use crate::profile::noise::Noise;
use crate::profile::{Profile, Stragglers};

/// The share of an Ethernet link's rate that is left for data by TCP's headers and the
/// acknowledgements of the flow in the other direction.
const PAYLOAD: f64 = 0.95;
const MAX_BYTES: f64 = 16e9;

pub(crate) struct Mimic {
    pub profile: Profile,
    pub node_gbps: f64,
    pub stragglers: Stragglers,
    /// In rank order.
    pub hosts: Vec<String>,
    pub rank: usize,
    pub port: u16,
    /// The same on all ranks, which so draw the same jitter.
    pub seed: u64,
    pub warmup: usize,
    pub iterations: usize,
}

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    pub nodes: Vec<String>,
    pub iterations: usize,
    pub mean_ms: f64,
    pub p99_ms: f64,
    pub waited_ms: f64,
    pub missed: u64,
    /// What its pieces waited for neighbours.
    pub yielded_ms: f64,
    /// The last that it kept to in the first half.
    pub slot: Option<Slot>,
}

/// One piece's data. Rank `r` contributes `base + r + iteration`, so every rank knows the sum.
struct Tensor {
    base: Vec<u8>,
    data: Vec<u8>,
    /// The part of it that this rank gets the sum of.
    summed: std::ops::Range<usize>,
}

impl Tensor {
    fn fill(&mut self, offset: usize) {
        self.data
            .iter_mut()
            .zip(&self.base)
            .for_each(|(byte, base)| *byte = base.wrapping_add(offset as u8));
    }

    fn check(&self, size: usize, iteration: usize) -> io::Result<()> {
        let offset = (size * iteration + size * (size - 1) / 2) as u8;
        let pairs = self.data[self.summed.clone()].iter().zip(&self.base[self.summed.clone()]);
        match pairs.fold(0, |wrong, (sum, base)| {
            wrong | (sum ^ base.wrapping_mul(size as u8).wrapping_add(offset))
        }) {
            0 => Ok(()),
            _ => Err(io::Error::other(format!(
                "the all-reduce of iteration {iteration} gave a wrong sum"
            ))),
        }
    }
}

impl Mimic {
    pub(crate) fn run(&self) -> io::Result<Report> {
        let (size, profile) = (self.hosts.len(), &self.profile);
        let ms = |ms: f64| Duration::from_secs_f64(ms / 1000.0);
        let mut tensors = self.tensors()?;
        let uses = |pattern| profile.bursts.iter().any(|burst| burst.traffic.pattern == pattern);
        let sends = |from: usize, to: usize| {
            to == (from + 1) % size
                || uses(Pattern::AllToAll)
                || uses(Pattern::ParameterServer) && from.min(to) == 0
        };
        let connect = || {
            Mesh::connect(
                &self.hosts,
                self.rank,
                (self.port, self.seed),
                ms(profile.period_ms),
                sends,
            )
        };
        let mesh = (size > 1).then(connect).transpose()?;
        let mut gate = Gate::new();
        let mut noise = Noise::new(self.seed, profile.jitter, self.stragglers);
        let gaps_ms = profile.gaps_ms();

        // Jobs that all start in phase would flatter any scheduler.
        mesh.as_ref().map(|mesh| mesh.ring(&mut vec![0; size], None)).transpose()?;
        let mut computing_since = Instant::now() + ms(noise.phase() * profile.period_ms);
        let mut iteration_start = computing_since;
        let (mut times_ms, mut waited, mut missed_before, mut slot) =
            (Vec::new(), Duration::ZERO, 0, None);
        let mut held_before = Duration::ZERO;
        for iteration in 0..self.warmup + self.iterations {
            let mut draw = noise.iteration(&gaps_ms);
            for (at, (burst, pieces)) in profile.bursts.iter().zip(&mut tensors).enumerate() {
                // The last sum is checked only now, since that is work for the compute phase.
                for tensor in pieces.iter_mut() {
                    iteration.checked_sub(1).map(|last| tensor.check(size, last)).transpose()?;
                    tensor.fill(self.rank + iteration);
                }
                sleep_until(computing_since + ms(draw.next().unwrap_or(0.0)));
                if at == 0 {
                    waited += gate.wait();
                }
                if let Some(mesh) = &mesh {
                    for tensor in pieces {
                        gate.piece(|| self.send(mesh, burst, &mut tensor.data))?;
                    }
                }
                computing_since = Instant::now();
            }
            computing_since += ms(draw.next().unwrap_or(0.0));
            times_ms.push((computing_since - iteration_start).as_secs_f64() * 1000.0);
            iteration_start = computing_since;
            if iteration + 1 == self.warmup {
                (times_ms, waited, missed_before) = (Vec::new(), Duration::ZERO, gate.missed());
                held_before = gate.held();
            }
            // Neighbours may have ended in the second half, and any one lap may be a free one.
            if (self.warmup..=self.warmup + self.iterations / 2).contains(&iteration) {
                slot = gate.slot().or(slot);
            }
        }
        tensors
            .iter()
            .flatten()
            .try_for_each(|tensor| tensor.check(size, self.warmup + self.iterations - 1))?;
        sleep_until(computing_since);

        Ok(Report {
            nodes: self.hosts.clone(),
            iterations: self.iterations,
            mean_ms: mean(times_ms.iter().copied()),
            p99_ms: p99(&mut times_ms),
            waited_ms: waited.as_secs_f64() * 1000.0,
            missed: gate.missed() - missed_before,
            yielded_ms: (gate.held() - held_before).as_secs_f64() * 1000.0,
            slot,
        })
    }

    fn send(&self, mesh: &Mesh, burst: &crate::profile::Burst, data: &mut [u8]) -> io::Result<()> {
        mesh.follow_leader()?;
        // At the node's full rate, the network sets the pace.
        let rate = (burst.gbps < self.node_gbps).then_some(burst.gbps * PAYLOAD * 1e9 / 8.0);
        let each = rate.map(|rate| rate / (mesh.size - 1) as f64);
        match burst.traffic.pattern {
            Pattern::ParameterServer => mesh.parameter_server(data, each),
            Pattern::AllToAll => mesh.all_to_all(data, each),
            _ => mesh.ring(data, rate),
        }
    }

    /// By burst, and then by piece.
    fn tensors(&self) -> io::Result<Vec<Vec<Tensor>>> {
        let size = self.hosts.len();
        // A tensor has one chunk for each rank.
        let chunk = |burst: &crate::profile::Burst| {
            let pattern = match burst.traffic.pattern {
                own @ (Pattern::ParameterServer | Pattern::AllToAll) => own,
                _ => Pattern::Ring,
            };
            burst.gbps * PAYLOAD * 1e6 / 8.0 * burst.length_ms / pattern.volume(size) / size as f64
        };
        if self.profile.bursts.iter().map(|burst| 2.0 * chunk(burst) * size as f64).sum::<f64>()
            > MAX_BYTES
        {
            return Err(io::Error::other(format!(
                "this model's bursts need more than {} GB of memory",
                MAX_BYTES / 1e9
            )));
        }
        let tensor = |burst: &crate::profile::Burst| {
            let chunk = (chunk(burst) as usize / self.profile.pieces as usize).max(1);
            let mut base = vec![0; chunk * size];
            let own = self.rank * chunk..(self.rank + 1) * chunk;
            let summed =
                if burst.traffic.pattern == Pattern::AllToAll { own } else { 0..base.len() };
            fastrand::Rng::with_seed(self.seed).fill(&mut base);
            Tensor { data: base.clone(), base, summed }
        };
        let pieces = |burst| (0..self.profile.pieces).map(|_| tensor(burst)).collect();
        Ok(self.profile.bursts.iter().map(pieces).collect())
    }
}

fn sleep_until(deadline: Instant) {
    std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
}

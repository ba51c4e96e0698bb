//! A stand-in trainer: it sleeps where a model would compute, and for each piece of a burst sums a
//! tensor within each of the burst's groups and checks the sum. Parameter-server, all-to-all and
//! pipeline bursts keep their pattern; all others run as a ring. Each rail carries an equal share.

mod collectives;
mod mesh;
mod part;
mod tensor;

use std::io;
use std::time::{Duration, Instant};

use collectives::Group;
use mesh::Mesh;
use part::Part;
use serde::Serialize;
use stagger_gate::{Gate, Slot};
use tensor::Tensor;

use crate::base::stats::{mean, p99};
use crate::profile::noise::Noise;
use crate::profile::{Profile, Stragglers};

const MAX_BYTES: f64 = 16e9;

pub(crate) struct Mimic {
    pub profile: Profile,
    pub node_gbps: f64,
    pub stragglers: Stragglers,
    /// For each rail, of which there is at least one, the hosts' names on it in rank order.
    pub rails: Vec<Vec<String>>,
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

impl Mimic {
    pub(crate) fn run(&self) -> io::Result<Report> {
        let profile = &self.profile;
        let parts: Vec<_> = profile.bursts.iter().map(|burst| Part::new(self, burst)).collect();
        let mut tensors = self.tensors(&parts)?;
        let rails = self.connect(&parts)?;
        let mut gate = Gate::new();
        let mut noise = Noise::new(self.seed, profile.jitter, self.stragglers);
        let gaps_ms = profile.gaps_ms();

        // Jobs that all start in phase would flatter any scheduler.
        if let Some(mesh) = rails.first() {
            let members = &Vec::from_iter(0..self.size());
            Group { mesh, members, rank: self.rank }.ring(&mut vec![0; self.size()], None)?;
        }
        let mut computing_since = Instant::now() + ms(noise.phase() * profile.period_ms);
        let mut iteration_start = computing_since;
        let (mut times_ms, mut waited, mut missed_before, mut slot) =
            (Vec::new(), Duration::ZERO, 0, None);
        let mut held_before = Duration::ZERO;
        for iteration in 0..self.warmup + self.iterations {
            let mut draw = noise.iteration(&gaps_ms);
            for (at, (part, tensors)) in parts.iter().zip(&mut tensors).enumerate() {
                // The last sum is checked only now, since that is work for the compute phase.
                if let Some(last) = iteration.checked_sub(1) {
                    check(part.as_ref(), tensors, last)?;
                }
                tensors.iter_mut().for_each(|tensor| tensor.fill(self.rank, iteration));
                sleep_until(computing_since + ms(draw.next().unwrap_or(0.0)));
                if at == 0 {
                    waited += gate.wait();
                }
                match part {
                    Some(part) => tensors
                        .chunks_mut(rails.len())
                        .try_for_each(|piece| gate.piece(|| part.send(&rails, piece)))?,
                    // Or it would come early to the next burst.
                    None => std::thread::sleep(ms(profile.bursts[at].length_ms)),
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
        for (part, tensors) in parts.iter().zip(&tensors) {
            check(part.as_ref(), tensors, self.warmup + self.iterations - 1)?;
        }
        sleep_until(computing_since);

        Ok(Report {
            nodes: self.rails[0].clone(),
            iterations: self.iterations,
            mean_ms: mean(times_ms.iter().copied()),
            p99_ms: p99(&mut times_ms),
            waited_ms: waited.as_secs_f64() * 1000.0,
            missed: gate.missed() - missed_before,
            yielded_ms: (gate.held() - held_before).as_secs_f64() * 1000.0,
            slot,
        })
    }

    fn size(&self) -> usize {
        self.rails[0].len()
    }

    /// A mesh for each rail, with one ring over all ranks and whatever the bursts need. A rank that
    /// is alone has none.
    fn connect(&self, parts: &[Option<Part>]) -> io::Result<Vec<Mesh>> {
        if self.size() == 1 {
            return Ok(Vec::new());
        }
        let sends = |from: usize, to: usize| {
            to == (from + 1) % self.size()
                || parts.iter().flatten().any(|part| part.sends(from, to))
        };
        mesh::connect(
            &self.rails,
            self.rank,
            (self.port, self.seed),
            ms(self.profile.period_ms),
            sends,
        )
    }

    /// By burst, and within it by piece and then by rail.
    fn tensors(&self, parts: &[Option<Part>]) -> io::Result<Vec<Vec<Tensor>>> {
        if parts.iter().flatten().map(|part| 2.0 * part.tensor_bytes).sum::<f64>() > MAX_BYTES {
            return Err(io::Error::other(format!(
                "this model's bursts need more than {} GB of memory",
                MAX_BYTES / 1e9
            )));
        }
        let count = self.profile.pieces as usize * self.rails.len();
        let tensors = |part: &Part| (0..count).map(|_| part.tensor(count, self.seed)).collect();
        Ok(parts.iter().map(|part| part.as_ref().map(tensors).unwrap_or_default()).collect())
    }
}

fn check(part: Option<&Part>, tensors: &[Tensor], iteration: usize) -> io::Result<()> {
    let terms = part.map(Part::terms).unwrap_or_default();
    tensors.iter().try_for_each(|tensor| tensor.check(terms, iteration))
}

fn ms(ms: f64) -> Duration {
    Duration::from_secs_f64(ms / 1000.0)
}

fn sleep_until(deadline: Instant) {
    std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
}

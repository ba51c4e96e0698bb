//! One rank's part in one burst: with whom it exchanges, how much, and how fast.

use std::io;
use std::thread::scope;

use super::Mimic;
use super::collectives::{Group, join};
use super::mesh::Mesh;
use super::tensor::Tensor;
use crate::fabric::Pattern;
use crate::profile::Burst;

/// The share of an Ethernet link's rate that is left for data by TCP's headers and the
/// acknowledgements of the flow in the other direction.
const PAYLOAD: f64 = 0.95;

pub(super) struct Part {
    pattern: Pattern,
    /// The ranks of its group, in order, and its own place among them.
    members: Vec<usize>,
    place: usize,
    /// Of all pieces and rails together.
    pub tensor_bytes: f64,
    /// Bytes a second from the group's busiest rank, on each rail.
    rate: Option<f64>,
}

impl Part {
    /// `None` if the burst leaves this rank with no one to talk to.
    pub(super) fn new(mimic: &Mimic, burst: &Burst) -> Option<Self> {
        let (place, members) = burst.traffic.groups(mimic.size()).find_map(|members| {
            Some((members.iter().position(|&rank| rank == mimic.rank)?, members))
        })?;
        let pattern = match burst.traffic.pattern {
            Pattern::Tree | Pattern::HalvingDoubling => Pattern::Ring,
            own => own,
        };
        let rate = burst.gbps * PAYLOAD * 1e9 / 8.0;
        Some(Self {
            pattern,
            tensor_bytes: rate * burst.length_ms / 1000.0 / pattern.volume(members.len()),
            // At the node's full rate, the network sets the pace.
            rate: (burst.gbps < mimic.node_gbps).then_some(rate / mimic.rails.len() as f64),
            members,
            place,
        })
    }

    /// Whether it needs a connection between these ranks of the job, one of which is its own.
    pub(super) fn sends(&self, from: usize, to: usize) -> bool {
        let [Ok(from), Ok(to)] = [from, to].map(|rank| self.members.binary_search(&rank)) else {
            return false;
        };
        // The word to begin goes from each rank to the next, in any pattern.
        to == from + 1
            || match self.pattern {
                Pattern::AllToAll => true,
                Pattern::ParameterServer => from.min(to) == 0,
                Pattern::Pipeline => from == to + 1,
                _ => to == (from + 1) % self.members.len(),
            }
    }

    /// The ranks whose data it sums.
    pub(super) fn terms(&self) -> &[usize] {
        match self.pattern {
            Pattern::Pipeline => {
                &self.members[self.place.saturating_sub(1)..self.members.len().min(self.place + 2)]
            }
            _ => &self.members,
        }
    }

    /// One of `count` equal tensors. It has one chunk for each member.
    pub(super) fn tensor(&self, count: usize, seed: u64) -> Tensor {
        let size = self.members.len();
        let chunk = (self.tensor_bytes as usize / size / count).max(1);
        let summed = match self.pattern {
            Pattern::AllToAll => self.place * chunk..(self.place + 1) * chunk,
            _ => 0..chunk * size,
        };
        Tensor::new(chunk * size, summed, seed)
    }

    /// Sums one piece, which has a tensor for each rail, on all rails at once.
    pub(super) fn send(&self, rails: &[Mesh], piece: &mut [Tensor]) -> io::Result<()> {
        let mut shares = rails.iter().zip(piece);
        let first = shares.next();
        scope(|scope| {
            let others: Vec<_> =
                shares.map(|(mesh, tensor)| scope.spawn(|| self.send_on(mesh, tensor))).collect();
            first.map_or(Ok(()), |(mesh, tensor)| self.send_on(mesh, tensor))?;
            join(others)
        })
    }

    fn send_on(&self, mesh: &Mesh, Tensor { data, .. }: &mut Tensor) -> io::Result<()> {
        let group = Group { mesh, members: &self.members, rank: self.place };
        group.follow_leader()?;
        let each = |flows: f64| self.rate.map(|rate| rate / flows);
        let others = (self.members.len() - 1) as f64;
        match self.pattern {
            Pattern::ParameterServer => group.parameter_server(data, each(others)),
            Pattern::AllToAll => group.all_to_all(data, each(others)),
            Pattern::Pipeline => group.pipeline(data, each(others.min(2.0))),
            _ => group.ring(data, self.rate),
        }
    }
}

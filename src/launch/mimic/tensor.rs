//! Data whose sum every rank knows: rank `r` contributes `base + r + iteration`, modulo 256.

use std::io;
use std::ops::Range;

/// What one rail carries of one piece.
pub(super) struct Tensor {
    base: Vec<u8>,
    pub data: Vec<u8>,
    /// The part of it that this rank gets the sum of.
    summed: Range<usize>,
}

impl Tensor {
    pub(super) fn new(bytes: usize, summed: Range<usize>, seed: u64) -> Self {
        let mut base = vec![0; bytes];
        fastrand::Rng::with_seed(seed).fill(&mut base);
        Self { data: base.clone(), base, summed }
    }

    pub(super) fn fill(&mut self, rank: usize, iteration: usize) {
        self.data
            .iter_mut()
            .zip(&self.base)
            .for_each(|(byte, base)| *byte = base.wrapping_add((rank + iteration) as u8));
    }

    /// Fails unless it holds the sum over these ranks.
    pub(super) fn check(&self, ranks: &[usize], iteration: usize) -> io::Result<()> {
        let offset = ranks.iter().map(|rank| rank + iteration).sum::<usize>() as u8;
        let pairs = self.data[self.summed.clone()].iter().zip(&self.base[self.summed.clone()]);
        match pairs.fold(0, |wrong, (sum, base)| {
            wrong | (sum ^ base.wrapping_mul(ranks.len() as u8).wrapping_add(offset))
        }) {
            0 => Ok(()),
            _ => Err(io::Error::other(format!(
                "the all-reduce of iteration {iteration} gave a wrong sum"
            ))),
        }
    }
}

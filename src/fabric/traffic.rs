//! Who sends to whom, by rank.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Deserialize, Hash, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    #[default]
    Ring,
    Tree,
    HalvingDoubling,
    AllToAll,
    Pipeline,
    ParameterServer,
}

impl Pattern {
    /// What the busiest of `n` nodes sends for each byte of the tensor that they exchange.
    pub fn volume(self, n: usize) -> f64 {
        let others = n.saturating_sub(1) as f64;
        match self {
            Self::Ring | Self::HalvingDoubling => 2.0 * others / n as f64,
            Self::AllToAll => others / n as f64,
            Self::Tree => others.min(3.0),
            Self::Pipeline => others.min(2.0),
            Self::ParameterServer => others,
        }
    }

    /// Calls `flow(from, to, rate)` for each flow among `n` ranks. The busiest rank sends at 1.
    pub(crate) fn flows(self, n: usize, mut flow: impl FnMut(usize, usize, f64)) {
        if self == Self::Ring {
            return (0..n).for_each(|rank| flow(rank, (rank + 1) % n, 1.0));
        }
        let mut exchange = |a, b, rate| {
            flow(a, b, rate);
            flow(b, a, rate);
        };
        let even = 1.0 / self.volume(n);
        match self {
            Self::Pipeline => (1..n).for_each(|rank| exchange(rank - 1, rank, even)),
            Self::ParameterServer => (1..n).for_each(|rank| exchange(0, rank, even)),
            // In order, as NCCL lays a tree out: a subtree is a run of neighbouring ranks.
            Self::Tree => (1..n).for_each(|rank| {
                let low = 1 << rank.trailing_zeros();
                let above = (rank ^ low) | (low << 1);
                exchange(if above < n { above } else { rank ^ low }, rank, even);
            }),
            // Each round exchanges half as much as the last, with a rank twice as far away.
            Self::HalvingDoubling => {
                let distances =
                    || (0..).map(|round| 1 << round).take_while(|&distance| distance < n);
                let total: f64 = distances().map(|distance| 1.0 / distance as f64).sum();
                for distance in distances() {
                    for rank in (0..n - distance).filter(|rank| rank & distance == 0) {
                        exchange(rank, rank + distance, 1.0 / distance as f64 / total);
                    }
                }
            }
            Self::Ring | Self::AllToAll => unreachable!("counted without listing pairs"),
        }
    }
}

/// Who sends to whom in one burst. In hybrid parallelism the ranks form groups of `group` ranks,
/// `stride` apart, and each group runs the pattern by itself.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct Traffic {
    pub pattern: Pattern,
    pub group: Option<u32>,
    pub stride: u32,
    /// How many of a node's adapters it uses, if not all.
    pub adapters: Option<u32>,
}

impl Traffic {
    pub fn whole(pattern: Pattern) -> Self {
        Self { pattern, group: None, stride: 1, adapters: None }
    }

    /// The size of the largest group in a job of `n` nodes.
    pub fn group_size(&self, n: usize) -> usize {
        let available = n.div_ceil(self.stride as usize);
        self.group.map_or(available, |group| available.min(group as usize))
    }

    /// The ranks of each group that has anyone to talk to.
    pub fn groups(&self, n: usize) -> impl Iterator<Item = Vec<usize>> + use<> {
        let stride = self.stride as usize;
        let block = (self.group_size(n) * stride).max(1);
        let groups = (0..n).step_by(block).flat_map(move |start| {
            let end = n.min(start + block);
            (start..end.min(start + stride))
                .map(move |first| (first..end).step_by(stride).collect())
        });
        groups.filter(|ranks: &Vec<usize>| ranks.len() > 1)
    }
}

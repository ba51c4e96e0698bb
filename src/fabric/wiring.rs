//! A fabric cable by cable, as a dump shows it. No dump says which switches are leaves.

use std::collections::VecDeque;

use itertools::Itertools;

use super::tree::Cables;
use crate::base::input::Origin;
use crate::base::stats::usual;

/// How many leaves a switch is compared with, to see whether it is one too.
const MAX_SIBLINGS: usize = 64;

#[derive(Debug)]
pub(crate) struct Wiring {
    pub origin: Origin,
    pub switches: Vec<WiredSwitch>,
    /// In Slurm's order.
    pub hosts: Vec<Host>,
    /// The adapters whose description names no host.
    pub unnamed: Vec<Adapter>,
}

#[derive(Debug)]
pub(crate) struct WiredSwitch {
    pub name: String,
    pub guid: u64,
    /// To other switches.
    pub cables: Vec<Cable>,
    /// 0 for a leaf, and otherwise the distance from the nearest.
    pub level: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cable {
    /// The switch at the far end, and the port at this one.
    pub to: usize,
    pub port: u16,
    pub gbps: f64,
}

#[derive(Debug)]
pub(crate) struct Host {
    pub name: String,
    pub adapters: Vec<Adapter>,
}

/// One port of a host.
#[derive(Debug)]
pub(crate) struct Adapter {
    /// Such as `mlx5_0`.
    pub device: String,
    pub switch: usize,
    pub gbps: f64,
}

impl Wiring {
    /// Gives each switch its level.
    pub(crate) fn levelled(mut self) -> Self {
        let levels = self.distances(&self.leaves());
        for (switch, level) in self.switches.iter_mut().zip(levels) {
            switch.level = level.unwrap_or(0);
        }
        self
    }

    /// The usual number of adapters on a host.
    pub(crate) fn rails(&self) -> usize {
        usual(self.hosts.iter().map(|host| host.adapters.len())).unwrap_or(0)
    }

    pub(crate) fn levels(&self) -> u32 {
        self.switches.iter().map(|switch| switch.level + 1).max().unwrap_or(0)
    }

    pub(crate) fn uplink(&self, switch: usize) -> Cables {
        self.cables_towards(switch, 1).map(|cable| cable.gbps).collect()
    }

    /// A switch's cables to the level that is `step` above its own.
    pub(crate) fn cables_towards(&self, switch: usize, step: i32) -> impl Iterator<Item = &Cable> {
        let level = self.switches[switch].level.checked_add_signed(step);
        let cables = self.switches[switch].cables.iter();
        cables.filter(move |cable| Some(self.switches[cable.to].level) == level)
    }

    pub(crate) fn adapters(&self) -> impl Iterator<Item = &Adapter> {
        self.hosts.iter().flat_map(|host| &host.adapters).chain(&self.unnamed)
    }

    /// By switch: the hosts on it, in order.
    pub(crate) fn hosts_on(&self) -> Vec<Vec<usize>> {
        let mut on = vec![Vec::new(); self.switches.len()];
        for (at, host) in self.hosts.iter().enumerate() {
            host.adapters.iter().for_each(|adapter| on[adapter.switch].push(at));
        }
        on.iter_mut().for_each(Vec::dedup);
        on
    }

    /// The switch that has most below it for what its uplinks carry, with that ratio.
    pub(crate) fn worst_blocking(&self) -> Option<(usize, f64)> {
        let from_switches = |at| self.cables_towards(at, -1).map(|cable| cable.gbps).sum();
        let mut below: Vec<f64> = (0..self.switches.len()).map(from_switches).collect();
        self.adapters().for_each(|adapter| below[adapter.switch] += adapter.gbps);
        let ratios = below.iter().enumerate().map(|(at, gbps)| (at, gbps / self.uplink(at).gbps));
        ratios.filter(|ratio| ratio.1.is_finite()).rev().max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Having hosts is not enough to tell: a spine may have a management server, and a leaf's nodes
    /// may all be off. So a switch with few or none is judged by where it stands among the others.
    fn leaves(&self) -> Vec<bool> {
        let mut adapters = vec![0; self.switches.len()];
        self.adapters().for_each(|adapter| adapters[adapter.switch] += 1);
        let most = adapters.iter().copied().max().unwrap_or(0);
        let is_sure = |(switch, &count): (&WiredSwitch, &usize)| {
            count > 0 && (2 * count > most || count >= switch.cables.len())
        };
        let sure: Vec<bool> = self.switches.iter().zip(&adapters).map(is_sure).collect();

        let far_ends =
            |it: &WiredSwitch| it.cables.iter().map(|it| it.to).sorted().dedup().collect();
        let near: Vec<Vec<usize>> = self.switches.iter().map(far_ends).collect();
        let sure_ones = |near: &Vec<usize>| {
            near.iter().copied().filter(|&it| sure[it]).take(MAX_SIBLINGS).collect()
        };
        let below: Vec<Vec<usize>> = near.iter().map(sure_ones).collect();
        // The most of a switch's neighbours that one leaf has for parents.
        let in_common = |at: usize| {
            let siblings = near[at].iter().flat_map(|&it| &below[it]).take(MAX_SIBLINGS);
            let common = |&leaf: &usize| {
                near[at].iter().filter(|it| near[leaf].binary_search(it).is_ok()).count()
            };
            siblings.map(common).max().unwrap_or(0)
        };
        let is_leaf = |(at, distance): (usize, Option<u32>)| match (distance, adapters[at]) {
            (Some(1), 1..) => below[at].len() < 2,
            (Some(2), 0) => in_common(at) == near[at].len(),
            (Some(2), _) => 2 * in_common(at) > near[at].len(),
            (_, count) => count > 0,
        };
        self.distances(&sure).into_iter().enumerate().map(is_leaf).collect()
    }

    fn distances(&self, leaves: &[bool]) -> Vec<Option<u32>> {
        let mut distances: Vec<_> = leaves.iter().map(|&leaf| leaf.then_some(0)).collect();
        let mut open: VecDeque<usize> = leaves.iter().positions(|&leaf| leaf).collect();
        while let Some(at) = open.pop_front() {
            for cable in &self.switches[at].cables {
                if distances[cable.to].is_none() {
                    distances[cable.to] = distances[at].map(|distance| distance + 1);
                    open.push_back(cable.to);
                }
            }
        }
        distances
    }
}

//! A fabric cable by cable, as a dump shows it.

use std::cmp::Ordering::{self, Greater, Less};

use super::tree::Cables;
use crate::base::input::Origin;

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
    /// 0 for a leaf, and otherwise the distance from the leaves below.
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
    pub(crate) fn levels(&self) -> u32 {
        self.switches.iter().map(|switch| switch.level + 1).max().unwrap_or(0)
    }

    pub(crate) fn uplink(&self, switch: usize) -> Cables {
        self.cables_towards(switch, Greater).map(|cable| cable.gbps).collect()
    }

    /// A switch's cables to those of a greater, equal or lesser level.
    pub(crate) fn cables_towards(
        &self,
        switch: usize,
        side: Ordering,
    ) -> impl Iterator<Item = &Cable> {
        let level = self.switches[switch].level;
        let cables = self.switches[switch].cables.iter();
        cables.filter(move |cable| self.switches[cable.to].level.cmp(&level) == side)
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
        let from_switches = |at| self.cables_towards(at, Less).map(|cable| cable.gbps).sum();
        let mut below: Vec<f64> = (0..self.switches.len()).map(from_switches).collect();
        self.adapters().for_each(|adapter| below[adapter.switch] += adapter.gbps);
        let ratios = below.iter().enumerate().map(|(at, gbps)| (at, gbps / self.uplink(at).gbps));
        ratios.filter(|ratio| ratio.1.is_finite()).rev().max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

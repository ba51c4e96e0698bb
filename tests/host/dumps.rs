//! Made-up fabrics, as ibnetdiscover would print them.
#![allow(dead_code)]

use std::collections::BTreeMap;
use std::fmt::Write;

/// Devices are known by their descriptions. One with a space in it is an adapter.
#[derive(Clone, Default)]
pub struct Dump {
    pub cables: Vec<(String, String, &'static str)>,
}

impl Dump {
    /// Groups of `size` nodes from `n0` on. Group G has the leaf `gGrR` on each rail R, and each leaf
    /// a cable to each of the spines `s0` and so on.
    pub fn rails(groups: usize, size: usize, rails: usize, spines: usize) -> Self {
        let mut dump = Self::default();
        for (group, rail) in (0..groups).flat_map(|group| (0..rails).map(move |rail| (group, rail)))
        {
            let leaf = format!("g{group}r{rail}");
            (group * size..(group + 1) * size)
                .for_each(|n| dump.cable(&leaf, &format!("n{n} mlx5_{rail}")));
            (0..spines).for_each(|spine| dump.cable(&leaf, &format!("s{spine}")));
        }
        dump
    }

    pub fn cable(&mut self, a: &str, b: &str) {
        self.cables.push((a.into(), b.into(), "4xNDR"));
    }

    pub fn with(mut self, cables: &[(&str, &str)]) -> Self {
        cables.iter().for_each(|(a, b)| self.cable(a, b));
        self
    }

    pub fn without(mut self, a: &str, b: &str) -> Self {
        self.cables.retain(|cable| (&*cable.0, &*cable.1) != (a, b));
        self
    }

    pub fn at(mut self, a: &str, b: &str, rate: &'static str) -> Self {
        self.cables.iter_mut().filter(|it| (&*it.0, &*it.1) == (a, b)).for_each(|it| it.2 = rate);
        self
    }

    /// Switches come first. A device's GUID is its place among all, from 1.
    pub fn text(&self) -> String {
        let key = |name: &String| (name.contains(' '), name.clone());
        let mut devices: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (a, b, rate) in &self.cables {
            let [port_a, port_b] = [a, b].map(|it| devices.get(&key(it)).map_or(0, Vec::len) + 1);
            devices.entry(key(a)).or_default().push((key(b), port_b, rate));
            devices.entry(key(b)).or_default().push((key(a), port_a, rate));
        }
        let guids: BTreeMap<_, _> = devices.keys().zip(1_u64..).collect();
        let id = |key: &(bool, String)| {
            format!("\"{}-{:016x}\"", if key.0 { 'H' } else { 'S' }, guids[key])
        };
        let mut text = String::new();
        for (device, ports) in &devices {
            let (kind, count) = (if device.0 { "Ca" } else { "Switch" }, ports.len());
            _ = writeln!(text, "\nvendid=0x2c9\ndevid=0x1021\nsysimgguid=0x{:x}", guids[device]);
            _ = writeln!(text, "{kind}\t{count} {}\t\t# \"{}\"", id(device), device.1);
            for ((peer, its_port, rate), port) in ports.iter().zip(1..) {
                _ = writeln!(
                    text,
                    "[{port}]\t{}[{its_port}]\t\t# \"{}\" lid 7 {rate}",
                    id(peer),
                    peer.1
                );
            }
        }
        text
    }
}

//! What in a fabric's cabling differs from the rest of it, for an admin to go and look at.

use std::cmp::Ordering::{Equal, Greater};

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::bundles::Bundles;
use super::wiring::{Adapter, Host, Wiring};
use crate::base::stats::{usual, usual_rate};

/// What a machine is called until someone names it.
const DEFAULT_NAMES: [&str; 4] = ["localhost", "ubuntu", "debian", "linux"];

#[derive(Debug, Serialize)]
pub(crate) struct Oddity {
    /// It completes "These ...".
    pub what: String,
    /// Hosts, switches or ports.
    pub names: Vec<String>,
}

#[derive(Default)]
struct Found(Vec<(String, String)>);

impl Found {
    fn add(&mut self, what: impl Into<String>, name: impl Into<String>) {
        self.0.push((what.into(), name.into()));
    }
}

pub(crate) fn oddities(wiring: &Wiring, bundles: &Bundles) -> Vec<Oddity> {
    let mut found = Found::default();
    hosts(wiring, bundles, &mut found);
    crossed_rails(wiring, bundles, &mut found);
    switches(wiring, bundles, &mut found);
    let kinds = found.0.into_iter().into_group_map().into_iter().sorted_unstable();
    kinds.map(|(what, names)| Oddity { what, names: names.into_iter().dedup().collect() }).collect()
}

fn hosts(wiring: &Wiring, bundles: &Bundles, found: &mut Found) {
    let rails = bundles.rails();
    let usual_gbps = usual_rate(wiring.adapters().map(|adapter| adapter.gbps)).unwrap_or(0.0);
    for host in &wiring.hosts {
        let (name, home) = (&host.name, bundles.home(host));
        if DEFAULT_NAMES.contains(&name.as_str()) {
            found.add("hosts have a default name, which several machines may share", name);
            continue;
        }
        let count = bundles.at_home(host).count();
        if count != rails {
            found.add(format!("hosts have {count} of the usual {rails} adapters"), name);
        }
        if bundles.level(home) > 0 {
            found.add("hosts are on a switch above the leaves", name);
        }
        for adapter in &host.adapters {
            if adapter.gbps < usual_gbps && bundles.of[adapter.switch] == home {
                let what =
                    format!("adapters run at {} of the usual {usual_gbps} Gbit/s", adapter.gbps);
                found.add(what, port(host, adapter));
            }
            if bundles.of[adapter.switch] != home {
                let what = "adapters are away from their host's other leaves, and are not counted";
                found.add(what, port(host, adapter));
            }
        }
    }
}

fn port(host: &Host, adapter: &Adapter) -> String {
    format!("{} {}", host.name, adapter.device).trim_end().to_owned()
}

/// Hosts may call one rail by different names, so only adapters of one name are compared.
fn crossed_rails(wiring: &Wiring, bundles: &Bundles, found: &mut Found) {
    let mut alike: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for adapter in wiring.hosts.iter().flat_map(|host| &host.adapters) {
        let key = (bundles.of[adapter.switch], adapter.device.as_str());
        alike.entry(key).or_default().push(adapter.switch);
    }
    let most_on = |leaves: Vec<usize>| {
        let leaf = usual(leaves.iter().copied())?;
        (2 * leaves.iter().filter(|&&it| it == leaf).count() > leaves.len()).then_some(leaf)
    };
    let rail: FxHashMap<_, _> = alike.into_iter().map(|(key, on)| (key, most_on(on))).collect();
    for host in &wiring.hosts {
        for adapter in &host.adapters {
            let rail = rail[&(bundles.of[adapter.switch], adapter.device.as_str())];
            if rail.is_some_and(|leaf| leaf != adapter.switch) {
                let what = "adapters are on another rail than their neighbours' of the same name";
                found.add(what, port(host, adapter));
            }
        }
    }
}

fn switches(wiring: &Wiring, bundles: &Bundles, found: &mut Found) {
    let (hosts, roots) = (wiring.hosts_on(), bundles.roots());
    let is_group = |leaves: &&Vec<usize>| !hosts[leaves[0]].is_empty();
    let groups =
        || bundles.members.iter().filter(is_group).filter(|it| wiring.switches[it[0]].level == 0);
    let rails = usual(groups().map(Vec::len)).unwrap_or(0);
    for leaves in groups().filter(|leaves| leaves.len() != rails) {
        let what = format!("leaves are in a group of {}, where {rails} are usual", leaves.len());
        leaves.iter().for_each(|&leaf| found.add(&what, &wiring.switches[leaf].name));
    }

    let all = bundles.members.iter().flatten().copied();
    for (level, ids) in &all.chunk_by(|&id| wiring.switches[id].level) {
        let ids: Vec<usize> = ids.collect();
        let usual_count = usual(ids.iter().map(|&id| wiring.uplink(id).count)).unwrap_or(0);
        let cables = ids.iter().flat_map(|&id| wiring.cables_towards(id, Greater));
        let usual_gbps = usual_rate(cables.map(|cable| cable.gbps)).unwrap_or(0.0);
        for id in ids {
            let (name, count) = (&wiring.switches[id].name, wiring.uplink(id).count);
            if count < usual_count {
                found
                    .add(format!("switches have {count} of the usual {usual_count} uplinks"), name);
            }
            if level == 0 && hosts[id].is_empty() {
                found.add("leaves have no host with a name", name);
            }
            for cable in wiring.cables_towards(id, Greater).filter(|cable| cable.gbps < usual_gbps)
            {
                let what =
                    format!("uplinks run at {} of the usual {usual_gbps} Gbit/s", cable.gbps);
                found.add(what, format!("{name} port {}", cable.port));
            }
            let root = |switch: usize| roots[bundles.of[switch]];
            for cable in wiring.cables_towards(id, Equal).filter(|cable| root(cable.to) == root(id))
            {
                let what = "ports lead to a switch of the same level, and are not counted";
                found.add(what, format!("{name} port {}", cable.port));
            }
        }
    }
}

//! A dump switch by switch, and a summary of it to check against the machine room.

use std::cmp::Ordering::Less;

use itertools::Itertools;

use super::{Switch, Topology};
use crate::base::hostlist;
use crate::cli::output;
use crate::fabric::bundles::Bundles;
use crate::fabric::oddities::{Oddity, oddities};
use crate::fabric::wiring::Wiring;

/// Of one kind of oddity. The JSON has them all.
const MAX_NAMES: usize = 32;

pub(super) fn topology(wiring: &Wiring) -> Topology<'_> {
    let switch = |(at, hosts): (usize, Vec<usize>)| {
        let switch = &wiring.switches[at];
        let below = wiring.cables_towards(at, Less).map(|cable| cable.to).sorted_unstable().dedup();
        Switch {
            name: &switch.name,
            guid: Some(format!("{:016x}", switch.guid)),
            children: below.map(|child| wiring.switches[child].name.as_str()).collect(),
            nodes: hosts.into_iter().map(|host| wiring.hosts[host].name.as_str()).collect(),
            uplink_gbps: Some(output::rounded(wiring.uplink(at).gbps, 6)),
        }
    };
    let bundles = Bundles::new(wiring);
    Topology {
        nodes: wiring.hosts.len(),
        rails: Some(bundles.rails()),
        odd: Some(oddities(wiring, &bundles)),
        unnamed: Some(wiring.unnamed.len()),
        switches: wiring.hosts_on().into_iter().enumerate().map(switch).collect(),
    }
}

pub(super) fn summary(wiring: &Wiring, topology: &Topology) -> String {
    let at_level = |level| wiring.switches.iter().filter(|switch| switch.level == level).count();
    let between = wiring.switches.iter().map(|switch| switch.cables.len()).sum::<usize>() / 2;
    let mut text = format!(
        "{} nodes, {} switches\nLevels: {}, with {} switches from the leaves up\nRails: {}\n\
         Cables: {} to adapters, {between} between switches\n",
        wiring.hosts.len(),
        wiring.switches.len(),
        wiring.levels(),
        (0..wiring.levels()).map(at_level).join(" and "),
        topology.rails.unwrap_or(0),
        wiring.adapters().count(),
    );
    if let Some((at, ratio)) = wiring.worst_blocking() {
        text += &format!("Worst blocking: {ratio:.1}:1, at {}\n", wiring.switches[at].name);
    }
    let line = |Oddity { what, names }: &Oddity| {
        let listed = hostlist::compress(names.iter().take(MAX_NAMES));
        match names.len().saturating_sub(MAX_NAMES) {
            0 => format!("These {what}: {listed}"),
            more => format!("These {what}: {listed}, and {more} more, which --json lists"),
        }
    };
    let mut odd: Vec<String> = topology.odd.iter().flatten().map(line).collect();
    if let count @ 1.. = wiring.unnamed.len() {
        odd.push(format!("{count} adapters have no host's name. --node-name-map gives them one."));
    }
    text + &if odd.is_empty() { "\nNothing is odd.\n".into() } else { output::list("Odd", &odd) }
}

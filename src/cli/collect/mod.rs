mod server;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use server::Server;

use super::output::Format;
use crate::audit::{Readings, SlowPort};
use crate::base::clock::now;
use crate::base::hostlist;
use crate::base::input::{quoted, some_of};
use crate::base::stats::usual_rate;
use crate::config::Prometheus;
use crate::fabric::{Fabric, Hosts};
use crate::service::history;
use crate::slurm::site::Files;

/// The node exporter's counters of bytes, and its gauges of speed in bytes a second.
const ETHERNET: [&str; 3] = [
    "node_network_transmit_bytes_total",
    "node_network_receive_bytes_total",
    "node_network_speed_bytes",
];
const INFINIBAND: [&str; 3] = [
    "node_infiniband_port_data_transmitted_bytes_total",
    "node_infiniband_port_data_received_bytes_total",
    "node_infiniband_rate_bytes_per_second",
];
/// Ports are slow below this share of both the usual speed and the one in stagger.toml.
const FULL_SPEED: f64 = 0.9;

/// Read the nodes' port counters from Prometheus, and leave them for the controller
///
/// stagger-collect.timer runs it on the controller, as SlurmUser. With them, stagger knows what
/// untagged jobs send.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    format: Format,
}

struct Collector<'a> {
    server: Server,
    settings: &'a Prometheus,
    fabric: &'a Fabric,
    hosts: Hosts,
    /// The values of the label that name no node.
    strangers: BTreeSet<String>,
}

pub(super) fn main(args: &Args) -> Result<()> {
    let files = Files::of_cluster(Files::load)?;
    let settings = files.config.prometheus.as_ref();
    let settings = settings
        .with_context(|| format!("{} has no [prometheus] table", files.config_file.display()))?;
    let folder = super::site::own_state_folder()?;
    let site = files.site(&[])?;
    let (fabric, hosts) = (&site.cluster.fabric, Hosts::of(&site.cluster.fabric.tree));
    let found = Server::new(settings, &files.config_file).and_then(|server| {
        Collector { server, settings, fabric, hosts, strangers: BTreeSet::new() }.read()
    });

    // A failure is written too, so that the controller stops believing the last readings.
    let failed = |error| Readings { error: Some(format!("{error:#}")), ..Readings::default() };
    let (time_ms, window_s) = (now().whole_ms(), settings.window_s.get());
    let readings = Readings { time_ms, window_s, ..found.unwrap_or_else(failed) };
    history::save(&folder.join(history::READINGS), &readings, 0o644)?;
    if let Some(error) = &readings.error {
        bail!("{error}; untagged jobs are assumed to send as [placement] background says");
    }
    args.format.print(&readings, |Readings { gbps, slow_ports, .. }| {
        let slow = slow_ports.iter().map(|(node, SlowPort { gbps, due_gbps })| {
            format!("The ports of {node} run at {gbps} Gbit/s, and those of nodes like it at {due_gbps}.\n")
        });
        let sum: f64 = gbps.values().sum();
        let head = format!("Measured over {window_s} s: {} nodes carry {sum:.2} Gbit/s in all.\n", gbps.len());
        head + &slow.collect::<String>()
    })
}

/// The busiest device, or the busiest for each adapter together if that is more. A bond, a bridge or
/// a VLAN repeats the bytes of other devices, and so joins no sum.
fn ethernet(devices: &[(String, f64)], adapters: u32) -> f64 {
    let repeats = |name: &str| {
        name.contains('.') || ["bond", "team", "br", "vlan"].iter().any(|it| name.starts_with(it))
    };
    let own = devices.iter().filter(|it| !repeats(&it.0)).map(|it| it.1);
    let sum = own.k_largest_by(adapters as usize, f64::total_cmp).sum();
    devices.iter().map(|it| it.1).fold(sum, f64::max)
}

impl Collector<'_> {
    fn read(mut self) -> Result<Readings> {
        let label = &self.settings.node_label;
        let is_name =
            !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(is_name, "[prometheus] node_label: {} is no label's name", quoted(label));
        let (window_s, mut gbps) = (self.settings.window_s.get(), BTreeMap::<String, f64>::new());
        for counter in ETHERNET[..2].iter().chain(&INFINIBAND[..2]) {
            // A rate outlives its exporter by the whole window, and falls all that time.
            let series = self.series(counter);
            let rates = format!(
                "rate({series}[{window_s}s]) and time() - timestamp({series}) < {window_s} / 2"
            );
            for (node, rate) in self.by_node(counter, &rates)? {
                gbps.entry(node).and_modify(|most| *most = most.max(rate)).or_insert(rate);
            }
        }
        if gbps.is_empty() {
            bail!("{}", self.why_none()?);
        }
        let nodes = self.fabric.tree.node_ids().map(|node| self.fabric.tree.node_name(node));
        let missing = nodes.filter(|node| !gbps.contains_key(*node)).collect_vec();
        if !missing.is_empty() {
            let list: String = hostlist::compress(&missing).chars().take(400).collect();
            log::warn!("{} nodes have no fresh counters: {list}", missing.len());
        }
        let mut speeds = BTreeMap::new();
        for gauge in [ETHERNET[2], INFINIBAND[2]] {
            // An Ethernet device whose speed is not known gives one below 0.
            speeds.extend(self.by_node(gauge, &format!("{} > 0", self.series(gauge)))?);
        }
        Ok(Readings { gbps, slow_ports: self.slow_ports(&speeds), ..Readings::default() })
    }

    fn series(&self, metric: &str) -> String {
        let selector = self.settings.selector.trim().trim_start_matches('{').trim_end_matches('}');
        format!("{metric}{{device!=\"lo\",{selector}}}")
    }

    /// In Gbit/s: the sum of all InfiniBand ports, or else what [`ethernet`] makes of the devices.
    fn by_node(&mut self, metric: &str, expression: &str) -> Result<BTreeMap<String, f64>> {
        let label = &self.settings.node_label;
        let most = self.fabric.tree.node_ids().map(|node| self.fabric.adapters(node)).max();
        let query = match ETHERNET.contains(&metric) {
            // A node may have hundreds, for its containers.
            true => format!(
                "topk by ({label}) ({}, max by ({label}, device) ({expression}))",
                2 * most.unwrap_or(1)
            ),
            false => format!("sum by ({label}) (max by ({label}, device, port) ({expression}))"),
        };
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for (mut labels, bytes) in self.server.ask(&query)? {
            let [name, device] =
                [label, "device"].map(|label| labels.remove(label).unwrap_or_default());
            match self.hosts.node(&name) {
                Some(node) => {
                    let key = (self.fabric.tree.node_name(node), self.fabric.adapters(node));
                    nodes.entry(key).or_default().push((device, bytes * 8.0 / 1e9));
                }
                None => _ = self.strangers.insert(name),
            }
        }
        Ok(nodes
            .into_iter()
            .map(|((node, adapters), devices)| (node.into(), ethernet(&devices, adapters)))
            .collect())
    }

    fn why_none(&mut self) -> Result<String> {
        let Prometheus { url, node_label, window_s, .. } = self.settings;
        for counter in [ETHERNET[0], INFINIBAND[0]] {
            if !self
                .by_node(counter, &format!("count_over_time({}[1h])", self.series(counter)))?
                .is_empty()
            {
                let advice = format!(
                    "check its targets, and that window_s = {} spans four scrapes",
                    window_s.get()
                );
                return Ok(format!("the counters in {url} are stale; {advice}"));
            }
        }
        let advice = "set [prometheus] node_label to the label that holds Slurm's names";
        Ok(match self.strangers.last() {
            None => format!(
                "{url} has had no {} for an hour; check that it scrapes the node exporters, and [prometheus] selector",
                ETHERNET[0]
            ),
            Some(name) if name.is_empty() => {
                format!("the counters have no label {node_label}; {advice}")
            }
            Some(_) => format!(
                "the label {node_label} has values such as {}, and none is a node of the topology; {advice}",
                some_of(&self.strangers)
            ),
        })
    }

    /// Nodes are compared with those to which stagger.toml gives the same rate.
    fn slow_ports(&self, speeds: &BTreeMap<String, f64>) -> BTreeMap<String, SlowPort> {
        let rated = |node: &str| Some(self.fabric.node_gbps(&[self.fabric.tree.node(node)?]));
        let kinds = speeds.iter().into_group_map_by(|it| rated(it.0).unwrap_or(0.0).to_bits());
        let slow = kinds.into_iter().flat_map(|(rated_bits, nodes)| {
            let due_gbps = usual_rate(nodes.iter().map(|it| *it.1)).unwrap_or(0.0);
            let least_gbps = FULL_SPEED * due_gbps.min(f64::from_bits(rated_bits));
            let slow = nodes.into_iter().filter(move |it| *it.1 < least_gbps);
            slow.map(move |(node, &gbps)| (node.clone(), SlowPort { gbps, due_gbps }))
        });
        slow.collect()
    }
}

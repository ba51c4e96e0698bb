mod conf;
mod dump;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::output::{self, Format};
use crate::base::hostlist;
use crate::fabric::oddities::Oddity;
use crate::fabric::{Cabling, Fabric, SwitchId};
use crate::slurm::Release;
use crate::slurm::site::Files;

/// Show the switch tree as stagger reads it, with the capacities from the stagger.toml beside it
#[derive(clap::Args)]
pub(super) struct Args {
    /// A topology.conf or topology.yaml, the output of `ibnetdiscover` or `scontrol show topology`,
    /// or a slurm.conf with a topology beside it [default: this cluster's, as its controller has it]
    file: Option<PathBuf>,
    /// Which of a topology.yaml's topologies [default: the cluster's default]
    #[arg(long, value_name = "NAME")]
    topology_name: Option<String>,
    /// Read it by the grammar of this release, such as 24.11
    #[arg(long, value_name = "RELEASE")]
    slurm_version: Option<Release>,
    /// Names for the devices of a dump, with lines such as: 0x0002c90300a1b2c0 "gpu01 mlx5_0"
    #[arg(long, value_name = "FILE")]
    node_name_map: Option<PathBuf>,
    /// Print a topology.conf for Slurm
    #[arg(long, conflicts_with = "json")]
    conf: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Topology<'a> {
    nodes: usize,
    /// These three are a dump's.
    #[serde(skip_serializing_if = "Option::is_none")]
    rails: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unnamed: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    odd: Option<Vec<Oddity>>,
    switches: Vec<Switch<'a>>,
}

#[derive(Serialize)]
struct Switch<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    guid: Option<String>,
    children: Vec<&'a str>,
    nodes: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uplink_gbps: Option<f64>,
}

pub(super) fn main(args: &Args) -> Result<()> {
    let load = |file: &Path, running: Option<Release>| {
        let release = args.slurm_version.or(running).or_else(Release::built_for);
        match &args.node_name_map {
            Some(map) => Files::with_names(file, release, map),
            None => Files::load(file, release),
        }
    };
    let files = match &args.file {
        Some(file) => load(file, None)?,
        None => Files::of_cluster(load)?,
    };
    let file = args.file.as_deref().unwrap_or("this cluster's topology".as_ref());
    let is_joint = args.file.is_none() && args.topology_name.is_none() && files.parts().len() > 1;
    let fabric = if is_joint {
        log::warn!(
            "these are the topologies in use as one network; --topology-name shows one alone"
        );
        files.site(&[])?.cluster.fabric.clone()
    } else {
        files.cluster(files.slurm.choose(args.topology_name.as_deref())?, &[])?.fabric
    };
    let tree = &fabric.tree;
    if args.conf {
        let cause = "it names no node; for a dump, --node-name-map gives the names";
        ensure!(tree.node_count() > 0, "{}: {cause}", file.display());
        return output::print(&conf::text(tree));
    }
    if let Some(wiring) = &files.slurm.wiring {
        let for_people =
            |it: &Topology| format!("{}\n{}", table(&fabric), dump::summary(wiring, it));
        return args.format.print(&dump::topology(wiring), for_people);
    }
    let switches = tree.switch_ids().map(|id| switch(&fabric, id)).collect();
    let topology =
        Topology { nodes: tree.node_count(), rails: None, unnamed: None, odd: None, switches };
    args.format.print(&topology, |Topology { nodes, switches, .. }| {
        format!("{}\n{nodes} nodes, {} switches\n", table(&fabric), switches.len())
    })
}

fn switch(fabric: &Fabric, id: SwitchId) -> Switch<'_> {
    let (tree, switch) = (&fabric.tree, fabric.tree.switch(id));
    let uplink_gbps = fabric.uplink_gbps(id).filter(|_| fabric.rated);
    Switch {
        name: &switch.name,
        guid: None,
        children: switch.children.iter().map(|&child| tree.switch(child).name.as_str()).collect(),
        nodes: switch.nodes.iter().map(|&node| tree.node_name(node)).collect(),
        uplink_gbps: uplink_gbps.map(|gbps| output::rounded(gbps, 6)),
    }
}

fn table(fabric: &Fabric) -> String {
    let row = |id: SwitchId| {
        let (own, Switch { children, nodes, uplink_gbps, .. }) =
            (fabric.tree.switch(id), switch(fabric, id));
        // A dump's table has the dump's own rates, whatever stagger.toml makes of them.
        let dumped = |cabling: &Cabling| Some(output::rounded(cabling.uplink?.gbps, 6));
        let uplink_gbps = own.cabling.as_ref().map_or(uplink_gbps, dumped);
        [
            fabric.tree.label(&[id]),
            own.level.to_string(),
            uplink_gbps.map(|gbps| gbps.to_string()).unwrap_or_default(),
            hostlist::compress(children.iter().chain(&nodes)),
        ]
    };
    output::table(["SWITCH", "LEVEL", "UPLINK_GBPS", "BELOW"], fabric.tree.switch_ids().map(row))
}

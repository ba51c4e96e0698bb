use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;

use super::output::{self, Format};
use crate::base::hostlist;
use crate::slurm::site::Files;
use crate::slurm::{Release, conf};

/// Show the switch tree as stagger reads it, with the capacities from the stagger.toml beside it
#[derive(clap::Args)]
pub(super) struct Args {
    /// A topology.conf or topology.yaml, the output of `scontrol show topology`, or a slurm.conf
    /// with a topology beside it [default: this cluster's slurm.conf]
    file: Option<PathBuf>,
    /// Which of a topology.yaml's topologies [default: the cluster's default]
    #[arg(long, value_name = "NAME")]
    topology_name: Option<String>,
    /// Read it by the grammar of this release, such as 24.11
    #[arg(long, value_name = "RELEASE")]
    slurm_version: Option<Release>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Topology<'a> {
    nodes: usize,
    switches: Vec<Switch<'a>>,
}

#[derive(Serialize)]
struct Switch<'a> {
    name: &'a str,
    children: Vec<&'a str>,
    nodes: Vec<&'a str>,
    #[serde(skip)]
    level: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    uplink_gbps: Option<f64>,
}

pub(super) fn main(args: &Args) -> Result<()> {
    let file = args
        .file
        .clone()
        .or_else(conf::find)
        .context("no slurm.conf found: name a file, or set SLURM_CONF")?;

    let files = Files::load(&file, args.slurm_version.or_else(Release::built_for))?;
    let fabric = files.cluster(files.slurm.choose(args.topology_name.as_deref())?, &[])?.fabric;
    let tree = &fabric.tree;
    let switch = |id| {
        let switch = tree.switch(id);
        Switch {
            name: &switch.name,
            children: switch
                .children
                .iter()
                .map(|&child| tree.switch(child).name.as_str())
                .collect(),
            nodes: switch.nodes.iter().map(|&node| tree.node_name(node)).collect(),
            level: switch.level,
            uplink_gbps: fabric
                .link(fabric.uplink(id))
                .filter(|_| fabric.rated)
                .map(|link| output::rounded(link.gbps, 6)),
        }
    };
    let topology =
        Topology { nodes: tree.node_count(), switches: tree.switch_ids().map(switch).collect() };
    args.format.print(&topology, |topology| {
        let row = |switch: &Switch| {
            let below = hostlist::compress(switch.children.iter().chain(&switch.nodes));
            let uplink = switch.uplink_gbps.map(|gbps| gbps.to_string()).unwrap_or_default();
            [switch.name.to_owned(), switch.level.to_string(), uplink, below]
        };
        let table = output::table(
            ["SWITCH", "LEVEL", "UPLINK_GBPS", "BELOW"],
            topology.switches.iter().map(row),
        );
        format!("{table}\n{} nodes, {} switches\n", topology.nodes, topology.switches.len())
    })
}

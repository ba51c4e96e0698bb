//! From slurm.conf or topology.conf to the switch tree.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::lines::{Reader, Record};
use super::{Release, hostlist, topology};
use crate::fabric::{SwitchSpec, Tree};
use crate::input::{InputError, Origin, quoted};

/// Where Slurm's own commands look for slurm.conf: the variable, the usual folders, and
/// slurmd's cache in configless mode.
pub fn find() -> Option<PathBuf> {
    let usual =
        ["/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf"];
    let named = std::env::var_os("SLURM_CONF").map(PathBuf::from);
    named.or_else(|| usual.into_iter().map(PathBuf::from).find(|path| path.exists()))
}

/// Reads a topology.conf, or a slurm.conf and the topology.conf beside it.
pub fn load_tree(path: &Path, release: Option<Release>) -> Result<Tree, InputError> {
    if path.extension().is_some_and(|extension| extension == "yaml") {
        return Err(Origin::file(path).error("topology.yaml is not supported, only topology.conf"));
    }
    let mut reader = Reader::new(path, release);
    let records = reader.read(path)?;
    let keys = ["ClusterName", "SlurmctldHost", "ControlMachine", "NodeName", "PartitionName"];
    let is_slurm_conf = records.iter().any(|record| keys.iter().any(|key| record.starts_with(key)));
    if !is_slurm_conf {
        return build(path, topology::switches(&records, release)?);
    }

    let yaml = path.with_file_name("topology.yaml");
    if release.is_none_or(|release| release >= Release(25, 5)) && yaml.exists() {
        return load_tree(&yaml, release);
    }
    let path = path.with_file_name("topology.conf");
    let mut switches = topology::switches(&reader.read(&path)?, release)?;
    if let Some(nodes) = fixed_nodes(&records)? {
        for switch in &mut switches {
            if let Some(unknown) = switch.nodes.iter().find(|node| !nodes.contains(*node)) {
                let (origin, unknown) = (&switch.origin, quoted(unknown));
                log::warn!("{origin}: slurm.conf has no node {unknown}; such nodes are left out");
                switch.nodes.retain(|node| nodes.contains(node));
            }
        }
    }
    build(&path, switches)
}

fn build(path: &Path, switches: Vec<SwitchSpec>) -> Result<Tree, InputError> {
    if switches.is_empty() {
        log::warn!("{}: no switches", path.display());
    }
    Tree::new(switches)
}

/// The cluster's nodes, unless more can be added at run time.
fn fixed_nodes(records: &[Record]) -> Result<Option<FxHashSet<String>>, InputError> {
    let mut nodes = FxHashSet::default();
    let mut listed = 0;
    for record in records {
        if record.get("MaxNodeCount").is_some() {
            return Ok(None);
        }
        let Some(list) = record.get("NodeName") else { continue };
        if list.eq_ignore_ascii_case("DEFAULT") {
            continue;
        }
        let names = hostlist::expand(list).map_err(|error| record.origin.error(error))?;
        listed += names.len();
        if listed > hostlist::MAX_HOSTS {
            return Err(record.origin.error(format!("more than {} nodes", hostlist::MAX_HOSTS)));
        }
        nodes.extend(names);
    }
    Ok(Some(nodes).filter(|nodes| !nodes.is_empty()))
}

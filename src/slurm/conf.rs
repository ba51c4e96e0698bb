//! From slurm.conf, or a topology file alone, to the switch trees.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::lines::{Reader, Record};
use super::topology::{self, Described};
use super::{Release, hostlist, hosts_csv, yaml};
use crate::fabric::Tree;
use crate::input::{InputError, Origin, quoted};

const MAX_TOPOLOGIES: usize = 64;

/// What Slurm's files say.
pub struct SlurmFiles {
    /// The default comes first.
    pub topologies: Vec<Topology>,
    /// The partitions that choose a topology, with its place among them.
    pub partitions: FxHashMap<String, usize>,
    /// Every partition of slurm.conf, in its order.
    pub partition_names: Vec<String>,
    /// The nodes of slurm.conf; empty if only a topology was read.
    pub nodes: FxHashSet<String>,
    settings: Vec<Record>,
}

pub struct Topology {
    pub name: String,
    /// Or why stagger leaves it to Slurm.
    pub tree: Result<Arc<Tree>, InputError>,
}

/// Where Slurm's own commands look for slurm.conf: the variable, the usual folders, and
/// slurmd's cache in configless mode.
pub fn find() -> Option<PathBuf> {
    let usual =
        ["/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf"];
    let named = std::env::var_os("SLURM_CONF").map(PathBuf::from);
    named.or_else(|| usual.into_iter().map(PathBuf::from).find(|path| path.exists()))
}

/// The default topology's tree.
pub fn load_tree(path: &Path, release: Option<Release>) -> Result<Arc<Tree>, InputError> {
    SlurmFiles::load(path, release)?.tree(None)
}

/// The tree in what `scontrol show topology` printed.
pub fn shown_tree(text: &str) -> Result<Arc<Tree>, InputError> {
    let name = Path::new("scontrol show topology");
    let described = topology::describe(name, &super::lines::of_text(text, name)?, None)?;
    Tree::new(described.switches.map_err(|why| described.origin.error(why))?).map(Arc::new)
}

/// The settings of a slurm.conf, with no topology.
pub fn settings(path: &Path, release: Option<Release>) -> Result<SlurmFiles, InputError> {
    let settings = Reader::new(path, release).read(path)?;
    let (topologies, partitions) = Default::default();
    let (partition_names, nodes) = (partition_names(&settings), nodes(&settings)?);
    Ok(SlurmFiles { topologies, partitions, partition_names, nodes, settings })
}

impl SlurmFiles {
    /// Reads a topology file, or a slurm.conf and the topology file beside it.
    pub fn load(path: &Path, release: Option<Release>) -> Result<Self, InputError> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if extension == "yaml" || extension == "yml" {
            return Self::new(path, yaml::read(path)?, Vec::new());
        } else if extension == "csv" {
            return Self::new(path, vec![hosts_csv::read(path)?], Vec::new());
        }
        let mut reader = Reader::new(path, release);
        let records = reader.read(path)?;
        let keys = ["ClusterName", "SlurmctldHost", "ControlMachine", "NodeName", "PartitionName"];
        if !records.iter().any(|record| keys.iter().any(|key| record.starts_with(key))) {
            return Self::new(path, vec![topology::describe(path, &records, release)?], Vec::new());
        }
        let yaml = path.with_file_name("topology.yaml");
        if release.is_none_or(|release| release >= Release(25, 5)) && yaml.exists() {
            return Self::new(&yaml, yaml::read(&yaml)?, records);
        }
        let path = path.with_file_name("topology.conf");
        Self::new(&path, vec![topology::describe(&path, &reader.read(&path)?, release)?], records)
    }

    fn new(
        path: &Path,
        mut described: Vec<Described>,
        settings: Vec<Record>,
    ) -> Result<Self, InputError> {
        if !(1..=MAX_TOPOLOGIES).contains(&described.len()) {
            return Err(
                Origin::file(path).error(format!("there must be 1 to {MAX_TOPOLOGIES} topologies"))
            );
        }
        described.sort_by_key(|topology| !topology.default);
        let nodes = nodes(&settings)?;
        let fixed = !nodes.is_empty() && !settings.iter().any(|r| r.get("MaxNodeCount").is_some());
        let build = |Described { name, origin, switches, .. }| {
            let mut switches = match switches {
                Ok(switches) => switches,
                Err(why) => {
                    let tree = Err(origin.error(format!("topology {}: {why}", quoted(&name))));
                    return Ok(Topology { name, tree });
                }
            };
            if switches.is_empty() {
                log::warn!("{origin}: no switches");
            }
            for switch in switches.iter_mut().filter(|_| fixed) {
                if let Some(unknown) = switch.nodes.iter().find(|node| !nodes.contains(*node)) {
                    let (origin, unknown) = (&switch.origin, quoted(unknown));
                    log::warn!(
                        "{origin}: slurm.conf has no node {unknown}; such nodes are left out"
                    );
                    switch.nodes.retain(|node| nodes.contains(node));
                }
            }
            Ok(Topology { name, tree: Ok(Arc::new(Tree::new(switches)?)) })
        };
        let topologies =
            described.into_iter().map(build).collect::<Result<Vec<_>, InputError>>()?;

        let (mut partitions, mut inherited) = (FxHashMap::default(), None);
        for record in &settings {
            let Some(partition) = record.get("PartitionName") else { continue };
            let Some(name) = record.get("Topology").or(inherited) else { continue };
            if partition.eq_ignore_ascii_case("DEFAULT") {
                inherited = Some(name);
                continue;
            }
            let missing = || record.origin.error(format!("there is no topology {}", quoted(name)));
            let at = topologies.iter().position(|topology| topology.name == name);
            partitions.insert(partition.to_owned(), at.ok_or_else(missing)?);
        }
        let partition_names = partition_names(&settings);
        Ok(Self { topologies, partitions, partition_names, nodes, settings })
    }

    /// The tree of that name, or the default one.
    pub fn tree(&self, name: Option<&str>) -> Result<Arc<Tree>, InputError> {
        let found =
            self.topologies.iter().find(|topology| name.is_none_or(|name| topology.name == name));
        found.map(|topology| topology.tree.clone()).unwrap_or_else(|| {
            let names: Vec<_> =
                self.topologies.iter().map(|topology| quoted(&topology.name)).collect();
            let origin = Origin::file(Path::new("--topology-name"));
            Err(origin.error(format!("there are only {}", names.join(", "))))
        })
    }

    /// A value from slurm.conf, such as `PluginDir`.
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.iter().rev().find_map(|record| record.get(key))
    }

    pub fn partition_names(&self) -> impl Iterator<Item = &str> {
        self.partition_names.iter().map(String::as_str)
    }
}

fn partition_names(records: &[Record]) -> Vec<String> {
    let mut seen = FxHashSet::default();
    let names = records.iter().filter_map(|record| record.get("PartitionName"));
    let names = names.filter(|name| !name.eq_ignore_ascii_case("DEFAULT") && seen.insert(*name));
    names.map(str::to_owned).collect()
}

fn nodes(records: &[Record]) -> Result<FxHashSet<String>, InputError> {
    let (mut nodes, mut listed) = (FxHashSet::default(), 0);
    for record in records {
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
    Ok(nodes)
}

//! From slurm.conf, or a topology file alone, to the switch trees.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::lines::{Reader, Record};
use super::topology::{self, Described};
use super::{Release, hosts_csv, live, yaml};
use crate::base::input::{Doubts, InputError, Origin, quoted, some_of};
use crate::base::{files, hostlist};
use crate::fabric::bundles::Bundles;
use crate::fabric::wiring::Wiring;
use crate::fabric::{SwitchSpec, Tree};
use crate::import::infiniband::{self, NameMap};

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
    /// Nodes and switches that are not here may come while Slurm runs.
    pub(super) is_open: bool,
    /// `nodes` are all that there can be.
    pub(super) is_fixed: bool,
    /// If the file was a dump.
    pub(crate) wiring: Option<Wiring>,
    settings: Vec<Record>,
}

#[derive(Clone)]
pub struct Topology {
    pub name: String,
    pub kind: Kind,
    /// Or why stagger leaves it to Slurm.
    pub tree: Result<Arc<Tree>, InputError>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Tree,
    Blocks,
    Flat,
    /// A ring or a torus.
    Other,
}

/// Where Slurm's own commands look for slurm.conf: the variable, the usual folders, and
/// slurmd's cache in configless mode.
pub fn find() -> Option<PathBuf> {
    let usual =
        ["/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf"];
    let named = std::env::var_os("SLURM_CONF").map(PathBuf::from);
    named.or_else(|| usual.into_iter().map(PathBuf::from).find(|path| path.exists()))
}

/// The tree that a command takes when none is named.
pub fn load_tree(path: &Path, release: Option<Release>) -> Result<Arc<Tree>, InputError> {
    let files = SlurmFiles::load(path, release)?;
    files.tree(files.choose(None)?)
}

/// The tree in what `scontrol show topology` printed.
pub fn shown_tree(text: &str) -> Result<Arc<Tree>, InputError> {
    let described = topology::shown(text)?;
    Tree::new(described.switches.map_err(|why| described.origin.error(why))?).map(Arc::new)
}

/// The settings of a slurm.conf, with no topology.
pub fn settings(path: &Path, release: Option<Release>) -> Result<SlurmFiles, InputError> {
    let settings = Reader::new(path, release).read(path)?;
    let (topologies, partitions) = Default::default();
    let (partition_names, nodes) = (partition_names(&settings), nodes(&settings)?);
    let (is_open, is_fixed, wiring) = (false, false, None);
    Ok(SlurmFiles {
        topologies,
        partitions,
        partition_names,
        nodes,
        is_open,
        is_fixed,
        wiring,
        settings,
    })
}

impl SlurmFiles {
    /// Reads a topology file, or a slurm.conf and the topology file beside it.
    pub fn load(path: &Path, release: Option<Release>) -> Result<Self, InputError> {
        Self::load_with(path, release, &NameMap::default())
    }

    /// `names` are for the devices of a dump.
    pub(crate) fn load_with(
        path: &Path,
        release: Option<Release>,
        names: &NameMap,
    ) -> Result<Self, InputError> {
        let unread = |error| Origin::file(path).error(error);
        let start = files::Start::open(path).map_err(unread)?;
        let text = files::text(&start.bytes);
        if infiniband::is_dump(&text) {
            drop(text);
            return Self::of_dump(path, infiniband::read(start.stream(), path, names)?);
        }
        let bytes = start.whole().map_err(unread)?;
        match Form::of(path, &text) {
            Form::Yaml => return Self::new(path, yaml::parse(&text, path)?, Vec::new()),
            Form::Table => return Self::new(path, vec![hosts_csv::parse(text, path)?], Vec::new()),
            Form::Lines => drop(text),
        }
        let mut reader = Reader::new(path, release);
        let records = reader.parse(path, &bytes)?;
        let keys = ["ClusterName", "SlurmctldHost", "ControlMachine", "NodeName", "PartitionName"];
        if !records.iter().any(|record| keys.iter().any(|key| record.starts_with(key))) {
            return Self::new(path, vec![topology::describe(path, records, release)?], Vec::new());
        }
        let mut files = Self::beside(path, release, reader, records)?;
        files.is_open &= release.is_none_or(|release| release >= Release::LIVE);
        Ok(files)
    }

    /// `records` are those of the slurm.conf at `path`.
    fn beside(
        path: &Path,
        release: Option<Release>,
        mut reader: Reader,
        records: Vec<Record>,
    ) -> Result<Self, InputError> {
        let yaml = path.with_file_name("topology.yaml");
        if yaml.exists() {
            match release.filter(|&release| release < Release(25, 5)) {
                Some(old) => log::warn!("{}: Slurm {old} does not read it", yaml.display()),
                None => {
                    let text =
                        files::read(&yaml).map_err(|error| Origin::file(&yaml).error(error))?;
                    return Self::new(&yaml, yaml::parse(&text, &yaml)?, records);
                }
            }
        }
        let path = path.with_file_name("topology.conf");
        Self::new(&path, vec![topology::describe(&path, reader.read(&path)?, release)?], records)
    }

    fn of_dump(path: &Path, wiring: Wiring) -> Result<Self, InputError> {
        let (origin, switches) = (Origin::file(path), Ok(Bundles::new(&wiring).specs()));
        let described =
            Described { name: "default".into(), origin, default: true, kind: Kind::Tree, switches };
        Ok(Self { wiring: Some(wiring), ..Self::new(path, vec![described], Vec::new())? })
    }

    pub(super) fn new(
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
        live::check_names(&described.iter().map(|it| &*it.name).collect_vec(), &settings)?;
        let nodes = nodes(&settings)?;
        let is_cloud = |record: &Record| {
            let state = record.get("State").filter(|_| record.starts_with("NodeName"));
            state.is_some_and(|it| ["CLOUD", "FUTURE"].iter().any(|s| it.eq_ignore_ascii_case(s)))
        };
        let grows = settings.iter().any(|record| record.get("MaxNodeCount").is_some());
        let (fixed, is_open) =
            (!nodes.is_empty() && !grows, grows || settings.iter().any(is_cloud));
        let (mut doubts, mut names, mut entries) = (Doubts::default(), FxHashSet::default(), 0);
        let build = |Described { name, origin, kind, switches, .. }| {
            if !names.insert(name.clone()) {
                let twice = origin.error(format!("topology {} is defined twice", quoted(&name)));
                doubts.add(twice, "only one of them can be chosen");
            }
            let mut switches = match switches {
                Ok(switches) => live::seat_nodes(&name, kind, switches, &settings)?,
                Err(why) => {
                    let tree = Err(origin.error(format!("topology {}: {why}", quoted(&name))));
                    return Ok(Topology { name, kind, tree });
                }
            };
            if switches.is_empty() {
                log::warn!("{origin}: no switches");
            }
            for switch in &mut switches {
                check_nodes(switch, fixed.then_some(&nodes), &mut doubts);
            }
            Ok(Topology { name, kind, tree: Ok(Arc::new(Tree::among(switches, &mut entries)?)) })
        };
        let topologies =
            described.into_iter().map(build).collect::<Result<Vec<_>, InputError>>()?;
        doubts.warn();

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
        Ok(Self {
            topologies,
            partitions,
            partition_names,
            nodes,
            is_open,
            is_fixed: fixed,
            wiring: None,
            settings,
        })
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    /// The places of the default topology and of those that partitions choose.
    pub fn used(&self) -> impl Iterator<Item = usize> + use<> {
        self.partitions.values().copied().chain([0]).sorted_unstable().dedup()
    }

    /// The topology for a command: the one that is `named`, or else the default. If that has no
    /// nodes on switches and just one other has, it is that other.
    pub fn choose<'a>(&'a self, named: Option<&'a str>) -> Result<Option<&'a str>, InputError> {
        let (None, [default, others @ ..]) = (named, self.topologies.as_slice()) else {
            return Ok(named);
        };
        let has_nodes = |it: &&Topology| it.tree.as_ref().is_ok_and(|tree| tree.node_count() > 0);
        let others: Vec<&str> = others.iter().filter(has_nodes).map(|it| &*it.name).collect();
        let (name, names) = (quoted(&default.name), some_of(&others));
        match (&others[..], &default.tree) {
            ([], _) => {}
            ([only], _) if !has_nodes(&default) => {
                log::warn!("the default topology {name} has no nodes on switches; {names} is used");
                return Ok(Some(only));
            }
            (_, Ok(_)) => {
                log::warn!("topology {name} is used; with --topology-name, {names} can be")
            }
            (_, Err(why)) => {
                let cause = format!("{}; --topology-name chooses among {names}", why.cause);
                return Err(why.origin.error(cause));
            }
        }
        Ok(None)
    }

    /// The tree of that name, or the default one.
    pub fn tree(&self, name: Option<&str>) -> Result<Arc<Tree>, InputError> {
        let found =
            self.topologies.iter().find(|topology| name.is_none_or(|name| topology.name == name));
        found.map(|topology| topology.tree.clone()).unwrap_or_else(|| {
            let names = self.topologies.iter().map(|topology| quoted(&topology.name)).join(", ");
            Err(Origin::file(Path::new("--topology-name")).error(format!("there are only {names}")))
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

enum Form {
    Lines,
    Yaml,
    Table,
}

impl Form {
    /// A pipe has no name to go by, and an export may have any, so the first line counts too.
    fn of(path: &Path, text: &str) -> Self {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let mut lines = text.lines().map(str::trim);
        let first =
            lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
        let yaml = ["---", "%YAML", "- ", "[", "{", "topology:", "cluster_default:"];
        match extension.to_str() {
            Some("yaml" | "yml") => Self::Yaml,
            Some("csv" | "tsv") => Self::Table,
            Some("conf") => Self::Lines,
            _ if yaml.iter().any(|start| first.starts_with(start)) => Self::Yaml,
            _ if hosts_csv::is_header(first) => Self::Table,
            _ => Self::Lines,
        }
    }
}

/// Keeps only the `known` nodes, if slurm.conf lists them all.
fn check_nodes(switch: &mut SwitchSpec, known: Option<&FxHashSet<String>>, doubts: &mut Doubts) {
    let Some(known) = known else {
        // To Slurm a stray quote or semicolon is part of a name.
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
        if let Some(odd) = switch.nodes.iter().find(|node| !node.chars().all(plain)) {
            let doubt = format!("{} does not look like a node's name", quoted(odd));
            doubts.add(switch.origin.error(doubt), "it is taken for one");
        }
        return;
    };
    if let Some(unknown) = switch.nodes.iter().find(|node| !known.contains(*node)) {
        let doubt = format!("slurm.conf has no node {}", quoted(unknown));
        doubts.add(switch.origin.error(doubt), "such nodes are left out");
        switch.nodes.retain(|node| known.contains(node));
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

//! Loading a site's files: Slurm's, and the stagger.toml beside them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Release;
use super::conf::{Kind, SlurmFiles, Topology};
use crate::base::files;
use crate::base::input::{InputError, Origin};
use crate::config::{Cluster, Config, Ground, Mode, Site, View};
use crate::fabric::joint::{self, Part};
use crate::fabric::{Capacities, Measurement, Overlay, Tree};
use crate::import::infiniband::NameMap;

const FILE: &str = "stagger.toml";

pub struct Files {
    pub slurm: SlurmFiles,
    pub config: Arc<Config>,
    pub config_file: PathBuf,
    pub(crate) config_text: String,
}

impl Files {
    /// `path` is a slurm.conf or a topology file, with any stagger.toml beside it.
    pub fn load(path: &Path, release: Option<Release>) -> Result<Self, InputError> {
        Self::with_config(path, release, text_if_any(&path.with_file_name(FILE))?)
    }

    /// For a host that has no stagger.toml.
    pub(super) fn unconfigured(slurm: SlurmFiles) -> Result<Self, InputError> {
        let config = Arc::new(Config::parse("", FILE.as_ref())?);
        Ok(Self { slurm, config, config_file: FILE.into(), config_text: String::new() })
    }

    /// As if stagger.toml held `config_text`.
    pub(crate) fn with_config(
        path: &Path,
        release: Option<Release>,
        config_text: String,
    ) -> Result<Self, InputError> {
        Self::adjusted(path, release, config_text, |_| {})
    }

    /// With a node-name map in place of stagger.toml's.
    pub(crate) fn with_names(
        path: &Path,
        release: Option<Release>,
        map: &Path,
    ) -> Result<Self, InputError> {
        let map = std::path::absolute(map).map_err(|error| Origin::file(map).error(error))?;
        let text = text_if_any(&path.with_file_name(FILE))?;
        Self::adjusted(path, release, text, |fabric| fabric.node_name_map = Some(map))
    }

    fn adjusted(
        path: &Path,
        release: Option<Release>,
        config_text: String,
        adjust: impl FnOnce(&mut Capacities),
    ) -> Result<Self, InputError> {
        let config_file = path.with_file_name(FILE);
        let mut config = Config::parse(&config_text, &config_file)?;
        adjust(&mut config.fabric);
        let slurm = load_fabric(&mut config.fabric, &config_file, path, release)?;
        Ok(Self { slurm, config: Arc::new(config), config_file, config_text })
    }

    /// The partitions that slurm.conf or stagger.toml names, each with its mode.
    pub fn modes(&self) -> BTreeMap<String, Mode> {
        let names = self.slurm.partition_names.iter().chain(self.config.partitions.keys());
        names.map(|name| (name.clone(), self.config.mode_in(name))).collect()
    }

    /// The cluster of the topology of that name, or of the default one.
    pub fn cluster(
        &self,
        name: Option<&str>,
        measured: &[Measurement],
    ) -> Result<Cluster, InputError> {
        self.cluster_of(self.slurm.tree(name)?, measured)
    }

    fn cluster_of(&self, tree: Arc<Tree>, measured: &[Measurement]) -> Result<Cluster, InputError> {
        let others =
            self.slurm.topologies.len() > 1 || self.slurm.is_open || tree.node_count() == 0;
        Cluster::among(self.config.clone(), &self.config_file, tree, measured, others)
    }

    /// An override that would be an error, if its switches or nodes could not be elsewhere or still
    /// come.
    pub(crate) fn idle_override(&self) -> Option<InputError> {
        let tree = self.joint_tree().ok().filter(|tree| tree.node_count() > 0)?;
        Cluster::among(self.config.clone(), &self.config_file, tree, &[], false).err()
    }

    fn part(&self, at: usize) -> Option<Part<'_>> {
        let Topology { name, kind, tree } = &self.slurm.topologies[at];
        Some(Part { name, tree: tree.as_deref().ok()?, is_blocks: *kind == Kind::Blocks })
    }

    /// The trees and blocks that are in use.
    pub(crate) fn parts(&self) -> Vec<Part<'_>> {
        self.slurm.used().filter_map(|at| self.part(at)).collect()
    }

    pub(crate) fn joint_tree(&self) -> Result<Arc<Tree>, InputError> {
        match self.parts()[..] {
            [only] => self.slurm.tree(Some(only.name)),
            ref parts => joint::join(parts).map(Arc::new),
        }
    }

    pub fn site(&self, measured: &[Measurement]) -> Result<Site, InputError> {
        let (parts, mut cluster) = (self.parts(), self.cluster_of(self.joint_tree()?, measured)?);
        cluster.fabric.take_domains_from(&parts);
        let cluster = Arc::new(cluster);
        let ground = |at: usize| match self.part(at) {
            Some(_) if parts.len() == 1 => Ok(Ground::Switches(View::whole(&cluster))),
            Some(part) => View::of(part, &cluster, measured).map(Ground::Switches),
            None if self.slurm.topologies[at].kind == Kind::Flat => Ok(Ground::Flat),
            None => Ok(Ground::Unknown),
        };
        let grounds = self.slurm.used().map(|at| Ok((at, ground(at)?)));
        Ok(Site {
            grounds: grounds.collect::<Result<_, InputError>>()?,
            config: self.config.clone(),
            cluster,
            partitions: self.slurm.partitions.clone(),
        })
    }
}

/// Reads a topology, and into `fabric` the cables that it names. `file` is where `fabric` came from.
pub(crate) fn load_fabric(
    fabric: &mut Capacities,
    file: &Path,
    topology: &Path,
    release: Option<Release>,
) -> Result<SlurmFiles, InputError> {
    let slurm = SlurmFiles::load_with(topology, release, &load_cables(fabric, file)?)?;
    let trees = || slurm.topologies.iter().filter_map(|topology| topology.tree.as_ref().ok());
    let has_none = |cabled| trees().all(|it| Overlay::new(it, cabled).leaves().next().is_none());
    if !slurm.is_open && fabric.cabled.as_deref().is_some_and(has_none) {
        let cause = "[fabric] cables: no host there has the name of a node of the topology; \
                     node_name_map can give them their names";
        return Err(Origin::file(file).error(cause));
    }
    if let Some(cabled) = &fabric.cabled {
        fabric.warn_of_overruling(cabled, file);
    }
    Ok(slurm)
}

/// Returns the node-name map.
pub(crate) fn load_cables(fabric: &mut Capacities, file: &Path) -> Result<NameMap, InputError> {
    let beside = |path: &PathBuf| {
        let path = file.with_file_name("").join(path);
        let refused = || Origin::file(file).error("[fabric] may name only regular files");
        if files::is_from_shell(&path) { Err(refused()) } else { Ok(path) }
    };
    let names = fabric.node_name_map.as_ref().map(|map| NameMap::load(&beside(map)?));
    let names = names.transpose()?.unwrap_or_default();
    if let Some(cables) = &fabric.cables {
        fabric.cabled = Some(SlurmFiles::load_with(&beside(cables)?, None, &names)?.tree(None)?);
    }
    Ok(names)
}

/// The stagger.toml beside a slurm.conf. With none there, everything is at its default.
pub(crate) fn config_beside(slurm_conf: &Path) -> Result<Config, InputError> {
    let file = slurm_conf.with_file_name(FILE);
    Config::parse(&text_if_any(&file)?, &file)
}

pub fn load_config(file: &Path) -> Result<Config, InputError> {
    Config::parse(&files::read(file).map_err(|error| Origin::file(file).error(error))?, file)
}

/// Whether the stagger.toml beside a slurm.conf has a line that pauses, wherever it stands and
/// whatever else is wrong with the file.
pub(crate) fn asks_for_pause(slurm_conf: &Path) -> bool {
    let pauses = |line: &str| {
        let setting = line.split('#').next().unwrap_or("");
        setting.replace([' ', '\t', '"', '\'', '\u{feff}'], "").eq_ignore_ascii_case("paused=true")
    };
    text_if_any(&slurm_conf.with_file_name(FILE)).is_ok_and(|text| text.lines().any(pauses))
}

fn text_if_any(file: &Path) -> Result<String, InputError> {
    match files::read(file) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        text => text.map_err(|error| Origin::file(file).error(error)),
    }
}

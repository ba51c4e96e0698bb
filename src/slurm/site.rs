//! Loading a site's files: Slurm's, and the stagger.toml beside them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Release;
use super::conf::SlurmFiles;
use crate::base::files;
use crate::base::input::{InputError, Origin};
use crate::config::{Cluster, Config, Mode, Site};
use crate::fabric::{Capacities, Measurement, Overlay};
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
        let (tree, others) = (self.slurm.tree(name)?, self.slurm.topologies.len() > 1);
        Cluster::among(self.config.clone(), &self.config_file, tree, measured, others)
    }

    pub fn site(&self, measured: &[Measurement]) -> Result<Site, InputError> {
        let mut clusters = Vec::new();
        for topology in &self.slurm.topologies {
            let cluster =
                topology.tree.is_ok().then(|| self.cluster(Some(&topology.name), measured));
            clusters.push(cluster.transpose()?.map(Arc::new));
        }
        Ok(Site {
            config: self.config.clone(),
            clusters,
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
    if fabric.cabled.as_deref().is_some_and(has_none) {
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

//! Finding a site's files, and flags that stand in for them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use crate::base::bounded::{Count, Gbps, Ratio};
use crate::config::{Cluster, Config};
use crate::slurm::{conf, site};

/// The file that is named, or else the cluster's stagger.toml, or else the defaults. Its cables are
/// read only if nothing else gives a node's rate.
pub(super) fn config(file: Option<&Path>) -> Result<Config> {
    let (mut config, file) = match (file, conf::find()) {
        (Some(file), _) => (site::load_config(file)?, file.to_owned()),
        (None, Some(it)) => (site::config_beside(&it)?, it.with_file_name("stagger.toml")),
        (None, None) => return Ok(Config::parse("", "stagger.toml".as_ref())?),
    };
    if config.fabric.node_gbps.is_none() {
        site::load_cables(&mut config.fabric, &file)?;
    }
    Ok(config)
}

/// stagger's folder in the controller's StateSaveLocation.
pub(super) fn state_folder() -> Option<PathBuf> {
    let settings = conf::settings(&conf::find()?, None).ok()?;
    Some(Path::new(settings.setting("StateSaveLocation")?).join(crate::service::FOLDER))
}

/// The same, for a command that is of no use without it.
pub(super) fn own_state_folder() -> Result<PathBuf> {
    let folder = state_folder()
        .context("no slurm.conf with a StateSaveLocation was found; set SLURM_CONF")?;
    let who = "run this as root or SlurmUser, on a controller that has loaded stagger";
    folder.read_dir().map_err(|error| anyhow!("{}: {error}; {who}", folder.display()))?;
    Ok(folder)
}

pub(super) fn bounded<T: TryFrom<f64, Error = String>>(text: &str) -> Result<T, String> {
    text.parse::<f64>().map_err(|error| error.to_string())?.try_into()
}

fn count(text: &str) -> Result<Count<64>, String> {
    text.parse::<i64>().map_err(|error| error.to_string())?.try_into()
}

#[derive(clap::Args)]
#[command(next_help_heading = "The fabric")]
pub(super) struct Fabric {
    /// Which of a topology.yaml's topologies [default: the cluster's default]
    #[arg(long, value_name = "NAME")]
    topology_name: Option<String>,
    /// Capacities and models [default: the stagger.toml beside the topology]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The speed of a node's adapters together, in Gbit/s [default: from stagger.toml or a dump, or 100]
    #[arg(long, value_name = "GBPS", value_parser = bounded::<Gbps>)]
    node_gbps: Option<Gbps>,
    /// A leaf's nodes' rates over its uplink's [default: from stagger.toml or a dump, or 2]
    #[arg(long, value_name = "RATIO", value_parser = bounded::<Ratio>)]
    oversubscription: Option<Ratio>,
    /// The GPUs in each node [default: from stagger.toml, or 8]
    #[arg(long, value_name = "N", value_parser = count)]
    node_gpus: Option<Count<64>>,
}

impl Fabric {
    pub(super) fn is_given(&self) -> bool {
        let Self { topology_name, config, node_gbps, oversubscription, node_gpus } = self;
        topology_name.is_some()
            || config.is_some()
            || node_gbps.is_some()
            || oversubscription.is_some()
            || node_gpus.is_some()
    }

    /// Also returns what had to be assumed.
    pub(super) fn load(&self, topology: &Path) -> Result<(Arc<Cluster>, Vec<String>)> {
        let file = self.config.clone().unwrap_or_else(|| topology.with_file_name("stagger.toml"));
        let mut config = if self.config.is_some() {
            site::load_config(&file)
        } else {
            site::config_beside(topology)
        }?;
        let (fabric, mut assumed) = (&mut config.fabric, Vec::new());
        let files = site::load_fabric(fabric, &file, topology, None)?;
        let tree = files.tree(files.choose(self.topology_name.as_deref())?)?;
        ensure!(tree.node_count() > 0, "{}: it has no nodes", topology.display());
        if fabric.cabled.is_none() {
            fabric.warn_of_overruling(&tree, &file);
        }
        let is_dumped = fabric.cabled.as_ref().unwrap_or(&tree).is_cabled();
        fabric.oversubscription = self.oversubscription.or(fabric.oversubscription);
        if fabric.node_gbps.is_none() && fabric.oversubscription.is_none() && !is_dumped {
            fabric.oversubscription = Ratio::try_from(2.0).ok();
            assumed.push("Leaves are ASSUMED to be oversubscribed 2:1. Give --oversubscription: it decides the result.".into());
        }
        fabric.node_gbps = self.node_gbps.or(fabric.node_gbps);
        if fabric.node_gbps.is_none() && !is_dumped {
            fabric.node_gbps = Gbps::try_from(100.0).ok();
            assumed.push("Nodes are ASSUMED to send at 100 Gbit/s. Give --node-gbps.".into());
        }
        config.placement.node_gpus = self.node_gpus.unwrap_or(config.placement.node_gpus);
        Ok((Arc::new(Cluster::new(config, &file, tree, &[])?), assumed))
    }
}

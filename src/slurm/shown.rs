//! A site's files with the topology that the controller shows, for the commands.

use std::io;
use std::path::Path;

use super::conf::{self, SlurmFiles};
use super::live::{Live, LiveSwitch};
use super::queue::{ask, version_of};
use super::site::Files;
use super::topology::{self, Described};
use super::{Release, yaml};
use crate::base::hostlist;
use crate::base::input::InputError;

impl Files {
    /// This host's cluster, as the plugin sees it. A host in configless mode may have no file.
    pub(crate) fn of_cluster(
        load: impl FnOnce(&Path, Option<Release>) -> Result<Self, InputError>,
    ) -> anyhow::Result<Self> {
        let Some(slurm_conf) = conf::find() else {
            let unasked = |error| {
                anyhow::anyhow!("no slurm.conf found: name a file, or set SLURM_CONF ({error})")
            };
            let described = topologies().map_err(unasked)?;
            let live = live(&described).map_err(unasked)?;
            let mut slurm = SlurmFiles::new(Path::new("scontrol"), described, Vec::new())?;
            slurm.follow(&live)?;
            return Ok(Self::unconfigured(slurm)?);
        };
        let release = version_of("scontrol").ok().and_then(|it| it.parse::<Release>().ok());
        let release = release.filter(|&release| release >= Release::LIVE);
        let mut files = load(&slurm_conf, release)?;
        if release.is_some()
            && let Err(error) = files.follow_controller()
        {
            log::warn!(
                "{error}; the topology is that of the files, and the controller's may differ"
            );
        }
        Ok(files)
    }

    pub(crate) fn follow_controller(&mut self) -> io::Result<()> {
        self.slurm.follow(&live(&topologies()?)?).map(drop).map_err(io::Error::other)
    }
}

/// Only `topoconf` lists several. With a name, `show topology` may read them by the wrong plugin.
fn topologies() -> io::Result<Vec<Described>> {
    let name = Path::new("scontrol show topoconf");
    let listed = ask("scontrol", &["show", "topoconf"]).ok();
    let listed = listed.and_then(|text| yaml::parse(&text, name).ok()).unwrap_or_default();
    if listed.len() > 1 {
        return Ok(listed);
    }
    let described = topology::shown(&ask("scontrol", &["show", "topology"])?);
    Ok(vec![described.map_err(io::Error::other)?])
}

fn live(described: &[Described]) -> io::Result<Live> {
    let switches = described.iter().flat_map(|topology| {
        topology.switches.iter().flatten().map(|spec| LiveSwitch {
            topology: if described.len() > 1 { topology.name.clone() } else { String::new() },
            name: spec.name.clone(),
            nodes: hostlist::compress(&spec.nodes),
            children: hostlist::compress(&spec.children),
        })
    });
    let partition = |line: &str| {
        let value = |key| line.split(' ').find_map(|pair| pair.strip_prefix(key));
        Some((value("PartitionName=")?.into(), value("Topology=").unwrap_or_default().into()))
    };
    let partitions = ask("scontrol", &["--all", "--oneliner", "show", "partition"])?;
    let partitions = partitions.lines().filter_map(partition).collect();
    Ok(Live { switches: switches.collect(), partitions })
}

//! Where a process stands in its job, whichever launcher started it.

use std::ffi::OsStr;
use std::path::Path;

use super::job::{self, variable};
use super::ranks::{self, NODE_RANK, Order};
use crate::base::hostlist;
use crate::slurm::variables;

/// Programs that start processes on other nodes, and hand them all their own variables.
const SPREADERS: [&str; 4] = ["srun", "mpirun", "mpiexec", "mpiexec.hydra"];
/// A process's rank in all and on its node, under Open MPI's mpirun and under MPICH's and Intel's.
const MPI_RANKS: [[&str; 2]; 2] =
    [["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"], ["PMI_RANK", "MPI_LOCALRANKID"]];
const MPI_ORDER: &str = "ranks keep mpirun's order, which is the planned one only if mpirun follows the file from `stagger hostfile`";

pub(super) struct Place {
    pub nodes: usize,
    pub on_leaders_node: bool,
    pub leads: bool,
    /// The command is a launcher for several nodes, and not a rank.
    pub spreads: bool,
    pub order: Order,
}

impl Place {
    pub(super) fn find(program: &OsStr, reorder: bool) -> Self {
        let number = |name: &str| variable(name)?.parse::<usize>().ok();
        let mpi = MPI_RANKS.iter().find_map(|[all, local]| number(all).zip(number(local)));
        if let Some((rank, local)) = mpi {
            return Self::under_mpirun(rank, local);
        }
        let nodes =
            job::nodes().inspect_err(|error| log::warn!("{error}; ranks keep Slurm's order"));
        let nodes = nodes.unwrap_or_default();
        let rank = job::node_rank(&nodes).or_else(|| number("SLURM_NODEID"));
        let name = Path::new(program).file_name().unwrap_or_default();
        let spreads = SPREADERS.iter().any(|spreader| name == *spreader);
        let mut order = ranks::follow_plan(&nodes, reorder);
        if spreads {
            let name = name.display();
            let remark = format!("no node gets its rank: put `stagger run` after {name}");
            order = Order { variables: Vec::new(), remark: Some(remark), is_left: true };
        }
        order.variables.extend(rank.filter(|_| !spreads).map(|rank| (NODE_RANK, rank.to_string())));
        let on_leaders_node = rank.unwrap_or(0) == 0;
        let leads = on_leaders_node && number("SLURM_LOCALID").unwrap_or(0) == 0;
        Self { nodes: nodes.len(), on_leaders_node, leads, spreads, order }
    }

    /// Slurm's variables are then those of the batch script, or of the step of mpirun's daemons.
    fn under_mpirun(rank: usize, local: usize) -> Self {
        let expand = |list: Option<String>| hostlist::expand(&list?).ok();
        let listed = expand(variable("SLURM_JOB_NODELIST")).unwrap_or_default();
        let planned = expand(job::own_variable(variables::NODE_ORDER)).unwrap_or(listed.clone());
        let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let is_here = |node: &String| *node == host || host.split('.').next() == Some(node);
        let place = planned.iter().position(is_here);
        let order = Order {
            variables: Vec::from_iter(place.map(|place| (NODE_RANK, place.to_string()))),
            remark: (planned != listed).then(|| MPI_ORDER.into()),
            is_left: false,
        };
        let on_leaders_node = rank == local || place == Some(0);
        Self { nodes: planned.len(), on_leaders_node, leads: rank == 0, spreads: false, order }
    }
}

//! A scenario: a stagger.toml with a topology and jobs in it.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::base::bounded::{Count, Seconds};
use crate::base::input::{InputError, Origin, quoted};
use crate::base::{clock, files};
use crate::config::{Cluster, Config, JobTable, Policy, line_at};
use crate::fabric::NodeId;
use crate::import::monitoring::Monitor;
use crate::profile::Model;
use crate::scheduler::Request;
use crate::slurm::{Release, site};

const DEFAULT_ITERATIONS: u32 = 500;

#[derive(Debug)]
pub struct Scenario {
    pub cluster: Arc<Cluster>,
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub name: String,
    pub origin: Origin,
    /// `None` for an untagged job.
    pub model: Option<Arc<Model>>,
    pub wants: Wants,
    pub arrival_s: f64,
    pub iterations: f64,
    /// Its time limit, which is all that backfill knows of its length.
    pub limit_s: Option<f64>,
    pub movable: bool,
    /// The experiment leaves it to Slurm.
    pub control: bool,
    /// For a job from a site's history.
    pub recorded: Option<Box<Recorded>>,
}

/// Where and when a job really ran.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub nodes: Vec<NodeId>,
    pub start_s: f64,
    pub end_s: f64,
}

impl Job {
    /// It is there from the start, and no file describes it.
    pub fn new(name: String, model: Option<Arc<Model>>, wants: Wants, iterations: f64) -> Self {
        let origin = Origin::file(Path::new("workload"));
        Self {
            name,
            origin,
            model,
            wants,
            arrival_s: 0.0,
            iterations,
            limit_s: None,
            movable: false,
            control: false,
            recorded: None,
        }
    }

    pub fn request(&self, policy: Policy) -> Request<'_> {
        Request::new(self.model.as_deref(), if self.control { Policy::STOCK } else { policy })
    }

    pub fn does_not_fit(&self) -> InputError {
        let name = quoted(&self.name);
        self.origin.error(match self.wants {
            Wants::Gpus(count) => {
                format!("job {name} needs {count} GPUs in one island, and fewer are free")
            }
            Wants::Count(count) => {
                format!("job {name} needs {count} nodes in one island, and fewer are idle")
            }
            Wants::Nodes(_) => format!("job {name} cannot have its nodes"),
        })
    }
}

#[derive(Clone, Debug)]
pub enum Wants {
    /// These nodes, even if other jobs are on them.
    Nodes(Vec<NodeId>),
    /// This many idle nodes.
    Count(usize),
    /// This many GPUs, on nodes that it may share.
    Gpus(u32),
}

impl Wants {
    fn model(&self, name: &str, cluster: &Cluster) -> Result<Arc<Model>, String> {
        let (nodes, mut hardware) = (self.nodes(cluster), cluster.config.hardware());
        if let Self::Gpus(gpus) = self {
            hardware.node_gpus = gpus.div_ceil(nodes as u32);
        }
        let model = cluster.config.models.find(name, hardware)?;
        model.check(nodes).map(|()| model)
    }

    /// The fewest nodes that will do.
    pub fn nodes(&self, cluster: &Cluster) -> usize {
        match self {
            Self::Nodes(nodes) => nodes.len(),
            Self::Count(count) => *count,
            Self::Gpus(gpus) => gpus.div_ceil(cluster.config.placement.node_gpus.get()) as usize,
        }
    }
}

impl Scenario {
    pub fn load(file: &Path) -> Result<Self, InputError> {
        let text = files::read(file).map_err(|error| Origin::file(file).error(error))?;
        let mut config = Config::parse(&text, file)?;
        let topology =
            file.with_file_name("").join(config.topology.take().unwrap_or("topology.conf".into()));
        let tables = std::mem::take(&mut config.jobs);
        if tables.is_empty() {
            log::warn!("{}: it lists no [[jobs]]", Origin::file(file));
        }
        let files = site::load_fabric(&mut config.fabric, file, &topology, Release::built_for())?;
        let tree = files.tree(files.choose(None)?)?;
        let mut monitor = Monitor::default();
        let measured = monitor.refresh(&config.health, file, clock::now());
        monitor.check_hosts([&*tree]);
        let cluster = Cluster::new(config, file, tree, &measured)?;

        let (mut names, mut line, mut counted) = (FxHashSet::default(), 1, 0);
        let job = |table: toml::Spanned<JobTable>| {
            line += line_at(&text[counted..], table.span().start - counted) - 1;
            counted = table.span().start;
            let (origin, table) = (Origin::line(file, line), table.into_inner());
            let refuse =
                |cause: String| origin.error(format!("job {}: {cause}", quoted(&table.name)));
            if !names.insert(table.name.clone()) {
                return Err(refuse("another job has that name".into()));
            }
            let wants = table.wants(&cluster).map_err(refuse)?;
            let model = table.model.as_ref().map(|name| wants.model(name, &cluster));
            let model = model.transpose().map_err(refuse)?;
            Ok(Job {
                name: table.name,
                origin,
                model,
                wants,
                arrival_s: table.arrival_s.map_or(0.0, Seconds::get),
                iterations: table.iterations.map_or(DEFAULT_ITERATIONS, Count::get).into(),
                limit_s: table.limit_s.map(|limit| limit.get().into()),
                movable: table.movable,
                control: false,
                recorded: None,
            })
        };
        let jobs = tables.into_iter().map(job).collect::<Result<_, _>>()?;
        Ok(Self { cluster: Arc::new(cluster), jobs })
    }
}

impl JobTable {
    fn wants(&self, cluster: &Cluster) -> Result<Wants, String> {
        let tree = &cluster.fabric.tree;
        match (&self.nodes, self.count, self.gpus) {
            (None, None, Some(gpus)) => Ok(Wants::Gpus(gpus.get())),
            (None, Some(count), None) => Ok(Wants::Count(count.get() as usize)),
            (Some(list), None, None) => {
                let nodes = tree.resolve(list)?;
                if nodes.is_empty() || nodes.iter().collect::<FxHashSet<_>>().len() < nodes.len() {
                    Err("nodes must name at least one node, and each only once".into())
                } else if !tree.in_one_island(&nodes) {
                    Err("no switch reaches all of its nodes".into())
                } else {
                    Ok(Wants::Nodes(nodes))
                }
            }
            _ => Err("give one of nodes, count and gpus".into()),
        }
    }
}

//! What a method of placing must do.

use std::any::Any;
use std::fmt::Debug;

use super::batch::{BatchJob, BatchModel, Schedule};
use super::gpus::{self, Holding};
use super::{Answer, Candidate, Gpus, Pool, Scene};

/// Every function has a default, and together those are Slurm's best fit.
pub trait Placer: Any + Debug + Sync {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Ranks node sets for a tagged job that takes whole nodes. `usual` is Slurm's own choice, or
    /// else best fit. It may run under Slurm's locks, so it must keep to [`Scene::budget`].
    fn rank(&self, _: &mut Scene, _: &Pool, usual: Candidate) -> Answer {
        Answer::Ranked(vec![usual])
    }

    /// Finds GPUs for a job that may share its nodes.
    fn pack(&self, scene: &Scene, gpus: &Gpus) -> Option<Holding> {
        gpus::nearest_fit(&scene.fabric.tree, &gpus.nodes, gpus.wanted).map(gpus::in_slurms_order)
    }

    /// Plans jobs that all arrive together, for `plan` and `simulate`. `servers` has each node's GPUs.
    fn schedule(&self, _: &BatchModel, _: &[BatchJob], _servers: &[u32]) -> Option<Schedule> {
        None
    }

    /// How it ranks, in the words of `stagger explain`.
    fn rule(&self) -> &'static str {
        "The policy's own rule chose it."
    }

    /// Whether its appraisals give the parts of their cost.
    fn itemises_cost(&self) -> bool {
        false
    }
}

impl PartialEq for dyn Placer {
    fn eq(&self, other: &Self) -> bool {
        self.type_id() == other.type_id()
    }
}

/// What a placer asks of those who make its offers.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub stock: Stock,
    /// A job that asks for GPUs is offered GPUs, and [`Placer::pack`] has the last word.
    pub gpus: bool,
    /// Offers say how much run time each node has been given.
    pub worked_time: bool,
    /// The queue puts small jobs first.
    pub shortest_first: bool,
}

/// The part that Slurm's own choice plays.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stock {
    /// No offer is made.
    Stands,
    #[default]
    Needed,
    /// Slurm's full selection may be skipped.
    Optional,
}

//! Following the controller's topology as nodes come, go and move.

use std::time::{Duration, Instant};

use itertools::Itertools;

use super::Service;
use super::chores::Chores;
use crate::base::input::InputError;
use crate::base::time::UnixTime;
use crate::slurm::live::Live;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// A change has every job adopted and planned again. So the next waits this long for each job,
/// and some times as long as the network took to build.
const REST_FOR_A_JOB: Duration = Duration::from_millis(2);
const REST_FOR_A_BUILD: u32 = 10;

#[derive(Default)]
pub(super) struct Rewiring {
    last: Option<Live>,
    looked: UnixTime,
    rest: Duration,
}

impl Service {
    pub fn topology_due(&self, now: UnixTime) -> bool {
        let due = |it: &Rewiring| now.apart(it.looked) >= it.rest;
        self.chores.lock().as_ref().is_some_and(|chores| due(&chores.rewiring))
    }

    /// Returns whether it differs from the last. It then takes effect at the next sync.
    pub fn show_topology(&self, live: Live, now: UnixTime) -> bool {
        let Some(chores) = &mut *self.chores.lock() else { return false };
        (chores.rewiring.looked, chores.rewiring.rest) = (now, LOOK_EVERY);
        if chores.rewiring.last.as_ref() == Some(&live) {
            return false;
        }
        let started = Instant::now();
        let changed = self.rewire(chores, &live, now).unwrap_or_else(|error| {
            log::error!("{error}; the last topology stays in force");
            false
        });
        if changed {
            let jobs = self.with(|controller| controller.job_count()).unwrap_or(0);
            chores.rewiring.rest +=
                REST_FOR_A_JOB * jobs as u32 + REST_FOR_A_BUILD * started.elapsed();
        }
        chores.rewiring.last = Some(live);
        changed
    }

    fn rewire(&self, chores: &mut Chores, live: &Live, now: UnixTime) -> Result<bool, InputError> {
        let slurm = &mut chores.files.slurm;
        let before = (slurm.topologies.clone(), slurm.partitions.clone());
        if !slurm.follow(live)? {
            return Ok(false);
        } else if let Err(error) = chores.measure(now) {
            (chores.files.slurm.topologies, chores.files.slurm.partitions) = before;
            return Err(error);
        }
        let (slurm, tree) = (&chores.files.slurm, &chores.site.cluster.fabric.tree);
        let used = slurm.used().map(|at| &slurm.topologies[at].name).join(", ");
        log::info!(
            "the controller now has {} nodes on {} switches, in topology {used}",
            tree.node_count(),
            tree.switches.len()
        );
        self.stage(chores);
        Ok(true)
    }
}

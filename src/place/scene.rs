//! What a placer may look at, and a way to try a node set out.

use super::batch::BatchModel;
use super::{Placement, rank_order};
use crate::base::budget::Budget;
use crate::fabric::{Fabric, Health, LinkId, NodeId};
use crate::pace::{Job, JobId, Occupancy, Pacer, Pacing, Reach, Sharing, Team};
use crate::profile::{Model, Profile};

/// The id under which a candidate is tried. Slurm's ids stay far below it.
pub(crate) const TRIAL: JobId = JobId::MAX;

/// The cluster as it is now, and the job that is to be placed.
pub struct Scene<'a> {
    pub fabric: &'a Fabric,
    pub health: &'a Health,
    pub occupancy: &'a mut Occupancy,
    pub settings: Settings<'a>,
    pub model: &'a Model,
    pub team: Team,
    /// Whether its ranks will be ordered.
    pub orders: bool,
    pub segment: usize,
}

/// The parts of stagger.toml that concern placers.
pub struct Settings<'a> {
    pub placement: &'a Placement,
    pub pacing: &'a Pacing,
    pub batch: &'a BatchModel,
    pub zone_level: u32,
    pub budget: u64,
}

/// The picture with a candidate in it, as its last job.
pub struct Trial {
    pub sharing: Sharing,
    pub crowds: CrowdCost,
}

/// The slowdown that crowds cause a new job, and that it causes their jobs in sum.
#[derive(Clone, Copy, Default)]
pub struct CrowdCost {
    pub own: f64,
    pub others: f64,
}

impl Scene<'_> {
    /// A fresh budget for one decision.
    pub fn budget(&self) -> Budget {
        Budget::new(self.settings.budget)
    }

    /// The most candidates that an answer should have.
    pub fn limit(&self) -> usize {
        self.settings.placement.candidates.get() as usize
    }

    pub fn profile(&self, nodes: &[NodeId]) -> Profile {
        self.model.profile(nodes.len(), self.fabric.node_gbps(nodes))
    }

    /// Who would be around the job on these nodes, as `pacer` sees it, whoever then paces the job.
    /// `None` if the budget does not reach.
    pub fn try_out(
        &mut self,
        pacer: &'static dyn Pacer,
        nodes: &[NodeId],
        budget: &Budget,
    ) -> Option<Trial> {
        let profile = self.profile(nodes);
        if !budget.afford(100 + 30 * nodes.len() * profile.bursts.len()) {
            return None;
        }
        // Only the start is worth a search for the best order.
        let order = self
            .orders
            .then(|| rank_order(self.fabric, &profile, nodes, self.segment, &Budget::new(0)));
        let (order, team) = (order.unwrap_or_else(|| nodes.to_vec()), Team { pacer, ..self.team });
        let job = Job::new(&profile, order, Some(team), self.fabric, self.settings.pacing);
        let duty = 1.0 - job.demand.compute_ms() / job.demand.period_ms;
        let costs = job.peaks.iter().filter_map(|it| self.crowd_cost(it.link, it.gbps * duty));
        let crowds = costs.fold(CrowdCost::default(), |all, one| CrowdCost {
            own: all.own.max(one.own),
            others: all.others + one.others,
        });

        self.occupancy.insert(TRIAL, job);
        let sharing = (self.occupancy.neighbours(TRIAL) as u64 * 10 < budget.left())
            .then(|| self.occupancy.around(self.fabric, TRIAL, Reach::NEIGHBOURS).1);
        self.occupancy.remove(TRIAL);
        let sharing = sharing?;
        budget.spend(30 * (sharing.jobs.len() + sharing.links.len()));
        Some(Trial { sharing, crowds })
    }

    /// Of one more job with this mean load; `None` unless the link is a crowd.
    pub fn crowd_cost(&self, id: LinkId, mean_gbps: f64) -> Option<CrowdCost> {
        let (crowd, link) = (self.occupancy.crowd(id)?, self.fabric.link(id)?);
        let excess = |gbps: f64| (gbps / link.gbps - 1.0).max(0.0);
        let (before, own) = (excess(crowd.mean_gbps), excess(crowd.mean_gbps + mean_gbps));
        Some(CrowdCost { own, others: self.occupancy.users(id).len() as f64 * (own - before) })
    }
}

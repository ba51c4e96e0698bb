//! A job and its neighbours at one moment, copied cheaply, to be put into words later.

use std::sync::Arc;

use itertools::Itertools;

use super::Scheduler;
use crate::config::Cluster;
use crate::pace::{Job, JobId, LinkUse, Verdict};
use crate::profile::Demand;

const MAX_LINKS: usize = 8;
const MAX_JOBS_ON_A_LINK: usize = 16;

pub struct View {
    pub cluster: Arc<Cluster>,
    pub id: JobId,
    pub job: Job,
    pub links: Vec<(LinkUse, Vec<Neighbour>)>,
}

pub struct Neighbour {
    pub id: JobId,
    pub demand: Arc<Demand>,
    pub verdict: Verdict,
    pub tagged: bool,
}

impl Scheduler {
    /// The links that a job contends for, the worst first, up to a limit.
    pub fn contended_links(&self, id: JobId) -> Vec<LinkUse> {
        let (fabric, occupancy) = (&self.cluster.fabric, &self.occupancy);
        let links = self.job(id).into_iter().flat_map(|job| &job.peaks).map(|load| load.link);
        let worst = links
            .filter(|&link| occupancy.users(link).len() > 1 && occupancy.contended(fabric, link))
            .map(|link| (link, occupancy.score(fabric, link).unwrap_or(1.0)))
            .sorted_by(|a, b| a.1.total_cmp(&b.1))
            .take(MAX_LINKS);
        worst.filter_map(|link| occupancy.shared(fabric, link.0, MAX_JOBS_ON_A_LINK)).collect()
    }

    pub fn view(&self, id: JobId) -> Option<View> {
        let neighbour = |&id: &JobId| {
            let Job { demand, verdict, team, .. } = self.job(id)?;
            Some(Neighbour {
                id,
                demand: demand.clone(),
                verdict: *verdict,
                tagged: team.is_some(),
            })
        };
        let with_jobs = |link: LinkUse| {
            let jobs = link.jobs.iter().filter_map(neighbour).collect();
            (link, jobs)
        };
        let links = self.contended_links(id).into_iter().map(with_jobs).collect();
        Some(View { cluster: self.cluster.clone(), id, job: self.job(id)?.clone(), links })
    }
}

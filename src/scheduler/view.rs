//! A job and its neighbours at one moment, copied cheaply, to be put into words later.

use std::sync::Arc;

use super::{Job, JobId, Scheduler, SharedLink, Verdict};
use crate::config::Cluster;
use crate::profile::Demand;

const MAX_LINKS: usize = 8;
const MAX_JOBS_ON_A_LINK: usize = 16;

pub struct View {
    pub cluster: Arc<Cluster>,
    pub id: JobId,
    pub job: Job,
    pub links: Vec<(SharedLink, Vec<Neighbour>)>,
}

pub struct Neighbour {
    pub id: JobId,
    pub demand: Arc<Demand>,
    pub verdict: Verdict,
    pub tagged: bool,
}

impl Scheduler {
    /// The links that a job contends for, the worst first, up to a limit.
    pub fn contended_links(&self, id: JobId) -> Vec<SharedLink> {
        let mut links: Vec<_> = self.shared_links(id).filter(|link| link.contended).collect();
        links.sort_by(|a, b| a.score.unwrap_or(1.0).total_cmp(&b.score.unwrap_or(1.0)));
        links.truncate(MAX_LINKS);
        links
    }

    pub fn view(&self, id: JobId) -> Option<View> {
        let neighbour = |&id: &JobId| {
            let Job { demand, verdict, policy, .. } = self.job(id)?;
            Some(Neighbour {
                id,
                demand: demand.clone(),
                verdict: *verdict,
                tagged: policy.is_some(),
            })
        };
        let with_jobs = |link: SharedLink| {
            let jobs = link.jobs.iter().take(MAX_JOBS_ON_A_LINK).filter_map(neighbour).collect();
            (link, jobs)
        };
        let links = self.contended_links(id).into_iter().map(with_jobs).collect();
        Some(View { cluster: self.cluster.clone(), id, job: self.job(id)?.clone(), links })
    }
}

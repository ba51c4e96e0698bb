//! Whether a job that could start now does better to wait for other nodes.
//!
//! 1. Draw some futures from the [`Outlook`]: in each, which running jobs end within the bound.
//! 2. After each such end, rank the nodes that are then free. A future is worth the most that the
//!    job and its neighbours save, less the wait. If nothing pays, the whole bound is lost.
//! 3. The job waits if the mean over the futures is a gain. It is asked again at each change.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::supposing::burden;
use super::{Outlook, Request, Scheduler};
use crate::base::stats::mean;
use crate::pace::JobId;
use crate::place::{Candidate, Offer};

/// A prime, so that each job takes each of its quantiles once.
const FUTURES: usize = 7;
/// The running jobs whose ends are looked at, and the rankings that one decision may make.
const MAX_ENDING: usize = 12;
const MAX_RANKINGS: usize = 21;
/// A place that slows all jobs by less than this in sum is taken at once.
const LEAST_BURDEN: f64 = 0.01;

/// A job that Slurm would start now. Times are in seconds, by the clock of the outlook.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub now_s: f64,
    pub until_s: f64,
    pub limit_s: f64,
    pub pool: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// The predicted slowdown of the job alone if it started now, such as 0.1.
    pub slowdown: f64,
    /// What the job and its neighbours are predicted to save in sum, after the wait and the idle
    /// nodes have been paid for.
    pub saving_s: f64,
}

impl Scheduler {
    /// `best` is the first answer to `offer`. `None` if the job is to start.
    pub fn wait(
        &mut self,
        request: Request,
        (offer, best): (&Offer, &Candidate),
        outlook: &Outlook,
        patience: Patience,
    ) -> Option<Wait> {
        let horizon_s = patience.until_s - patience.now_s;
        let appraisal = best.appraisal.filter(|_| request.policy.placer.itemises_cost())?;
        let (now, run_s) = (burden(best)?, outlook.mean_left_s(patience.limit_s, 0.0));
        if horizon_s <= 0.0 || offer.gpus.is_some() || offer.segment > 1 || now < LEAST_BURDEN {
            return None;
        }
        let idle = (offer.free.len() + offer.kept.len()) as f64;
        let price = 1.0 + idle / self.cluster.fabric.tree.node_count() as f64;

        let futures = self.futures(outlook, patience);
        let mut known: FxHashMap<Vec<JobId>, Option<f64>> = FxHashMap::default();
        let worth = |ends: Vec<(f64, JobId)>| {
            let mut most_s = -price * horizon_s;
            for (count, &(wait_s, _)) in (1..).zip(&ends) {
                let gone: Vec<JobId> = ends[..count].iter().map(|end| end.1).sorted().collect();
                let is_new = !known.contains_key(&gone);
                if now * run_s - price * wait_s <= most_s || is_new && known.len() == MAX_RANKINGS {
                    break;
                }
                let then =
                    known.entry(gone).or_insert_with_key(|it| self.after(it, request, offer));
                most_s = most_s.max((now - then.unwrap_or(now)) * run_s - price * wait_s);
            }
            most_s
        };
        let saving_s = mean(futures.into_iter().map(worth));
        (saving_s > 0.0).then_some(Wait { slowdown: appraisal.own, saving_s })
    }

    /// Each has the jobs that end within the bound, with the time until then, the soonest first.
    fn futures(&self, outlook: &Outlook, patience: Patience) -> Vec<Vec<(f64, JobId)>> {
        let Patience { now_s, until_s, pool, .. } = patience;
        let end = |id: JobId, quantile: usize| {
            let (stay, chance) = (&outlook.stays[&id], (quantile as f64 + 0.5) / FUTURES as f64);
            let left_s = outlook.left_s(stay.limit_s, stay.ran_s(now_s), chance);
            (now_s + left_s < until_s).then_some((left_s, id))
        };
        let sooner = |a: &(f64, JobId), b: &(f64, JobId)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        let in_pool = outlook.stays.iter().filter(|stay| stay.1.pool == pool);
        let soonest = in_pool.filter_map(|(&id, _)| end(id, 0)).k_smallest_by(MAX_ENDING, sooner);
        let ending: Vec<JobId> =
            soonest.map(|end| end.1).filter(|&id| self.can_suppose_gone(id)).collect();
        let future = |number: usize| {
            // Each job goes through its quantiles with another stride.
            let quantile = |at: usize| (number * (1 + at % (FUTURES - 1)) + at) % FUTURES;
            let ends = ending.iter().enumerate().filter_map(|(at, &id)| end(id, quantile(at)));
            ends.sorted_by(sooner).collect()
        };
        (0..FUTURES).map(future).collect()
    }

    /// The burden of the best place once these jobs have ended.
    fn after(&mut self, gone: &[JobId], request: Request, offer: &Offer) -> Option<f64> {
        let left = gone.iter().filter_map(|&id| self.job(id)).flat_map(|job| job.nodes.clone());
        let mut free: Vec<_> = left.chain(offer.free.iter().copied()).collect();
        free.sort_unstable();
        free.dedup();
        free.retain(|node| !offer.kept.contains(node));
        let offer = Offer {
            kept: offer.kept.clone(),
            max_leaves: offer.max_leaves,
            ..Offer::plain(offer.count, free)
        };
        self.supposing_gone(gone, |this| burden(this.ranking(request, &offer).first()?))
    }
}

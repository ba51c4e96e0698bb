//! A job's start: its rank order, its first slot and its variables.

use std::hash::BuildHasher;

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::placing::LastOffer;
use super::publish::{self, Occasion};
use super::terms::NoModel;
use super::{Controller, Edits, SlurmJob, Tracked, request, waits};
use crate::base::time::UnixTime;
use crate::fabric::NodeId;
use crate::scheduler::{Placing, Request, Scheduler};
use crate::slurm::variables::{self, TaskOrder};
use crate::slurm::{loss, tag, token};

impl Controller {
    pub fn start(&mut self, job: SlurmJob, now: UnixTime) -> Edits {
        // A loss in its comment is that of an earlier run.
        let waited = waits::ended(job, now);
        let comment = loss::replace(waited.as_deref().unwrap_or(job.system_comment), None);
        Edits::on_top_of(Some(comment).filter(|it| it != job.system_comment), job, |job| {
            let LastOffer { placing, fallback, .. } = self.last_offer.take_for(job);
            self.forget(job.id);
            let edits = self.take_on(job, placing, Tracked { fallback, ..Tracked::default() }, now);
            self.book_work(job);
            self.sight(job, true, now);
            edits
        })
    }

    /// For a job that waits for its nodes to boot. A cloud's nodes learn their places only then.
    pub fn reorder(&mut self, job: SlurmJob, now: UnixTime) -> Edits {
        if job.suspended || self.model_name(job).is_err() || !self.may_handle() {
            return Edits::default();
        }
        let Ok(nodes) = self.resolve(job) else { return Edits::default() };
        self.walk.count(20 * nodes.len());
        let is_ordered = match self.jobs.get(&job.id) {
            Some(tracked) => tracked.seating == Some(self.seating(&nodes)),
            None => token::is_in(job.system_comment),
        };
        if is_ordered {
            return Edits::default();
        }
        self.walk.count(500 * self.site.config.controller.locked_budget.get() as usize);
        let was_seen = self.scheduler.job(job.id).is_some();
        let before = self.forget(job.id).unwrap_or_default();
        let edits = self.take_on(job, None, Tracked { seating: None, ..before }, now);
        self.sight(job, !was_seen, now);
        edits
    }

    /// A hash of the leaves that these nodes are on.
    pub(super) fn seating(&self, nodes: &[NodeId]) -> u64 {
        let wires = &self.site.cluster.fabric.wires;
        let leaf = |&node: &NodeId| &wires.switch(wires.home(node)).name;
        FxBuildHasher.hash_one(nodes.iter().map(leaf).collect_vec())
    }

    fn take_on(
        &mut self,
        job: SlurmJob,
        placing: Option<Placing>,
        known: Tracked,
        now: UnixTime,
    ) -> Edits {
        let mut removal = Edits::token(job, None);
        if self.site.config.paused {
            return removal;
        }
        if let Err(NoModel::Unknown(name)) = self.model_name(job)
            && !self.site.config.policy_for(job.partition).observed
        {
            removal.variables.push(variables::of_unknown_model(job.id, &name));
        }
        let nodes = self.resolve(job);
        let Some(nodes) = self.track(job, nodes, None, known, now) else { return removal };
        let same = |other: &[NodeId]| {
            other.len() == nodes.len()
                && FxHashSet::from_iter(other) == FxHashSet::from_iter(&nodes)
        };
        let tree = self.site.cluster.fabric.tree.clone();
        let slurms = tree.resolve(job.task_order).ok().filter(|it| same(it) && *it != nodes);
        let (plans, view) = (self.is_caught_up(), self.site.view_or_all(job.partition));
        let tracked = self.jobs.get_mut(&job.id).expect("it was just tracked");

        let observed = tracked.terms.as_ref().is_some_and(|terms| terms.policy.observed);
        let is_its = |placing: &Placing| match &placing.offer.stock {
            Some(stock) if observed => same(stock),
            _ => same(&placing.candidates[placing.chosen].nodes),
        };
        let placing = placing.filter(is_its);
        let (order, tasks) = self.scheduler.under(view, |scheduler| {
            let (order, tasks) = orders(scheduler, request(tracked), &nodes, slurms.as_deref());
            // A plan that missed some neighbours would take slots away for no reason.
            scheduler.start_in_order(job.id, request(tracked), order.clone(), plans);
            (order, tasks)
        });
        if let Some(misfit) = tracked.terms.as_ref().and_then(|terms| terms.misfit.as_ref()) {
            log::info!("job {} runs as model:auto: {misfit}", job.id);
        }
        tracked.order = (order != nodes && !observed).then(|| tree.hostlist(&order));
        tracked.choice =
            placing.as_ref().filter(|_| !observed).map(publish::choice).or(tracked.choice);
        let is_first = tracked.published.is_none();
        let Some(token) = self.token(job.id, now) else { return removal };
        let order = token.order.as_deref().unwrap_or(job.nodes);
        let tasks =
            tasks.map(|it| TaskOrder { slurms: job.task_order.into(), ours: tree.hostlist(&it) });
        let variables = variables::of_job(&token, order, tasks, tag::is_movable(job.comment));
        let occasion = if is_first { Occasion::Start(placing) } else { Occasion::Revision };
        let edits = self.publish(job, token, occasion, now);
        if observed { edits } else { Edits { variables, ..edits } }
    }
}

/// The order of the nodes, which starts at the batch host, and that of the tasks, if Slurm numbers
/// them in an order of its own. That one starts at Slurm's task 0.
fn orders(
    scheduler: &Scheduler,
    request: Request,
    nodes: &[NodeId],
    slurms: Option<&[NodeId]>,
) -> (Vec<NodeId>, Option<Vec<NodeId>>) {
    let tasks = slurms.map(|slurms| scheduler.rank_order(request, slurms));
    let both = tasks.clone().filter(|tasks| tasks[0] == nodes[0] && scheduler.orders(request));
    (both.unwrap_or_else(|| scheduler.rank_order(request, nodes)), tasks)
}

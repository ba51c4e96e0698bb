//! SJF-BCO (Yu et al.): small jobs first and packed, large ones on the least used nodes.

use crate::place::batch::{BatchJob, BatchModel, Schedule};
use crate::place::gpus::{self, Holding, in_an_island};
use crate::place::{Answer, Candidate, GpuNode, Gpus, Needs, Placer, Pool, Scene, Source};

#[derive(Debug)]
pub(crate) struct SjfBco;

impl Placer for SjfBco {
    fn needs(&self) -> Needs {
        Needs { gpus: true, worked_time: true, shortest_first: true, ..Needs::default() }
    }

    fn rank(&self, _: &mut Scene, pool: &Pool, usual: Candidate) -> Answer {
        let Pool { tree, offer, .. } = pool;
        let worked_s = offer.worked_s.iter().copied().chain(std::iter::repeat(0.0));
        let whole = |(&id, worked_s)| GpuNode { id, free: 1, total: 1, worked_s };
        let nodes: Vec<GpuNode> = offer.free.iter().zip(worked_s).map(whole).collect();
        // Any whole node fits as well as another, which leaves the least used.
        let need = pool.need() as u32;
        let holding = in_an_island(tree, &nodes, |nodes| gpus::least_busy(nodes, need, 1.0));
        let mut chosen = offer.kept.clone();
        chosen.extend(holding.iter().flatten().map(|held| held.0));
        chosen.sort_unstable();
        let sound = chosen.len() == offer.count && tree.in_one_island(&chosen);
        pool.ahead_of(usual, sound.then(|| Candidate::new(chosen, Source::Alternative)))
    }

    fn pack(&self, scene: &Scene, gpus: &Gpus) -> Option<Holding> {
        let rule = |nodes: &[GpuNode]| scene.settings.batch.place(nodes, gpus.wanted);
        in_an_island(&scene.fabric.tree, &gpus.nodes, rule).map(gpus::in_slurms_order)
    }

    fn schedule(&self, model: &BatchModel, jobs: &[BatchJob], servers: &[u32]) -> Option<Schedule> {
        model.schedule(jobs, servers)
    }
}

//! Moves, as the controller would make them. A job stops at once, and holds its new nodes while it
//! restarts.

use std::collections::VecDeque;

use super::world::World;
use crate::pace::JobId;
use crate::place::Offer;
use crate::scheduler::Move;

#[derive(Default)]
pub(super) struct Moves {
    /// When each job is due to go on, the soonest first, and the iterations that it has left.
    restarting: VecDeque<(f64, JobId, f64)>,
}

impl Moves {
    /// When a job next goes on, or first becomes ready for a move.
    pub(super) fn next_ms(&self, world: &World) -> f64 {
        let stays = world.outlook.stays.values();
        let ready = stays.filter_map(|stay| Some(1000.0 * stay.mobility?.from_s + 1.0));
        let due = self.restarting.front().map_or(f64::INFINITY, |first| first.0);
        ready.filter(|&ms| ms > world.now_ms()).fold(due, f64::min)
    }

    pub(super) fn resume(&mut self, world: &mut World) {
        let due = self.restarting.iter().take_while(|it| it.0 <= world.now_ms()).count();
        for (_, id, left) in self.restarting.drain(..due) {
            world.begin(id, left);
        }
    }

    /// Stops the job that is most worth moving, if there is one, and returns it.
    pub(super) fn make_one(&mut self, world: &mut World) -> Option<JobId> {
        if self.restarting.len() >= world.levers.moving.max_at_once()
            || world.ledger.idle_nodes == 0
        {
            return None;
        }
        let now_s = world.now_ms() / 1000.0;
        let movers = world.scheduler.movers(&world.outlook, now_s);
        let plan = |id: JobId| {
            let own = &world.scheduler.job(id)?.nodes;
            let mut free: Vec<_> = world.ledger.idle().chain(own.iter().copied()).collect();
            free.sort_unstable();
            let (request, offer) = (world.request(id), Offer::plain(own.len(), free));
            world.scheduler.plan_move(id, request, &offer, (&world.outlook, now_s))
        };
        let moves = movers.into_iter().filter_map(plan);
        let Move { job: id, nodes, restart_s, .. } =
            moves.reduce(|best, next| if next.beats(&best) { next } else { best })?;
        let left = world.relocate(id, &nodes, restart_s);
        self.restarting.push_back((world.now_ms() + 1000.0 * restart_s, id, left));
        Some(id)
    }
}

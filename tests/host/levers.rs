//! The shims' calls for waiting and moving.

use std::ffi::c_void;

use stagger::internal::job::StaggerNode;
use stagger::internal::moves::*;

use super::{Call, Host, Node, ok};

pub(super) const RUN: StaggerRun = StaggerRun { ran_s: 3000, obstacle: 0, requeue_delay_s: 121 };

impl Host {
    /// One round of the worker's moves, in which each job stands like this. Returns the places in
    /// `nodes` of each hold that was asked for.
    pub fn step_moves(
        &self,
        nodes: &[Node],
        whereabouts: u32,
        restarts: u32,
        held: bool,
    ) -> Vec<Vec<usize>> {
        unsafe extern "C" fn hold(
            context: *mut c_void,
            first: *const usize,
            count: usize,
            _: u64,
        ) -> bool {
            // SAFETY: the context is the list below, and the core passes so many indices.
            unsafe {
                (*context.cast::<Vec<Vec<usize>>>())
                    .push(std::slice::from_raw_parts(first, count).to_vec())
            };
            true
        }
        extern "C" fn act(_: *mut c_void) {}
        extern "C" fn claim(_: *mut c_void, _: bool) {}

        let (nodes, mut holds) = (Vec::from_iter(nodes.iter().map(Node::view)), Vec::new());
        let how = StaggerMove {
            whereabouts,
            run: RUN,
            restarts,
            held,
            nodes: nodes.as_ptr(),
            node_count: nodes.len(),
            context: (&raw mut holds).cast(),
            hold: Some(hold),
            signal: Some(act),
            claim: Some(claim),
            release: Some(act),
        };
        let mut id = 0;
        // SAFETY: the core is live, and the number outlives the call.
        while ok(unsafe { stagger_move_next(self.core, self.now_ms, &mut id) }) {
            let forgotten = super::Job::new(id, "", "");
            let job = self.running.get(&id).unwrap_or(&forgotten);
            // SAFETY: the core is live, and the job and its nodes outlive the call.
            ok(self.costing(Call::Move, || unsafe {
                stagger_move_step(self.core, &job.view(), &how, self.now_ms)
            }));
        }
        // SAFETY: the core is live.
        ok(unsafe { stagger_wait_over(self.core, self.now_ms) });
        holds
    }
}

impl Node {
    pub(super) fn view(&self) -> StaggerNode {
        let &Self { weight, chosen, gpus, free_gpus, .. } = self;
        StaggerNode {
            name: self.name.as_ptr(),
            weight,
            idle: free_gpus == gpus,
            chosen,
            gpus,
            free_gpus,
        }
    }
}

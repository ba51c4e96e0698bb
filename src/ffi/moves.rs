//! What the shims call to let a job wait, and to move one. All of it is since version 3.

use std::ffi::c_void;

use super::StaggerResult;
use super::core::{StaggerCore, with};
use super::job::{
    StaggerJob, StaggerNode, StaggerOffer, apply, edit, make_offer, read, with_nodes,
};
use crate::base::time::UnixTime;
use crate::controller::{Deed, SlurmMove, SlurmRun, Whereabouts};
use crate::message::Obstacle;
use crate::service::Service;

/// For `StaggerRun.obstacle`: nothing in Slurm keeps the job from being moved.
pub const STAGGER_OBSTACLE_NONE: u32 = 0;
/// It is no batch job, or may not be requeued.
pub const STAGGER_OBSTACLE_NO_REQUEUE: u32 = 1;
/// It has no `--signal`.
pub const STAGGER_OBSTACLE_NO_SIGNAL: u32 = 2;
/// It asks for something that a requeue could lose, or for particular nodes.
pub const STAGGER_OBSTACLE_TIED: u32 = 3;

/// For `StaggerMove.whereabouts`: the job has ended, is suspended or is not known.
pub const STAGGER_JOB_GONE: u32 = 0;
pub const STAGGER_JOB_RUNNING: u32 = 1;
/// It has been requeued, and is still on its old nodes.
pub const STAGGER_JOB_LEAVING: u32 = 2;
pub const STAGGER_JOB_QUEUED: u32 = 3;

/// The present run of a job.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StaggerRun {
    pub ran_s: u32,
    pub obstacle: u32,
    /// How long Slurm keeps a requeued job from starting.
    pub requeue_delay_s: u32,
}

/// How a job stands, and the ways to move it. At most one of the functions is called.
#[repr(C)]
pub struct StaggerMove {
    pub whereabouts: u32,
    pub run: StaggerRun,
    /// How often it has been requeued.
    pub restarts: u32,
    /// Nodes are held for it, and are all up.
    pub held: bool,
    /// If it runs and none are held: the idle nodes that could stand in for its own, and those of
    /// its own that have no other job. Only their names are read. It may be NULL.
    pub nodes: *const StaggerNode,
    pub node_count: usize,
    pub context: *mut c_void,
    /// Keeps other jobs off these of `nodes`, in a way that ends by itself. Returns whether it has.
    pub hold: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            indices: *const usize,
            count: usize,
            until_ms: u64,
        ) -> bool,
    >,
    /// Sends the job the signal that it has asked to get before its time limit.
    pub signal: Option<unsafe extern "C" fn(context: *mut c_void)>,
    /// Gives the held nodes to the queued job, and with `at_once`, lifts the delay of its requeue.
    pub claim: Option<unsafe extern "C" fn(context: *mut c_void, at_once: bool)>,
    /// Ends the hold, if there is one.
    pub release: Option<unsafe extern "C" fn(context: *mut c_void)>,
}

impl From<StaggerRun> for SlurmRun {
    fn from(StaggerRun { ran_s, obstacle, requeue_delay_s }: StaggerRun) -> Self {
        let obstacle = match obstacle {
            STAGGER_OBSTACLE_NONE => None,
            STAGGER_OBSTACLE_NO_REQUEUE => Some(Obstacle::NoRequeue),
            STAGGER_OBSTACLE_NO_SIGNAL => Some(Obstacle::NoSignal),
            STAGGER_OBSTACLE_TIED.. => Some(Obstacle::Tied),
        };
        Self { ran_s, obstacle, requeue_delay_s }
    }
}

/// `stagger_sync_job`, with what waiting and moving need to know. Since version 3.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_sync_run(
    core: *const StaggerCore,
    job: *const StaggerJob,
    run: StaggerRun,
    now_ms: u64,
) -> StaggerResult {
    let now = UnixTime::from_ms(now_ms);
    // SAFETY: the caller's promise.
    unsafe { edit(core, job, |service, job| service.sync(job, Some(run.into()), now)) }
}

/// Sets `until_ms` to the bound of a pending job's wait. `WAIT` means that the job is waiting, `OK`
/// that it may begin to, and `NOTHING` that it may not. Since version 3.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_wait_bound(
    core: *const StaggerCore,
    job: *const StaggerJob,
    now_ms: u64,
    until_ms: *mut u64,
) -> StaggerResult {
    let mut waits = false;
    let body = |service: &Service| {
        let out = std::ptr::NonNull::new(until_ms)?;
        // SAFETY: the caller's promise.
        let bound = unsafe { read(job, |job| service.wait_bound(job, UnixTime::from_ms(now_ms))) }?;
        let Some((until, begun)) = bound else { return Some(false) };
        // SAFETY: the caller's promise; the old value is not read.
        unsafe { out.write(until.whole_ms()) };
        waits = begun;
        Some(true)
    };
    // SAFETY: the caller's promise.
    let result = unsafe { with(core, body) };
    if waits { StaggerResult::Wait } else { result }
}

/// `stagger_job_offer` for a job that may wait. `WAIT` means that it is not to start now: nothing
/// was proposed, and its SystemComment may have been set. Since version 3.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_offer_or_wait(
    core: *const StaggerCore,
    job: *const StaggerJob,
    offer: *const StaggerOffer,
    now_ms: u64,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { make_offer(core, job, offer, 0, Some(UnixTime::from_ms(now_ms))) }
}

/// `OK` if a wait has reached its bound since the last call, so that Slurm's schedulers should run.
/// Since version 3.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_wait_over(core: *const StaggerCore, now_ms: u64) -> StaggerResult {
    let now = UnixTime::from_ms(now_ms);
    // SAFETY: the caller's promise.
    unsafe { with(core, |service| Some(service.with(|it| it.wait_is_over(now)) == Some(true))) }
}

/// Sets `id` to a job for which `stagger_move_step` is due, or returns `NOTHING`. Since version 3.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_move_next(
    core: *const StaggerCore,
    now_ms: u64,
    id: *mut u32,
) -> StaggerResult {
    let body = |service: &Service| {
        let out = std::ptr::NonNull::new(id)?;
        let next = service.with(|active| active.next_mover(UnixTime::from_ms(now_ms))).flatten();
        // SAFETY: the caller's promise; the old value is not read.
        Some(next.map(|id| unsafe { out.write(id) }).is_some())
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, body) }
}

/// Weighs a job's move, or takes its next step. After a load, also call it for each job for which
/// nodes are held. A job that Slurm has forgotten needs only its id. Since
/// version 3.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_move_step(
    core: *const StaggerCore,
    job: *const StaggerJob,
    how: *const StaggerMove,
    now_ms: u64,
) -> StaggerResult {
    let body = |service: &Service| {
        // SAFETY: the caller's promise.
        let how = unsafe { how.as_ref() }?;
        let (hold, signal, claim, release) = (how.hold?, how.signal?, how.claim?, how.release?);
        let whereabouts = match how.whereabouts {
            STAGGER_JOB_RUNNING => Whereabouts::Running,
            STAGGER_JOB_LEAVING => Whereabouts::Leaving,
            STAGGER_JOB_QUEUED => Whereabouts::Queued,
            STAGGER_JOB_GONE | 4.. => Whereabouts::Gone,
        };
        let &StaggerMove { restarts, held, context, .. } = how;
        // SAFETY: the caller's promise. The borrows end here, before a callback can free a string.
        let step = unsafe {
            with_nodes(how.nodes, how.node_count, |nodes| {
                let given = SlurmMove { whereabouts, run: how.run.into(), restarts, held, nodes };
                read(job, |job| {
                    service.with(|it| it.step_move(job, &given, UnixTime::from_ms(now_ms)))
                })
            })
        };
        let Some((deed, edits)) = step? else { return Some(false) };
        // SAFETY: the caller's promise, and the array outlives the call.
        unsafe {
            match deed {
                Some(Deed::Hold { indices, until }) => {
                    let held = hold(context, indices.as_ptr(), indices.len(), until.whole_ms());
                    if !held {
                        return Some(false);
                    }
                }
                Some(Deed::Signal) => signal(context),
                Some(Deed::Claim { at_once }) => claim(context, at_once),
                Some(Deed::Release) => release(context),
                None => {}
            }
            apply(job, &edits)
        }
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, body) }
}

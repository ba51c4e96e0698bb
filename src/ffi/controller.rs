//! What the shims in slurmctld call.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use parking_lot::Mutex;

use super::{StaggerResult, boundary, c_string, logging, release, text};
use crate::config::Cluster;
use crate::controller::{Controller, Edits, SlurmJob};
use crate::place::{Offer, OfferedNode};
use crate::scheduler::{Placing, Source};
use crate::slurm::Release;

/// The scheduler's state. Any thread may use it at any time.
#[derive(Default)]
pub struct StaggerCore(Mutex<State>);

#[derive(Default)]
struct State {
    /// `None` before the first sync and after a panic: Slurm then schedules alone.
    active: Option<Controller>,
    /// Loaded, and waiting for a sync to tell it the jobs.
    staged: Option<Controller>,
}

/// A job, and how to change it. NULL strings read as empty.
#[repr(C)]
pub struct StaggerJob {
    pub id: u32,
    pub suspended: bool,
    pub comment: *const c_char,
    pub system_comment: *const c_char,
    /// A hostlist.
    pub nodes: *const c_char,
    /// Passed to the two functions below, which are called after the strings above have been read.
    pub context: *mut c_void,
    pub set_system_comment: Option<unsafe extern "C" fn(context: *mut c_void, text: *const c_char)>,
    pub set_variable: Option<
        unsafe extern "C" fn(context: *mut c_void, name: *const c_char, value: *const c_char),
    >,
}

#[repr(C)]
pub struct StaggerNode {
    pub name: *const c_char,
    /// Lower is used first.
    pub weight: u64,
    pub idle: bool,
    /// Stock's selection took it.
    pub chosen: bool,
}

/// The nodes that a job may use: the idle ones, and those that stock chose, if it was asked.
#[repr(C)]
pub struct StaggerOffer {
    pub comment: *const c_char,
    pub nodes: *const StaggerNode,
    pub node_count: usize,
    /// How many the job needs.
    pub wanted: usize,
    /// The job's `--switches`, or 0.
    pub max_leaves: usize,
    pub context: *mut c_void,
    /// Says whether the job can run on exactly these of `nodes`.
    pub accept: Option<
        unsafe extern "C" fn(context: *mut c_void, indices: *const usize, count: usize) -> bool,
    >,
}

/// Runs `body` inside the panic boundary. A panic may leave the state half changed, so it goes.
///
/// # Safety
/// `core` is NULL or came from `stagger_core_new`.
unsafe fn with(
    core: *const StaggerCore,
    body: impl FnOnce(&Mutex<State>) -> Option<StaggerResult>,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    let Some(StaggerCore(state)) = (unsafe { core.as_ref() }) else { return StaggerResult::Null };
    let result = boundary(|| body(state));
    if result == StaggerResult::Panic {
        boundary(|| state.lock().active.take().map(|_| StaggerResult::Ok));
    }
    result
}

fn ok_if(something: bool) -> Option<StaggerResult> {
    Some(if something { StaggerResult::Ok } else { StaggerResult::Nothing })
}

/// Runs one job through the controller, and makes the changes that it asks for.
///
/// # Safety
/// As for `with`, and `job` is NULL or as its fields describe.
unsafe fn edit(
    core: *const StaggerCore,
    job: *const StaggerJob,
    event: impl FnOnce(&mut Controller, SlurmJob) -> Edits,
) -> StaggerResult {
    let body = |state: &Mutex<State>| {
        // SAFETY: the caller's promise.
        let job = unsafe { job.as_ref() }?;
        let (set_system_comment, set_variable) = (job.set_system_comment?, job.set_variable?);
        let edits = {
            // SAFETY: the caller's promise. The borrows end here, before a callback can free one.
            let [comment, system_comment, nodes] =
                unsafe { [text(job.comment), text(job.system_comment), text(job.nodes)] };
            let view = SlurmJob {
                id: job.id,
                comment: &comment,
                system_comment: &system_comment,
                nodes: &nodes,
                suspended: job.suspended,
            };
            state.lock().active.as_mut().map(|controller| event(controller, view))
        };
        let Some(edits) = edits else { return ok_if(false) };
        for (name, value) in &edits.variables {
            // SAFETY: the caller's promise, and the strings outlive the call.
            unsafe { set_variable(job.context, c_string(name).as_ptr(), c_string(value).as_ptr()) };
        }
        if let Some(comment) = &edits.system_comment {
            // SAFETY: as above.
            unsafe { set_system_comment(job.context, c_string(comment).as_ptr()) };
        }
        ok_if(true)
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, body) }
}

/// Makes a core. It has nothing to say until it has been loaded and synced.
///
/// # Safety
/// `core` points to room for a pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_core_new(core: *mut *mut StaggerCore) -> StaggerResult {
    boundary(|| {
        logging::install();
        // SAFETY: the caller's promise; the old value is not read.
        unsafe { std::ptr::NonNull::new(core)?.write(Box::into_raw(Box::default())) };
        ok_if(true)
    })
}

/// # Safety
/// `core` is NULL or came from `stagger_core_new`, and no thread uses it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_core_free(core: *mut StaggerCore) {
    // SAFETY: the caller's promise.
    unsafe { release(core) }
}

/// Reads slurm.conf, and topology.conf and stagger.toml beside it. They take effect at the next
/// sync; on an error, the last good ones stay. `slurm_version` is Slurm's `SLURM_VERSION_NUMBER`.
/// It does I/O: hold none of Slurm's locks.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_core_load(
    core: *const StaggerCore,
    slurm_conf: *const c_char,
    slurm_version: u32,
) -> StaggerResult {
    let body = |state: &Mutex<State>| {
        // SAFETY: the caller's promise, and NULL is ruled out first.
        let path = (!slurm_conf.is_null()).then(|| unsafe { CStr::from_ptr(slurm_conf) })?;
        match Cluster::load(
            Path::new(OsStr::from_bytes(path.to_bytes())),
            Some(Release::of_version(slurm_version)),
        ) {
            Ok(cluster) => {
                let (tree, pacing) = (
                    &cluster.fabric.tree,
                    if cluster.fabric.rated { "" } else { "; no capacities, so no pacing" },
                );
                log::info!(
                    "loaded {} nodes on {} switches, policy {}{pacing}",
                    tree.node_count(),
                    tree.switches.len(),
                    cluster.config.policy
                );
                let controller = Controller::new(cluster);
                state.lock().staged = Some(controller);
                ok_if(true)
            }
            Err(error) => {
                let has_good = |state: &State| state.active.is_some() || state.staged.is_some();
                let outcome = if has_good(&state.lock()) {
                    "the last good files stay in force"
                } else {
                    "Slurm schedules alone"
                };
                log::error!("{error}; {outcome}");
                Some(StaggerResult::BadInput)
            }
        }
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, body) }
}

/// Plans one group of jobs in full, or returns `NOTHING` if none needs it. It may take tens of
/// milliseconds, without holding other callers up: hold none of Slurm's locks.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_core_work(core: *const StaggerCore) -> StaggerResult {
    let body = |state: &Mutex<State>| {
        let task =
            state.lock().active.as_mut().and_then(|controller| controller.scheduler.next_task());
        let Some(solved) = task.map(|task| task.solve()) else { return ok_if(false) };
        ok_if(
            state
                .lock()
                .active
                .as_mut()
                .map(|controller| controller.scheduler.apply(solved))
                .is_some(),
        )
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, body) }
}

/// `OK` if it is time for a sync: `stagger_sync_begin`, `stagger_sync_job` for every running or
/// suspended job, and `stagger_sync_end`, with no job starting or ending in between.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_sync_due(core: *const StaggerCore, now_ms: u64) -> StaggerResult {
    let due = |state: &State| {
        state.staged.is_some()
            || state.active.as_ref().is_some_and(|active| active.sync_due(now_ms))
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, |state| ok_if(due(&state.lock()))) }
}

/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_sync_begin(core: *const StaggerCore) -> StaggerResult {
    let body = |state: &Mutex<State>| {
        let mut state = state.lock();
        state.active = state.staged.take().or(state.active.take());
        ok_if(state.active.as_mut().map(Controller::begin_sync).is_some())
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, body) }
}

/// Adopts a job that the core does not know, and brings its SystemComment up to date.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_sync_job(
    core: *const StaggerCore,
    job: *const StaggerJob,
    now_ms: u64,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { edit(core, job, |controller, job| controller.sync(job, now_ms)) }
}

/// Forgets the jobs that the sync did not mention.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_sync_end(core: *const StaggerCore, now_ms: u64) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe {
        with(core, |state| {
            ok_if(state.lock().active.as_mut().map(|active| active.finish_sync(now_ms)).is_some())
        })
    }
}

/// `OK` if an offer is worth making for a job with this comment: one with stock's choice in it
/// if `stock_asked`, else one without.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_steered(
    core: *const StaggerCore,
    comment: *const c_char,
    stock_asked: bool,
) -> StaggerResult {
    // SAFETY: the caller's promise, for both pointers.
    unsafe {
        with(core, |state| {
            ok_if(
                state
                    .lock()
                    .active
                    .as_mut()
                    .is_some_and(|active| active.steers(&text(comment), stock_asked)),
            )
        })
    }
}

/// Proposes node sets to `accept`, the best first. `OK` means that the last one was accepted;
/// anything else, that stock's choice stands.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_offer(
    core: *const StaggerCore,
    offer: *const StaggerOffer,
) -> StaggerResult {
    let body = |state: &Mutex<State>| {
        // SAFETY: the caller's promise.
        let given = unsafe { offer.as_ref() }.filter(|given| !given.nodes.is_null())?;
        let accept = given.accept?;
        // SAFETY: the caller's promise, and the array is not NULL.
        let (comment, nodes) = unsafe {
            (text(given.comment), std::slice::from_raw_parts(given.nodes, given.node_count))
        };

        let mut guard = state.lock();
        let Some(controller) = &mut guard.active else { return ok_if(false) };
        let tree = &controller.scheduler.cluster().fabric.tree;
        let mut index_of = vec![usize::MAX; tree.node_count()];
        let known = |(index, node): (usize, &StaggerNode)| {
            // SAFETY: the caller's promise.
            let id = tree.node(&unsafe { text(node.name) })?;
            let first = std::mem::replace(&mut index_of[id.index()], index) == usize::MAX;
            first.then_some(OfferedNode {
                id,
                weight: node.weight,
                idle: node.idle,
                chosen: node.chosen,
            })
        };
        let offered: Vec<OfferedNode> = nodes.iter().enumerate().filter_map(known).collect();
        // Stock may have reasons for a node outside the topology, such as a lower weight.
        let outside = offered.len() < nodes.len()
            && (!nodes.iter().any(|node| node.chosen) || !offered.iter().any(|node| node.chosen));
        let offer =
            Offer::new(given.wanted, &offered, Some(given.max_leaves).filter(|&limit| limit > 0));
        let Some((offer, tag)) = offer.filter(|_| !outside).zip(controller.tag(&comment)) else {
            return ok_if(false);
        };
        let candidates = controller.scheduler.offer(crate::scheduler::Request { model: Some(&tag.model), policy: controller.scheduler.cluster().config.policy }, &offer);
        drop(guard);

        let accepted = |candidate: &crate::scheduler::Candidate| {
            let indices: Vec<usize> =
                candidate.nodes.iter().map(|node| index_of[node.index()]).collect();
            // SAFETY: the caller's promise, and the array outlives the call.
            candidate.source == Source::Stock
                || unsafe { accept(given.context, indices.as_ptr(), indices.len()) }
        };
        let Some(chosen) = candidates.iter().position(accepted) else { return ok_if(false) };
        let steered = candidates[chosen].source != Source::Stock;
        if let Some(controller) = &mut state.lock().active {
            controller.placed(Placing { offer, candidates, chosen });
        }
        ok_if(steered)
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, body) }
}

/// A job starts. If it is tagged, it gets its variables and its token.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_start(
    core: *const StaggerCore,
    job: *const StaggerJob,
    now_ms: u64,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { edit(core, job, |controller, job| controller.start(job, now_ms)) }
}

/// A job ends or is requeued, and loses its token.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_end(
    core: *const StaggerCore,
    job: *const StaggerJob,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { edit(core, job, Controller::end) }
}

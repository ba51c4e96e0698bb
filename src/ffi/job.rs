//! What the shims call about one job, under Slurm's locks.

use std::ffi::{c_char, c_void};

use super::core::{StaggerCore, with};
use super::{StaggerResult, WHOLE, c_string, text};
use crate::base::time::UnixTime;
use crate::controller::{Edits, SlurmJob, SlurmNode, SlurmOffer};
use crate::message::Fallback;
use crate::service::{Reply, Service};

/// As much as is read of a text that a user can set. The core ignores a comment long before that.
const MAX_USER_BYTES: usize = 4096;

/// For `stagger_job_left_to_stock`: the job preempts others.
pub const STAGGER_CAUSE_PREEMPTS: u32 = 1;
/// For `stagger_job_left_to_stock`: any other cause, such as a lack of memory.
pub const STAGGER_CAUSE_OTHER: u32 = 0;

/// A job, and how to change it. NULL strings read as empty.
#[repr(C)]
pub struct StaggerJob {
    pub id: u32,
    pub user: u32,
    pub partition: *const c_char,
    pub account: *const c_char,
    pub name: *const c_char,
    pub comment: *const c_char,
    pub extra: *const c_char,
    pub system_comment: *const c_char,
    /// A hostlist, once it runs.
    pub nodes: *const c_char,
    /// What it asked for on each node, such as "gres:gpu:8".
    pub shape: *const c_char,
    pub min_nodes: u32,
    /// The GPUs that it asked for, if it left their nodes open; else 0.
    pub gpus: u32,
    /// Its time limit, or 0.
    pub limit_s: u32,
    pub waited_s: u32,
    /// It has a say in its own nodes, as with --nodelist.
    pub pinned: bool,
    pub suspended: bool,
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
    /// These two matter only if the job has `gpus`.
    pub gpus: u32,
    pub free_gpus: u32,
}

/// The nodes that a job may use: the idle ones, those that stock chose if it was asked, and for a
/// job with `gpus`, those with a GPU free.
#[repr(C)]
pub struct StaggerOffer {
    pub nodes: *const StaggerNode,
    pub node_count: usize,
    /// How many the job needs, and how many it may have.
    pub wanted: usize,
    pub max_nodes: usize,
    /// The job's `--switches`, or 0.
    pub max_leaves: usize,
    pub context: *mut c_void,
    /// Says whether the job can run on exactly these of `nodes`.
    pub accept: Option<
        unsafe extern "C" fn(context: *mut c_void, indices: *const usize, count: usize) -> bool,
    >,
}

/// Lends a job to `body` as Rust sees it.
///
/// # Safety
/// `job` is NULL or as its fields describe, and its strings stay until `body` returns.
pub(super) unsafe fn read<T>(
    job: *const StaggerJob,
    body: impl FnOnce(SlurmJob) -> T,
) -> Option<T> {
    // SAFETY: the caller's promise.
    let job = unsafe { job.as_ref() }?;
    let users = [job.partition, job.account, job.name, job.comment, job.extra, job.shape];
    // SAFETY: the caller's promise.
    let users = users.map(|pointer| unsafe { text(pointer, MAX_USER_BYTES) });
    let [partition, account, name, comment, extra, shape] = users.each_ref().map(|text| &**text);
    // SAFETY: the caller's promise.
    let texts = [job.system_comment, job.nodes].map(|pointer| unsafe { text(pointer, WHOLE) });
    let [system_comment, nodes] = texts.each_ref().map(|text| &**text);
    let &StaggerJob { id, user, min_nodes, gpus, limit_s, waited_s, pinned, suspended, .. } = job;
    Some(body(SlurmJob {
        id,
        user,
        partition,
        account,
        name,
        comment,
        extra,
        system_comment,
        nodes,
        shape,
        min_nodes,
        gpus,
        limit_s,
        waited_s,
        segment: 0,
        task_order: "",
        pinned,
        suspended,
    }))
}

/// Runs one job through the controller, and makes the changes that it asks for.
///
/// # Safety
/// As for `with` and `read`.
pub(super) unsafe fn edit(
    core: *const StaggerCore,
    job: *const StaggerJob,
    event: impl FnOnce(&Service, SlurmJob) -> Option<Edits>,
) -> StaggerResult {
    let body = |service: &Service| {
        // SAFETY: the caller's promise.
        unsafe { job.as_ref() }.and_then(|job| job.set_system_comment.zip(job.set_variable))?;
        // SAFETY: the caller's promise. The borrows end here, before a callback can free a string.
        let edits = unsafe { read(job, |job| event(service, job)) }?;
        // SAFETY: the caller's promise.
        edits.map_or(Some(false), |edits| unsafe { apply(job, &edits) })
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, body) }
}

/// `None` if the job lacks one of its functions.
///
/// # Safety
/// `job` is NULL or as its fields describe, and none of its strings is borrowed.
pub(super) unsafe fn apply(job: *const StaggerJob, edits: &Edits) -> Option<bool> {
    // SAFETY: the caller's promise.
    let &StaggerJob { context, set_system_comment, set_variable, .. } = unsafe { job.as_ref() }?;
    for (name, value) in &edits.variables {
        // SAFETY: the caller's promise, and the strings outlive the call.
        unsafe { set_variable?(context, c_string(name).as_ptr(), c_string(value).as_ptr()) };
    }
    if let Some(comment) = &edits.system_comment {
        // SAFETY: as above.
        unsafe { set_system_comment?(context, c_string(comment).as_ptr()) };
    }
    Some(true)
}

/// Lends an array of nodes to `body`. NULL is an empty one.
///
/// # Safety
/// `nodes` is NULL or has `count` nodes, whose names stay until `body` returns.
pub(super) unsafe fn with_nodes<T>(
    nodes: *const StaggerNode,
    count: usize,
    body: impl FnOnce(&[SlurmNode]) -> T,
) -> T {
    // SAFETY: the caller's promise.
    let listed = unsafe { super::slice(nodes, count) };
    // SAFETY: the caller's promise.
    let names: Vec<_> = listed.iter().map(|node| unsafe { text(node.name, WHOLE) }).collect();
    let mut nodes = Vec::with_capacity(listed.len());
    for (&StaggerNode { weight, idle, chosen, gpus, free_gpus, .. }, name) in
        listed.iter().zip(&names)
    {
        nodes.push(SlurmNode { name, weight, idle, chosen, gpus, free_gpus });
    }
    body(&nodes)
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
    unsafe { edit(core, job, |service, job| service.sync(job, None, UnixTime::from_ms(now_ms))) }
}

/// `OK` if an offer is worth making for this job: one with stock's choice in it if `stock_asked`,
/// else one without.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_steered(
    core: *const StaggerCore,
    job: *const StaggerJob,
    stock_asked: bool,
) -> StaggerResult {
    // SAFETY: the caller's promise, for both pointers.
    unsafe {
        with(core, |service| {
            read(job, |job| service.with(|active| active.steers(job, stock_asked)) == Some(true))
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
    job: *const StaggerJob,
    offer: *const StaggerOffer,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { stagger_job_offer_in_segments(core, job, offer, 0) }
}

/// The same for a job with `--segment`, or with 0 for any other. Each proposal takes a multiple of
/// `segment` nodes from each block. The offer must have stock's choice in it. Since version 2.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_offer_in_segments(
    core: *const StaggerCore,
    job: *const StaggerJob,
    offer: *const StaggerOffer,
    segment: u32,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { make_offer(core, job, offer, segment, None) }
}

/// # Safety
/// See the top of the header.
pub(super) unsafe fn make_offer(
    core: *const StaggerCore,
    job: *const StaggerJob,
    offer: *const StaggerOffer,
    segment: u32,
    may_wait: Option<UnixTime>,
) -> StaggerResult {
    let mut waits = false;
    let body = |service: &Service| {
        // SAFETY: the caller's promise.
        let given = unsafe { offer.as_ref() }.filter(|given| !given.nodes.is_null())?;
        let (accept, max_leaves) = (given.accept?, Some(given.max_leaves).filter(|&it| it > 0));
        let &StaggerOffer { wanted, max_nodes, context, .. } = given;
        // SAFETY: the caller's promise, and the array outlives the call.
        let accept = |picks: &[usize]| unsafe { accept(context, picks.as_ptr(), picks.len()) };
        // SAFETY: the caller's promise. `offer` reads the job only before it first calls `accept`.
        let reply = unsafe {
            with_nodes(given.nodes, given.node_count, |nodes| {
                let offer = SlurmOffer { nodes, wanted, max_nodes, max_leaves };
                read(job, |job| {
                    service.offer(SlurmJob { segment, ..job }, &offer, may_wait, accept)
                })
            })
        }?;
        if let Reply::Wait(edits) = &reply {
            // SAFETY: the caller's promise, and the job's strings are no longer borrowed.
            waits = unsafe { apply(job, edits) }?;
        }
        Some(matches!(reply, Reply::Placed))
    };
    // SAFETY: the caller's promise.
    let result = unsafe { with(core, body) };
    if waits { StaggerResult::Wait } else { result }
}

/// Counts a job that is steered, but for which the caller makes no offer. `cause` is one of the
/// `STAGGER_CAUSE_` constants. Since version 2.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_left_to_stock(
    core: *const StaggerCore,
    job: *const StaggerJob,
    cause: u32,
) -> StaggerResult {
    let cause = match cause {
        STAGGER_CAUSE_PREEMPTS => Fallback::Preempts,
        STAGGER_CAUSE_OTHER | 2.. => Fallback::Other,
    };
    // SAFETY: the caller's promise, for both pointers.
    unsafe {
        with(core, |service| {
            read(job, |job| service.with(|active| active.fall_back(job, cause)).is_some())
        })
    }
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
    unsafe { stagger_job_start_in_segments(core, job, now_ms, 0) }
}

/// The same for a job with `--segment`, or with 0 for any other. Its rank order keeps each run of
/// `segment` ranks in one block. Since version 2.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_start_in_segments(
    core: *const StaggerCore,
    job: *const StaggerJob,
    now_ms: u64,
    segment: u32,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe {
        super::topology::stagger_job_start_in_order(core, job, now_ms, segment, std::ptr::null())
    }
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
    unsafe { edit(core, job, |service, job| service.with(|active| active.end(job))) }
}

/// Sets `addition` to what is to be added to a waiting job's priority. `NOTHING` means that its
/// priority is to be left alone, as in a partition that stagger only observes.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_priority(
    core: *const StaggerCore,
    job: *const StaggerJob,
    addition: *mut u32,
) -> StaggerResult {
    // SAFETY: the caller's promise, for all three pointers; the old value is not read.
    unsafe {
        with(core, |service| {
            let out = std::ptr::NonNull::new(addition)?;
            Some(
                read(job, |job| service.with(|active| active.priority(job)))?
                    .flatten()
                    .map(|value| out.write(value))
                    .is_some(),
            )
        })
    }
}

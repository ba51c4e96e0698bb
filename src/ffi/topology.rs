//! What the shims call where the topology can change while Slurm runs. All of it is since version 4.

use std::ffi::c_char;

use super::core::{StaggerCore, with};
use super::job::{StaggerJob, edit};
use super::{StaggerResult, WHOLE, slice, text};
use crate::base::time::UnixTime;
use crate::controller::{Controller, Edits, SlurmJob};
use crate::slurm::live::{Live, LiveSwitch};

/// A switch or a block, as `scontrol show topology` has it.
#[repr(C)]
pub struct StaggerSwitch {
    /// NULL is the default one.
    pub topology: *const c_char,
    pub name: *const c_char,
    /// Hostlists. If there are children, the nodes are not read.
    pub nodes: *const c_char,
    pub children: *const c_char,
}

#[repr(C)]
pub struct StaggerPartition {
    pub name: *const c_char,
    /// NULL is the default one.
    pub topology: *const c_char,
}

/// `OK` if it is time for `stagger_topology_show`, as it is after every load. Hold none of Slurm's
/// locks.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_topology_due(
    core: *const StaggerCore,
    now_ms: u64,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { with(core, |service| Some(service.topology_due(UnixTime::from_ms(now_ms)))) }
}

/// Shows every partition, and the switches of the topologies that they use. These overrule the
/// files. `OK` means that something has changed, which takes effect at the next sync. It may take
/// tens of milliseconds: hold none of Slurm's locks.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_topology_show(
    core: *const StaggerCore,
    switches: *const StaggerSwitch,
    switch_count: usize,
    partitions: *const StaggerPartition,
    partition_count: usize,
    now_ms: u64,
) -> StaggerResult {
    // SAFETY: the caller's promise, for every string in the arrays.
    let own = |pointer| unsafe { text(pointer, WHOLE) }.into_owned();
    let switch = |it: &StaggerSwitch| LiveSwitch {
        topology: own(it.topology),
        name: own(it.name),
        nodes: own(it.nodes),
        children: own(it.children),
    };
    let partition = |it: &StaggerPartition| (own(it.name), own(it.topology));
    // SAFETY: the caller's promise, for the core and both arrays.
    unsafe {
        with(core, |service| {
            let live = Live {
                switches: slice(switches, switch_count).iter().map(switch).collect(),
                partitions: slice(partitions, partition_count).iter().map(partition).collect(),
            };
            Some(service.show_topology(live, UnixTime::from_ms(now_ms)))
        })
    }
}

/// As `stagger_job_start_in_segments`. `task_order` is a hostlist of the job's nodes in the order
/// in which Slurm will number a step's tasks, or NULL if that is the order of `nodes`.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_start_in_order(
    core: *const StaggerCore,
    job: *const StaggerJob,
    now_ms: u64,
    segment: u32,
    task_order: *const c_char,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { begin(core, job, now_ms, segment, task_order, Controller::start) }
}

/// For a job whose script has not been launched yet, in the first sync after a change of the
/// topology, and before the sync shows it. If its nodes have found their places or moved since
/// its start, its ranks are ordered anew, and `set_variable` must replace its variables.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_job_reorder(
    core: *const StaggerCore,
    job: *const StaggerJob,
    now_ms: u64,
    segment: u32,
    task_order: *const c_char,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { begin(core, job, now_ms, segment, task_order, Controller::reorder) }
}

/// # Safety
/// See the top of the header.
unsafe fn begin(
    core: *const StaggerCore,
    job: *const StaggerJob,
    now_ms: u64,
    segment: u32,
    task_order: *const c_char,
    event: fn(&mut Controller, SlurmJob, UnixTime) -> Edits,
) -> StaggerResult {
    // SAFETY: the caller's promise, for all three pointers.
    unsafe {
        edit(core, job, |service, job| {
            let job = SlurmJob { segment, task_order: &text(task_order, WHOLE), ..job };
            service.with(|active| event(active, job, UnixTime::from_ms(now_ms)))
        })
    }
}

//! The core's life, and what its worker thread calls.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{StaggerResult, boundary, logging, release};
use crate::base::time::UnixTime;
use crate::service::Service;
use crate::slurm::Release;

/// The scheduler's state. Any thread may use it at any time.
#[derive(Default)]
pub struct StaggerCore(Service);

/// Runs `body` inside the panic boundary. True is `OK`, false `NOTHING`, and `None` `NULL`.
///
/// # Safety
/// `core` is NULL or came from `stagger_core_new`.
pub(super) unsafe fn with(
    core: *const StaggerCore,
    body: impl FnOnce(&Service) -> Option<bool>,
) -> StaggerResult {
    // SAFETY: the caller's promise.
    let Some(StaggerCore(service)) = (unsafe { core.as_ref() }) else { return StaggerResult::Null };
    let result =
        boundary(|| Some(if body(service)? { StaggerResult::Ok } else { StaggerResult::Nothing }));
    if result == StaggerResult::Panic {
        boundary(|| {
            service.give_up();
            None
        });
    }
    result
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
        Some(StaggerResult::Ok)
    })
}

/// Saves what was learned, and leaves metrics that say that stagger is not at work. It does I/O:
/// hold none of Slurm's locks.
///
/// # Safety
/// `core` is NULL or came from `stagger_core_new`, and no thread uses it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_core_free(core: *mut StaggerCore) {
    let stop = |service: &Service| {
        service.stop();
        Some(true)
    };
    // SAFETY: the caller's promise.
    unsafe {
        with(core, stop);
        release(core)
    }
}

/// Reads slurm.conf, the topology and stagger.toml beside it, and what was learned from the folder
/// `stagger` in `state_folder`. They take effect at the next sync; on an error, the last good ones
/// stay. `slurm_version` is Slurm's `SLURM_VERSION_NUMBER`. It does I/O: hold none of Slurm's locks.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_core_load(
    core: *const StaggerCore,
    slurm_conf: *const c_char,
    state_folder: *const c_char,
    slurm_version: u32,
    now_ms: u64,
) -> StaggerResult {
    let path = |text: *const c_char| {
        // SAFETY: the caller's promise, and NULL is ruled out first.
        (!text.is_null())
            .then(|| Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes())))
    };
    let release = Release::of_version(slurm_version);
    // SAFETY: the caller's promise.
    match unsafe {
        with(core, |service| {
            Some(service.load(
                path(slurm_conf)?,
                path(state_folder)?,
                release,
                UnixTime::from_ms(now_ms),
            ))
        })
    } {
        StaggerResult::Nothing => StaggerResult::BadInput,
        result => result,
    }
}

/// The caller has found that it was built from another source than this slurmctld. The core has
/// nothing more to say, and its metrics tell `stagger doctor` why. It does I/O: hold none of
/// Slurm's locks. Since version 4.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_core_mismatch(core: *const StaggerCore) -> StaggerResult {
    let refuse = |service: &Service| {
        service.refuse_build();
        Some(true)
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, refuse) }
}

/// Plans one group of jobs in full, or returns `NOTHING` if none needs it. It may take tens of
/// milliseconds, without holding other callers up: hold none of Slurm's locks.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_core_work(core: *const StaggerCore) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { with(core, |service| Some(service.work())) }
}

/// Writes the journal, the learned profiles and the metrics, and reads the monitoring's files, as
/// each is due. It does I/O: hold none of Slurm's locks.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_core_tend(core: *const StaggerCore, now_ms: u64) -> StaggerResult {
    let tend = |service: &Service| {
        service.tend(UnixTime::from_ms(now_ms));
        Some(true)
    };
    // SAFETY: the caller's promise.
    unsafe { with(core, tend) }
}

/// `OK` if it is time for a sync: `stagger_sync_begin`, `stagger_sync_job` for every running or
/// suspended job, and `stagger_sync_end`. Jobs may start and end in between, but no two syncs may
/// overlap. The work between two yields is limited, and what is left makes the next sync due.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_sync_due(core: *const StaggerCore, now_ms: u64) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { with(core, |service| Some(service.sync_due(UnixTime::from_ms(now_ms)))) }
}

/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_sync_begin(core: *const StaggerCore) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { with(core, |service| Some(service.begin_sync())) }
}

/// Ask it after each job of a sync. `OK` means that a few milliseconds of work are done, and that
/// the caller lets go of Slurm's lock for a moment before it goes on. Since version 2.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_sync_yield(core: *const StaggerCore) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { with(core, |service| Some(service.yields())) }
}

/// Forgets the jobs that the sync did not mention.
///
/// # Safety
/// See the top of the header.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_sync_end(core: *const StaggerCore, now_ms: u64) -> StaggerResult {
    // SAFETY: the caller's promise.
    unsafe { with(core, |service| Some(service.finish_sync(UnixTime::from_ms(now_ms)))) }
}

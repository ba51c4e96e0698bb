//! The gate, for training code in C or behind a foreign function interface.

use std::ffi::c_void;

use super::{StaggerResult, boundary, release};
use crate::Gate;

/// The point in a training loop that waits for the job's slot. For one thread at a time.
pub struct StaggerGate(Gate);

/// Makes a gate. Every rank may; only the one that `stagger run` made the leader ever waits.
///
/// # Safety
/// `gate` points to room for a pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_gate_new(gate: *mut *mut StaggerGate) -> StaggerResult {
    boundary(|| {
        // SAFETY: the caller's promise; the old value is not read.
        unsafe {
            std::ptr::NonNull::new(gate)?.write(Box::into_raw(Box::new(StaggerGate(Gate::new()))))
        };
        Some(StaggerResult::Ok)
    })
}

/// Waits for the job's turn. Call it once in each iteration, just before communication starts.
/// With no slot it returns at once.
///
/// # Safety
/// `gate` came from `stagger_gate_new`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_gate_wait(gate: *mut StaggerGate) -> StaggerResult {
    boundary(|| {
        // SAFETY: the caller's promise, which includes that no other thread uses the gate.
        unsafe { gate.as_mut() }?.0.wait();
        Some(StaggerResult::Ok)
    })
}

/// Calls `send(data)`, which sends one piece of the iteration's traffic and returns when that has
/// gone. If the job yields, it first waits while a neighbour that ranks first is sending.
/// `stagger_gate_wait` must still be called in each iteration. With a NULL gate, `send` is called
/// all the same, since the other ranks wait for it. Since ABI version 2.
///
/// # Safety
/// `gate` is NULL or came from `stagger_gate_new`. `send` does not use the gate, and it returns:
/// it neither throws nor jumps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_gate_piece(
    gate: *mut StaggerGate,
    send: Option<unsafe extern "C" fn(data: *mut c_void)>,
    data: *mut c_void,
) -> StaggerResult {
    boundary(|| {
        let send = send?;
        // SAFETY: the caller's promise.
        let send = || unsafe { send(data) };
        // SAFETY: the caller's promise, which includes that no other thread uses the gate.
        let Some(gate) = (unsafe { gate.as_mut() }) else {
            send();
            return None;
        };
        gate.0.piece(send);
        Some(StaggerResult::Ok)
    })
}

/// # Safety
/// `gate` is NULL or came from `stagger_gate_new`, and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_gate_free(gate: *mut StaggerGate) {
    // SAFETY: the caller's promise.
    unsafe { release(gate) }
}

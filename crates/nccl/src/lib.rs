//! stagger's gate inside NCCL: `libnccl-profiler-stagger.so`.
//!
//! NCCL tells a profiler of each collective as it is queued, and of each send just before it goes.
//! The plugin takes the order of an iteration from the former and its times from the latter. It
//! counts and waits, and leaves every decision to the follower of `stagger run`.
//!
//! Its only interface is NCCL's. The hidden modules are for its tests.

#![warn(unreachable_pub)]

#[doc(hidden)]
pub mod abi;
mod communicator;
mod finding;
mod handle;
mod proxy;
#[doc(hidden)]
pub mod rhythm;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use abi::{Descriptor, Opaque, Profiler};
use communicator::Communicator;
use handle::{FIRST, Handle, OP, PIECE};
use proxy::Node;
use stagger_gate::say;
use stagger_gate::tally::ROWS;

#[unsafe(export_name = "ncclProfiler_v4")]
#[doc(hidden)]
pub static PROFILER: Profiler = Profiler {
    // SAFETY: it points to the first byte of a literal.
    name: unsafe { &*c"stagger".as_ptr() },
    init,
    start_event,
    stop_event,
    record_event_state,
    finalize,
};

static NODE: OnceLock<Option<Node>> = OnceLock::new();
/// By row. The send path never takes these locks.
static COMMUNICATORS: [Mutex<Option<Communicator>>; ROWS] = [const { Mutex::new(None) }; ROWS];
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

/// Always gives NCCL's code for success: a failure would unload the plugin under other communicators.
fn guarded(work: impl FnOnce() -> Option<()>) -> c_int {
    if !HAS_PANICKED.load(Relaxed)
        && catch_unwind(AssertUnwindSafe(work)).is_err()
        && !HAS_PANICKED.swap(true, Relaxed)
    {
        say("the NCCL plugin has met a bug of its own, and does nothing more in this process");
    }
    0
}

fn node() -> Option<&'static Node> {
    NODE.get()?.as_ref()
}

/// # Safety
/// `context` and `mask` can be written to.
unsafe extern "C" fn init(
    context: *mut Opaque,
    mask: *mut c_int,
    _name: *const c_char,
    _hash: u64,
    nodes: c_int,
    ranks: c_int,
    _rank: c_int,
    _logger: *const c_void,
) -> c_int {
    guarded(|| {
        // SAFETY: the caller's promise. The old value is not read.
        unsafe { context.write(0) };
        // All communicators share the mask, so one that stays on its node leaves it alone.
        let node = (nodes > 1 && ranks > 1).then(|| NODE.get_or_init(finding::node))?.as_ref()?;
        let handle = node.claim(nodes as u64)?;
        *COMMUNICATORS[handle.row()].lock().ok()? = Some(Communicator::new(handle, ranks as u64));
        // SAFETY: the caller's promise. NCCL's other threads load the mask atomically.
        unsafe {
            context.write(handle.0);
            let events = abi::COLL | abi::P2P | abi::PROXY_OP | abi::PROXY_STEP;
            std::sync::atomic::AtomicI32::from_ptr(mask).store(events.into(), Relaxed);
        }
        Some(())
    })
}

/// # Safety
/// `text` is NULL or a C string that outlives the result.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// # Safety
/// `handle` can be written to, and `descriptor` is one whose kind says which event it holds.
unsafe extern "C" fn start_event(
    context: Opaque,
    handle: *mut Opaque,
    descriptor: *const Descriptor,
) -> c_int {
    let mut started = None;
    guarded(|| {
        // SAFETY: the caller's promise.
        started = unsafe { start(node()?, context, descriptor.as_ref()?) };
        Some(())
    });
    // SAFETY: the caller's promise. NCCL reuses the place, so it is written even with nothing.
    unsafe { handle.write(started.map_or(0, |it| it.0)) };
    0
}

/// # Safety
/// As for [`start_event`].
unsafe fn start(node: &Node, context: Opaque, descriptor: &Descriptor) -> Option<Handle> {
    let Descriptor { kind, parent, rank, event } = descriptor;
    // NCCL queues a communicator's calls one at a time, so the lock is free.
    let communicator = || COMMUNICATORS[Handle::parse(context)?.row()].try_lock().ok();
    // SAFETY: only the fields that NCCL sets for each kind are read, and its strings are literals.
    unsafe {
        match *kind {
            abi::PROXY_STEP => {
                let op = Handle::parse(*parent).filter(|it| it.is(OP))?;
                Some(op.with(OP, false).with(FIRST, event.step == 0))
            }
            abi::PROXY_OP if event.op.is_send != 0 => {
                Some(node.op(Handle::parse(*parent)?, event.op.peer as u32))
            }
            abi::COLL => {
                let texts = [event.coll.function, event.coll.datatype, event.coll.algorithm];
                let (texts, count) = (texts.map(|text| bytes(text)), event.coll.count as u64);
                Some(communicator()?.as_mut()?.collective(&node.tally, texts, count))
            }
            abi::P2P => {
                let texts = [event.p2p.function, event.p2p.datatype].map(|text| bytes(text));
                let (count, distance) =
                    (event.p2p.count as u64, i64::from(event.p2p.peer) - i64::from(*rank));
                Some(communicator()?.as_mut()?.point_to_point(&node.tally, texts, count, distance))
            }
            abi::GROUP => {
                communicator()?.as_mut()?.begin_group();
                // NCCL 2.27 tells of no collective in a group that has no handle.
                Handle::parse(context)
            }
            _ => None,
        }
    }
}

extern "C" fn stop_event(handle: Opaque) -> c_int {
    guarded(|| {
        node()?.done(Handle::parse(handle).filter(|it| it.is(OP) && it.is(PIECE))?);
        Some(())
    })
}

/// # Safety
/// `size` is NULL or, in the state `SEND_WAIT`, points to the size of the send.
unsafe extern "C" fn record_event_state(handle: Opaque, state: c_int, size: *const usize) -> c_int {
    guarded(|| {
        let (node, step) = (node()?, Handle::parse(handle)?);
        match state {
            abi::SEND_PEER_WAIT if step.is(PIECE) && step.is(FIRST) => node.ready(step),
            // SAFETY: the caller's promise.
            abi::SEND_WAIT => node.sent(step, *unsafe { size.as_ref() }? as u64),
            _ => {}
        }
        Some(())
    })
}

extern "C" fn finalize(context: Opaque) -> c_int {
    guarded(|| {
        let row = Handle::parse(context)?.row();
        node()?.tally.rows[row].cue.set(0);
        COMMUNICATORS[row].lock().ok()?.take().map(drop)
    })
}

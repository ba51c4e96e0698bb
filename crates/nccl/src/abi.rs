//! Version 4 of NCCL's profiler interface, as far as the plugin uses it. NCCL has it from 2.27.
//!
//! `tests/layout.rs` compares it with NCCL's own headers.

use std::ffi::{c_char, c_int, c_void};

pub const GROUP: u8 = 1;
pub const COLL: u8 = 2;
pub const P2P: u8 = 4;
pub const PROXY_OP: u8 = 8;
pub const PROXY_STEP: u8 = 16;

/// The data is ready, and is sent when the call returns. It repeats until the network accepts it.
pub const SEND_PEER_WAIT: c_int = 20;
/// The network has accepted it. This comes once, with the true size.
pub const SEND_WAIT: c_int = 9;

/// A context or an event. NCCL takes it for a pointer, and never follows it.
pub type Opaque = u64;
const _: () = assert!(size_of::<Opaque>() == size_of::<*mut c_void>());

#[repr(C)]
pub struct Profiler {
    pub name: &'static c_char,
    pub init: unsafe extern "C" fn(
        context: *mut Opaque,
        mask: *mut c_int,
        name: *const c_char,
        hash: u64,
        nodes: c_int,
        ranks: c_int,
        rank: c_int,
        logger: *const c_void,
    ) -> c_int,
    pub start_event: unsafe extern "C" fn(Opaque, *mut Opaque, *const Descriptor) -> c_int,
    pub stop_event: extern "C" fn(Opaque) -> c_int,
    pub record_event_state: unsafe extern "C" fn(Opaque, c_int, *const usize) -> c_int,
    pub finalize: extern "C" fn(Opaque) -> c_int,
}

#[repr(C)]
pub struct Descriptor {
    pub kind: u8,
    pub parent: Opaque,
    pub rank: c_int,
    pub event: Event,
}

#[repr(C)]
pub union Event {
    pub coll: Coll,
    pub p2p: P2p,
    pub op: ProxyOp,
    pub step: c_int,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Coll {
    pub number: u64,
    pub function: *const c_char,
    pub buffers: [*const c_void; 2],
    pub count: usize,
    pub root: c_int,
    pub datatype: *const c_char,
    pub channels: u8,
    pub warps: u8,
    pub algorithm: *const c_char,
    pub protocol: *const c_char,
}

/// NCCL leaves the number of channels, which follows these fields, unset.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct P2p {
    pub function: *const c_char,
    pub buffer: *const c_void,
    pub datatype: *const c_char,
    pub count: usize,
    pub peer: c_int,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ProxyOp {
    pub pid: c_int,
    pub channel: u8,
    pub peer: c_int,
    pub steps: c_int,
    pub chunk_size: c_int,
    pub is_send: c_int,
}

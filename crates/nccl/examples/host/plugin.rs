//! NCCL's calls to a profiler. With none loaded, they do nothing.

use std::ffi::{CString, c_int};
use std::ptr::null;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use nccl_profiler_stagger::abi::{self, Descriptor, Event, Opaque, Profiler};

use crate::list::Call;

/// One for the whole process, as in NCCL.
static MASK: AtomicI32 = AtomicI32::new(0);
/// What a handle holds until the profiler writes it.
const STALE: Opaque = 0xdead_0000;

#[derive(Clone, Copy)]
pub struct Plugin(Option<&'static Profiler>);

impl Plugin {
    pub fn load() -> Self {
        Self(std::env::var("NCCL_PROFILER_PLUGIN").ok().map(|path| {
            // SAFETY: both strings are whole, and the symbol is a profiler of version 4.
            let found = unsafe {
                let library = libc::dlopen(CString::new(path).unwrap().as_ptr(), libc::RTLD_NOW);
                libc::dlsym(library, c"ncclProfiler_v4".as_ptr()).cast::<Profiler>().as_ref()
            };
            found.expect("NCCL_PROFILER_PLUGIN names a profiler")
        }))
    }

    pub fn init(self, nodes: c_int, ranks: c_int) -> Opaque {
        let Some(profiler) = self.0 else { return 0 };
        let (mut context, mask) = (STALE, MASK.as_ptr());
        // SAFETY: both can be written to.
        let result =
            unsafe { (profiler.init)(&mut context, mask, null(), 7, nodes, ranks, 0, null()) };
        assert!(result == 0 && context != STALE);
        context
    }

    pub fn finalize(self, context: Opaque) {
        self.0.filter(|_| context != 0).map(|profiler| (profiler.finalize)(context));
    }

    pub fn start(self, context: Opaque, kind: u8, parent: Opaque, event: Event) -> Opaque {
        let is_wanted = kind == abi::GROUP || MASK.load(Relaxed) & c_int::from(kind) != 0;
        let Some(profiler) = self.0.filter(|_| is_wanted) else { return 0 };
        let (mut handle, descriptor) = (STALE, Descriptor { kind, parent, rank: 0, event });
        // SAFETY: the descriptor's kind says which event it holds.
        unsafe { (profiler.start_event)(context, &mut handle, &descriptor) };
        assert_ne!(handle, STALE);
        handle
    }

    pub fn stop(self, handle: Opaque) {
        self.0.filter(|_| handle != 0).map(|profiler| (profiler.stop_event)(handle));
    }

    pub fn record(self, handle: Opaque, state: c_int, size: usize) {
        // SAFETY: the size is there to be read.
        let record = |it: &Profiler| unsafe { (it.record_event_state)(handle, state, &size) };
        self.0.filter(|_| handle != 0).map(record);
    }

    /// The trainer's calls for one collective. `post` gives it to the proxy, in the midst of them.
    pub fn launch<T>(self, context: Opaque, call: &Call, post: impl FnOnce(Opaque) -> T) -> T {
        let group = self.start(context, abi::GROUP, 0, Event { step: 0 });
        let (function, datatype, count) =
            (call.function.as_ptr(), c"ncclInt8".as_ptr(), call.count);
        // As in NCCL 2.27.
        let task = if group == 0 {
            0
        } else if [c"Send", c"Recv"].contains(&call.function) {
            let p2p = abi::P2p { function, buffer: null(), datatype, count, peer: call.peer };
            self.start(context, abi::P2P, group, Event { p2p })
        } else {
            let (algorithm, protocol, buffers) =
                (c"RING".as_ptr(), c"SIMPLE".as_ptr(), [null(); 2]);
            let (number, root, channels, warps) = (0, 0, 2, 16);
            let coll = abi::Coll {
                number,
                function,
                buffers,
                count,
                root,
                datatype,
                channels,
                warps,
                algorithm,
                protocol,
            };
            self.start(context, abi::COLL, group, Event { coll })
        };
        let posted = post(task);
        self.stop(task);
        self.stop(group);
        posted
    }
}

//! The send path allocates nothing, whether it counts, waits for a slot or yields.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::null;
use std::time::UNIX_EPOCH;

use nccl_profiler_stagger::PROFILER;
use nccl_profiler_stagger::abi::{self, Descriptor, Event, Opaque};
use stagger_gate::tally::{KEY, Tally};
use stagger_gate::{Bells, Board, Lease, Mark, Slot, slot_file};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes everything on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(at, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn start(context: Opaque, kind: u8, parent: Opaque, event: Event) -> Opaque {
    let mut handle = 1;
    // SAFETY: the kind says which event it is.
    unsafe {
        (PROFILER.start_event)(context, &mut handle, &Descriptor { kind, parent, rank: 0, event })
    };
    handle
}

#[test]
fn the_send_path_allocates_nothing_and_follows_no_foreign_pointer() {
    // SAFETY: the name is a C string, the descriptor is new, and this is the program's only test.
    let file = unsafe {
        std::env::set_var(KEY, std::process::id().to_string());
        File::from_raw_fd(libc::memfd_create(slot_file::NAME.as_ptr(), 0))
    };
    let tally = Tally::new(&file, std::process::id().into()).unwrap();
    let pipe = File::from(OwnedFd::from(std::io::pipe().unwrap().0));
    let bell = [pipe.as_raw_fd() as u64, pipe.metadata().unwrap().ino()];
    Bells { marks: bell, holds: bell }.write(&file).unwrap();
    let mut board = Board::map(&file).unwrap();
    let slot = Slot { period_ms: 5, shift_ms: 0, gate_ms: 0, early_ms: 0, late_ms: 0 };
    tally.set_lease(Some(Lease { slot, until_ms: u64::MAX }));
    tally.lead.set(1);

    let (mut context, mut mask) = (0, 0);
    // SAFETY: both can be written to.
    unsafe { (PROFILER.init)(&mut context, &mut mask, null(), 0, 2, 2, 0, null()) };
    assert_eq!(mask, 30);
    let op = abi::ProxyOp { pid: 0, channel: 0, peer: 1, steps: 1, chunk_size: 0, is_send: 1 };
    assert_eq!(start(0x5555_0000_1000, abi::PROXY_OP, 0x5555_0000_2000, Event { op }), 0);
    for _ in 0..10 {
        let (function, datatype) = (c"Send".as_ptr(), c"Unknown".as_ptr());
        let p2p = abi::P2p { function, buffer: null(), datatype, count: 9, peer: 1 };
        start(context, abi::GROUP, 0, Event { step: 0 });
        let call = start(context, abi::P2P, 0, Event { p2p });
        board.hold(UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1e3 + 50.0);

        let before = ALLOCATIONS.get();
        let op = start(context, abi::PROXY_OP, call, Event { op });
        let step = start(context, abi::PROXY_STEP, op, Event { step: 0 });
        for state in [abi::SEND_PEER_WAIT, abi::SEND_WAIT] {
            // SAFETY: the size is there to be read.
            unsafe { (PROFILER.record_event_state)(step, state, &9) };
        }
        (PROFILER.stop_event)(step);
        (PROFILER.stop_event)(op);
        assert_eq!(ALLOCATIONS.get(), before);
        tally.cue.set(tally.rows[0].cue.get());
    }
    assert_eq!(tally.rows[0].bytes(), 90);
    assert!(tally.waited_ns.get() > 0 && tally.yielded_ns.get() > 0);
    let marks: Vec<Mark> = board.take().into_iter().map(|mark| mark.0).collect();
    assert!(marks.windows(4).any(|it| it == [Mark::Lap, Mark::Hold, Mark::Begin, Mark::End]));
}

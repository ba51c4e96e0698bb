//! An allocator that counts, for each thread apart.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// The bytes in use, and the most that were.
    pub held: isize,
    pub peak: isize,
    /// The bytes ever asked for.
    pub asked: usize,
}

thread_local! {
    static COUNTS: Cell<Counts> = const { Cell::new(Counts { held: 0, peak: 0, asked: 0 }) };
}

pub fn counts() -> Counts {
    COUNTS.get()
}

pub fn reset() {
    COUNTS.take();
}

fn count(bytes: isize) {
    let Counts { held, peak, asked } = COUNTS.get();
    let held = held + bytes;
    COUNTS.set(Counts { held, peak: peak.max(held), asked: asked + bytes.max(0) as usize });
}

struct Counting;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(pointer, layout, size) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

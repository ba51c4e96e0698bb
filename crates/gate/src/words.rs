//! The start of a slot file, mapped, as 64-bit words in the machine's byte order.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

#[derive(Debug)]
pub(crate) struct Words<T>(NonNull<T>);

/// # Safety
/// The type holds nothing but `AtomicU64`s, so any bytes are a value of it.
pub(crate) unsafe trait Atomics: Sync {}
// SAFETY: it is an array of them.
unsafe impl<const N: usize> Atomics for [AtomicU64; N] {}

// SAFETY: the mapping belongs to no thread, and holds only atomics.
unsafe impl<T: Atomics> Send for Words<T> {}
// SAFETY: as above.
unsafe impl<T: Atomics> Sync for Words<T> {}

impl<T: Atomics> Words<T> {
    /// `None` if the file is too short.
    pub(crate) fn map(file: &File) -> Option<Self> {
        // A mapping of `file` itself would keep its lock, in forked children too.
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let file = File::options().read(true).write(true).open(path).ok()?;
        file.metadata().ok().filter(|found| found.len() >= size_of::<T>() as u64)?;
        let (access, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        let (anywhere, length) = (std::ptr::null_mut(), size_of::<T>());
        // SAFETY: the kernel picks the address, so the mapping replaces nothing.
        let at = unsafe { libc::mmap(anywhere, length, access, libc::MAP_SHARED, descriptor, 0) };
        NonNull::new(at.cast()).filter(|_| at != libc::MAP_FAILED).map(Self)
    }

    pub(crate) fn get(&self) -> &T {
        // SAFETY: it is mapped until `self` is dropped, and a slot file is sealed against shrinking.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for Words<T> {
    fn drop(&mut self) {
        // SAFETY: it was mapped with this length, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<T>()) };
    }
}

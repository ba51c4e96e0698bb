//! The C API. Its conventions are stated once, at the top of the header, in cbindgen.toml.

pub mod core;
pub mod gate;
pub mod job;
pub mod logging;
pub mod moves;
pub mod topology;

use std::borrow::Cow;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The version of the API in this header. It rises when something is added; nothing is removed.
pub const STAGGER_ABI_VERSION: u32 = 4;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StaggerResult {
    Ok = 0,
    /// There was nothing to do or to say.
    Nothing = 1,
    /// A pointer was NULL that must not be.
    Null = 2,
    /// A file is missing or wrong. The log says which and why.
    BadInput = 3,
    /// A bug in the library. The log says where.
    Panic = 4,
    /// The job waits for better nodes. Only functions that say so return it.
    Wait = 5,
}

/// The library's `STAGGER_ABI_VERSION`. It serves any caller whose own is no higher.
#[unsafe(no_mangle)]
pub extern "C" fn stagger_abi_version() -> u32 {
    STAGGER_ABI_VERSION
}

/// Every export runs inside this, so that no panic reaches C. `None` stands for a NULL pointer.
fn boundary(body: impl FnOnce() -> Option<StaggerResult>) -> StaggerResult {
    catch_unwind(AssertUnwindSafe(body))
        .map_or(StaggerResult::Panic, |result| result.unwrap_or(StaggerResult::Null))
}

/// No limit on a text.
const WHOLE: usize = isize::MAX as usize;

/// Up to `limit` bytes of it. NULL reads as empty.
///
/// # Safety
/// `pointer` is NULL, or a C string that outlives the result.
unsafe fn text<'a>(pointer: *const c_char, limit: usize) -> Cow<'a, str> {
    if pointer.is_null() {
        return "".into();
    }
    // SAFETY: the caller's promise, and strnlen stops at the string's end.
    let bytes =
        unsafe { std::slice::from_raw_parts(pointer.cast(), libc::strnlen(pointer, limit)) };
    // The strict check is much the faster.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// NULL is an empty one.
///
/// # Safety
/// `pointer` is NULL, or has `count` items that outlive the result.
unsafe fn slice<'a, T>(pointer: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise, and the array is not NULL.
    if pointer.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(pointer, count) } }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// Drops what `Box::into_raw` made.
///
/// # Safety
/// `pointer` is NULL or such a box, and no one uses it again.
unsafe fn release<T>(pointer: *mut T) {
    boundary(|| {
        // SAFETY: the caller's promise.
        drop((!pointer.is_null()).then(|| unsafe { Box::from_raw(pointer) }));
        Some(StaggerResult::Ok)
    });
}

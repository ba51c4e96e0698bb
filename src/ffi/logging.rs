//! Messages wait in a queue, since writing them is I/O and most arise under Slurm's locks.

use std::collections::VecDeque;
use std::ffi::{c_char, c_void};
use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::{StaggerResult, boundary, c_string};

const MAX_WAITING: usize = 256;

/// Receives one line, which is text and never a format.
pub type StaggerLogFn =
    Option<unsafe extern "C" fn(context: *mut c_void, is_error: bool, line: *const c_char)>;

struct Queue(Mutex<VecDeque<(bool, String)>>);

static QUEUE: Queue = Queue(Mutex::new(VecDeque::new()));
static DROPPED: AtomicUsize = AtomicUsize::new(0);

impl log::Log for Queue {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let line = record.args().to_string().replace(char::is_control, " ");
        let mut waiting = self.0.lock();
        if waiting.len() == MAX_WAITING {
            waiting.pop_front();
            DROPPED.fetch_add(1, Relaxed);
        }
        waiting.push_back((record.level() <= log::Level::Warn, line));
    }

    fn flush(&self) {}
}

/// The logger and the panic hook belong to this library's copy of Rust, not to the process.
pub(super) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if log::set_logger(&QUEUE).is_ok() {
            log::set_max_level(log::LevelFilter::Info);
        }
        std::panic::set_hook(Box::new(|panic| {
            log::error!(
                "internal error: {panic}; Slurm schedules alone until the next reconfigure"
            );
        }));
    });
}

/// Hands the waiting log lines to `write`, the oldest first.
///
/// # Safety
/// `write` accepts `context`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagger_log_drain(
    write: StaggerLogFn,
    context: *mut c_void,
) -> StaggerResult {
    boundary(|| {
        let write = write?;
        let mut lines = std::mem::take(&mut *QUEUE.0.lock());
        if let dropped @ 1.. = DROPPED.swap(0, Relaxed) {
            lines.push_front((false, format!("{dropped} lines came too fast to be logged")));
        }
        for (is_error, line) in lines {
            // SAFETY: the caller's promise, and the string outlives the call.
            unsafe { write(context, is_error, c_string(&line).as_ptr()) };
        }
        Some(StaggerResult::Ok)
    })
}
